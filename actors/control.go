package actors

import (
	"context"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
)

// Interrupt says how far an interrupt goes. With the zero value, pending input
// is parked and background work goes on.
type Interrupt = session.Interrupt

// Interrupt cancels a session's work, and reports whether it had any. It returns
// once the cancel is on disk and signalled; [Host.Wait] tells when the work has
// stopped. If the cancel cannot be written, the work is stopped all the same.
func (h *Host) Interrupt(ctx context.Context, id string, how Interrupt) (bool, error) {
	done, err := op.Ask(ctx, h.parts.Sessions, id, op.Interrupt(how))
	if err == nil && how.All {
		err = h.parts.Family.StopDescendants(ctx, id)
	}
	return done.Any, err
}

// Resume goes on with a session that has stopped, and reports whether there was anything
// to do. It runs parked prompts, and continues a turn that is in the state unknown or that
// a broken config file has stopped. A quarantined session is freed only if release is set,
// and its turn is not continued. A task that has ended without success goes on with its session.
func (h *Host) Resume(ctx context.Context, id string, release bool) (bool, error) {
	if err := h.Ready(); err != nil {
		return false, err
	}
	return h.parts.Tasks.ResumeSession(ctx, id, release)
}

func (h *Host) command(ctx context.Context, id string, cmd lifecycle.Command) error {
	if h.parts.Closed() {
		return op.ErrClosing
	}
	return op.Do(ctx, h.parts.Sessions, id, cmd)
}
