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

	"github.com/troupe/troupe/internal/diskhook"
)

// FormatVersion is the version of the data folder that this release writes.
// It covers the keys here and the records that the host stores under them.
const FormatVersion = 2

const (
	lockFile      = "lock"
	formatFile    = "format"
	journalFolder = "journal"
)

// claimFolder creates and locks the data folder, and checks its format.
func (j *Journal) claimFolder() error {
	lock := func() (io.Closer, error) { return j.fs.Lock(j.fs.PathJoin(j.dir, lockFile)) }
	if j.fs == nil {
		j.fs = diskhook.Wrap(vfs.Default)
		lock = func() (io.Closer, error) { return lockFolder(j.dir) }
	}
	if err := makeFolder(j.fs, j.dir); err != nil {
		return fmt.Errorf("create the data folder: %w", err)
	}
	var err error
	if j.lock, err = lock(); err != nil {
		return err
	}
	if err := j.checkFormat(); err != nil {
		return errors.Join(err, j.lock.Close())
	}
	return nil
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
	return syncFolder(fsys, parent)
}

func syncFolder(fsys vfs.FS, dir string) error {
	d, err := fsys.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// checkFormat runs before Pebble does, so that a newer folder stays untouched.
func (j *Journal) checkFormat() error {
	path := j.fs.PathJoin(j.dir, formatFile)
	f, err := j.fs.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := j.fs.Stat(j.fs.PathJoin(j.dir, journalFolder)); err == nil {
			return fmt.Errorf("%w: %s is missing", ErrCorrupt, path)
		}
		return j.writeFormat(path)
	}
	if err != nil {
		return err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, 32))
	if err != nil {
		return err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	switch {
	case err != nil || version < 1:
		return fmt.Errorf("%w: %s holds %q, not a format version", ErrCorrupt, path, text)
	case version > FormatVersion:
		return fmt.Errorf("%s has format version %d, and this release reads up to version %d: use a newer troupe",
			j.dir, version, FormatVersion)
	case version < FormatVersion:
		// An older release must not open what this one is about to write.
		return j.writeFormat(path)
	}
	return nil
}

func (j *Journal) writeFormat(path string) error {
	f, err := j.fs.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, FormatVersion)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := j.fs.Rename(path+".new", path); err != nil {
		return err
	}
	return syncFolder(j.fs, j.dir)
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
