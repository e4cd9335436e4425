package client

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

const (
	// logStride is the seq that Troupe's event log gives to event 1 of a journal.
	logStride = 4
	// maxSubagents bounds those that one recovery reads. The rest are followed only live.
	maxSubagents = 1024
)

// place is a copy of how far a turn has come, for use without the lock.
type place struct {
	root, prompt, predecessor    string
	troupe, delivered, admitOnly bool
	since                        session.Millis
	// next says, of each session that is known, where its log goes on.
	next map[string]uint64
}

func (t *Turn) place() place {
	at := place{
		root: t.session, prompt: t.prompt, predecessor: t.predecessor,
		troupe: t.troupe, delivered: t.delivered, admitOnly: t.admitOnly, since: t.since, next: map[string]uint64{},
	}
	for id, m := range t.family {
		at.next[id] = m.next
	}
	return at
}

// snapshot is what a server has said about a turn.
type snapshot struct {
	// prompt is that of a command, if the history has named it.
	prompt    string
	facts     map[string][]fact
	subagents []string
	requests  []session.Request
	// verdict ends a turn that its facts do not end, and that cannot go on.
	verdict error
}

func (c *Client) snapshot(ctx context.Context, at place) (*snapshot, error) {
	s := &snapshot{facts: map[string][]fact{}}
	readRoot, readSubagent := c.rootHistory, c.subagentHistory
	if at.troupe {
		readRoot, readSubagent = c.rootLog, c.subagentLog
	}
	if err := readRoot(ctx, at, s); err != nil {
		return nil, err
	}
	if own := s.facts[at.root]; !at.delivered && len(own) > 0 { // They begin with the delivery.
		at.delivered, at.since = true, own[0].at
	}
	if err := s.survey(ctx, c.reread, at); err != nil || !at.delivered {
		return s, err
	}
	for _, id := range s.subagents {
		facts, err := readSubagent(ctx, at, id)
		if err != nil && !sessionGone(err) {
			return nil, err
		}
		s.facts[id] = facts
	}
	return s, nil
}

// survey finds the subagents that work or have worked during the turn, and the open requests.
func (s *snapshot) survey(ctx context.Context, read reader, at place) error {
	family := []string{at.root}
	add := func(ids ...string) {
		for _, id := range ids {
			if len(family) <= maxSubagents && !slices.Contains(family, id) {
				family = append(family, id)
			}
		}
	}
	add(slices.Sorted(maps.Keys(at.next))...)
	if at.troupe {
		status, err := get[session.Status](ctx, read, troupePath(at.root))
		if err != nil {
			return err
		}
		s.requests = status.Requests
		add(status.Subagents...)
	}
	for i := 0; i < len(family); i++ { //nolint:intrange // The family grows.
		children, err := list[Session](ctx, read, "/api/session", url.Values{"parentID": {family[i]}}, maxPage)
		if err != nil {
			return err
		}
		for _, child := range slices.Backward(children) {
			if child.Time.Busy >= child.Time.Idle || at.delivered && child.Time.Idle >= at.since {
				add(child.ID)
			}
		}
		if !at.troupe {
			requests, err := listRequests(ctx, read, family[i])
			if err != nil && (i == 0 || !sessionGone(err)) {
				return err
			}
			s.requests = append(s.requests, requests...)
		}
	}
	s.subagents = family[1:]
	return nil
}

// rootLog reads Troupe's log from the cursor, or from the prompt's delivery.
func (c *Client) rootLog(ctx context.Context, at place, s *snapshot) (err error) {
	from := at.next[at.root]
	if !at.delivered {
		item, err := itemOf(ctx, c.reread, at.root, at.prompt)
		switch {
		case err != nil:
			return err
		case item.Dropped:
			s.verdict = errDropped
			return nil
		case item.PromotedSeq != nil:
			from = *item.PromotedSeq * logStride
		case item.WakePending || at.admitOnly:
			return nil
		default:
			s.verdict, err = c.whyParked(ctx, at.root)
			return err
		}
	}
	s.facts[at.root], err = c.readLog(ctx, at.root, from, 0)
	return err
}

// whyParked tells how the execution ended that should have taken the prompt.
func (c *Client) whyParked(ctx context.Context, id string) (verdict, err error) {
	last, err := list[protocol.Message](ctx, c.reread, sessionPath(id)+"/message", url.Values{}, 1)
	if len(last) == 1 && last[0].Outcome == session.Failed && last[0].Error != nil {
		return failure(last[0].Error), nil
	}
	return errParked, err
}

func (c *Client) subagentLog(ctx context.Context, at place, id string) ([]fact, error) {
	if next := at.next[id]; next > 0 {
		return c.readLog(ctx, id, next, 0)
	}
	return c.readLog(ctx, id, 0, at.since) // It may have worked in earlier turns.
}

func (c *Client) readLog(ctx context.Context, id string, from uint64, since session.Millis) (facts []fact, err error) {
	path := experimentalPath(id) + "/log"
	if from > 0 {
		path += "?after=" + strconv.FormatUint(from-1, 10)
	}
	err = c.frames(ctx, path, func(frame []byte) bool {
		f, ok := decode(frame)
		if ok && (f.at >= since || f.at == 0) {
			f.session, f.replayed = id, true
			facts = append(facts, f)
		}
		return f.kind != protocol.EventLogSynced && len(facts) <= maxBacklog
	})
	if len(facts) > maxBacklog {
		return nil, errBacklog
	}
	return facts, err
}
