package actors

import (
	"context"
	"errors"
	"time"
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
		err := h.drain(ctx)
		h.closeHandler()
		h.offer.Plugins.Close()
		err = errors.Join(err, h.cluster.Membership.Close())
		h.endAfterlife()
		h.system.Shutdown()
		h.offer.MCP.Close()
		h.models.Close()
		h.snapshots.Close()
		h.closeErr = errors.Join(err, h.processes.Close(), h.journal.Close())
	})
	return h.closeErr
}

func (h *Host) drain(ctx context.Context) error {
	await := func(ctx context.Context, patience time.Duration) bool {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer h.clock.AfterFunc(patience, cancel)()
		return h.emptyShards(drainShard{})(ctx)
	}
	if await(ctx, h.config.Lifecycle.Drain) {
		return nil
	}
	h.overdue.Store(true)
	if await(context.Background(), killPatience) {
		return nil
	}
	return errors.New("some work did not stop at the end of the drain; the next start recovers its sessions")
}

// emptyShards orders a drain, and returns what waits for its end.
func (h *Host) emptyShards(order drainShard) func(context.Context) bool {
	empty := make(chan struct{}, len(h.shards))
	order.empty = empty
	for _, shard := range h.shards {
		h.system.Root.Send(shard, order)
	}
	return func(ctx context.Context) bool {
		for range h.shards {
			select {
			case <-empty:
			case <-ctx.Done():
				return false
			}
		}
		return true
	}
}

// leaving reports whether the sessions here are to go on elsewhere, or later.
func (h *Host) leaving() bool { return h.closed() || h.vacating.Load() > 0 }

func (h *Host) closed() bool { return h.life.Err() != nil }
