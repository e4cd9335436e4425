package audit

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

const (
	defaultLimit = 50
	maxLimit     = 1000
)

// List returns a page of the stream, newest first. It has all that this node was told before the call.
func (l *Log) List(ctx context.Context, q session.AuditQuery) ([]Entry, error) {
	q.Limit = min(cmp.Or(max(q.Limit, 0), defaultLimit), maxLimit)
	q.Before = cmp.Or(q.Before, math.MaxInt64)
	l.flush(ctx)
	entries := []Entry{}
	for _, t := range l.trails {
		if q.Refused && t.index != refusals {
			continue
		}
		found, err := t.list(ctx, q)
		if err != nil {
			return nil, err
		}
		entries = append(entries, found...)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(b.ID, a.ID) })
	return entries[:min(len(entries), q.Limit)], nil
}

func selects(q session.AuditQuery, e Entry) bool {
	if e.ID >= q.Before || e.Time < q.Since {
		return false
	}
	if q.User != "" && q.User != e.User && q.User != e.Subject {
		return false
	}
	return q.Action == "" || q.Action == e.Action || strings.HasPrefix(e.Action, q.Action+".")
}
