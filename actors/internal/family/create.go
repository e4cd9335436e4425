package family

import (
	"context"
	"errors"
	"os"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
)

// Locate fills in where a new session works, and how deep it is. A child works in its
// parent's directory. Any other session defaults to the host's working directory.
func (f *Family) Locate(ctx context.Context, setup *session.Setup) error {
	setup.Task = session.TaskRef{} // An import may name one.
	switch {
	case setup.Parent != "":
		parent, err := f.liveInfo(ctx, setup.Parent)
		if err != nil {
			return err
		}
		setup.Directory = parent.Directory
		setup.Depth = parent.Depth + 1
		setup.Task = parent.Task
	case setup.Directory == "":
		dir, err := os.Getwd()
		if err != nil {
			return err
		}
		setup.Directory = dir
	}
	location, err := f.Find(ctx, setup.User, setup.Directory)
	if err != nil {
		return err
	}
	setup.Directory = location.Directory
	setup.Project = location.Project
	setup.Subpath = location.Subpath
	return nil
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
