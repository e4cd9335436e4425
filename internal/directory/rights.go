package directory

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/users"
)

// FollowRights stops this node's plugins and MCP servers when their user loses the rights that
// they were started with, until ctx ends. Unlike a session's calls, they would run on for long.
func (o *Offer) FollowRights(ctx context.Context, registry *users.Registry) {
	changed, stop := registry.Watch()
	defer stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
		o.MCP.Review(o.allows)
		o.Plugins.Review(o.allows)
		known, err := registry.Known()
		if err != nil {
			continue // The flag is raised again when this node has read the users.
		}
		for _, u := range known {
			if u.Removed != nil {
				o.dismiss(u)
			}
		}
	}
}

// allows is false only if a user has lost the directory. While this node cannot tell, nothing is stopped.
func (o *Offer) allows(at identity.Scope) bool {
	return !errors.Is(o.Sandboxes.For(at.User).Check(at.Directory), session.ErrForbidden)
}

func (o *Offer) dismiss(u users.User) {
	o.MCP.StopUser(u.ID)
	o.Plugins.StopUser(u.ID)
	if !u.Removed.Erase {
		return
	}
	o.Sandboxes.EraseUser(u.ID)
	if err := o.Plugins.EraseUser(u.ID); err != nil {
		o.log.Warn("cannot erase the files that plugins keep for a user", zap.String("user", u.ID), zap.Error(err))
	}
}
