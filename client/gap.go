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

var errSlow = fmt.Errorf("the server's answers took more than %v", readPatience)

// gap is how a turn waits for the network without the lock. While it is sending or
// behind, live facts are held. They are applied after what was read, which is older
// than the last of them.
type gap struct {
	sending, behind bool
	held            []fact
	// misses counts the times that facts were lost. What was read before one is void.
	misses int
}

func (g *gap) holding() bool { return g.sending || g.behind }

// fallBehind has the turn reconciled.
func (t *Turn) fallBehind() {
	t.behind = true
	raise(t.feed.nudge)
}

// miss notes that live facts were lost.
func (t *Turn) miss() {
	t.fallBehind()
	t.held, t.misses = nil, t.misses+1
	for _, m := range t.family {
		m.mute()
	}
}

// hear takes a live fact of any session.
func (t *Turn) hear(f fact) {
	switch d := f.data.(type) {
	case protocol.PermissionRepliedData:
		t.settle(d.RequestID)
		return
	case protocol.FormSettledData:
		t.settle(d.ID)
		return
	case flaw:
		if f.session == "" || t.family[f.session] != nil { // It may have been anything, even the turn's end.
			t.emit(Event{Kind: EventSkipped, Session: cmp.Or(f.session, t.session), Err: d.error})
			t.miss()
		}
		return
	}
	switch {
	case !t.holding():
		t.apply(f)
	case t.family[f.session] == nil && isStreaming(f): // Most such sessions are strangers, and the part's end will do.
	case len(t.held) == maxBacklog:
		t.miss()
	default:
		t.held = append(t.held, f)
	}
}

func isStreaming(f fact) bool {
	_, delta := f.data.(protocol.DeltaData)
	return delta || f.kind == protocol.EventTextStarted || f.kind == protocol.EventReasoningStarted
}

// reconcile reads what the turn has missed. An error fails the connection's attempt;
// what concerns this turn alone ends it instead.
func (t *Turn) reconcile(ctx context.Context) error {
	c := t.client
	ctx, done := bind(ctx, t.life)
	defer done()
	if !c.owned() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, readPatience, errSlow)
		defer cancel()
	}
	c.mu.Lock()
	at, misses := t.place(), t.misses
	c.mu.Unlock()

	s, err := c.snapshot(ctx, at)

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case t.over():
	case sessionGone(err):
		t.end(ErrDeleted)
	case final(err) || errors.Is(err, errBacklog):
		t.end(err)
	case err != nil:
		return err
	case t.misses == misses:
		t.behind = false
		t.absorb(s)
	}
	return nil
}

// absorb applies what was read, and then what was heard meanwhile.
func (t *Turn) absorb(s *snapshot) {
	for _, id := range s.subagents {
		t.adopt(id)
	}
	if t.prompt = cmp.Or(t.prompt, s.prompt); !t.delivered && len(s.facts[t.session]) > 0 {
		t.family[t.session].next = 0 // The log was read from the delivery, wherever the turn had got to.
	}
	t.replay(s, t.session)
	t.replay(s, s.subagents...)
	if s.verdict != nil && t.delivered {
		t.end(s.verdict)
	} else if s.verdict != nil {
		t.end(cmp.Or(t.obstacle, s.verdict))
	}

	open := map[string]bool{}
	for _, r := range s.requests {
		open[r.ID] = true
	}
	for _, id := range slices.Sorted(maps.Keys(t.requests)) {
		if !open[id] {
			t.settle(id)
		}
	}
	held := t.held
	t.held = nil
	for _, f := range held {
		t.hear(f)
	}
	for _, r := range s.requests {
		t.ask(r)
	}
}

// replay applies the facts of some sessions. A subagent's come before the result
// of its call, and before the end of the turn's execution.
func (t *Turn) replay(s *snapshot, sessions ...string) {
	for _, id := range sessions {
		facts := s.facts[id]
		delete(s.facts, id)
		for _, f := range facts {
			switch d := f.data.(type) {
			case protocol.ToolData:
				t.replay(s, subagentOf(d.Metadata))
			case protocol.ExecutionData:
				if id == t.session {
					t.replay(s, s.subagents...)
				}
			}
			t.apply(f)
		}
	}
}
