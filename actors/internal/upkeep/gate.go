package upkeep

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
	"github.com/troupe/troupe/internal/port"
)

const (
	// With fewer runners than this, the host is not the cause of a lag, and holding prompts
	// back would not cure it.
	minOverloadRunners = 256
	// A user with fewer runners than this is not the cause either, while others have many.
	minBlamedRunners = 16
	// Under overload, each measurement that is within the limit admits this many prompts per core.
	promptsPerCore = 4
	// The lag is the machine's, so these are real time whatever the host's clock is.
	probeInterval   = 5 * time.Millisecond
	probeRetryDelay = time.Second
)

// Gate holds new prompts back while the host is overloaded, and sheds them beyond a bound, so
// that the turns under way and interrupts are still served in good time.
//
// A prompt waits on the node that owns its session. That node will run the turn, and every
// interrupt for the session comes to it.
type Gate struct {
	// Lag is the queue itself. [Gate.Run] gives it its measurements.
	Lag lag.Gate

	ownership Ownership
	log       *zap.Logger
	runners   atomic.Int64
	// runnersOf has an *atomic.Int64 for each user who has had a runner.
	runnersOf sync.Map
	// crowded is raised when runners reaches minOverloadRunners.
	crowded await.Flag
	// held is the set of *heldPrompt that wait.
	held sync.Map
}

type heldPrompt struct {
	session string
	refuse  context.CancelCauseFunc
}

// NewGate returns an open gate. With a maxLag of zero it never measures the lag.
func NewGate(maxLag time.Duration, ownership Ownership, log *zap.Logger) *Gate {
	return &Gate{
		Lag:       lag.Gate{Limit: maxLag, Ration: promptsPerCore * runtime.GOMAXPROCS(0)},
		ownership: ownership,
		log:       log,
		crowded:   await.NewFlag(),
	}
}

// RunnerStarted counts a runner of a user's session. The caller owes a [Gate.RunnerEnded].
func (g *Gate) RunnerStarted(user string) {
	g.countOf(user).Add(1)
	runners := g.runners.Add(1)
	if runners == minOverloadRunners {
		g.crowded.Raise()
	}
}

// RunnerEnded undoes [Gate.RunnerStarted].
func (g *Gate) RunnerEnded(user string) {
	g.runners.Add(-1)
	g.countOf(user).Add(-1)
}

func (g *Gate) countOf(user string) *atomic.Int64 {
	count, found := g.runnersOf.Load(user)
	if !found {
		count, _ = g.runnersOf.LoadOrStore(user, new(atomic.Int64))
	}
	return count.(*atomic.Int64)
}

// spares reports whether an overload is the work of other users.
func (g *Gate) spares(user string) bool {
	own := g.countOf(user).Load()
	return own < minBlamedRunners && g.runners.Load()-own >= minOverloadRunners/2
}

// Deliver performs a request on this node.
type Deliver = func(context.Context, op.Envelope) (op.Reply, error)

// Send passes a request on to deliver. Under overload, a prompt that starts new work waits
// first, and may be refused with [session.ErrLimit]. No other request waits, and
// nor does the prompt of a user who has no part in the overload.
func (g *Gate) Send(ctx context.Context, e op.Envelope, deliver Deliver) (op.Reply, error) {
	prompt, _ := e.Request.(op.Prompt)
	if !prompt.Gated || !g.Lag.Rationing() || g.spares(e.Caller.Owner()) {
		return deliver(ctx, e)
	}
	if g.ownership.Transferable() {
		// A read makes this node the owner. If it is refused, the router takes the prompt to
		// the node that is.
		read := op.Envelope{Session: e.Session, Caller: e.Caller, Request: op.Read{}}
		if _, err := deliver(ctx, read); err != nil {
			return nil, err
		}
	}
	if err := g.wait(ctx, e.Caller.Owner(), e.Session); err != nil {
		return nil, err
	}
	reply, err := deliver(ctx, e)
	if port.IsRefusal(err) {
		// The new owner may have had an interrupt meanwhile, so the prompt must not follow the session.
		return nil, fmt.Errorf(
			"%w: the session moved to another node while an overload held the prompt, which was not admitted",
			session.ErrUnavailable)
	}
	return reply, err
}

// wait returns nil once a prompt for the session may go in.
func (g *Gate) wait(ctx context.Context, user, id string) error {
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	held := &heldPrompt{session: id, refuse: refuse}
	g.held.Store(held, nil)
	defer g.held.Delete(held)

	err := g.Lag.Enter(ctx, user)
	if errors.Is(err, lag.ErrFull) {
		return fmt.Errorf("%w: the host is overloaded (limits.max_lag)", session.ErrLimit)
	}
	return err
}

// TurnAway refuses a session's held prompts with [op.ErrNotAdmitted], and reports whether it had
// any. An interrupt calls it, since those prompts must not start a turn after the cancel.
func (g *Gate) TurnAway(id string) (found bool) {
	for key := range g.held.Range {
		if held := key.(*heldPrompt); held.session == id {
			held.refuse(op.ErrNotAdmitted)
			found = true
		}
	}
	return found
}

// Run measures the lag whenever there are many runners, until ctx ends.
func (g *Gate) Run(ctx context.Context) {
	if g.Lag.Limit <= 0 {
		return
	}
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-g.crowded:
			if err := g.measure(ctx); err != nil {
				g.log.Warn("cannot watch for overload", zap.Error(err))
				await.Sleep(ctx, probeRetryDelay)
				g.crowded.Raise()
			}
		}
	}
}

// measure goes on until there are few runners and no overload, and then opens the gate.
func (g *Gate) measure(ctx context.Context) error {
	probe, err := lag.NewProbe()
	if err != nil {
		return err
	}
	defer probe.Close()
	defer g.Lag.Open()
	for ctx.Err() == nil {
		if g.runners.Load() < minOverloadRunners && !g.Lag.Rationing() {
			break
		}
		probe.Measure(ctx, &g.Lag)
		time.Sleep(probeInterval)
	}
	return nil
}
