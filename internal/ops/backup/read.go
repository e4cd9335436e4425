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

// read visits a backup's frames. Only if it returns nil were they sound.
func read(from io.Reader, visit func(*frame) error) (Report, error) {
	source := &watchedReader{Reader: from}
	report, err := readFrames(bufio.NewReader(source), visit)
	if source.err != nil { // To Snappy, it may have looked like damage.
		return Report{}, source.err
	}
	return report, err
}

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
	line, _ := from.ReadSlice('\n') // A failed read leaves no line that passes.
	number, ours := strings.CutPrefix(string(line), magic)
	written, err := strconv.Atoi(strings.TrimSuffix(number, "\n"))
	switch {
	case !ours || err != nil || written < 1:
		return Report{}, errForeign
	case written > version:
		return Report{}, tooNew("format", written, version)
	}
	content, sum := snappy.NewReader(from), sha256.New()
	for {
		f, err := readFrame(io.TeeReader(content, sum))
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, snappy.ErrCorrupt):
			return Report{}, errDamaged
		case err != nil:
			return Report{}, fmt.Errorf("%w: %w", errDamaged, err)
		case f.Kind == endFrame && f.Report != nil:
			if rest, err := io.ReadAll(io.LimitReader(content, sha256.Size+1)); err != nil || !bytes.Equal(rest, sum.Sum(nil)) {
				return Report{}, fmt.Errorf("%w: it does not match its checksum", errDamaged)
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

func (f *frame) check() error {
	switch {
	case f.Kind == failureFrame:
		return fmt.Errorf("the host could not finish the backup: %s", f.Error)
	case f.Kind == beginFrame && f.Journal > persistence.FormatVersion:
		return tooNew("journal format", f.Journal, persistence.FormatVersion)
	case f.Kind == beginFrame,
		f.Kind == progressFrame && f.Progress != nil,
		f.Kind == updateFrame && len(f.parts) >= recordParts,
		f.Kind == packFrame && len(f.parts) == 1 && filepath.IsLocal(f.Name) && filepath.Base(f.Name) == f.Name:
		return nil
	}
	return fmt.Errorf("%w: a frame of the kind %.20q is malformed", errDamaged, f.Kind)
}

func tooNew(what string, written, known int) error {
	return fmt.Errorf("the backup has %s version %d, and this release reads up to version %d: use a newer troupe", what, written, known)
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
		progress(Progress{task, info.Size() - rest.N, info.Size()})
		return visit(f)
	})
	if err != nil {
		return Report{}, fmt.Errorf("%s: %w", path, err)
	}
	return report, nil
}

// Save puts a backup that is arriving at path, once it is whole and on disk.
// Until then, what path held stays.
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

// EarlierSuffix names the backup that a damaged host's would have replaced.
const EarlierSuffix = ".before-damage"

// keepEarlier saves what may be the only copy of a lost session. One that was saved
// before stays, since the backups after it lack that session too.
func keepEarlier(path string) error {
	if _, err := os.Lstat(path + EarlierSuffix); err == nil {
		return nil
	}
	if err := os.Rename(path, path+EarlierSuffix); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
