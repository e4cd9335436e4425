package upkeep

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// The time between two passes is retention.max_age, kept within these bounds.
const (
	minRetentionPause = time.Second
	MaxRetentionPause = 10 * time.Minute
)

// retentionPage is how many trees a pass looks at before it logs its progress.
const retentionPage = 1000

// Retention deletes each tree of sessions in which nothing has happened for MaxAge.
type Retention struct {
	// MaxAge is retention.max_age. Zero keeps sessions for ever.
	MaxAge   time.Duration
	Store    *store.Store
	Sessions op.Sessions
	// Awaited reports whether a schedule will still prompt a session.
	Awaited func(id string) bool
	// Unfinished reports whether a session's task has work that is not done, or not pushed.
	Unfinished func(context.Context, session.Info) bool
	Leader     port.Leader
	Clock      clock.Clock
	Log        *zap.Logger
}

// Run makes passes until ctx ends, on one node of the cluster at a time.
func (r Retention) Run(ctx context.Context) {
	if r.MaxAge == 0 {
		return
	}
	_ = r.Leader.Lead(ctx, "retention", r.makePasses) // It fails only because ctx has ended.
}

func (r Retention) makePasses(ctx context.Context) error {
	pause := min(max(r.MaxAge, minRetentionPause), MaxRetentionPause)
	for ctx.Err() == nil {
		err := r.Expire(ctx, millis(r.Clock.Now().Add(-r.MaxAge)))
		if err != nil && ctx.Err() == nil {
			r.Log.Warn("cannot look for expired sessions", zap.Error(err))
		}
		_ = clock.Sleep(ctx, r.Clock, pause) // The loop checks ctx.
	}
	return nil
}

// Expire is one pass. It deletes the trees that have been idle since the time before, and
// reads only the sessions that the list shows as that old.
func (r Retention) Expire(ctx context.Context, before session.Millis) error {
	var after *persistence.Position
	total := 0
	for ctx.Err() == nil {
		roots, err := r.oldRoots(before, after)
		if err != nil || len(roots) == 0 {
			return err
		}
		after = &roots[len(roots)-1]

		deleted := 0
		for _, root := range roots {
			n, err := r.expireTree(ctx, root.Stream, before)
			deleted += n
			expected := errors.Is(err, session.ErrBusy) || errors.Is(err, session.ErrNotFound)
			if err != nil && !expected && ctx.Err() == nil {
				r.Log.Warn("cannot delete an old session", zap.String("session", root.Stream), zap.Error(err))
			}
		}
		total += deleted
		if deleted > 0 {
			r.Log.Info("deleted sessions that are older than retention.max_age", zap.Int("sessions", total))
		}
	}
	return ctx.Err()
}

// oldRoots returns the next page of sessions that have no parent and were last updated
// before the given time, oldest first.
func (r Retention) oldRoots(before session.Millis, after *persistence.Position) ([]persistence.Position, error) {
	var roots []persistence.Position
	err := r.Store.List(persistence.ListQuery{Scope: store.AllSessions, After: after}, func(info session.Info) bool {
		if info.Updated >= before {
			return false
		}
		if info.Parent == "" {
			roots = append(roots, persistence.Position{Time: int64(info.Updated), Stream: info.ID})
		}
		return len(roots) < retentionPage
	})
	return roots, err
}

// expireTree deletes a tree if all of it has expired. It goes from the leaves up, and each
// session checks again for itself. So one that is given work meanwhile stays, with its ancestors.
func (r Retention) expireTree(ctx context.Context, root string, before session.Millis) (deleted int, err error) {
	tree, err := r.expiredTree(ctx, root, before)
	if err != nil {
		return 0, err
	}
	for _, id := range slices.Backward(tree) {
		if _, err := op.Ask(ctx, r.Sessions, id, op.Expire{Before: before}); err != nil {
			return deleted, err
		}
		deleted++
	}
	return deleted, nil
}

// expiredTree returns the sessions of a tree, parents before their children. It fails with
// [session.ErrBusy] if any of them has not expired.
func (r Retention) expiredTree(ctx context.Context, root string, before session.Millis) ([]string, error) {
	tree := []string{root}
	for i := 0; i < len(tree); i++ {
		view, err := op.Ask(ctx, r.Sessions, tree[i], op.Read{})
		if err != nil {
			return nil, err
		}
		if !view.State.Expired(before) || r.Awaited(tree[i]) || r.Unfinished(ctx, view.State.Info) {
			return nil, session.ErrBusy
		}
		children, err := r.Store.Listed(store.ChildrenOf(tree[i]))
		if err != nil {
			return nil, err
		}
		for child := range children {
			tree = append(tree, child)
		}
	}
	return tree, nil
}
