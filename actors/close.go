package actors

import (
	"context"
	"errors"
)

// Closing is closed when [Host.Close] begins.
func (h *Host) Closing() <-chan struct{} { return h.life.Done() }

// Close drains the host. It refuses new work, stops model streams and lets a
// running tool finish; the next host goes on with those turns. When ctx ends or
// the drain time is up, it kills the tools, and their sessions become unknown.
func (h *Host) Close(ctx context.Context) error {
	h.closing.Do(func() {
		h.cluster.Membership.Retire()
		h.endLife()
		h.processes.Hurry()
		h.sweeping.Wait()
		err := h.supervisor.Drain(ctx)
		h.closeHandler()
		h.offer.Plugins.Close()
		err = errors.Join(err, h.cluster.Membership.Close())
		h.endAfterlife()
		h.supervisor.Shutdown()
		h.offer.MCP.Close()
		h.models.Close()
		h.snapshots.Close()
		h.closeErr = errors.Join(err, h.processes.Close(), h.journal.Close())
	})
	return h.closeErr
}

// leaving reports whether the sessions here are to go on elsewhere, or later.
func (h *Host) leaving() bool { return h.supervisor.Leaving() }

func (h *Host) closed() bool { return h.life.Err() != nil }
