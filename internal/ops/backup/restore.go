package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/troupe/troupe/internal/base/atomicfile"
	"github.com/troupe/troupe/persistence"
)

// The entries of a data folder that a restore touches.
const (
	lockFile        = "lock"
	formatFile      = "format"
	journalFolder   = "journal"
	snapshotsFolder = "snapshots"
	clusterFolder   = "cluster"
	// workspacesFolder has checkouts, which must not be taken for those of the restored workspaces.
	workspacesFolder = "workspaces"
	// draftFolder is where the restored data is built. It is inside the data folder, which may be
	// a disk of its own, so that the data can be renamed into place.
	draftFolder = "restoring"
)

// dataFolders hold the sessions. The password and the cache are not among them.
var dataFolders = []string{journalFolder, snapshotsFolder, clusterFolder, workspacesFolder}

// ErrOccupied refuses a restore into a folder that holds data.
var ErrOccupied = errors.New("the folder holds a host's data")

// Restored is the outcome of a restore.
type Restored struct {
	Report
	// Replaced is where the folder's earlier data is now, if it had any.
	Replaced string `json:"replaced,omitempty"`
}

// Restore makes dir a single node's data folder, with the backup at path. If dir has data
// already, Restore fails with [ErrOccupied], or moves that data to a subfolder if replace is set.
func Restore(ctx context.Context, path, dir string, replace bool, progress func(Progress)) (r Restored, err error) {
	if !replace && occupied(dir) {
		return r, fmt.Errorf("%s: %w", dir, ErrOccupied)
	}
	if _, err := Check(ctx, path, progress); err != nil {
		return r, err
	}
	lock, err := lockFolder(dir)
	if err != nil {
		return r, err
	}
	defer lock.Close()
	if !replace && occupied(dir) { // A host has run there since the first check.
		return r, fmt.Errorf("%s: %w", dir, ErrOccupied)
	}
	draft := filepath.Join(dir, draftFolder)
	if err := os.RemoveAll(draft); err != nil {
		return r, err
	}
	defer os.RemoveAll(draft)
	if r.Report, err = load(ctx, path, draft, progress); err != nil {
		return r, err
	}
	r.Replaced, err = swap(dir, draft)
	return r, err
}

func occupied(dir string) bool {
	return slices.ContainsFunc(dataFolders, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}

// lockFolder takes a host's lock without opening the journal, which may be too damaged to open.
func lockFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &lock); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w: stop its host first (%w)", dir, persistence.ErrLocked, err)
	}
	return file, nil
}

// load builds a new data folder at dir from the backup at path.
func load(ctx context.Context, path, dir string, progress func(Progress)) (Report, error) {
	journal, err := persistence.Open(dir, persistence.Options{})
	if err != nil {
		return Report{}, err
	}
	packs := filepath.Join(dir, snapshotsFolder)
	if err := os.Mkdir(packs, 0o700); err != nil {
		return Report{}, errors.Join(err, journal.Close())
	}
	report, err := readFile(ctx, path, "Restoring", progress, func(f *frame) error {
		switch f.Kind {
		case updateFrame:
			return journal.Mirror(f.update(), nil)
		case packFrame:
			return writeFile(filepath.Join(packs, f.Name), os.O_APPEND, f.parts[0])
		}
		return nil
	})
	return report, errors.Join(err, journal.Close(), atomicfile.SyncDir(packs))
}

func writeFile(path string, flag int, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

// swap moves any data in dir to a new subfolder, replaced, and draft's data into its place.
// Meanwhile the format file holds no version, so no host starts on what a crash would leave.
func swap(dir, draft string) (replaced string, err error) {
	format := filepath.Join(dir, formatFile)
	if occupied(dir) {
		if replaced, err = os.MkdirTemp(dir, time.Now().UTC().Format("replaced-20060102-150405-")); err != nil {
			return "", err
		}
		if text, err := os.ReadFile(format); err == nil { // A damaged folder may have none.
			if err := writeFile(filepath.Join(replaced, formatFile), os.O_EXCL, text); err != nil {
				return replaced, err
			}
		}
	}
	if err := writeFile(format, os.O_TRUNC, []byte("an unfinished restore\n")); err != nil {
		return replaced, err
	}
	if replaced != "" {
		if err := move(dir, replaced, dataFolders...); err != nil {
			return replaced, err
		}
	}
	if err := move(draft, dir, dataFolders...); err != nil {
		return replaced, err
	}
	return replaced, errors.Join(move(draft, dir, formatFile), atomicfile.SyncDir(filepath.Dir(dir)))
}

// move moves those of the entries that exist.
func move(from, to string, names ...string) error {
	for _, name := range names {
		err := os.Rename(filepath.Join(from, name), filepath.Join(to, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return errors.Join(atomicfile.SyncDir(to), atomicfile.SyncDir(from))
}
