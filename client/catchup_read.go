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
	// logStride converts a journal's sequence number to that of Troupe's event log,
	// where one journal event may become several.
	logStride = 4
	// maxSubagents bounds the subagents that one catch-up or status check reads. The
	// rest are followed only live.
	maxSubagents = 1024
)

// position is a copy of a turn's [progress], for use without the lock.
type position struct {
	root            string
	prompt          string
	previousMessage string
	troupe          bool
	admitOnly       bool
	idleOutcome     error
	delivered       bool
	deliveredAt     session.Millis
	// next holds, for each known session, the next sequence number to read from its log.
	next map[string]uint64
}

func (t *Turn) position() position {
	at := position{
		root:            t.session,
		prompt:          t.prompt,
		previousMessage: t.previousMessage,
		troupe:          t.troupe,
		admitOnly:       t.admitOnly,
		idleOutcome:     t.idleOutcome,
		delivered:       t.delivered,
		deliveredAt:     t.deliveredAt,
		next:            map[string]uint64{},
	}
	for id, s := range t.sessions {
		at.next[id] = s.next
	}
	return at
}

// catchUp is what a turn has missed, as read from the server.
type catchUp struct {
	// prompt is the id of an OpenCode command's prompt, if the history shows it.
	prompt string
	// events holds the missed events of each session.
	events    map[string][]serverEvent
	subagents []string
	requests  []session.Request
	// outcome is set if the turn is over even though no event says so.
	outcome error
}

func (c *Client) readCatchUp(ctx context.Context, at position) (*catchUp, error) {
	missed := &catchUp{events: map[string][]serverEvent{}, outcome: at.idleOutcome}
	readRoot := c.rootHistory
	readSubagent := c.subagentHistory
	if at.troupe {
		readRoot = c.rootLog
		readSubagent = c.subagentLog
	}
	if err := readRoot(ctx, at, missed); err != nil {
		return nil, err
	}
	if own := missed.events[at.root]; !at.delivered && len(own) > 0 { // The first is the delivery.
		at.delivered = true
		at.deliveredAt = own[0].at
	}
	if err := missed.readTree(ctx, c.readForRecovery, at); err != nil {
		return nil, err
	}
	if !at.delivered {
		return missed, nil
	}
	for _, id := range missed.subagents {
		events, err := readSubagent(ctx, at, id)
		if err != nil && !sessionGone(err) {
			return nil, err
		}
		missed.events[id] = events
	}
	return missed, nil
}

// sessionList holds a session and up to maxSubagents of its subagents, each once.
type sessionList struct{ ids []string }

func newSessionList(root string) *sessionList { return &sessionList{ids: []string{root}} }

func (l *sessionList) add(ids ...string) {
	for _, id := range ids {
		if len(l.ids) <= maxSubagents && !slices.Contains(l.ids, id) {
			l.ids = append(l.ids, id)
		}
	}
}

// readTree finds the subagents that have worked during the turn, and the open requests.
func (m *catchUp) readTree(ctx context.Context, read reader, at position) error {
	tree := newSessionList(at.root)
	tree.add(slices.Sorted(maps.Keys(at.next))...)
	if at.troupe {
		status, err := get[session.Status](ctx, read, troupePath(at.root))
		if err != nil {
			return err
		}
		m.requests = status.Requests
		tree.add(status.Subagents...)
	}
	for i := 0; i < len(tree.ids); i++ { //nolint:intrange // The list grows.
		id := tree.ids[i]
		children, err := childrenInTurn(ctx, read, at, id)
		if err != nil {
			return err
		}
		tree.add(children...)
		if at.troupe {
			continue // The root's status had the requests of the whole tree.
		}
		requests, err := listRequests(ctx, read, id)
		if id != at.root && sessionGone(err) {
			continue
		}
		if err != nil {
			return err
		}
		m.requests = append(m.requests, requests...)
	}
	m.subagents = tree.ids[1:]
	return nil
}

// childrenInTurn returns a session's children that are busy, or have been since the
// prompt's delivery, oldest first.
func childrenInTurn(ctx context.Context, read reader, at position, parent string) (ids []string, err error) {
	children, err := list[Session](ctx, read, "/api/session", url.Values{"parentID": {parent}}, maxPage)
	for _, child := range slices.Backward(children) {
		busy := child.Time.Busy >= child.Time.Idle
		busyInTurn := at.delivered && child.Time.Idle >= at.deliveredAt
		if busy || busyInTurn {
			ids = append(ids, child.ID)
		}
	}
	return ids, err
}

// rootLog reads Troupe's log from the turn's position, or from the prompt's delivery.
func (c *Client) rootLog(ctx context.Context, at position, missed *catchUp) (err error) {
	from := at.next[at.root]
	if !at.delivered {
		item, err := itemOf(ctx, c.readForRecovery, at.root, at.prompt)
		switch {
		case err != nil:
			return err
		case item.Dropped:
			missed.outcome = errDropped
			return nil
		case item.PromotedSeq != nil:
			from = *item.PromotedSeq * logStride
		case item.WakePending || at.admitOnly:
			return nil
		default:
			missed.outcome, err = c.parkedOutcome(ctx, at.root)
			return err
		}
	}
	missed.events[at.root], err = c.readLog(ctx, at.root, from, 0)
	return err
}

// parkedOutcome returns the outcome of a turn whose prompt is parked: the failure of
// the execution that should have taken it, or else errParked.
func (c *Client) parkedOutcome(ctx context.Context, id string) (outcome, err error) {
	last, err := list[protocol.Message](ctx, c.readForRecovery, sessionPath(id)+"/message", url.Values{}, 1)
	if len(last) == 1 && last[0].Outcome == session.Failed && last[0].Error != nil {
		return failure(last[0].Error), nil
	}
	return errParked, err
}

func (c *Client) subagentLog(ctx context.Context, at position, id string) ([]serverEvent, error) {
	if next := at.next[id]; next > 0 {
		return c.readLog(ctx, id, next, 0)
	}
	return c.readLog(ctx, id, 0, at.deliveredAt) // Leave out its work in earlier turns.
}

// readLog returns a session's events from a sequence number on, leaving out those before since.
func (c *Client) readLog(ctx context.Context, id string, from uint64, since session.Millis) ([]serverEvent, error) {
	path := experimentalPath(id) + "/log"
	if from > 0 {
		path += "?after=" + strconv.FormatUint(from-1, 10)
	}
	var events []serverEvent
	err := c.frames(ctx, path, func(frame []byte) bool {
		e, ok := decode(frame)
		if ok && (e.at >= since || e.at == 0) {
			e.session = id
			e.replayed = true
			events = append(events, e)
		}
		return e.kind != protocol.EventLogSynced && len(events) <= maxBacklog
	})
	if len(events) > maxBacklog {
		return nil, errBacklog
	}
	return events, err
}
