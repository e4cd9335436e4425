package managed

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/record"
)

// stopTimeout bounds the wait for a workspace's sessions to stop.
const stopTimeout = time.Minute

// Delete erases a workspace and frees its files. Its sessions stay readable. Unless force is set,
// it refuses with [session.ErrConflict] while one of them is at work, and while the workspace has
// both sessions and unpushed work. Once it has begun it finishes, even if ctx ends or the host crashes.
func (m *Manager) Delete(ctx context.Context, id string, force bool) error {
	if err := m.CheckOwner(ctx, id); err != nil {
		return err
	}
	w := m.use(id)
	defer m.done(w)
	s, err := m.read(id)
	if err != nil {
		return err
	}
	if _, err := m.claim(w); err != nil {
		return err
	}
	use, err := m.checkUse(s, force)
	if err != nil {
		return err
	}
	// The sessions are stopped while they can still take the checkpoints that settle their calls.
	if err := m.stop(ctx, use.Working); err != nil {
		return err
	}
	if force || s.State == session.WorkspaceCreating {
		allow := m.forbidBuilds(w, fmt.Errorf("%w: the workspace %s is being deleted", session.ErrConflict, id))
		defer allow()
	}
	err = m.locked(ctx, w, func(ctx context.Context) error { return m.condemn(ctx, w, force) })
	if errors.Is(err, session.ErrUnknownWorkspace) {
		return nil // Its creation has undone itself, or another request was first.
	}
	if err != nil {
		return err
	}
	defer m.Wake()
	return m.finishDeletion(context.WithoutCancel(ctx), w)
}

// checkUse returns the use of a workspace, and refuses if it is at work and force is not set.
func (m *Manager) checkUse(s stored, force bool) (Use, error) {
	use, err := m.o.Sessions.Use(s.project())
	if err == nil && len(use.Working) > 0 && !force && s.State == session.WorkspaceReady {
		err = fmt.Errorf("%w: the session %s is at work in the workspace; interrupt it, or delete with force",
			session.ErrConflict, use.Working[0])
	}
	return use, err
}

// condemn journals a deletion, unless that would lose a session's work.
func (m *Manager) condemn(ctx context.Context, w *slot, force bool) error {
	s, err := m.read(w.id)
	if err != nil {
		return err
	}
	use, err := m.checkUse(s, force)
	if err != nil {
		return err
	}
	if !force && use.Sessions > 0 && s.State == session.WorkspaceReady {
		if err := m.saveIfHere(ctx, w); err != nil { // A person may have edited since the last checkpoint.
			return err
		}
		last, err := m.lastState(w.id)
		if err != nil {
			return err
		}
		if last.Unpushed {
			return fmt.Errorf("%w: the workspace has sessions, and work that is not pushed; push it, or delete with force", session.ErrConflict)
		}
	}
	m.unload(w)
	return m.update(ctx, w, func(s *stored) error {
		s.State = session.WorkspaceDeleting
		return nil
	})
}

func (m *Manager) stop(ctx context.Context, sessions []string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, stopTimeout,
		fmt.Errorf("%w: a session in the workspace has not stopped yet", session.ErrUnavailable))
	defer cancel()
	var group errgroup.Group
	for _, id := range sessions {
		group.Go(func() error { return m.o.Sessions.Stop(ctx, id) })
	}
	return causeOf(ctx, group.Wait())
}

// finishDeletion erases a workspace whose deletion is journaled.
func (m *Manager) finishDeletion(ctx context.Context, w *slot) error {
	s, err := m.read(w.id)
	if err != nil || s.State != session.WorkspaceDeleting {
		return ignore(err, session.ErrUnknownWorkspace)
	}
	// A prompt may have come in just before the deletion.
	use, err := m.o.Sessions.Use(s.project())
	if err != nil {
		return err
	}
	if err := m.stop(ctx, use.Working); err != nil {
		return err
	}
	return m.locked(ctx, w, func(ctx context.Context) error { return m.eraseUnfinished(ctx, w, s.Attempt) })
}

// eraseUnfinished erases a workspace that an attempt has begun to make, unless it is ready. The
// record goes last, so that the sweep finds what a crash leaves.
func (m *Manager) eraseUnfinished(ctx context.Context, w *slot, attempt string) error {
	if _, err := m.claim(w); err != nil {
		return ignore(err, session.ErrUnknownWorkspace)
	}
	errKept := errors.New("the workspace is not the one to erase")
	check := func(s stored) error {
		if s.Attempt != attempt || s.State == session.WorkspaceReady {
			return errKept
		}
		return nil
	}
	// This refuses the attempt, in case it is still under way on a node that has lost its lease.
	err := m.update(ctx, w, func(s *stored) error {
		if err := check(*s); err != nil {
			return err
		}
		if s.State == session.WorkspaceDeleting {
			return record.ErrUnchanged
		}
		s.State = session.WorkspaceDeleting
		return nil
	})
	if err != nil {
		return ignore(err, errKept, session.ErrUnknownWorkspace)
	}
	if err := m.clear(ctx, w); err != nil {
		return err
	}
	m.warn(w.id, "cannot remove a stale copy", m.disk.removeAside(w.id))
	if err := m.o.Checkpoints.Base(w.stored.Origin.Key()).Release(ctx, w.id); err != nil {
		return err
	}
	if err := m.o.Checkpoints.Delete(ctx, w.id); err != nil {
		return err
	}
	err = m.table.Delete(ctx, w.id, func(r record.Record[stored]) error { return check(r.Value) })
	return ignore(err, errKept)
}

// ignore returns err, unless it is one of harmless.
func ignore(err error, harmless ...error) error {
	for _, kind := range harmless {
		if errors.Is(err, kind) {
			return nil
		}
	}
	return err
}
