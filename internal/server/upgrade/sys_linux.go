package upgrade

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// openFlags also open a file that may be run but not read.
const openFlags = unix.O_PATH

// pathOf returns the path that runs a file in a process that has it as fd. It leads to that
// very file, whatever has taken its name since.
func pathOf(_ *os.File, fd uintptr) string { return fmt.Sprint("/proc/self/fd/", fd) }

// current describes the file that [pathOf] leads to.
func (b *Binary) current() (os.FileInfo, error) { return b.file.Stat() }

// newCarrier returns a file that has no name and needs no disk.
func newCarrier() (*os.File, error) {
	fd, err := unix.MemfdCreate("upgrade", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), "upgrade"), nil
}

// parentDeathSignal is what the process gets when its parent ends, if the parent asked for
// that. It is a setting of the first thread, on which packages are initialised.
var parentDeathSignal = func() (signal int32) {
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_GET_PDEATHSIG, uintptr(unsafe.Pointer(&signal)), 0)
	return signal
}()

// keepParentDeathSignal gives that setting to the calling thread, which alone outlasts its exec.
func keepParentDeathSignal() {
	_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(parentDeathSignal), 0, 0, 0) // The signal is a valid one.
}
