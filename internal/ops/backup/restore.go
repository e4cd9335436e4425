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

// The entries of a data folder that a restore has to do with.
const (
	lockFile        = "lock"
	formatFile      = "format"
	journalFolder   = "journal"
	snapshotsFolder = "snapshots"
	clusterFolder   = "cluster"
	// draftFolder lies inside, since the data folder may be a disk of its own.
	draftFolder = "restoring"
)

// dataFolders hold the sessions. The password and the cache are not among them.
var dataFolders = []string{journalFolder, snapshotsFolder, clusterFolder}

// ErrOccupied refuses a restore into a folder that holds data.
var ErrOccupied = errors.New("the folder holds a host's data")

// Restored is the outcome of a restore.
type Restored struct {
	Report
	// Replaced is where the folder's earlier data is now, if it had any.
	Replaced string `json:"replaced,omitempty"`
}

// Restore makes dir a single node's data folder, with the backup at path. Data that
// is there already is moved aside if replace is set, and otherwise refuses it.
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
	if !replace && occupied(dir) { // A host has been there meanwhile.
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

// lockFolder takes a host's lock without opening the journal, which may be beyond that.
func lockFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w: stop its host first (%w)", dir, persistence.ErrLocked, err)
	}
	return file, nil
}

// load makes a new data folder of a backup.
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

// swap moves dir's data aside, and draft's into its place. Meanwhile the format
// file holds no version, so no host starts on what a crash would leave.
func swap(dir, draft string) (aside string, err error) {
	format := filepath.Join(dir, formatFile)
	if occupied(dir) {
		if aside, err = os.MkdirTemp(dir, time.Now().UTC().Format("replaced-20060102-150405-")); err != nil {
			return "", err
		}
		if text, err := os.ReadFile(format); err == nil { // A damaged folder may have none.
			if err := writeFile(filepath.Join(aside, formatFile), os.O_EXCL, text); err != nil {
				return aside, err
			}
		}
	}
	if err := writeFile(format, os.O_TRUNC, []byte("an unfinished restore\n")); err != nil {
		return aside, err
	}
	if aside != "" {
		if err := move(dir, aside, dataFolders...); err != nil {
			return aside, err
		}
	}
	if err := move(draft, dir, dataFolders...); err != nil {
		return aside, err
	}
	return aside, errors.Join(move(draft, dir, formatFile), atomicfile.SyncDir(filepath.Dir(dir)))
}

// move moves those of the entries that exist.
func move(from, to string, names ...string) error {
	for _, name := range names {
		if err := os.Rename(filepath.Join(from, name), filepath.Join(to, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return errors.Join(atomicfile.SyncDir(to), atomicfile.SyncDir(from))
}
