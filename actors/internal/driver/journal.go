package driver

import (
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// journal is what stands between the state and the journal on disk.
type journal struct {
	// backlog holds the reports that the journal has not taken yet, oldest first. It is
	// bounded: a runner reports once, and no new runner starts until the backlog moves.
	backlog []lifecycle.Command
	// awaited is the write whose result must be the next input.
	awaited Write
	// appending is the decision whose append is under way.
	appending attempt
	// doubt is the decision whose append has returned an error, and may have landed.
	doubt *attempt
	// failed says that the last write has failed. No other is tried until a request, a
	// report or a [Retry] comes.
	failed bool
	// retryAsked says that a Retry is on its way.
	retryAsked bool
}

// attempt is a decision on its way to the journal.
type attempt struct {
	lifecycle.Decision
	command lifecycle.Command
	source  source
}

// source is where a command has come from.
type source int

const (
	fromBacklog source = iota
	fromRequest
	fromJoin
)

// report queues a command, and lets the backlog try the journal again.
func (d *Driver) report(cmd lifecycle.Command) {
	d.backlog = append(d.backlog, cmd)
	d.failed = false
}

// commit is the one way through: decide, append, and only then adopt.
func (d *Driver) commit(cmd lifecycle.Command, from source) {
	decision, err := d.decideIn(d.env, cmd)
	if err != nil {
		d.refused(from, err)
		return
	}
	a := attempt{decision, cmd, from}
	if len(decision.Events) == 0 {
		d.succeeded(a)
		return
	}
	d.appending = a
	d.ready.Write = Append{Events: decision.Events, After: decision.After}
}

func (d *Driver) refused(from source, err error) {
	switch from {
	case fromBacklog:
		d.dropOldestReport() // It is stale: the state no longer waits for it.
	case fromRequest:
		d.reply(nil, err)
	case fromJoin:
		d.endJoin()
	}
}

func (d *Driver) succeeded(a attempt) {
	d.adopt(a)
	if a.source == fromRequest {
		d.reply(a.Events, nil)
	}
}

func (d *Driver) takeResult(in Input) {
	switch result := in.(type) {
	case Appended:
		d.appended(result.Err)
	case Head:
		d.resolveDoubt(result)
	case JournalErased:
		d.erased(result.Err)
	default:
		panic(fmt.Sprintf("driver: got %T in place of the result of %T", in, d.awaited))
	}
}

func (d *Driver) appended(err error) {
	a := d.appending
	d.appending = attempt{}
	if err != nil {
		d.doubt = new(a)
		d.writeFailed(err)
		return
	}
	d.succeeded(a)
}

// resolveDoubt adopts the decision in doubt if it has landed. If it has not, a report is
// still in the backlog and a join still open, and a request has had its error.
func (d *Driver) resolveDoubt(head Head) {
	if head.Err != nil {
		d.writeFailed(head.Err)
		return
	}
	a := *d.doubt
	d.doubt = nil
	if head.Epoch == d.env.Epoch && head.Next == a.After.Next {
		d.adopt(a)
	}
}

func (d *Driver) writeFailed(cause error) {
	d.failed = true
	d.askForRetry(cause)
	if interrupt, ok := d.request.(Interrupt); ok {
		d.interruptUnjournaled(interrupt)
	}
	if d.request != nil {
		d.reply(nil, fmt.Errorf("%w: %w", session.ErrUnavailable, cause))
	}
}

func (d *Driver) askForRetry(cause error) {
	if !d.retryAsked && !d.env.Overdue {
		d.retryAsked = true
		d.ready.Retry = cause
	}
}

func (d *Driver) retry() {
	d.retryAsked = false
	d.failed = false
	if d.join != nil {
		d.join.childrenFailed = false
	}
}

// adopt makes a synced decision real.
func (d *Driver) adopt(a attempt) {
	before := d.state
	d.state = a.After
	d.drained = false
	if len(a.Events) > 0 {
		d.ready.Committed = &Commit{Events: a.Events, Before: before, After: a.After}
	}
	if d.stream != nil && !d.state.Streaming(d.stream.Ticket) {
		d.stream = nil
	}
	if a.source == fromBacklog {
		d.dropOldestReport()
	}
	switch cmd := a.command.(type) {
	case lifecycle.Joined:
		d.joined(cmd)
	case lifecycle.Recover:
		d.afterRecovery(cmd, before)
	}
	for _, effect := range a.Effects {
		d.startEffect(effect)
	}
}

func (d *Driver) dropOldestReport() {
	d.backlog = d.backlog[1:]
	if len(d.backlog) == 0 {
		d.backlog = nil // An idle session must not keep its last report's text.
	}
}
