package turn

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
)

// batchEvents is how many events of one session are read before the caller gets them.
const batchEvents = 64

// cursor is a follower's position in one session.
type cursor struct {
	session string
	// prompt is where reading begins. It is empty for a subagent that was at work before
	// the turn, which is read from the present on.
	prompt string
	// next is the sequence number of the next event, and 0 until the beginning is known.
	next uint64
	// finished says that a subagent has done its task. Its later events are another turn's.
	finished bool
	// reported says that the caller has been told what blocks the session now.
	reported bool

	// sent counts the bytes that have been yielded of each part of the open step.
	sent map[session.PartRef]int
	// calls are those of the open step, by id.
	calls map[string]session.Call
	// open are the approvals and questions that were yielded and are not settled.
	open     []session.Request
	children []*cursor
}

func newCursor(id, prompt string) *cursor {
	return &cursor{session: id, prompt: prompt, sent: map[session.PartRef]int{}, calls: map[string]session.Call{}}
}

func (c *cursor) child(id string) *cursor {
	i := slices.IndexFunc(c.children, func(child *cursor) bool { return child.session == id })
	if i < 0 {
		return nil
	}
	return c.children[i]
}

// finding is what one read has learned of a session and its subagents.
type finding struct {
	// more says that the read has stopped before the end of a journal.
	more             bool
	busy, cancelling bool
}

func (f finding) with(other finding) finding {
	return finding{
		more:       f.more || other.more,
		busy:       f.busy || other.busy,
		cancelling: f.cancelling || other.cancelling,
	}
}

// readTurn queues the turn's next updates, and notes its end.
func (f *Follower) readTurn(ctx context.Context, w *watcher) (finding, error) {
	found, err := f.readSession(ctx, w, f.root)
	switch {
	case errors.Is(err, session.ErrNotFound):
		f.end(ErrDeleted)
	case err != nil:
		return found, err
	case f.succeeded && !found.more && !found.busy:
		f.endIdle()
	}
	return found, nil
}

// readChild is readSession for a subagent, which may not exist yet, or any more.
func (f *Follower) readChild(ctx context.Context, w *watcher, c *cursor) (finding, error) {
	found, err := f.readSession(ctx, w, c)
	if errors.Is(err, session.ErrNotFound) {
		return finding{}, nil
	}
	return found, err
}

// readSession queues a batch of a session's events. At the end of its journal, it goes on
// to what only the state shows, and then to the subagents. Their depth bounds the recursion.
func (f *Follower) readSession(ctx context.Context, w *watcher, c *cursor) (finding, error) {
	w.add(c.session) // Before the read, so that nothing after it goes unnoticed.
	v, err := f.source.Reader.View(ctx, c.session)
	if err != nil {
		return finding{}, err
	}
	state := v.State
	if c.next == 0 {
		c.next, err = f.beginning(c, state)
		if c.next == 0 {
			return finding{}, err
		}
	}
	if err := f.readJournal(ctx, w, c, state.Next); err != nil || f.ended {
		return finding{}, err
	}
	if c.next < state.Next {
		return finding{more: true}, nil
	}
	if err := f.readState(ctx, c, v); err != nil {
		return finding{}, err
	}
	found := finding{
		busy:       state.Phase().Busy() || len(state.Children) > 0,
		cancelling: state.Phase() == session.Cancelling,
	}
	for _, child := range c.children {
		below, err := f.readChild(ctx, w, child)
		if err != nil {
			return found, err
		}
		found = found.with(below)
	}
	return found, nil
}

// beginning returns the first event to read, or 0 if a subagent has yet to get its task.
func (f *Follower) beginning(c *cursor, state *lifecycle.State) (uint64, error) {
	if c.prompt == "" {
		return state.Next, nil
	}
	admitted, err := f.source.Store.Admission(c.session, c.prompt)
	if admitted == nil || admitted.Seq >= state.Next {
		return 0, err
	}
	return admitted.Seq, nil
}

// readJournal applies a batch of the events before end.
func (f *Follower) readJournal(ctx context.Context, w *watcher, c *cursor, end uint64) error {
	if c.next >= end {
		return nil
	}
	var batch []session.Event
	err := f.source.Store.Replay(c.session, c.next, func(e session.Event) bool {
		batch = append(batch, e)
		return len(batch) < batchEvents && e.Seq+1 < end
	})
	if err != nil {
		return err
	}
	for _, e := range batch {
		if ended, ok := e.Data.(session.DelegationEnded); ok {
			done, err := f.finishChild(ctx, w, c, ended.Prompt)
			if !done {
				return err
			}
		}
		f.apply(c, e.Data)
		c.next = e.Seq + 1
		if f.ended {
			break
		}
	}
	return nil
}

// finishChild reads on in a subagent whose task has ended, and reports whether it has come
// to the end. The subagent's events must come before the result that its parent gets.
func (f *Follower) finishChild(ctx context.Context, w *watcher, c *cursor, prompt string) (bool, error) {
	i := slices.IndexFunc(c.children, func(child *cursor) bool { return child.prompt == prompt })
	if i < 0 {
		return true, nil
	}
	found, err := f.readChild(ctx, w, c.children[i])
	if err != nil || found.more {
		return false, err
	}
	// If it still has subagents of its own, the turn may have to wait for them.
	if !f.spec.WaitForSubagents || !found.busy {
		f.settleAll(c.children[i])
		c.children = slices.Delete(c.children, i, i+1)
	}
	return true, nil
}

// readState queues what is not in the journal, or was there before the turn began.
func (f *Follower) readState(ctx context.Context, c *cursor, v op.View) error {
	state := v.State
	for _, part := range v.Draft {
		f.queueText(c, part.PartRef, part.Text)
	}
	f.updateRequests(c, state.Requests())
	for _, id := range state.Dependents(f.spec.WaitForSubagents) {
		if c.child(id) == nil {
			c.children = append(c.children, newCursor(id, ""))
		}
	}
	if c == f.root && !f.delivered && state.Phase() == session.Idle {
		if item := state.Item(c.prompt); item != nil && item.Parked {
			f.endParked()
		}
	}
	// A subagent that is held does not block the turn: its parent is given a failure.
	held := c == f.root && state.Hold != nil
	blocked := held || v.Stuck || state.Paused() != nil
	if !blocked || c.reported {
		return nil
	}
	status, err := f.source.Reader.Status(ctx, c.session)
	if err != nil {
		return err
	}
	// If the session has moved on since the view, its events bring another read.
	if status.Seq+1 == state.Next {
		c.reported = true
		f.queue = append(f.queue, Update{Session: c.session, Blocked: &status})
	}
	return nil
}
