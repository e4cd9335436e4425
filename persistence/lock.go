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

type folderLock struct {
	file *os.File
	dir  string
}

// lockFolder takes a record lock. Unlike flock it names its holder, and a
// forked tool never inherits it, so it is free the moment the host is gone.
func lockFolder(dir string) (io.Closer, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	dir, err = filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	_, taken := lockedFolders.LoadOrStore(dir, nil)
	if taken {
		return nil, lockedError(dir, os.Getpid())
	}
	file, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		lockedFolders.Delete(dir)
		return nil, err
	}
	lock := &folderLock{file: file, dir: dir}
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

func lockedError(dir string, pid int) error {
	return fmt.Errorf("%w: pid %d has %s", ErrLocked, pid, dir)
}

func (l *folderLock) Close() error {
	defer lockedFolders.Delete(l.dir)
	return l.file.Close()
}
