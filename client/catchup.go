package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe/troupe/internal/front/protocol"
)

var errSlow = fmt.Errorf("the server's answers took more than %v", readTimeout)

// catchUpState lets a turn wait for the network without holding the lock. While the
// turn is sending its prompt or is behind, live events are held back. They are applied
// after what was read from the server, since the newest of them are newer than that.
type catchUpState struct {
	sending bool
	behind  bool
	held    []serverEvent
	// gaps counts the times that live events were lost. A catch-up that started before
	// a gap may lack those events, and is thrown away.
	gaps int
}

func (s *catchUpState) holding() bool { return s.sending || s.behind }

// fallBehind asks the feed for a catch-up.
func (t *Turn) fallBehind() {
	t.behind = true
	t.feed.wake.Raise()
}

// markGap notes that live events were lost.
func (t *Turn) markGap() {
	t.fallBehind()
	t.held = nil
	t.gaps++
	for _, s := range t.sessions {
		s.markPartsIncomplete()
	}
}

// receive takes a live event of any session.
func (t *Turn) receive(e serverEvent) {
	switch d := e.data.(type) {
	case protocol.PermissionRepliedData:
		t.settle(d.RequestID)
		return
	case protocol.FormSettledData:
		t.settle(d.ID)
		return
	case malformed:
		if e.session == "" || t.sessions[e.session] != nil { // It could have been anything, even the turn's end.
			t.emit(Event{Kind: EventSkipped, Session: cmp.Or(e.session, t.session), Err: d.error})
			t.markGap()
		}
		return
	}
	switch {
	case !t.holding():
		t.apply(e)
	case t.sessions[e.session] == nil && isStreaming(e):
		// The session is most likely unrelated. If it turns out to be a subagent, the
		// event that ends the part has all the text.
	case len(t.held) == maxBacklog:
		t.markGap()
	default:
		t.held = append(t.held, e)
	}
}

func isStreaming(e serverEvent) bool {
	_, delta := e.data.(protocol.DeltaData)
	return delta || e.kind == protocol.EventTextStarted || e.kind == protocol.EventReasoningStarted
}

// reconcile reads and applies what the turn has missed. An error that concerns only
// this turn ends the turn. Any other is returned, and fails the connection.
func (t *Turn) reconcile(ctx context.Context) error {
	c := t.client
	ctx, done := withCancelFrom(ctx, t.life)
	defer done()
	if !c.owned() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, readTimeout, errSlow)
		defer cancel()
	}
	c.mu.Lock()
	at := t.position()
	gaps := t.gaps
	c.mu.Unlock()

	missed, err := c.readCatchUp(ctx, at)

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case t.ended():
	case sessionGone(err):
		t.end(ErrDeleted)
	case permanent(err) || errors.Is(err, errBacklog):
		t.end(err)
	case err != nil:
		return err
	case t.gaps == gaps:
		t.behind = false
		t.applyCatchUp(missed)
	}
	return nil
}

// applyCatchUp applies what was read, and then the live events that were held meanwhile.
func (t *Turn) applyCatchUp(missed *catchUp) {
	for _, id := range missed.subagents {
		t.track(id)
	}
	t.prompt = cmp.Or(t.prompt, missed.prompt)
	if !t.delivered && len(missed.events[t.session]) > 0 {
		t.sessions[t.session].next = 0 // The log was read from the delivery, not from the turn's position.
	}
	t.replay(missed, t.session)
	t.replay(missed, missed.subagents...)
	if outcome := missed.outcome; outcome != nil {
		if !t.delivered && t.earlierFailure != nil {
			outcome = t.earlierFailure // That is why the prompt was never delivered.
		}
		t.end(outcome)
	}

	open := map[string]bool{}
	for _, r := range missed.requests {
		open[r.ID] = true
	}
	for _, id := range slices.Sorted(maps.Keys(t.requests)) {
		if !open[id] {
			t.settle(id)
		}
	}
	held := t.held
	t.held = nil
	for _, e := range held {
		t.receive(e)
	}
	for _, r := range missed.requests {
		t.ask(r)
	}
	if t.idleOutcome != nil {
		t.fallBehind() // If the turn is still open, this catch-up started before idleOutcome was set.
	}
}

// replay applies the missed events of some sessions. It puts a subagent's events before
// the result of the call that started it, and before the end of the turn's execution.
func (t *Turn) replay(missed *catchUp, sessions ...string) {
	for _, id := range sessions {
		events := missed.events[id]
		delete(missed.events, id)
		for _, e := range events {
			switch d := e.data.(type) {
			case protocol.ToolData:
				t.replay(missed, subagentOf(d.Metadata))
			case protocol.ExecutionData:
				if id == t.session {
					t.replay(missed, missed.subagents...)
				}
			}
			t.apply(e)
		}
	}
}
