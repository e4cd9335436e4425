package safefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// A Check returns an error if the file at a path without links must not be opened.
type Check func(real string) error

// OpenChecked is [Open] for a file that check allows, wherever its links lead, and
// even if they change during the call. A nil check allows every file.
func OpenChecked(path string, flags Flags, check Check) (*os.File, fs.FileInfo, error) {
	if check == nil {
		return Open(path, flags)
	}
	if _, err := os.Stat(path); err != nil { // Most such files are missing, and this is one call.
		return nil, nil, err
	}
	real, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, nil, err
	}
	if err := check(real); err != nil {
		return nil, nil, err
	}
	return Open(real, flags|NoLinks)
}

// OpenRoot is [os.OpenRoot] for an absolute path in which no element may be a link.
func OpenRoot(dir string) (*os.Root, error) {
	file, wanted, err := Open(dir, AllowDir|NoLinks)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	root, err := os.OpenRoot(dir + "/") // The slash keeps a pipe from being opened.
	if err != nil {
		return nil, err
	}
	opened, err := root.Stat(".")
	if err == nil && !os.SameFile(opened, wanted) {
		err = &fs.PathError{Op: "open", Path: dir, Err: syscall.ELOOP}
	}
	if err != nil {
		root.Close()
		return nil, err
	}
	return root, nil
}

// OpenDirFD opens a directory as [NoLinks] does, for a caller that works with descriptors.
func OpenDirFD(dir string) (int, error) { return openUninterrupted(dir, openFlags|syscall.O_DIRECTORY) }

func openReal(path string, flags int, _ fs.FileMode) (*os.File, error) {
	fd, err := openUninterrupted(path, flags)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func openUninterrupted(path string, flags int) (int, error) {
	for {
		fd, err := openRealFD(filepath.Clean(path), flags|syscall.O_CLOEXEC)
		if !errors.Is(err, syscall.EINTR) {
			return fd, err
		}
	}
}
