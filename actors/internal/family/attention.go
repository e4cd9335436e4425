package family

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/internal/explain"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
)

const (
	// MaxAttentionPerKind bounds the sessions that [Family.Attention] lists for each kind of
	// need, so that a flood of one kind hides no other.
	MaxAttentionPerKind = 25
	// attentionTimeout is how long the sessions' owners have to answer, all together.
	attentionTimeout = 2 * time.Second
)

// Attention returns the caller's sessions that need a person. It finds them in the indexes, so its
// cost does not depend on how many are idle. One whose owner does not answer in time is only counted.
func (f *Family) Attention(ctx context.Context) (session.Attention, error) {
	groups, err := f.candidates(ctx)
	if err != nil {
		return session.Attention{}, err
	}
	limited, cancel := context.WithTimeout(ctx, attentionTimeout)
	defer cancel()
	found := make([]session.Attention, len(groups))
	var wg sync.WaitGroup
	for i, ids := range groups {
		wg.Go(func() { found[i] = f.confirm(limited, ids) })
	}
	wg.Wait()

	all := session.Attention{Sessions: []session.Status{}}
	for _, group := range found {
		all.Sessions = append(all.Sessions, group.Sessions...)
		all.More += group.More
	}
	if err := f.checkOpen(); err != nil {
		return all, err
	}
	return all, ctx.Err()
}

// candidates returns the sessions that may need a person, in one sorted group for each kind of need.
func (f *Family) candidates(ctx context.Context) ([][]string, error) {
	notes, err := f.Reader.Notes(ctx)
	if err != nil {
		return nil, err
	}
	var asking, cancelling, paused []string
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
	held, err := f.listed(store.HeldSessions)
	if err != nil {
		return nil, err
	}
	held = slices.DeleteFunc(held, func(id string) bool { return !f.Reader.Shows(ctx, id) })

	// A session can move between the two indexes while they are read. It is kept in its first group.
	groups := [][]string{asking, held, cancelling, paused}
	seen := map[string]bool{}
	for i := range groups {
		groups[i] = slices.DeleteFunc(groups[i], func(id string) bool { return seen[id] })
		slices.Sort(groups[i])
		for _, id := range groups[i] {
			seen[id] = true
		}
	}
	return groups, nil
}

// confirm asks candidates until [MaxAttentionPerKind] of them need a person, and counts the rest.
func (f *Family) confirm(ctx context.Context, ids []string) session.Attention {
	var found session.Attention
	for len(ids) > 0 && len(found.Sessions) < MaxAttentionPerKind && ctx.Err() == nil {
		count := min(len(ids), MaxAttentionPerKind-len(found.Sessions))
		views, unanswered := f.readAll(ctx, ids[:count])
		ids = ids[count:]
		found.More += unanswered
		for _, view := range views {
			status := explain.Status(view.State, view.Stuck, view.State.Requests())
			status.Node = view.Node
			status.Paused = view.State.Paused()
			if needsPerson(status) {
				found.Sessions = append(found.Sessions, status)
			}
		}
	}
	found.More += len(ids)
	return found
}

// readAll reads sessions side by side, so that a slow one holds up no other. It leaves out
// those that are gone, and counts those that do not answer.
func (f *Family) readAll(ctx context.Context, ids []string) (answered []op.View, unanswered int) {
	views := make([]op.View, len(ids))
	errs := make([]error, len(ids))
	var wg sync.WaitGroup
	for i, id := range ids {
		wg.Go(func() { views[i], errs[i] = f.Reader.View(ctx, id) })
	}
	wg.Wait()
	for i, err := range errs {
		if err == nil {
			answered = append(answered, views[i])
		} else if !errors.Is(err, session.ErrNotFound) {
			unanswered++
		}
	}
	return answered, unanswered
}

func needsPerson(s session.Status) bool {
	switch s.State {
	case session.Cancelling:
		return s.Stuck
	case session.Unknown, session.Quarantined:
		return true
	default:
		return len(s.Requests) > 0 || s.Paused != nil
	}
}
