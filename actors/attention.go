package actors

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

const (
	// maxOfAKind bounds each kind of need by itself, so that a flood of one hides no other.
	maxOfAKind = 25
	// attentionTimeout is how long the sessions' owners have to answer, all together.
	attentionTimeout = 2 * time.Second
)

// Attention returns what needs a person. It finds that in the indexes, so its cost
// does not depend on how many sessions are at rest. A session whose owner does not
// answer in time is only counted.
func (h *Host) Attention(ctx context.Context) (session.Attention, error) {
	kinds, err := h.suspects()
	if err != nil {
		return session.Attention{}, err
	}
	limited, cancel := context.WithTimeout(ctx, attentionTimeout)
	defer cancel()
	found := make([]session.Attention, len(kinds))
	seen := map[string]bool{} // A session may move between the two indexes as they are read.
	var wg sync.WaitGroup
	for i, ids := range kinds {
		ids = slices.DeleteFunc(ids, func(id string) bool { return seen[id] })
		slices.Sort(ids)
		for _, id := range ids {
			seen[id] = true
		}
		wg.Go(func() { found[i] = h.needing(limited, ids) })
	}
	wg.Wait()
	all := session.Attention{Sessions: []session.Status{}, Plugins: h.offer.Plugins.Failed(h.address())}
	for _, a := range found {
		all.Sessions = append(all.Sessions, a.Sessions...)
		all.More += a.More
	}
	if h.closed() {
		return all, op.ErrClosing
	}
	return all, ctx.Err()
}

// needing returns the first [maxOfAKind] of some sessions that need a person, and
// counts the rest. It asks them side by side, so that one holds up no other.
func (h *Host) needing(ctx context.Context, ids []string) (a session.Attention) {
	for len(ids) > 0 && len(a.Sessions) < maxOfAKind && ctx.Err() == nil {
		batch := ids[:min(len(ids), maxOfAKind-len(a.Sessions))]
		ids = ids[len(batch):]
		views, errs := make([]op.View, len(batch)), make([]error, len(batch))
		var wg sync.WaitGroup
		for i, id := range batch {
			wg.Go(func() { views[i], errs[i] = h.view(ctx, id) })
		}
		wg.Wait()
		for i, v := range views {
			switch {
			case errs[i] == nil:
				status := v.State.Status(v.Stuck, v.State.Requests())
				status.Node, status.Paused = v.Node, v.State.Paused()
				if needsAPerson(status) {
					a.Sessions = append(a.Sessions, status)
				}
			case !errors.Is(errs[i], session.ErrNotFound):
				a.More++
			}
		}
	}
	a.More += len(ids)
	return a
}

// suspects returns, kind by kind, the sessions that may need a person.
func (h *Host) suspects() ([][]string, error) {
	notes, err := h.store.Notes()
	if err != nil {
		return nil, err
	}
	var asking, cancelling, held, paused []string
	for id, note := range notes {
		switch {
		case note.State == session.Cancelling:
			cancelling = append(cancelling, id)
		case note.Asking != "":
			asking = append(asking, id)
		case note.Paused != nil:
			paused = append(paused, id)
		}
	}
	err = h.store.List(persistence.ListQuery{Scope: store.HeldSessions}, func(info session.Info) bool {
		held = append(held, info.ID)
		return true
	})
	return [][]string{asking, held, cancelling, paused}, err
}

func needsAPerson(s session.Status) bool {
	if s.State == session.Cancelling {
		return s.Stuck
	}
	return len(s.Requests) > 0 || s.Paused != nil || s.State == session.Unknown || s.State == session.Quarantined
}
