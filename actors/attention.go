package actors

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// maxOfAKind bounds each kind of need by itself, so that a flood of one hides no other.
const maxOfAKind = 25

// Attention returns what needs a person. It finds that in the indexes, so its cost
// does not depend on how many sessions are at rest.
func (h *Host) Attention(ctx context.Context) (session.Attention, error) {
	kinds, err := h.suspects()
	if err != nil {
		return session.Attention{}, err
	}
	a := session.Attention{Sessions: []session.Status{}}
	seen := map[string]bool{} // A session may move between the two indexes as they are read.
	for _, ids := range kinds {
		slices.Sort(ids)
		full := len(a.Sessions) + maxOfAKind
		for _, id := range ids {
			if seen[id] {
				continue
			}
			if seen[id] = true; len(a.Sessions) == full {
				a.More++
				continue
			}
			switch v, err := h.view(ctx, id); {
			case err == nil:
				status := v.state.Status(v.stuck, v.state.Requests())
				if status.Node, status.Paused = v.node, v.state.Paused(); needsAPerson(status) {
					a.Sessions = append(a.Sessions, status)
				}
			case ctx.Err() != nil || h.closed():
				return a, err
			case !errors.Is(err, session.ErrNotFound):
				a.More++
			}
		}
	}
	return a, nil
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
