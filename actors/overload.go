package actors

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/lag"
)

const (
	// With fewer runners than this, a lag is not of the host's making, and holding
	// prompts back would not cure it.
	minOverloadRunners = 256
	// Under overload, each probe that is on time admits this many prompts per core.
	rationPerCore = 4
	probeInterval = 5 * time.Millisecond
)

// load decides when new turns wait or are shed, so that those under way, and interrupts,
// are still served in good time.
type load struct {
	runners atomic.Int64
	crowded await.Flag
	gate    lag.Gate
	held    sync.Map // the sessions of the prompts at the gate, by *context.CancelCauseFunc
}

func (l *load) configure(maxLag time.Duration) {
	l.crowded, l.gate.Limit, l.gate.Ration = await.NewFlag(), maxLag, rationPerCore*runtime.GOMAXPROCS(0)
}

func (l *load) runnerStarted() {
	if l.runners.Add(1) == minOverloadRunners {
		l.crowded.Raise()
	}
}

// admit returns nil once a new prompt may go in, or why it must not.
func (l *load) admit(ctx context.Context, id string) error {
	if !l.gate.Rationing() {
		return nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	l.held.Store(&cancel, id)
	defer l.held.Delete(&cancel)
	err := l.gate.Enter(ctx)
	if errors.Is(err, lag.ErrFull) {
		return fmt.Errorf("%w: the host is overloaded (limits.max_lag)", session.ErrLimit)
	}
	return err
}

// deliverThroughGate performs a request on this node. A new prompt waits at the gate of
// the session's owner, because that node will run the turn, and every interrupt comes there.
func (h *Host) deliverThroughGate(ctx context.Context, r *request) (op.Reply, error) {
	prompt, _ := r.op.(op.Prompt)
	if !prompt.Gated || !h.load.gate.Rationing() {
		return h.deliver(ctx, r)
	}
	if h.cluster.Ownership.Transferable() {
		// A read makes this node the owner, or sends the prompt on to the node that is.
		if _, err := h.deliver(ctx, &request{session: r.session, op: op.Read{}, anywhere: r.anywhere}); err != nil {
			return nil, err
		}
	}
	if err := h.load.admit(ctx, r.session); err != nil {
		return nil, err
	}
	value, err := h.deliver(ctx, r)
	if refused(err) {
		// The new owner may have had an interrupt meanwhile, so the prompt must not follow.
		return nil, fmt.Errorf("%w: the session moved to another node while an overload held the prompt, which was not admitted", session.ErrUnavailable)
	}
	return value, err
}

// interrupt turns away a session's held prompts, and reports whether it had any.
// Like prompts in preparation, they must not start a turn after the cancel.
func (l *load) interrupt(id string) (found bool) {
	for cancel, holder := range l.held.Range {
		if holder == id {
			(*cancel.(*context.CancelCauseFunc))(op.ErrNotAdmitted)
			found = true
		}
	}
	return found
}

// watchLoad measures the lag whenever the host is crowded, and sleeps otherwise.
func (h *Host) watchLoad() {
	l := &h.load
	for l.gate.Limit > 0 && !h.closed() && raised(h.life, h.life, l.crowded) == nil {
		probe, err := lag.NewProbe()
		if err != nil {
			h.log.Warn("cannot watch for overload", zap.Error(err))
			h.sleep(h.life, time.Second)
			l.crowded.Raise()
			continue
		}
		for !h.closed() && (l.runners.Load() >= minOverloadRunners || l.gate.Rationing()) {
			probe.Measure(h.life, &l.gate)
			time.Sleep(probeInterval)
		}
		l.gate.Open()
		probe.Close()
	}
}
