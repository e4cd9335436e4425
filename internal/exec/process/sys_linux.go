package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const sharedClockID = unix.CLOCK_BOOTTIME

// executable works even after the file on disk was replaced or removed.
func executable() (string, error) { return "/proc/self/exe", nil }

// startInCgroup makes a child start inside the cgroup, so that it cannot fork before it is moved there.
func startInCgroup(attr *syscall.SysProcAttr, cgroup *os.File) {
	attr.UseCgroupFD = true
	attr.CgroupFD = int(cgroup.Fd())
}

// probeCgroup checks that a child can start inside the cgroup, which old kernels and
// seccomp filters refuse. It runs a path that cannot exist: ENOTDIR comes from the
// exec, and so proves that the fork into the cgroup worked.
func probeCgroup(cgroup *os.File) error {
	var attr syscall.SysProcAttr
	startInCgroup(&attr, cgroup)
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
	return moveHigh(fd)
}

// awaitExit returns the exit code of cmd, but leaves it a zombie until
// cmd.Wait. That keeps its pid, which is also the id of its session and its
// group, from being reused by another process.
func awaitExit(cmd *exec.Cmd) (int, error) {
	var info unix.Siginfo
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, cmd.Process.Pid, &info, unix.WEXITED|unix.WNOWAIT, nil)
	}
	if err != nil {
		return -1, fmt.Errorf("wait for process %d: %w", cmd.Process.Pid, err)
	}
	// Siginfo hides the union that holds the status.
	child := (*struct {
		_            [3]int32
		_            [0]uintptr
		_, _, status int32
	})(unsafe.Pointer(&info))
	const exited = 1 // CLD_EXITED
	if info.Code == exited {
		return int(child.status), nil
	}
	return signalExit + int(child.status), nil
}
