package tool

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/troupe/troupe/internal/base/safefile"
)

// open opens t if it is a regular file or a directory.
func (t *target) open() (*os.File, fs.FileInfo, error) {
	if t.isSpecial() {
		return nil, nil, fileError(t.name(), errSpecial)
	}
	f, info, err := openListed(t.real)
	return f, info, fileError(t.name(), err)
}

var errSpecial = errors.New("it is a device, socket or pipe, not a regular file")

func (t *target) isSpecial() bool {
	return t.info != nil && !t.info.Mode().IsRegular() && !t.info.IsDir()
}

// openListed opens a real path at which the caller has just seen a regular file or a
// directory. It refuses a special file that has taken its place since, and a link anywhere in the path.
func openListed(path string) (*os.File, fs.FileInfo, error) {
	return safefile.Open(path, safefile.AllowDir|safefile.NoLinks|safefile.TypeChecked)
}

// fileError turns err into a message for the model. It returns nil if err is nil.
func fileError(name string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return failf("File not found: %s", name)
	}
	if errors.Is(err, safefile.ErrNotRegular) {
		err = errSpecial
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno // Drop the path, which may be that of a temporary file.
	}
	return failf("Cannot use %s: %w.", name, err)
}

// load returns the bytes of a file of up to maxFileBytes.
func (t *target) load() ([]byte, error) {
	f, info, err := t.open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info.Size() > maxFileBytes {
		return nil, fileError(t.name(), errTooLarge)
	}
	raw := make([]byte, info.Size())
	_, err = io.ReadFull(f, raw)
	return raw, fileError(t.name(), err)
}
