package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
)

const (
	// seedBatch is the number of copied messages in one append.
	seedBatch = 256
	// seedTimeout is how long a transcript's next part may take before its sender
	// counts as gone.
	seedTimeout = time.Minute
)

// childInDoubt is a poll's report on a child that is unknown or quarantined.
type childInDoubt lifecycle.ChildEnded

func (c *coordinator) pollChild(work session.Delegated) {
	h, owner, state := c.host, c.owner, c.state
	c.spawn(&runner{kind: polling}, func(ctx context.Context) any {
		poll := h.family.PollChild(ctx, owner, state, work)
		switch {
		case poll.Ended == nil:
			return nil
		case poll.InDoubt:
			return childInDoubt(*poll.Ended)
		}
		return *poll.Ended
	})
}

// childPolled drops a report that comes during a join, after which the children
// that are left are polled again.
func (c *coordinator) childPolled(f finished) {
	if c.join != nil {
		return
	}
	switch report := f.report.(type) {
	case lifecycle.ChildEnded:
		c.report(report)
	case childInDoubt:
		if !c.state.Awaits(report.Prompt) {
			c.report(lifecycle.ChildEnded(report))
			return
		}
		c.stop(false)
		c.join.Lost = report.Text
	}
}

// childrenStopped is a stopping runner's report.
type childrenStopped struct {
	reach   reach
	receipt session.Receipt
	// lost names a child whose work nobody saw end.
	lost string
}

// joinChildren reports whether the children that the join wants have stopped. If
// not, it sees to it.
func (c *coordinator) joinChildren() bool {
	wanted := c.join.wanted
	children := c.state.Dependents(wanted == allChildren)
	if c.join.reached >= wanted || len(children) == 0 {
		return true
	}
	if h := c.host; h.afterlife.Err() == nil {
		c.spawn(&runner{kind: stopping, asked: true}, func(ctx context.Context) any {
			joined, err := h.family.JoinChildren(ctx, children, wanted == allChildren)
			if err != nil {
				return err
			}
			return childrenStopped{wanted, joined.Receipt, joined.InDoubt}
		})
	}
	return false
}

func (j *join) childrenStopped(report any) {
	if stopped, ok := report.(childrenStopped); ok {
		j.reached, j.Lost = stopped.reach, cmp.Or(j.Lost, stopped.lost)
		j.Processes += stopped.receipt.Processes
		j.Killed += stopped.receipt.Killed
	}
}

type deleteOp struct{}

func (deleteOp) perform(c *coordinator, r *request) {
	var cmd lifecycle.Command = lifecycle.Delete{}
	if c.state.Deleting {
		cmd = lifecycle.Wake{} // tries the erasure again, if that has failed
	}
	if err := c.command(cmd); err != nil {
		r.finish(nil, err)
		return
	}
	c.deleters = append(c.deleters, r)
}

func (c *coordinator) eraseChildren() {
	if c.running(func(r *runner) bool { return r.kind == erasing }) {
		return
	}
	h, info, unbilled := c.host, c.state.Info, c.state.Meter.Unbilled
	c.spawn(&runner{kind: erasing}, func(ctx context.Context) any { return h.family.EraseChildren(ctx, info, unbilled) })
}

// erase ends a deletion once the children are gone. After a failure the session
// stays in the recovery index, and the next sweep tries again.
func (c *coordinator) erase(failure any) {
	if failure == nil {
		failure = c.host.store.Erase(c.owner)
	}
	var err error
	if failure != nil {
		err = fmt.Errorf("%w: the deletion will be finished later: %v", session.ErrUnavailable, failure)
	} else {
		deleted := session.Event{
			Session: c.owner.Session, Directory: c.state.Info.Directory, Seq: c.state.Next, Time: c.host.now(), Data: session.Deleted{},
		}
		if parent := c.state.Info.Parent; parent != "" {
			c.host.wake(parent)
		}
		c.recent = nil
		c.owner.Epoch++ // above the tombstone's, should an import revive the session
		c.state, c.erased, c.backlog, c.doubt, c.join = &lifecycle.State{}, true, nil, nil, nil
		c.publish([]session.Event{deleted})
	}
	c.answerDeleters(err)
}

var errDeletionStuck = fmt.Errorf("%w: the session's work was told to stop and has not ended; the deletion finishes by itself when it does",
	session.ErrUnavailable)

func (c *coordinator) answerDeleters(err error) {
	for _, r := range c.deleters {
		r.finish(nil, err)
	}
	c.deleters = nil
}

// bill sends charges until they arrive or the host leaves. A cancel does not stop
// it: it has no effect that a person could want stopped.
func (c *coordinator) bill(e lifecycle.Bill) {
	if c.rebill = c.running(func(r *runner) bool { return r.kind == billing }); c.rebill {
		return
	}
	h, info := c.host, c.state.Info
	c.spawn(&runner{kind: billing}, func(ctx context.Context) any {
		billed, err := h.budgets.Bill(ctx, info, e.Charges)
		if err != nil {
			return nil // The session is in the recovery index for this.
		}
		return billed
	})
}

func (c *coordinator) billed(report any) {
	again := c.rebill
	c.rebill = false
	if billed, ok := report.(lifecycle.Billed); ok {
		c.report(billed)
	}
	if again && c.state.Paused() != nil {
		c.report(lifecycle.Wake{})
	}
}

