package actors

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

// relayed is a host as its connection to a relay sees it.
type relayed struct{ host *Host }

// Relayed is for Troupe's own server, which alone can name its argument.
func (h *Host) Relayed(port.Key) port.Relayed { return relayed{h} }

func (r relayed) Adopt(ctx context.Context, id, title string) error {
	return r.host.command(ctx, id, lifecycle.Adopt{Title: title})
}

func (r relayed) SyncTitle(ctx context.Context, id string, unsynced uint64, outcome session.TitleSynced) error {
	return r.host.command(ctx, id, lifecycle.SyncTitle{Unsynced: unsynced, TitleSynced: outcome})
}

func (r relayed) Register(ctx context.Context, id string, with session.Registered) error {
	return r.host.command(ctx, id, lifecycle.Register(with))
}

func (r relayed) Detach(ctx context.Context, id string) error {
	return r.host.command(ctx, id, lifecycle.Detach{})
}

func (r relayed) Unsynced(after session.Info, limit int) (page []session.Info, err error) {
	walk := persistence.ListQuery{Scope: store.UnsyncedTitles, Descending: true}
	if after.ID != "" {
		walk.After = &persistence.Position{Time: int64(after.Updated), Stream: after.ID}
	}
	err = r.host.store.List(walk, func(info session.Info) bool {
		page = append(page, info)
		return len(page) < limit
	})
	return page, err
}

func (r relayed) ToForget(relay string, limit int) ([]string, error) {
	return r.host.store.ToForget(relay, limit)
}

func (r relayed) Forgotten(id string) error { return r.host.store.Forgotten(id) }

func (r relayed) Activities() (map[string]port.Activity, error) {
	notes, err := r.host.store.Notes()
	activities := make(map[string]port.Activity, len(notes))
	for id, note := range notes {
		activities[id] = activityOf(note)
	}
	return activities, err
}

func activityOf(n lifecycle.Note) port.Activity {
	return port.Activity{Busy: n.State.Busy(), Asking: n.Asking != "", Retrying: n.Due != 0}
}

func (r relayed) Moment(ctx context.Context, id string, visit func(session.Message) bool) (port.Moment, error) {
	h := r.host
	v, err := h.view(ctx, id)
	if err != nil {
		return port.Moment{}, err
	}
	note, _ := v.State.Note()
	m := port.Moment{Info: v.State.Info, Seq: v.State.Next - 1, Activity: activityOf(note), Streamed: map[session.PartRef]int{}}
	if step := v.State.Step(); step != nil {
		// The draft may be ahead, with parts that the journal has yet to begin.
		for _, p := range v.Draft[:min(len(v.Draft), len(step.Parts))] {
			m.Streamed[p.PartRef] = len(p.Text)
		}
	}
	for _, pending := range v.State.Inbox {
		item, err := h.readItem(v.State, pending.ID)
		if err != nil {
			return m, err
		}
		m.Inbox = append(m.Inbox, item)
	}
	if m.Requests, err = h.requestsUnder(ctx, v.State); err != nil {
		return m, err
	}
	return m, h.rewind(v, visit)
}

// rewind visits a view's messages, newest first, until visit returns false.
func (h *Host) rewind(v op.View, visit func(session.Message) bool) error {
	for page := (store.Page{Before: v.State.Next, Newest: true, Limit: defaultPage}); ; {
		messages, err := h.readMessages(v, page)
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
