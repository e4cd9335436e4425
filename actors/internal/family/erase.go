package family

import (
	"context"
	"errors"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/audit"
)

// Delete erases a session with all its descendants, and returns when they are gone.
func (f *Family) Delete(ctx context.Context, id string) error {
	if err := f.checkOpen(); err != nil {
		return err
	}
	_, err := op.Ask(ctx, f.Sessions, id, op.Delete{})
	return err
}

// EraseChildren does all that must come before a session's own erasure. It bills what
// is still unbilled and keeps its usage, since a deletion refunds nothing, notes that the session's relay
// must forget it, and deletes its children, its schedules, its kept output and its sandbox's folders.
// It records who has asked, since the journal that says so is about to go. It can be repeated.
func (f *Family) EraseChildren(ctx context.Context, state *lifecycle.State) error {
	info := state.Info
	if unbilled := state.LastCharges(); len(unbilled) > 0 {
		if _, err := f.Budgets.post(ctx, info, unbilled); err != nil {
			return err
		}
	}
	if err := f.Budgets.Meter.Keep(state); err != nil {
		return err
	}
	if relay := info.Remote.Registered.Relay; relay != "" {
		if err := f.Store.RemindToForget(relay, info.ID); err != nil {
			return err
		}
	}
	if err := f.deleteChildren(ctx, info.ID); err != nil {
		return err
	}
	if err := f.ForgetTask(ctx, info); err != nil {
		return err
	}
	if err := f.ForgetSchedules(ctx, info.ID); err != nil {
		return err
	}
	if err := f.NoteDeleted(ctx, info); err != nil {
		return err
	}
	f.Outputs.Forget(info.ID)
	f.ForgetSandbox(info.ID)
	if state.DeletedBy != "" {
		f.Audit.Record(ctx, audit.Entry{Action: audit.SessionDelete, User: state.DeletedBy, Subject: identity.UserOf(info.User), Target: info.ID})
	}
	return nil
}

// deleteChildren lists the children again after each round, since one may be created meanwhile.
func (f *Family) deleteChildren(ctx context.Context, id string) error {
	for ctx.Err() == nil {
		children, err := f.children(id)
		if err != nil || len(children) == 0 {
			return err
		}
		for _, child := range children {
			err := f.Delete(ctx, child)
			if err != nil && !errors.Is(err, session.ErrNotFound) {
				return err
			}
		}
	}
	return ctx.Err()
}
