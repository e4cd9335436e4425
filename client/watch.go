package client

import (
	"context"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/backoff"
)

// The event stream is in OpenCode's protocol, which has no event for "this turn is
// blocked" or for "the last subagent has finished". So when a turn has been silent
// for a while, the client reads its session's status.

// watchInterval is how often a feed looks for silent turns.
const watchInterval = 500 * time.Millisecond

// checkDelay spaces the checks of a silent turn. A turn gets blocked right after one
// of its events, so the first check nearly always finds it, and later ones can be rare.
var checkDelay = backoff.Policy{Min: time.Second, Max: 15 * time.Second}

// watchState is what the checks know about a turn.
type watchState struct {
	// activity counts the turn's events, so that a check can tell that it is out of date.
	activity int
	// checks counts the checks since the last event, and silence is the time since
	// the last event or check.
	checks  int
	silence time.Duration
	// checkNow asks for a check however short the silence.
	checkNow bool
	// noStatus is true if the server has no status route, as OpenCode has none.
	noStatus bool

	// blocked waits to be returned to the caller. reported is the last one that was.
	blocked, reported *BlockedError

	// awaitingSubagents is true once the prompt's own execution has succeeded, and the
	// turn stays open only because of waitForSubagents.
	awaitingSubagents bool
	// idleOutcome is set once a check has found the session and its subagents idle. The
	// next catch-up reads their last events, and then ends the turn with it.
	idleOutcome error
}

func (w *watchState) noteActivity() {
	w.activity++
	w.checks = 0
	w.silence = 0
	w.blocked = nil // It may be out of date. If not, the next check finds it again.
}

// takeBlocked returns why the turn is blocked, once.
func (w *watchState) takeBlocked() error {
	if w.blocked == nil {
		return nil
	}
	w.reported = w.blocked
	w.blocked = nil
	return w.reported
}

// requestCheck has the turn checked as soon as possible.
func (t *Turn) requestCheck() {
	t.checkNow = true
	t.checks = 0
	t.feed.check.Raise()
}

// watch checks the feed's silent turns until ctx ends.
func (f *feed) watch(ctx context.Context) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		var elapsed time.Duration
		select {
		case <-ticker.C:
			elapsed = watchInterval
		case <-f.check:
		case <-ctx.Done():
			return
		}
		// A check that fails is repeated later, and the stream reports a server that is gone.
		_ = inParallel(f.takeDueTurns(elapsed), func(t *Turn) error { return t.checkStatus(ctx) })
	}
}

// takeDueTurns adds elapsed to each turn's silence. It returns the turns to check
// now, and starts the wait for their next check.
func (f *feed) takeDueTurns(elapsed time.Duration) (due []*Turn) {
	f.client.mu.Lock()
	defer f.client.mu.Unlock()
	for t := range f.turns {
		t.silence += elapsed
		if t.noStatus || t.holding() {
			continue
		}
		if t.checkNow || t.silence >= checkDelay.Delay(t.checks+1) {
			t.checkNow = false
			t.checks++
			t.silence = 0
			due = append(due, t)
		}
	}
	return due
}

// checkStatus finds out whether the turn is blocked, or has no more subagents to wait for.
func (t *Turn) checkStatus(ctx context.Context) error {
	c := t.client
	ctx, done := withCancelFrom(ctx, t.life)
	defer done()
	c.mu.Lock()
	at := t.position()
	activity := t.activity
	wholeTree := t.awaitingSubagents
	c.mu.Unlock()

	statuses, err := c.readStatuses(ctx, at, wholeTree)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		t.noStatus = !t.troupe && notFound(err)
		return err
	}
	switch {
	case wholeTree && !slices.ContainsFunc(statuses, hasWork):
		t.idleOutcome = errSuccess
		// An interrupt that finds only subagents to stop ends no execution, but leaves a receipt.
		if r := statuses[0].Receipt; r != nil && r.Requested > at.deliveredAt {
			t.idleOutcome = ErrInterrupted
		}
		t.fallBehind()
	case t.activity == activity:
		t.setBlocked(findBlocked(statuses))
	}
	return nil
}

// readStatuses returns the status of the turn's session and, with wholeTree, those of
// its subagents.
//
// A parent is read before its children. It lists a subagent from the append that starts
// it to the append that takes its result and wakes the parent. So if no status shows
// work, none slipped through between the reads.
func (c *Client) readStatuses(ctx context.Context, at position, wholeTree bool) ([]session.Status, error) {
	var statuses []session.Status
	tree := newSessionList(at.root)
	for i := 0; i < len(tree.ids); i++ { //nolint:intrange // The list grows.
		id := tree.ids[i]
		status, err := get[session.Status](ctx, c.readForRecovery, troupePath(id))
		if id != at.root && sessionGone(err) {
			continue // The subagent was deleted, or has not been created yet.
		}
		if err != nil {
			return nil, err
		}
		statuses = append(statuses, status)
		if !wholeTree {
			break
		}
		// A child that has returned its result may have left subagents of its own running.
		children, err := childrenInTurn(ctx, c.readForRecovery, at, id)
		if err != nil {
			return nil, err
		}
		tree.add(status.Subagents...)
		tree.add(children...)
	}
	return statuses, nil
}

func hasWork(s session.Status) bool { return s.State.Busy() || len(s.Subagents) > 0 }

// findBlocked returns the first reason why only a person can move the turn on, or nil.
// statuses starts with that of the turn's own session.
func findBlocked(statuses []session.Status) *BlockedError {
	// A subagent in these states blocks nothing: its parent is told, and goes on or fails.
	if own := statuses[0]; own.State == session.Unknown || own.State == session.Quarantined {
		return &BlockedError{Status: own}
	}
	for _, s := range statuses {
		// While a request is open the status explains that instead, and the turn has yielded it.
		paused := s.Paused != nil && len(s.Requests) == 0
		if paused || s.Stuck {
			return &BlockedError{Status: s}
		}
	}
	return nil
}

// setBlocked passes a check's finding to the caller, unless the caller knows it already.
func (t *Turn) setBlocked(found *BlockedError) {
	switch {
	case found == nil:
		t.blocked = nil
		t.reported = nil
	case t.reported == nil || !sameCause(t.reported.Status, found.Status):
		t.blocked = found
		t.queued.Raise()
	}
}

func sameCause(a, b session.Status) bool {
	if a.Paused != nil && b.Paused != nil {
		return *a.Paused == *b.Paused
	}
	return a.State == b.State && a.Reason == b.Reason
}
