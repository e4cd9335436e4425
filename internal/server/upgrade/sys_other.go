//go:build !linux

package upgrade

import (
	"errors"
	"os"
	"syscall"
)

const openFlags = os.O_RDONLY | syscall.O_NONBLOCK

// pathOf returns the file's name, since only Linux can run a descriptor.
func pathOf(file *os.File, _ uintptr) string { return file.Name() }

// current describes the file that [pathOf] leads to.
func (b *Binary) current() (os.FileInfo, error) { return os.Stat(b.file.Name()) }

// newCarrier returns a file that has no name.
func newCarrier() (*os.File, error) {
	file, err := os.CreateTemp("", "troupe-upgrade-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func keepParentDeathSignal() {}
