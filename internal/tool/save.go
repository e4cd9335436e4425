package tool

import (
	"context"
	"crypto/rand"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/base/atomicfile"
	"github.com/troupe/troupe/internal/base/safefile"
)

// fileLocks orders the changes to one file across all sessions. Paths share a
// fixed number of locks, which are channels so that a wait can be cancelled.
var fileLocks = func() (locks [64]chan struct{}) {
	for i := range locks {
		locks[i] = make(chan struct{}, 1)
	}
	return locks
}()

func lockFile(ctx context.Context, real string) (unlock func(), err error) {
	// Lower case, for disks that ignore it.
	lock := fileLocks[crc32.ChecksumIEEE([]byte(strings.ToLower(real)))%uint32(len(fileLocks))]
	select {
	case lock <- struct{}{}:
		return func() { <-lock }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// change locks the planned file, looks at it again, and replaces it with the bytes that
// content returns. No other call can change the file in between.
func (env *Env) change(ctx context.Context, planned *target, content func(now *target) ([]byte, error)) error {
	unlock, err := lockFile(ctx, planned.real)
	if err != nil {
		return err
	}
	defer unlock()
	t, err := env.locateToWrite(planned.spelled)
	switch {
	case err != nil:
		return err
	case t.real != planned.real:
		return failf("%s now leads to another file than the one that was permitted. Call the tool again.", t.name())
	case planned.previewed && !unchanged(t.real, planned.info):
		return ErrChangedSincePreview
	case t.isDir():
		return fileError(t.name(), syscall.EISDIR)
	case t.isSpecial():
		return fileError(t.name(), errSpecial)
	}
	data, err := content(t)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return fileError(t.name(), save(t.real, data, t.info, t.info))
}

var errChanged = errors.New("another program changed it meanwhile, so nothing was written; read it again")

const draftPrefix = ".troupe-"

var draftName = regexp.MustCompile(`(^|/)` + regexp.QuoteMeta(draftPrefix) + `[A-Z2-7]{26,}$`)

// HalfSaved reports whether path is a file that a write or an edit fills before it
// renames it.
func HalfSaved(path string) bool { return draftName.MatchString(path) }

// save puts data at the real path through a synced temporary file, so that a crash leaves the
// old content or the new. old describes the file there, if any, and like one whose owner and
// mode it is to have. It follows no link, not even one that appears meanwhile.
func save(path string, data []byte, old, like fs.FileInfo) error {
	mode := fs.FileMode(0o600)
	if like == nil {
		mode = 0o666
	}
	if old != nil {
		if err := unix.Access(path, unix.W_OK); err != nil { // A rename would replace a read-only file too.
			return err
		}
	}
	dir, err := makeDir(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	draft, err := atomicfile.NewDraftIn(dir, draftPrefix+rand.Text(), mode)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := draft.Write(data); err != nil {
		return err
	}
	if like != nil {
		if err := copyOwnerAndMode(draft.File, like); err != nil {
			return err
		}
	}
	// The sync is slow, so the last look for another program's change comes after it.
	if err := draft.Close(); err != nil {
		return err
	}
	if !unchanged(path, old) {
		return errChanged
	}
	if err := draft.Commit(filepath.Base(path)); err != nil {
		return err
	}
	return syncDir(dir)
}

func copyOwnerAndMode(f *os.File, old fs.FileInfo) error {
	if stat, ok := old.Sys().(*syscall.Stat_t); ok {
		// Only root may give a file away, but others may still keep its group.
		if err := f.Chown(int(stat.Uid), int(stat.Gid)); err != nil {
			_ = f.Chown(-1, int(stat.Gid))
		}
	}
	// The mode comes last, since changing the owner clears the set-id bits.
	if err := f.Chmod(old.Mode()); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

func unchanged(path string, old fs.FileInfo) bool {
	now, err := os.Lstat(path)
	if old == nil {
		return err != nil // The file is still missing.
	}
	if err != nil {
		return false
	}
	return os.SameFile(old, now) && old.Size() == now.Size() && old.ModTime().Equal(now.ModTime())
}

// makeDir opens the directory at a real path. It makes those that are missing, and syncs each into its parent.
func makeDir(path string) (*os.Root, error) {
	dir, err := safefile.OpenRoot(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	parent, err := makeDir(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	if err := parent.Mkdir(filepath.Base(path), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := syncDir(parent); err != nil {
		return nil, err
	}
	return safefile.OpenRoot(path)
}

func syncDir(dir *os.Root) error {
	file, err := dir.Open(".")
	if err == nil {
		err = errors.Join(file.Sync(), file.Close())
	}
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) {
		return nil // The change is made, and this directory does not support a sync.
	}
	return err
}
