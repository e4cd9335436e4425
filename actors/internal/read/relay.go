package read

import (
	"context"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// Unsynced returns a page of the sessions whose titles have yet to reach the relay, newest
// first. The page follows the session after, unless that is zero.
func (r *Reader) Unsynced(after session.Info, limit int) ([]session.Info, error) {
	walk := persistence.ListQuery{Scope: store.UnsyncedTitles, Descending: true}
	if after.ID != "" {
		walk.After = &persistence.Position{Time: int64(after.Updated), Stream: after.ID}
	}
	var page []session.Info
	err := r.store.List(walk, func(info session.Info) bool {
		page = append(page, info)
		return len(page) < limit
	})
	return page, err
}

// Activities returns what the built-in admin's sessions that have work under way are doing.
func (r *Reader) Activities() (map[string]port.Activity, error) {
	notes, err := r.store.Notes()
	activities := make(map[string]port.Activity, len(notes))
	for id, note := range notes {
		if user, _ := r.store.UserOf(id); user == "" {
			activities[id] = activityOf(note)
		}
	}
	return activities, err
}

func activityOf(n lifecycle.Note) port.Activity {
	return port.Activity{Busy: n.State.Busy(), Asking: n.Asking != "", Retrying: n.Due != 0}
}

// Moment returns a session as it stands. It calls visit with the messages of that same
// moment, newest first, until visit returns false.
func (r *Reader) Moment(ctx context.Context, id string, visit func(session.Message) bool) (port.Moment, error) {
	v, err := r.View(ctx, id)
	if err != nil {
		return port.Moment{}, err
	}
	note, _ := v.State.Note()
	m := port.Moment{
		Info:     v.State.Info,
		Seq:      v.State.Next - 1,
		Activity: activityOf(note),
		Streamed: map[session.PartRef]int{},
	}
	if step := v.State.Step(); step != nil {
		// The draft may be ahead, with parts that the journal has yet to begin.
		for _, p := range v.Draft[:min(len(v.Draft), len(step.Parts))] {
			m.Streamed[p.PartRef] = len(p.Text)
		}
	}
	for _, pending := range v.State.Inbox {
		item, err := r.item(v.State, pending.ID)
		if err != nil {
			return m, err
		}
		m.Inbox = append(m.Inbox, item)
	}
	m.Requests, err = r.RequestsUnder(ctx, v.State)
	if err != nil {
		return m, err
	}
	return m, r.rewind(v, visit)
}

// rewind visits a view's messages, newest first, until visit returns false.
func (r *Reader) rewind(v op.View, visit func(session.Message) bool) error {
	page := store.Page{Before: v.State.Next, Newest: true, Limit: DefaultPage}
	for {
		messages, err := r.page(v, page)
		if err != nil || len(messages) == 0 {
			return err
		}
		for _, m := range slices.Backward(messages) {
			if !visit(m) {
				return nil
			}
		}
		page.Before = messages[0].Seq
	}
}
