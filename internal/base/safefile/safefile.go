// Package safefile opens files for reading when somebody else controls what is at
// the path. It never returns a pipe, socket or device, and never waits for one to
// open, even if it takes a file's place during the call.
package safefile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// ErrNotRegular is the cause of the [fs.PathError] for a file of the wrong type.
var ErrNotRegular = errors.New("not a regular file")

// Flags change how [Open] works.
type Flags uint8

const (
	// AllowDir also accepts a directory.
	AllowDir Flags = 1 << iota
	// NoFollow refuses a path whose last element is a symbolic link.
	NoFollow
	// NoLinks refuses an absolute path in which any element is one. So the file that is
	// opened is the one at the path that the caller has checked.
	NoLinks
	// TypeChecked saves a system call when the caller has just seen the file's
	// type, as in a directory listing. Otherwise the type is checked first, because
	// merely opening a device or a pipe can have effects.
	TypeChecked
)

const openFlags = os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY

// Open opens a regular file, and describes the file that it opened.
func Open(path string, flags Flags) (*os.File, fs.FileInfo, error) {
	if flags&NoLinks != 0 {
		return open(os.Stat, openReal, path, flags)
	}
	return open(os.Stat, os.OpenFile, path, flags)
}

// OpenIn is [Open] for a file inside root. No link can lead it out of root.
func OpenIn(root *os.Root, name string) (*os.File, fs.FileInfo, error) {
	return open(root.Stat, root.OpenFile, name, 0)
}

func open(
	stat func(string) (fs.FileInfo, error),
	openFile func(string, int, fs.FileMode) (*os.File, error),
	path string,
	flags Flags,
) (*os.File, fs.FileInfo, error) {
	if flags&TypeChecked == 0 {
		info, err := stat(path)
		if err != nil {
			return nil, nil, err
		}
		if err := checkType(path, info, flags); err != nil {
			return nil, nil, err
		}
	}
	mode := openFlags
	if flags&NoFollow != 0 {
		mode |= syscall.O_NOFOLLOW
	}
	file, err := openFile(path, mode, 0)
	if err != nil {
		return nil, nil, err
	}
	// The file may have been replaced since its type was checked.
	info, err := file.Stat()
	if err == nil {
		err = checkType(path, info, flags)
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func checkType(path string, info fs.FileInfo, flags Flags) error {
	if info.Mode().IsRegular() {
		return nil
	}
	if info.IsDir() && flags&AllowDir != 0 {
		return nil
	}
	return &fs.PathError{Op: "open", Path: path, Err: ErrNotRegular}
}

// ReadHead returns up to limit bytes from the start of a regular file. Compare the
// file's size with limit to tell whether that is all of it.
func ReadHead(path string, limit int, flags Flags) ([]byte, fs.FileInfo, error) {
	return ReadHeadChecked(path, limit, flags, nil)
}

// ReadHeadChecked is [ReadHead] for a file that check allows, as in [OpenChecked].
func ReadHeadChecked(path string, limit int, flags Flags, check Check) ([]byte, fs.FileInfo, error) {
	file, info, err := OpenChecked(path, flags, check)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	data := make([]byte, min(info.Size(), int64(limit)))
	n, err := io.ReadFull(file, data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil // The file has shrunk since it was opened.
	}
	return data[:n], info, err
}
