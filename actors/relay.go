package actors

import (
	"context"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/offer"
	"github.com/troupe/troupe/persistence"
)

// Relayed is what a host's connection to a relay needs beyond the public methods.
type Relayed struct{ host *Host }

// Relayed is for Troupe's own server, which alone can name its argument.
func (h *Host) Relayed(offer.Key) Relayed { return Relayed{h} }

// Adopt takes a title from the relay, which will not be told of it.
func (r Relayed) Adopt(ctx context.Context, id, title string) error {
	return r.host.command(ctx, id, lifecycle.Adopt{Title: title})
}

// SyncTitle settles the title that was owed since the event unsynced.
func (r Relayed) SyncTitle(ctx context.Context, id string, unsynced uint64, outcome session.TitleSynced) error {
	return r.host.command(ctx, id, lifecycle.SyncTitle{Unsynced: unsynced, TitleSynced: outcome})
}

// Register notes that a relay knows a session. A new relay is owed its title.
func (r Relayed) Register(ctx context.Context, id string, with session.Registered) error {
	return r.host.command(ctx, id, lifecycle.Register(with))
}

// Detach withdraws a session from the relay until its next turn.
func (r Relayed) Detach(ctx context.Context, id string) error {
	return r.host.command(ctx, id, lifecycle.Detach{})
}

// Unsynced returns a page of the sessions whose titles the relay is owed, newest
// first, and reads no other. It follows the session after, unless that is zero.
func (r Relayed) Unsynced(after session.Info, limit int) (page []session.Info, err error) {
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

// Activity is what a session with work under way is doing.
type Activity struct {
	// Busy is false if the work is all in the background.
	Busy, Asking, Retrying bool
}

// Activities returns the sessions that have work under way. It wakes none of them.
func (r Relayed) Activities() (map[string]Activity, error) {
	notes, err := r.host.store.Notes()
	activities := make(map[string]Activity, len(notes))
	for id, note := range notes {
		activities[id] = activityOf(note)
	}
	return activities, err
}

func activityOf(n lifecycle.Note) Activity {
	return Activity{Busy: n.State.Busy(), Asking: n.Asking != "", Retrying: n.Due != 0}
}

// Moment is a session as it stood after the event Seq.
type Moment struct {
	Info session.Info
	Seq  uint64
	Activity
	// Requests includes those of the session's subagents.
	Requests []session.Request
	Inbox    []session.Item
	// Streamed has the bytes so far of each part of the open step.
	Streamed map[session.PartRef]int
}

// Moment returns a session as it stands. Until visit returns false, it gets the
// messages of that same moment, newest first.
func (r Relayed) Moment(ctx context.Context, id string, visit func(session.Message) bool) (Moment, error) {
	h := r.host
	v, err := h.view(ctx, id)
	if err != nil {
		return Moment{}, err
	}
	note, _ := v.state.Note()
	m := Moment{Info: v.state.Info, Seq: v.state.Next - 1, Activity: activityOf(note), Streamed: map[session.PartRef]int{}}
	if step := v.state.Step(); step != nil {
		// The draft may be ahead, with parts that the journal has yet to begin.
		for _, p := range v.draft[:min(len(v.draft), len(step.Parts))] {
			m.Streamed[p.PartRef] = len(p.Text)
		}
	}
	for _, pending := range v.state.Inbox {
		item, err := h.readItem(v.state, pending.ID)
		if err != nil {
			return m, err
		}
		m.Inbox = append(m.Inbox, item)
	}
	if m.Requests, err = h.requestsUnder(ctx, v.state); err != nil {
		return m, err
	}
	return m, h.rewind(v, visit)
}

// rewind visits a view's messages, newest first, until visit returns false.
func (h *Host) rewind(v view, visit func(session.Message) bool) error {
	for page := (store.Page{Before: v.state.Next, Newest: true, Limit: defaultPage}); ; {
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
