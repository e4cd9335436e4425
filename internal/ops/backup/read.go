package backup

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/golang/snappy"

	"github.com/troupe/troupe/internal/base/atomicfile"
	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/persistence"
)

var (
	errForeign = errors.New("this is not a backup of Troupe's, or its beginning is damaged")
	errDamaged = errors.New("the backup is damaged or cut off")
)

// read visits a backup's frames. The checksum comes last, so trust them only once it has returned nil.
func read(from io.Reader, visit func(*frame) error) (Report, error) {
	source := &watchedReader{Reader: from}
	report, err := readFrames(bufio.NewReader(source), visit)
	if source.err != nil { // Snappy may have reported a failed read as damage.
		return Report{}, source.err
	}
	return report, err
}

// watchedReader remembers the error of a failed read.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

func readFrames(from *bufio.Reader, visit func(*frame) error) (Report, error) {
	if err := readMagic(from); err != nil {
		return Report{}, err
	}
	content := snappy.NewReader(from)
	sum := sha256.New()
	for {
		f, err := readFrame(io.TeeReader(content, sum))
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, snappy.ErrCorrupt):
			return Report{}, errDamaged
		case err != nil:
			return Report{}, fmt.Errorf("%w: %w", errDamaged, err)
		case f.Kind == endFrame && f.Report != nil:
			if err := readChecksum(content, sum.Sum(nil)); err != nil {
				return Report{}, err
			}
			return *f.Report, nil
		}
		if err := f.check(); err != nil {
			return Report{}, err
		}
		if err := visit(&f); err != nil {
			return Report{}, err
		}
	}
}

// readMagic reads the first line, and checks that it begins a backup which this release can read.
func readMagic(from *bufio.Reader) error {
	line, _ := from.ReadSlice('\n') // What a failed read leaves is refused below, or by the next read.
	number, isBackup := strings.CutPrefix(string(line), magic)
	written, err := strconv.Atoi(strings.TrimSuffix(number, "\n"))
	if !isBackup || err != nil || written < 1 {
		return errForeign
	}
	if written > version {
		return tooNew("format", written, version)
	}
	return nil
}

// readChecksum checks that exactly want is left in content.
func readChecksum(content io.Reader, want []byte) error {
	rest, err := io.ReadAll(io.LimitReader(content, sha256.Size+1))
	if err != nil || !bytes.Equal(rest, want) {
		return fmt.Errorf("%w: it does not match its checksum", errDamaged)
	}
	return nil
}

// check returns an error if the backup must not be read beyond f.
func (f *frame) check() error {
	if f.Kind == failureFrame {
		return fmt.Errorf("the host could not finish the backup: %s", f.Error)
	}
	if f.Kind == beginFrame && f.Journal > persistence.FormatVersion {
		return tooNew("journal format", f.Journal, persistence.FormatVersion)
	}
	if !f.wellFormed() {
		return fmt.Errorf("%w: a frame of the kind %.20q is malformed", errDamaged, f.Kind)
	}
	return nil
}

func (f *frame) wellFormed() bool {
	switch f.Kind {
	case beginFrame:
		return true
	case progressFrame:
		return f.Progress != nil
	case updateFrame:
		return len(f.parts) >= recordParts
	case packFrame:
		// A restore writes to this name, so it must not lead out of the folder.
		plainName := filepath.IsLocal(f.Name) && filepath.Base(f.Name) == f.Name
		return plainName && len(f.parts) == 1
	}
	return false
}

func tooNew(what string, written, known int) error {
	return fmt.Errorf("the backup has %s version %d, and this release reads up to version %d: use a newer troupe",
		what, written, known)
}

// Check reads a backup's file to its end, and returns its report if it is whole.
func Check(ctx context.Context, path string, progress func(Progress)) (Report, error) {
	return readFile(ctx, path, "Checking the backup", progress, func(*frame) error { return nil })
}

func readFile(ctx context.Context, path, task string, progress func(Progress), visit func(*frame) error) (Report, error) {
	file, info, err := safefile.Open(path, 0)
	if err != nil {
		return Report{}, err
	}
	defer file.Close()
	rest := &io.LimitedReader{R: file, N: info.Size()}
	report, err := read(rest, func(f *frame) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		progress(Progress{Task: task, Done: info.Size() - rest.N, Total: info.Size()})
		return visit(f)
	})
	if err != nil {
		return Report{}, fmt.Errorf("%s: %w", path, err)
	}
	return report, nil
}

// Save reads a backup and stores it at path. Any file at path is replaced only once the new one
// is whole and on disk.
func Save(from io.Reader, path string, progress func(Progress)) (Report, error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return Report{}, fmt.Errorf("%s is not a regular file", path)
	}
	draft, err := atomicfile.NewDraft(path+"."+rand.Text()[:10]+".part", 0o600)
	if err != nil {
		return Report{}, err
	}
	defer draft.Discard()
	report, err := read(io.TeeReader(from, draft), func(f *frame) error {
		if f.Kind == progressFrame {
			progress(*f.Progress)
		}
		return nil
	})
	err = errors.Join(err, draft.Close())
	if err == nil && slices.ContainsFunc(report.Damaged, func(d Damage) bool { return d.Lost }) {
		err = keepEarlier(path)
	}
	if err == nil {
		err = draft.Commit(path)
	}
	if err != nil {
		return Report{}, fmt.Errorf("%s was not written: %w", path, err)
	}
	return report, atomicfile.SyncDir(filepath.Dir(path))
}

// EarlierSuffix is added to the name of an earlier backup that [Save] keeps, because the new
// one lacks a damaged stream.
const EarlierSuffix = ".before-damage"

// keepEarlier renames the backup at path, which may have the only copy of a lost session. If one
// has been kept already it stays, since every backup after it lacks that session too.
func keepEarlier(path string) error {
	if _, err := os.Lstat(path + EarlierSuffix); err == nil {
		return nil
	}
	if err := os.Rename(path, path+EarlierSuffix); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
