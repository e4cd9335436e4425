package process

import (
	"context"
	"syscall"
)

// An ID names exactly one process, also to another program. The zero ID names none.
type ID struct {
	PID     int
	Started uint64
}

// Identify returns the ID of the process that has this pid now. It may be a zombie.
func Identify(pid int) (ID, bool) {
	p, ok := lookup(pid)
	return ID{p.pid, p.start}, ok
}

func (id ID) identity() identity { return identity{id.PID, id.Started} }

// Running reports whether the process is alive.
func (id ID) Running() bool { return id.identity().running() }

// Kill sends KILL, unless the process has gone.
func (id ID) Kill() { id.identity().signal(syscall.SIGKILL) }

// Wait returns nil once the process has gone, or else ctx's error. It reaps a child of this process.
func (id ID) Wait(ctx context.Context) error {
	if err := poll(ctx, endingPoll, func() bool { return !id.Running() }); err != nil {
		return err
	}
	if _, zombie := id.identity().current(); zombie {
		_, _ = syscall.Wait4(id.PID, nil, syscall.WNOHANG, nil) // It fails for another's child.
	}
	return nil
}
