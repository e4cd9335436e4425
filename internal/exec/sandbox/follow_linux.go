package sandbox

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/wire"
)

// follow returns the process that the box has started on conn. pid is the box's name for
// it, and pidfds has its pidfd, unless the kernel is older than 5.3.
func (b *client) follow(conn *wire.Conn, pid int, pidfds []*os.File) (*Process, error) {
	var pidfd *os.File
	if len(pidfds) > 0 {
		pidfd = pidfds[0]
	}
	if b.ownPids {
		var err error
		if pid, err = pidOf(pidfd); err != nil {
			pidfd.Close()
			return nil, fmt.Errorf("%w: %s", ErrLost, err.Error())
		}
	}
	wait := func() (int, error) {
		var exited wire.Exited
		if _, err := conn.Receive(&exited); err == nil {
			return exitCode(exited.Status), nil
		}
		if b.kind.Way == Landlock {
			// Without its box, a command can open no file. It is the leader of its group.
			_ = unix.Kill(-pid, unix.SIGKILL)
		}
		status, err := awaitOrphan(pid, pidfd)
		if err != nil || b.ownPids || b.kind.Way == Landlock {
			return -1, ErrLost // A command that has ended with its box has no exit code of its own.
		}
		return exitCode(status), nil
	}
	release := func() {
		conn.Finish() // The box hangs up once it has reaped the process.
		pidfd.Close()
	}
	return &Process{Pid: pid, wait: wait, release: release}, nil
}

// pidOf returns the pid that a process has in our namespace.
func pidOf(pidfd *os.File) (int, error) {
	if pidfd == nil {
		return 0, errors.New("a pidfd needs Linux 5.3")
	}
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(int(pidfd.Fd())))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(info), "\nPid:\t")
	number, _, _ := strings.Cut(rest, "\n")
	pid, err := strconv.Atoi(number)
	if err != nil || pid <= 0 {
		return 0, errors.New("its pid is gone")
	}
	return pid, nil
}

// awaitOrphan waits for a process whose box has died, and asks the kernel how it ended.
// /proc tells that until its new parent reaps it, and from Linux 6.15 the pidfd does afterwards.
func awaitOrphan(pid int, pidfd *os.File) (syscall.WaitStatus, error) {
	if pidfd == nil {
		return 0, ErrLost
	}
	fd := int(pidfd.Fd())
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1)
	}
	if err != nil {
		return 0, ErrLost
	}
	if status, ok := zombieStatus(pid); ok && unix.PidfdSendSignal(fd, 0, nil, 0) == nil {
		return status, nil // The pidfd still has its process, so the pid had not been reused.
	}
	info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
	if unix.IoctlPidfdInfo(fd, &info) != nil || info.Mask&unix.PIDFD_INFO_EXIT == 0 {
		return 0, ErrLost
	}
	return syscall.WaitStatus(info.Exit_code), nil
}

// zombieStatus reads how a process ended. To a reader who may not trace the process, the
// kernel shows 0 in both fields, while for a zombie's owner the first is 1.
func zombieStatus(pid int) (syscall.WaitStatus, bool) {
	const wchan, exitCode = 32, 49 // counted from the field after the program's name
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= exitCode || fields[wchan] == "0" {
		return 0, false
	}
	status, err := strconv.Atoi(fields[exitCode])
	return syscall.WaitStatus(status), err == nil
}
