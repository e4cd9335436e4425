package persistence

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/internal/base/diskhook"
	"github.com/troupe/troupe/internal/base/pebbledb"
)

// FormatVersion is the version of the data folder that this release writes.
// It covers the keys here and the records that the host stores under them.
const FormatVersion = 2

const (
	lockFile      = "lock"
	formatFile    = "format"
	journalFolder = "journal"
)

// IsUnused reports whether no host has ever run in dir. It creates nothing.
func IsUnused(dir string) bool {
	_, errFormat := os.Stat(filepath.Join(dir, formatFile))
	_, errJournal := os.Stat(filepath.Join(dir, journalFolder))
	return errors.Is(errFormat, fs.ErrNotExist) && errors.Is(errJournal, fs.ErrNotExist)
}

// claimFolder creates and locks the data folder, and returns the version of its format.
func (j *Journal) claimFolder() (version int, err error) {
	lock := func() (io.Closer, error) { return j.fs.Lock(j.fs.PathJoin(j.dir, lockFile)) }
	if j.fs == nil {
		j.fs = diskhook.Wrap(vfs.Default)
		lock = func() (io.Closer, error) { return lockFolder(j.dir) }
	}
	if err := makeFolder(j.fs, j.dir); err != nil {
		return 0, fmt.Errorf("create the data folder: %w", err)
	}
	if j.lock, err = lock(); err != nil {
		return 0, err
	}
	if version, err = j.readFormat(); err != nil {
		return 0, errors.Join(err, j.lock.Close())
	}
	return version, nil
}

// makeFolder is MkdirAll with each new entry synced, lest a power cut take the
// whole folder away.
func makeFolder(fsys vfs.FS, dir string) error {
	parent := fsys.PathDir(dir)
	if _, err := fsys.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return fsys.MkdirAll(dir, 0o700)
	}
	if err := makeFolder(fsys, parent); err != nil {
		return err
	}
	if err := fsys.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return pebbledb.SyncFolder(fsys, parent)
}

// readFormat runs before Pebble does, so that a newer folder stays untouched. It
// gives a new folder its format.
func (j *Journal) readFormat() (int, error) {
	path, store := j.fs.PathJoin(j.dir, formatFile), j.fs.PathJoin(j.dir, journalFolder)
	f, err := j.fs.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		// The journal's folder comes first, so that a format without it means damage.
		err := pebbledb.Prepare(j.fs, store)
		if errors.Is(err, fs.ErrExist) {
			return 0, fmt.Errorf("%w: %s is missing. If this release was the last to open the folder, write %d into that file",
				ErrCorrupt, path, FormatVersion)
		}
		if err != nil {
			return 0, err
		}
		return FormatVersion, writeFormat(j.fs, j.dir, FormatVersion)
	}
	if err != nil {
		return 0, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, 32))
	if err != nil {
		return 0, err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	switch {
	case err != nil || version < 1:
		return 0, fmt.Errorf("%w: %s holds %q, not a format version", ErrCorrupt, path, text)
	case version > FormatVersion:
		return 0, fmt.Errorf("%s has format version %d, and this release reads up to version %d: use a newer troupe",
			j.dir, version, FormatVersion)
	}
	return version, nil
}

// raiseFormat keeps older releases from opening what this one is about to write.
func (j *Journal) raiseFormat(version int) error {
	if version == FormatVersion {
		return nil
	}
	return writeFormat(j.fs, j.dir, FormatVersion)
}

func writeFormat(fsys vfs.FS, dir string, version int) error {
	path := fsys.PathJoin(dir, formatFile)
	f, err := fsys.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, version)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := fsys.Rename(path+".new", path); err != nil {
		return err
	}
	return pebbledb.SyncFolder(fsys, dir)
}

// held lists the folders that this process has locked, since a record lock does
// not exclude its own process.
var held sync.Map

type folderLock struct {
	file *os.File
	dir  string
}

// lockFolder takes a record lock. Unlike flock it names its holder, and a
// forked tool never inherits it, so it is free the moment the host is gone.
func lockFolder(dir string) (io.Closer, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	if _, taken := held.LoadOrStore(dir, nil); taken {
		return nil, lockedError(dir, os.Getpid())
	}
	file, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		held.Delete(dir)
		return nil, err
	}
	lock := &folderLock{file, dir}
	want := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err = syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &want); err == nil {
		return lock, nil
	}
	defer lock.Close()
	if syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &want) == nil && want.Type != syscall.F_UNLCK {
		return nil, lockedError(dir, int(want.Pid))
	}
	return nil, fmt.Errorf("lock %s: %w", dir, err)
}

func lockedError(dir string, pid int) error {
	return fmt.Errorf("%w: pid %d has %s", ErrLocked, pid, dir)
}

func (l *folderLock) Close() error {
	defer held.Delete(l.dir)
	return l.file.Close()
}
