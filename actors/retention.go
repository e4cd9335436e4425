package actors

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

const (
	// The time between two passes is retention.max_age, within these bounds.
	minRetentionPause, maxRetentionPause = time.Second, 10 * time.Minute
	// retentionPage is how many sessions a pass takes up between two lines of progress.
	retentionPage = 1000
)

// retain deletes the trees of sessions that have been at rest for retention.max_age.
func (h *Host) retain() {
	age := h.config.Retention.MaxAge
	if age == 0 {
		return
	}
	_ = h.cluster.Leader.Lead(h.life, "retention", func(ctx context.Context) error { // The work has no error.
		for {
			if err := h.expire(ctx, h.now()-session.Millis(age.Milliseconds())); err != nil && ctx.Err() == nil {
				h.log.Warn("cannot look for expired sessions", zap.Error(err))
			}
			if !h.sleep(ctx, min(max(age, minRetentionPause), maxRetentionPause)) {
				return nil
			}
		}
	})
}

// expire is one pass. It reads only the sessions that the list shows as old.
func (h *Host) expire(ctx context.Context, before session.Millis) error {
	walk := persistence.ListQuery{Scope: store.AllSessions}
	for total := 0; ctx.Err() == nil; {
		var roots []string
		err := h.store.List(walk, func(info session.Info) bool {
			if info.Updated < before && info.Parent == "" {
				roots, walk.After = append(roots, info.ID), &persistence.Position{Time: int64(info.Updated), Stream: info.ID}
			}
			return info.Updated < before && len(roots) < retentionPage
		})
		if err != nil || len(roots) == 0 {
			return err
		}
		deleted := 0
		for _, root := range roots {
			n, err := h.expireTree(ctx, root, before)
			deleted += n
			if err != nil && ctx.Err() == nil && !errors.Is(err, session.ErrBusy) && !errors.Is(err, session.ErrNotFound) {
				h.log.Warn("cannot delete an old session", zap.String("session", root), zap.Error(err))
			}
		}
		if total += deleted; deleted > 0 {
			h.log.Info("deleted sessions that are older than retention.max_age", zap.Int("sessions", total))
		}
	}
	return ctx.Err()
}

// expireTree deletes a tree if all of it has expired. It goes from the leaves up
// and each session decides for itself, so one that is given work meanwhile stays,
// and keeps its ancestors.
func (h *Host) expireTree(ctx context.Context, root string, before session.Millis) (deleted int, err error) {
	tree := []string{root}
	for i := 0; i < len(tree); i++ {
		v, err := h.view(ctx, tree[i])
		if err != nil {
			return 0, err
		}
		if !v.State.Expired(before) {
			return 0, session.ErrBusy
		}
		children, err := h.store.Listed(store.ChildrenOf(tree[i]))
		if err != nil {
			return 0, err
		}
		for child := range children {
			tree = append(tree, child)
		}
	}
	for ; deleted < len(tree); deleted++ {
		if _, err := op.Ask(ctx, h.sessions, tree[len(tree)-1-deleted], op.Expire{Before: before}); err != nil {
			return deleted, err
		}
	}
	return deleted, nil
}

// expireOp is a [deleteOp] that cancels nothing, and takes no child along.
type expireOp struct{ Before session.Millis }

func (o expireOp) perform(c *coordinator, r *request) {
	children, err := c.host.store.Listed(store.ChildrenOf(c.owner.Session))
	if err != nil || len(children) > 0 || !c.idle() || !c.state.Expired(o.Before) {
		r.finish(nil, cmp.Or(err, session.ErrBusy))
		return
	}
	deleteOp{}.perform(c, r)
}
