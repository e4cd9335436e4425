package process

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// probeCgroup checks that a child can start inside the cgroup, which old kernels and
// seccomp filters refuse. It runs a path that cannot exist: ENOTDIR comes from the
// exec, and so proves that the fork into the cgroup worked.
func probeCgroup(cgroup *os.File) error {
	attr := syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
	_, err := syscall.ForkExec("/dev/null/probe", nil, &syscall.ProcAttr{Sys: &attr})
	if errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return fmt.Errorf("start a process in a cgroup: %w", err)
}

// labelFile returns an empty file whose name, in /proc, shows the labels.
func labelFile(labels string) (*os.File, error) {
	const maxName = 249
	// No other child may be forked while the file could be at labelFD.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.MemfdCreate(labels[:min(len(labels), maxName)], unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create the label descriptor: %w", err)
	}
	defer unix.Close(fd)
	// It goes above the numbers that a child sets up before its exec.
	high, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, labelFD+1)
	if err != nil {
		return nil, fmt.Errorf("duplicate the label descriptor: %w", err)
	}
	return os.NewFile(uintptr(high), "label"), nil
}
