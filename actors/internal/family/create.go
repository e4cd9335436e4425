package family

import (
	"context"
	"errors"
	"os"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/identity"
)

// Locate fills in whose a new session is, where it works, and how deep it is. A child has its
// parent's user and directory. Any other is the caller's, or that of the managed workspace's user.
func (f *Family) Locate(ctx context.Context, setup *session.Setup) error {
	setup.Task = session.TaskRef{} // An import may name one.
	place, err := f.placeOf(ctx, setup)
	if err != nil {
		return err
	}
	location, err := place.Find(ctx)
	if err != nil {
		return err
	}
	setup.User = place.User()
	setup.Directory = location.Directory
	setup.Project = location.Project
	setup.Subpath = location.Subpath
	return nil
}

// placeOf returns a new session's place, and fills in what a child inherits. The default
// is the host's working directory, but never for a member.
func (f *Family) placeOf(ctx context.Context, setup *session.Setup) (directory.Place, error) {
	caller := identity.From(ctx)
	switch {
	case setup.Parent != "":
		parent, err := f.liveInfo(ctx, setup.Parent)
		if err != nil {
			return directory.Place{}, err
		}
		setup.Depth = parent.Depth + 1
		setup.Task = parent.Task
		return f.Offer.Of(&parent), nil
	case setup.Directory != "":
		return f.Offer.Enter(ctx, setup.Directory), nil
	case caller.Member():
		return f.Offer.Enter(ctx, f.Offer.Default(ctx)), nil
	}
	dir, err := os.Getwd()
	return f.Offer.Enter(ctx, dir), err
}

// Create makes a session from a setup that [Family.Locate] has completed.
func (f *Family) Create(ctx context.Context, id string, setup session.Setup) (session.Info, error) {
	created, err := op.Ask(ctx, f.Sessions, id, op.Create{ID: id, Setup: setup})
	if err != nil {
		return session.Info{}, err
	}
	if err := f.Attach(ctx, created.Info); err != nil {
		return session.Info{}, err
	}
	return created.Info, nil
}

// Attach ties a session that has just been created to its parent, if it has one.
//
// The parent's deletion may have listed its children before this one existed. In that
// case Attach deletes the child too, and returns [session.ErrNotFound].
func (f *Family) Attach(ctx context.Context, child session.Info) error {
	if child.Parent == "" {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	if _, err := f.liveInfo(ctx, child.Parent); errors.Is(err, session.ErrNotFound) {
		return errors.Join(err, f.Delete(ctx, child.ID))
	}
	return f.Budgets.inheritMeter(ctx, child.Parent, child.ID)
}
