package persistence

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// lockedFolders has the folders that this process has locked, since a record lock does
// not exclude its own process.
var lockedFolders sync.Map

// keptLocks has the lock file of each folder that stays locked between two journals.
var keptLocks sync.Map

type folderLock struct {
	file *os.File
	dir  string
	// kept leaves the file open for the caller of [KeepLock].
	kept bool
}

// lockFolder takes a record lock. Unlike flock it names its holder, and a
// forked tool never inherits it, so it is free the moment the host is gone.
func lockFolder(dir string) (io.Closer, error) {
	dir, err := realPath(dir)
	if err != nil {
		return nil, err
	}
	lock := &folderLock{dir: dir}
	_, taken := lockedFolders.LoadOrStore(dir, lock)
	if taken {
		return nil, lockedError(dir, os.Getpid())
	}
	file, err := openLock(dir)
	if err != nil {
		lockedFolders.Delete(dir)
		return nil, err
	}
	lock.file = file
	want := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err = syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &want); err == nil {
		return lock, nil
	}
	defer lock.Close()
	queryErr := syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &want)
	if queryErr == nil && want.Type != syscall.F_UNLCK {
		return nil, lockedError(dir, int(want.Pid))
	}
	return nil, fmt.Errorf("lock %s: %w", dir, err)
}

func realPath(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

func openLock(dir string) (*os.File, error) {
	kept, found := keptLocks.LoadAndDelete(dir)
	if found {
		return kept.(*os.File), nil
	}
	return os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
}

// KeepLock has the folder of an open journal stay locked when that closes, until the
// returned file is closed. A record lock also outlasts an exec, if its file does.
func KeepLock(dir string) (*os.File, error) {
	dir, err := realPath(dir)
	if err != nil {
		return nil, err
	}
	value, open := lockedFolders.Load(dir)
	if !open {
		return nil, fmt.Errorf("%s is not the folder that this process has open", dir)
	}
	lock := value.(*folderLock)
	lock.kept = true
	return lock.file, nil
}

// ResumeLock gives the file from [KeepLock] to the next journal that this process opens in
// dir. A second file would not do, since closing either one frees a record lock.
func ResumeLock(dir string, file *os.File) error {
	dir, err := realPath(dir)
	if err != nil {
		return err
	}
	keptLocks.Store(dir, file)
	return nil
}

func lockedError(dir string, pid int) error {
	return fmt.Errorf("%w: pid %d has %s", ErrLocked, pid, dir)
}

func (l *folderLock) Close() error {
	defer lockedFolders.Delete(l.dir)
	if l.kept {
		return nil
	}
	return l.file.Close()
}
