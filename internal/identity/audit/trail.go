package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/persistence"
)

// The stream is kept as four trails, each of which forgets only its own oldest entries.
const (
	byAdmins = iota
	byMembers
	deletions
	refusals
	trailCount
)

const (
	// pageEntries is how many entries share a record. Each entry rewrites its page.
	pageEntries = 25
	// maxPages bounds a trail, at 250,000 entries.
	maxPages = 10_000
	// maxDamagedPages is how many damaged pages in a row an append steps over.
	maxDamagedPages = 100

	// An id is the time, then a count for entries of the same millisecond, then the trail.
	idsPerMilli = 1024
	idStep      = 4
)

var trailNames = [trailCount]string{
	byAdmins:  "audit-admins",
	byMembers: "audit-members",
	deletions: "audit-deletions",
	refusals:  "audit-refusals",
}

// page is a record of entries that follow each other.
type page struct {
	Number int `json:"number"`
	// After is the id of the last entry on the page before.
	After   int64   `json:"after,omitempty"`
	Entries []Entry `json:"entries"`
}

// trail is a run of pages, to whose last any node may add.
type trail struct {
	index int
	pages *record.Table[page]
}

func newTrail(s *record.Store, index int) trail {
	return trail{index: index, pages: record.NewTable(s, record.Kind[page]{Name: trailNames[index], Index: indexPage})}
}

func indexPage(p *page) record.Index {
	index := record.Index{Created: session.Millis(p.After)}
	for _, e := range p.Entries {
		for _, user := range []string{e.User, e.Subject} {
			if user != "" {
				index.Scopes = append(index.Scopes, userScope(user))
			}
		}
	}
	return index
}

func userScope(user string) string { return "user/" + strconv.Quote(user) }

func pageID(number int) string { return fmt.Sprintf("%012d", number) }

// append stores entries in order. With an error, it returns those that are left.
func (t trail) append(entries []Entry) (rest []Entry, err error) {
	if len(entries) == 0 {
		return nil, nil
	}
	newest, err := t.pages.Newest("", 0, "", 1)
	if err != nil {
		return entries, err
	}
	var next page
	if len(newest) > 0 {
		next = page{Number: newest[0].Value.Number, After: newest[0].Value.After}
	}
	for damaged := 0; len(entries) > 0; next.Number++ {
		filled, taken, err := t.fill(next, entries)
		if errors.Is(err, persistence.ErrCorrupt) && damaged < maxDamagedPages {
			damaged++
			continue
		}
		if err != nil {
			return entries, err
		}
		entries = entries[taken:]
		next.After = filled.lastID()
	}
	return nil, nil
}

// fill adds as many entries as fit to a page. If that does not exist, it starts out as empty.
func (t trail) fill(empty page, entries []Entry) (filled page, taken int, err error) {
	ctx := context.Background() // The journal bounds each call, and no request's end may lose an entry.
	id := pageID(empty.Number)
	add := func(p *page) error {
		taken = min(len(entries), pageEntries-len(p.Entries))
		if taken == 0 {
			return record.ErrUnchanged
		}
		for _, e := range entries[:taken] {
			e.ID = max(int64(e.Time)*idsPerMilli, p.lastID()/idStep*idStep+idStep) + int64(t.index)
			p.Entries = append(p.Entries, e)
		}
		return nil
	}
	r, err := t.pages.Update(ctx, id, add)
	if !errors.Is(err, session.ErrNotFound) {
		return r.Value, taken, err
	}

	if empty.Number >= maxPages {
		if err := t.pages.Delete(ctx, pageID(empty.Number-maxPages), nil); err != nil {
			return page{}, 0, err
		}
	}
	if _, _, err := t.pages.Create(ctx, id, empty); err != nil {
		return page{}, 0, err
	}
	r, err = t.pages.Update(ctx, id, add)
	return r.Value, taken, err
}

func (p *page) lastID() int64 {
	if len(p.Entries) == 0 {
		return p.After
	}
	return p.Entries[len(p.Entries)-1].ID
}

// list returns the newest entries that q selects, up to its limit.
func (t trail) list(ctx context.Context, q session.AuditQuery) (found []Entry, err error) {
	scope := ""
	if q.User != "" {
		scope = userScope(q.User)
	}
	after, afterID := session.Millis(q.Before), pageID(0)
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		pages, err := t.pages.Newest(scope, after, afterID, q.Limit/pageEntries+2)
		if err != nil || len(pages) == 0 {
			return found, err
		}
		for _, p := range pages {
			for _, e := range slices.Backward(p.Value.Entries) {
				if len(found) == q.Limit || e.ID < int64(q.Since)*idsPerMilli {
					return found, nil
				}
				if selects(q, e) {
					found = append(found, e)
				}
			}
			after, afterID = session.Millis(p.Value.After), p.ID
		}
	}
}