type chargeOp lifecycle.TakeCharges

func (o chargeOp) perform(c *coordinator, r *request) {
	err := c.flush() // An earlier try may be in doubt.
	if err == nil {
		o.Charges, err = c.host.store.Untaken(c.owner.Session, o.Charges)
	}
	if err == nil && len(o.Charges) > 0 {
		err = c.command(lifecycle.TakeCharges(o))
	}
	r.finish(op.Charged{Account: c.state.Account(&c.host.policy), Parent: c.state.Info.Parent}, err)
}

type answerOp lifecycle.Answer

func (o answerOp) perform(c *coordinator, r *request) {
	if err := c.flush(); err != nil {
		r.finish(nil, err)
		return
	}
	request, _, err := c.host.store.Request(c.owner.Session, o.Request)
	o.Known, o.Unjournaled = request != nil, c.running(func(r *runner) bool { return r.kind == titling })
	if err == nil {
		_, err = c.decide(lifecycle.Answer(o)) // An answer that is refused saves nothing.
	}
	if err == nil && o.Answer.Decision == session.Always {
		// Saved first, so that the session's next call already finds it.
		err = c.host.family.SaveApprovals(c.state.Info.Project, request)
	}
	if err == nil {
		err = c.command(lifecycle.Answer(o))
	}
	r.finish(nil, err)
}

type createOp lifecycle.Create

func (o createOp) perform(c *coordinator, r *request) {
	if c.erased && c.state.Next == 0 {
		r.finish(nil, fmt.Errorf("%w: session %s was deleted, and its id cannot be used again", session.ErrConflict, o.ID))
		return
	}
	err := c.command(lifecycle.Create(o))
	r.finish(op.Created{Info: c.state.Info}, err)
}

type seedOp op.Seed

func (o seedOp) perform(c *coordinator, r *request) {
	err := c.flush()
	if err == nil {
		err = o.check(c)
	}
	if err != nil {
		r.finish(nil, err)
		return
	}
	if !o.Abort {
		err = o.write(c)
	}
	if o.Abort || err != nil {
		c.report(lifecycle.Delete{})
	}
	r.finish(op.Seeded{Mark: op.SeedMark{Epoch: c.owner.Epoch, Next: c.state.Next}, Info: c.state.Info}, err)
}

// check returns why the part does not belong in the session as it is.
func (o seedOp) check(c *coordinator) error {
	if o.After != (op.SeedMark{}) {
		if o.After != (op.SeedMark{Epoch: c.owner.Epoch, Next: c.state.Next}) {
			return fmt.Errorf("%w: the copy of session %s was cut short; try again", session.ErrUnavailable, o.ID)
		}
		return nil
	}
	if c.state.Seeding && c.host.now().Time().Sub(c.state.Last.Time()) > seedTimeout {
		c.report(lifecycle.Delete{})
	}
	switch {
	case c.state.Deleting:
		return fmt.Errorf("%w: session %s is being deleted; try again", session.ErrUnavailable, o.ID)
	case c.state.Next > 0:
		return fmt.Errorf("%w: session %s exists", session.ErrConflict, o.ID)
	}
	return nil
}

func (o seedOp) write(c *coordinator) (err error) {
	c.history = nil
	if o.After == (op.SeedMark{}) {
		if err := c.command(lifecycle.Create{ID: o.ID, Setup: o.Setup, Seeding: true}); err != nil {
			return err
		}
	}
	for i, m := range o.Messages {
		if m.Kind != session.UserMessage && m.Kind != session.SyntheticMessage {
			continue // Only a prompt is read with its blobs.
		}
		if o.Messages[i].Input, err = c.host.store.PutBlobs(c.owner, m.Input); err != nil {
			return fmt.Errorf("%w: %w", session.ErrUnavailable, err)
		}
	}
	for batch := range slices.Chunk(o.Messages, seedBatch) {
		if err := c.command(lifecycle.Seed{Messages: batch}); err != nil {
			return err
		}
	}
	if o.More {
		return nil
	}
	return c.command(lifecycle.Seed{Instructions: o.Instructions, Done: &o.Done})
}

type revertOp lifecycle.BeginRevert

func (o revertOp) perform(c *coordinator, r *request) {
	if err := c.command(lifecycle.BeginRevert(o)); err != nil {
		r.finish(nil, err)
		return
	}
	c.reverter = r
}

func (c *coordinator) restoreFiles(e lifecycle.RestoreFiles) {
	h, owner := c.host, c.owner
	c.spawn(&runner{kind: restoring}, func(ctx context.Context) any { return h.undo.RestoreFiles(ctx, owner, e) })
}

func (c *coordinator) filesRestored(report any) {
	err, _ := report.(error)
	if cause, ok := report.(lost); ok {
		err = errors.New(string(cause))
	}
	var restored lifecycle.FilesRestored
	if err != nil {
		restored.Failure = &session.Failure{Type: session.FailureWorkspace, Message: err.Error()}
	}
	if c.report(restored); err == nil && c.state.Reverting != nil {
		err = fmt.Errorf("%w: the revert will be finished once the journal takes it", session.ErrUnavailable)
	}
	c.reverter.finish(nil, err)
	c.reverter = nil
}
