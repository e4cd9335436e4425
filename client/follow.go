package client

import (
	"context"
	"errors"

	"github.com/troupe/troupe/actors/session"
)

// ErrNoTurn means that a session has had no turn to follow.
var ErrNoTurn = errors.New("the session has had no turn")

// span is how much of a session's work a [Turn] follows.
type span int

const (
	onePrompt span = iota
	oneExecution
	allExecutions
)

// Follow returns the turn that a session is at work on, or else its last one, and sends
// nothing. The turn yields its events from the start, and lasts until the session is idle.
// [Client.Close] does not interrupt it. Only Troupe has it.
func (c *Client) Follow(ctx context.Context, id string) (*Turn, error) {
	var start, last LogEntry
	open := false
	for entry, err := range c.Log(ctx, id, 0, false) {
		if err != nil {
			return nil, err
		}
		last = entry
		switch entry.Type {
		case session.ExecutionStarted{}.EventType():
			start = entry
			open = true
		case session.ExecutionEnded{}.EventType():
			open = false
		}
	}
	status, err := c.Status(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case !open && status.State.Busy(): // The next execution is about to start.
		return c.follow(ctx, id, oneExecution, last.Seq*logStride+1, last.Time)
	case start.Type == "":
		return nil, ErrNoTurn
	}
	return c.follow(ctx, id, oneExecution, start.Seq*logStride, start.Time)
}

// FollowAll is [Client.Follow] for all the turns of a session, past and to come, such as
// those of a task. It lasts until [Turn.Finish].
func (c *Client) FollowAll(ctx context.Context, id string) (*Turn, error) {
	return c.follow(ctx, id, allExecutions, 0, 0)
}

// follow starts at the position next of the session's log, and at the time since in its subagents'.
func (c *Client) follow(ctx context.Context, id string, s span, next uint64, since session.Millis) (*Turn, error) {
	t := c.newTurn(id)
	t.span = s
	t.delivered = true
	t.deliveredAt = since
	t.sessions[id].next = next
	if err := c.join(t); err != nil {
		return nil, err
	}
	ctx, done := withCancelFrom(ctx, t.life)
	defer done()
	err := t.awaitStream(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		t.end(err)
		return nil, err
	}
	t.sending = false
	t.markGap()
	return t, nil
}

// Finish ends the turn well, once it has yielded all that its sessions have done so far.
// It stops nothing on the server.
func (t *Turn) Finish() {
	t.client.mu.Lock()
	defer t.client.mu.Unlock()
	t.idleOutcome = errSuccess
	t.fallBehind()
}
