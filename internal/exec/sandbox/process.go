package sandbox

import (
	"errors"
	"os"
	"syscall"

	"github.com/troupe/troupe/internal/exec/priority"
)

// A process that is killed by signal n has the exit code signalExit+n, as in a shell.
const signalExit = 128

// ErrLost means that a command's box was killed, and with it the knowledge of whether the
// command has started or how it has ended. It may still be running.
var ErrLost = errors.New("the sandbox's own process was killed, so the command's outcome is not known")

// A Command is a program to run. It leads a session of its own.
type Command struct {
	Path string // the program's file; it is not looked up in PATH
	Argv []string
	Env  []string
	Dir  string

	// Files[i] becomes descriptor i, which is closed if the entry is nil. The caller
	// closes its copies once Start has returned.
	Files []*os.File
	// Cgroup, if set, is the folder of the cgroup that the program starts in.
	Cgroup *os.File
}

// A Process is a program that [Pool.Start] started.
type Process struct {
	Pid int // as the caller of Start sees it

	wait    func() (int, error)
	release func()
	refused func() string // may be nil
}

// Wait returns the exit code, 128+n for signal n. It may be called once. On Linux it
// leaves a zombie, which keeps the pid from being reused: that is also the id of the
// process's session and group.
func (p *Process) Wait() (exit int, err error) { return p.wait() }

// Refusals returns a line for each connection that the sandbox has refused since the process
// started, to it or to another of its group. Programs seldom show the reason themselves.
func (p *Process) Refusals() string {
	if p.refused == nil {
		return ""
	}
	return p.refused()
}

// Release reaps the process. Call it after Wait, once the process's descendants have
// gone too, since their box may end from then on.
func (p *Process) Release() { p.release() }

// startDirectly starts c as an unconfined child of this process.
func startDirectly(c Command) (*Process, error) {
	attr := &syscall.SysProcAttr{Setsid: true}
	startInCgroup(attr, c.Cgroup)
	env := append([]string{}, c.Env...) // With nil, the child would inherit ours.
	child, err := priority.Start(c.Path, c.Argv, &os.ProcAttr{Dir: c.Dir, Env: env, Files: c.Files, Sys: attr})
	if err != nil {
		return nil, err
	}
	return &Process{
		Pid:     child.Pid,
		wait:    func() (int, error) { return awaitExit(child) },
		release: func() { _, _ = child.Wait() },
	}, nil
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return signalExit + int(status.Signal())
	}
	return status.ExitStatus()
}
