package box

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/base/fdpass"
	"github.com/troupe/troupe/internal/exec/sandbox/wire"
)

// collectEvery is how many forks lie between two garbage collections.
const collectEvery = 32

// serve takes one command from its start until it is reaped.
func (b *box) serve(conn *wire.Conn) {
	defer conn.Close()
	pid := b.start(conn)
	if pid == 0 {
		return
	}
	if status, err := AwaitExit(pid); err == nil {
		_ = conn.Send(wire.Exited{Status: status}) // The pool may have hung up.
		conn.AwaitEnd()
	}
	_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
}

// start returns the pid of the command that it has started, or 0.
func (b *box) start(conn *wire.Conn) int {
	b.turn.Lock()
	defer b.turn.Unlock()
	if conn.Send(wire.Turn{}) != nil {
		return 0
	}
	var request wire.Start
	files, err := conn.Receive(&request)
	if err != nil {
		return 0
	}
	pid, pidfds, err := b.fork(request, files)
	fdpass.CloseAll(files)
	started := wire.Started{Pid: pid}
	if errno, ok := err.(syscall.Errno); ok { //nolint:errorlint // A wrapped one needs its words.
		started.Errno = errno
	} else if err != nil {
		started.Error = err.Error()
	}
	_ = conn.Send(started, pidfds...) // The pool may have hung up.
	fdpass.CloseAll(pidfds)
	b.forks++
	if b.forks%collectEvery == 0 {
		runtime.GC()
	}
	return pid
}

func (b *box) fork(request wire.Start, files []*os.File) (pid int, pidfds []*os.File, err error) {
	pidfd := -1
	attr := &syscall.ProcAttr{
		Dir: string(request.Dir),
		Env: wire.Strings(request.Env),
		Sys: &syscall.SysProcAttr{Setsid: true, PidFD: &pidfd},
	}
	for i, fd := range request.FDs {
		for len(attr.Files) < fd {
			attr.Files = append(attr.Files, ^uintptr(0)) // closed
		}
		attr.Files = append(attr.Files, files[i].Fd())
	}
	if request.Cgroup {
		attr.Sys.UseCgroupFD = true
		attr.Sys.CgroupFD = int(files[len(files)-1].Fd())
	}
	if b.way.prepare != nil {
		if err := b.way.prepare(attr.Sys); err != nil {
			return 0, nil, err
		}
	}
	fork := func(env []string) {
		attr.Env = env
		pid, err = syscall.ForkExec(string(request.Path), wire.Strings(request.Argv), attr)
	}
	if b.way.launch == nil {
		b.confined.Run(func() { fork(attr.Env) })
	} else if err := b.way.launch(attr.Dir, attr.Env, fork); err != nil {
		return 0, nil, fmt.Errorf("renew the sandbox: %w", err)
	}
	if err != nil {
		return 0, nil, b.explain(attr.Dir, err)
	}
	if pidfd >= 0 {
		pidfds = []*os.File{os.NewFile(uintptr(pidfd), "pidfd")}
	}
	return pid, pidfds, nil
}

// explain blames the working directory if that is the cause, since a failed fork tells
// only an error number.
func (b *box) explain(dir string, err error) error {
	var dirErr error
	if dir != "" {
		b.confined.Run(func() { dirErr = unix.Access(dir, unix.X_OK) })
	}
	if dirErr == nil {
		return err
	}
	if denial := b.policy.CheckRead(dir); denial != nil {
		return denial
	}
	return fmt.Errorf("the sandbox (sandbox.level is %s) keeps commands out of the working directory %s: %w", b.policy.Level, dir, dirErr)
}

// AwaitExit waits for a child to end, and leaves it a zombie.
func AwaitExit(pid int) (syscall.WaitStatus, error) {
	var info unix.Siginfo
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT, nil)
	}
	if err != nil {
		return 0, fmt.Errorf("wait for process %d: %w", pid, err)
	}
	// Siginfo hides the union that holds the status.
	child := (*struct {
		_            [3]int32
		_            [0]uintptr
		_, _, status int32
	})(unsafe.Pointer(&info))
	const exited = 1 // CLD_EXITED
	if info.Code == exited {
		return syscall.WaitStatus(child.status << 8), nil
	}
	return syscall.WaitStatus(child.status), nil // the signal
}
