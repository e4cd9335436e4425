package directory

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory/confine"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/workspace"
)

// ErrNowhere refuses work to a member who has named no directory, and has none.
var ErrNowhere = fmt.Errorf("%w: you have nowhere to work yet; "+
	"create a managed workspace with `troupe workspace create`, or ask an admin to grant you a directory", session.ErrForbidden)

// Enter returns the place at path for the caller. A user's managed workspace is that user's
// place, also for an admin. An empty path is the place of a member who has none: it offers
// what the host does everywhere, and has no files.
func (o *Offer) Enter(ctx context.Context, path string) Place {
	caller := identity.From(ctx)
	place := o.At(caller.Owner(), path)
	switch id := workspace.ManagedID(path); {
	case caller.Member() && path == "":
		place.path, place.nowhere = profile.Nowhere, true
	case !caller.Member() && id != "":
		if owner := o.Workspaces.Owner(id); owner != "" {
			place.user = owner
		}
	}
	return place
}

// Default returns where a member works who names no directory: in the first that is granted,
// or else in their newest managed workspace. It is empty if they have neither.
func (o *Offer) Default(ctx context.Context) string {
	if granted := o.Sandboxes.For(identity.From(ctx).Owner()).Directories(); len(granted) > 0 {
		return granted[0]
	}
	newest, _ := o.Workspaces.List(ctx, session.WorkspaceQuery{Limit: 1}) // A list that cannot be read offers none.
	if len(newest) == 0 {
		return ""
	}
	return newest[0].Directory
}

// Sandboxes returns those of the place's user, with the rights that the user has now. It touches no file.
func (p Place) Sandboxes() *confine.Resolver { return p.offer.Sandboxes.For(p.user) }

// Check returns why the place's user may not use it, as [confine.Resolver.Check] does.
// [Place.Locate] and [Place.Open] begin with it.
func (p Place) Check() error {
	if p.nowhere {
		return nil
	}
	return p.Sandboxes().Check(p.path)
}

// checkOwner keeps an admin's session, with its keys and variables, out of another user's workspace.
func (p Place) checkOwner(owner string) error {
	if owner != "" && owner != p.user {
		return fmt.Errorf("%w: the workspace is %s's, and so must its sessions be; create a session there", session.ErrForbidden, owner)
	}
	return nil
}

// Resolve is [workspace.Resolve] within what the user may use. A managed workspace must be open.
func (p Place) Resolve() (workspace.Location, error) {
	if p.nowhere {
		return workspace.Location{Directory: p.path, Root: p.path}, nil
	}
	return workspace.Lookup(p.path, func() (workspace.Location, error) { return p.Sandboxes().Locate(p.path) })
}

// Reach returns the real path of a file that the host is to read for the place's user.
func (p Place) Reach(path string) (string, error) { return p.Sandboxes().Reach(p.path, path) }
