package record

import (
	"errors"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// Query selects records, in the order of their ids.
type Query struct {
	// Scope is one of [Index.Scopes], or "" for the whole table.
	Scope      string
	Descending bool
	// After, if set, is the id at which the page before has ended.
	After string
	// Limit, unless it is zero, is the most records to return.
	Limit int
	// Local lets a cluster's node answer from its own copy, with what it has published so far.
	Local bool
}

// listed is an entry of a list. text is the record's version, unless that is large or damaged.
type listed struct {
	id   string
	text []byte
}

// List returns the records that q selects. It leaves out damaged ones, which `troupe verify` names.
func (t *Table[T]) List(q Query) ([]Record[T], error) {
	compare := strings.Compare
	if q.Descending {
		compare = func(a, b string) int { return strings.Compare(b, a) }
	}
	var page []listed
	trim := func() {
		slices.SortFunc(page, func(a, b listed) int { return compare(a.id, b.id) })
		if q.Limit > 0 && len(page) > q.Limit {
			page = slices.Delete(page, q.Limit, len(page))
		}
	}
	err := t.walk(persistence.ListQuery{Scope: scopeList(t.kind.Name, q.Scope), Local: q.Local}, func(entry listed, _ session.Millis) bool {
		if q.After == "" || compare(entry.id, q.After) > 0 {
			page = append(page, entry)
		}
		if q.Limit > 0 && len(page) > 2*q.Limit {
			trim()
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	trim()
	return t.load(page, func(index Index) bool { return q.Scope == "" || slices.Contains(index.Scopes, q.Scope) })
}

// Newest returns up to limit records of a scope, in falling order of [Index.Created] and id, and
// reads no others. If afterID is set, the page before has ended with it, at afterCreated.
func (t *Table[T]) Newest(scope string, afterCreated session.Millis, afterID string, limit int) (records []Record[T], err error) {
	q := persistence.ListQuery{Scope: scopeList(t.kind.Name, scope), Descending: true}
	if afterID != "" {
		q.After = &persistence.Position{Time: int64(max(afterCreated, 0)), Stream: t.stream(afterID)}
	}
	for len(records) < limit { // Damaged records leave gaps, which another round fills.
		var page []listed
		wanted := limit - len(records)
		err := t.store.journal.List(q, func(at persistence.Position, text []byte) bool {
			page = append(page, listed{id: strings.TrimPrefix(at.Stream, t.stream("")), text: text})
			q.After = &at
			return len(page) < wanted
		})
		if err != nil {
			return nil, unavailable(err)
		}
		loaded, err := t.load(page, func(index Index) bool { return scope == "" || slices.Contains(index.Scopes, scope) })
		if err != nil {
			return nil, err
		}
		records = append(records, loaded...)
		if len(page) < wanted {
			break
		}
	}
	return records, nil
}

// Count returns how many records a scope has, or the table if scope is "". It reads none.
func (t *Table[T]) Count(scope string) (count int, err error) {
	q := persistence.ListQuery{Scope: scopeList(t.kind.Name, scope), PositionsOnly: true}
	err = t.walk(q, func(listed, session.Millis) bool {
		count++
		return true
	})
	return count, err
}

// Due returns up to limit records that are due at now, the earliest first, and reads no
// others. next is when the first of the rest is due, or zero if none is. Of the records
// that are due, it passes over those for whose id skip holds. skip may be nil.
func (t *Table[T]) Due(now session.Millis, limit int, skip func(id string) bool) (due []Record[T], next session.Millis, err error) {
	var page []listed
	err = t.walk(persistence.ListQuery{Scope: dueList(t.kind.Name)}, func(entry listed, at session.Millis) bool {
		if at <= now && skip != nil && skip(entry.id) {
			return true
		}
		if at > now || len(page) == limit {
			next = at
			return false
		}
		page = append(page, entry)
		return true
	})
	if err != nil {
		return nil, 0, err
	}
	due, err = t.load(page, func(index Index) bool { return index.Due != 0 && index.Due <= now })
	return due, next, err
}

func (t *Table[T]) walk(list persistence.ListQuery, visit func(entry listed, due session.Millis) bool) error {
	prefix := t.stream("")
	return unavailable(t.store.journal.List(list, func(at persistence.Position, text []byte) bool {
		return visit(listed{id: strings.TrimPrefix(at.Stream, prefix), text: text}, session.Millis(at.Time))
	}))
}

// load decodes the entries of a list, and keeps those that still belong there.
func (t *Table[T]) load(page []listed, belongs func(Index) bool) ([]Record[T], error) {
	records := make([]Record[T], 0, len(page))
	for _, entry := range page {
		v, err := t.versionOf(entry)
		var r Record[T]
		if err == nil {
			r, err = t.decode(entry.id, v)
		}
		switch {
		case errors.Is(err, session.ErrNotFound), errors.Is(err, persistence.ErrCorrupt):
		case err != nil:
			return nil, err
		case belongs(v.Index):
			records = append(records, r)
		}
	}
	return records, nil
}

func (t *Table[T]) versionOf(entry listed) (version, error) {
	stream := t.stream(entry.id)
	if v, err := decodeVersion(stream, entry.text); err == nil {
		return v, nil
	}
	h, err := read(t.store.journal, stream)
	switch {
	case err != nil:
		return version{}, err
	case !h.exists():
		return version{}, t.notFound(entry.id)
	}
	return h.last(), nil
}
