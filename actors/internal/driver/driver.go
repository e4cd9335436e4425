package driver

import (
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
)

// Decide is the type of [lifecycle.Decide].
type Decide func(*lifecycle.State, lifecycle.Env, lifecycle.Command) (lifecycle.Decision, error)

// Driver is one session in memory. It is not safe for concurrent use.
type Driver struct {
	decide Decide
	state  *lifecycle.State

	// env and ready belong to the step under way.
	env   Env
	ready Ready

	// request is the input that has not had its reply yet.
	request Input
	// interruptFoundWork is kept for the reply to an Interrupt.
	interruptFoundWork bool

	journal
	runners
	kept
	join *join

	recovery recovery
	// drained says that a drain has stopped all work, and nothing has happened since.
	drained bool

	// stream is the latest text of the open stream.
	stream *lifecycle.Streaming
	// titledIn is the execution in which a title was last tried.
	titledIn string
	billing  billing
	// saveAgain says that a [SaveFiles] was due while the latest was under way.
	saveAgain bool
	// restored is the end of a revert whose report is on its way to the journal.
	restored *Reply
}

// New returns the driver of a session, whose state has just been replayed.
func New(state *lifecycle.State, decide Decide) *Driver {
	d := &Driver{decide: decide, state: state}
	if state.Next == 0 {
		d.recovery.stage = recovered
	}
	return d
}

// Step takes one input, and goes on until it needs a write or has nothing left to do.
func (d *Driver) Step(env Env, in Input) Ready {
	d.env = env
	d.ready = Ready{}
	if d.awaited != nil {
		d.takeResult(in)
	} else {
		d.take(in)
	}
	for more := true; more && d.ready.Write == nil; {
		more = d.advance()
	}
	d.awaited = d.ready.Write
	return d.ready
}

func (d *Driver) take(in Input) {
	switch in := in.(type) {
	case Submit, Flush:
		d.request = in
		d.failed = false
	case Settle:
		d.request = in
	case Interrupt:
		d.beginInterrupt(in)
	case Recover:
		d.beginRecovery(in.Foreign)
	case Report:
		d.report(in.Command)
	case Wake:
		d.wake()
	case Progress:
		d.progress(lifecycle.Streaming(in))
	case Retry:
		d.retry()
	case Finished:
		d.finished(in)
	case Look:
	default:
		panic(fmt.Sprintf("driver: %T is the result of a write that was not asked for", in))
	}
}

// advance does the most urgent thing that is left, and reports whether there may be more.
// This order is the order of the journal: doubt, backlog, request, join.
func (d *Driver) advance() bool {
	_, settling := d.request.(Settle)
	_, flushing := d.request.(Flush)
	switch {
	case d.doubt != nil && (settling || !d.failed):
		d.ready.Write = ReadHead{}
	case len(d.backlog) > 0 && !d.failed && !settling:
		d.commit(d.backlog[0], fromBacklog)
	case settling, flushing:
		d.reply(nil, nil)
		return false // The caller is about to read the journal, so no new doubt may arise.
	case d.request != nil:
		d.commitRequest()
	case d.restored != nil:
		d.answerRevert()
	case d.billing.recheck:
		d.recheckBudget()
	default:
		d.stopNeedlessRouting()
		d.attendTrees()
		d.releaseTrees()
		d.drain()
		return d.advanceJoin()
	}
	return true
}

// State returns the state as far as it is known to be synced. It is never changed, only replaced.
func (d *Driver) State() *lifecycle.State { return d.state }

// Check returns the error with which cmd would be refused now. It changes nothing.
func (d *Driver) Check(env Env, cmd lifecycle.Command) error {
	_, err := d.decideIn(env, cmd)
	return err
}

// Idle reports whether the session can leave memory. After the drain's deadline it can
// even with writes outstanding, and recovery then deals with those.
func (d *Driver) Idle(overdue bool) bool {
	return len(d.running) == 0 && (!d.unwritten() || overdue)
}

// unwritten reports whether the journal has yet to take something that has happened.
func (d *Driver) unwritten() bool { return len(d.backlog) > 0 || d.doubt != nil || d.join != nil }

func (d *Driver) decideIn(env Env, cmd lifecycle.Command) (lifecycle.Decision, error) {
	env.Route = env.Reroute(&d.state.Info)
	return d.decide(d.state, env.Env, cmd)
}
