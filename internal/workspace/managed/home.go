package managed

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/workspace"
)

// movedError says that another node is a workspace's home. It is also [session.ErrUnavailable],
// for a caller that cannot send the request there.
type movedError struct{ id string }

func (e movedError) Error() string {
	return "the workspace " + e.id + " is on a node that does not answer or is handing it over; try again in a few seconds"
}

func (e movedError) Unwrap() []error {
	return []error{port.OtherHomeError{Workspace: e.id}, port.ErrMoved, session.ErrUnavailable}
}

// Claim makes this node the workspace's home, or refuses with [port.ErrMoved]. It touches no file.
func (m *Manager) Claim(id string) error {
	w := m.use(id)
	defer m.done(w)
	_, err := m.claim(w)
	return err
}

// claim makes this node the home of a workspace that has a record, and returns its tenure.
func (m *Manager) claim(w *slot) (tenure int, err error) {
	w.claiming.Lock()
	defer w.claiming.Unlock()
	// A draining node keeps what it has, and would give that up if it claimed it again.
	if m.isHome(w.id) {
		w.tenure = max(w.tenure, 1)
		return w.tenure, nil
	}
	w.tenure++ // Also a claim that fails may have landed.
	if _, err := m.read(w.id); err != nil {
		return 0, err
	}
	_, err = m.o.Node.Ownership.Claim(w.id)
	if errors.Is(err, port.ErrMoved) {
		return 0, movedError{w.id}
	}
	return w.tenure, err
}

// isHome reads only this node's disk. A chain that does not exist has no home.
func (m *Manager) isHome(id string) bool {
	if !workspace.IsManagedID(id) || m.o.Node.Ownership.Owns(id) != nil {
		return false
	}
	head, err := m.o.Node.Journal.Head(id)
	return err == nil && head.Next > 0 && !head.Erased
}

// Leave takes a last checkpoint of a workspace, and lets another node be its home. It refuses
// with [session.ErrBusy] while the checkout is held.
func (m *Manager) Leave(ctx context.Context, id string) error {
	w := m.use(id)
	defer m.done(w)
	if m.isHeld(w) {
		return fmt.Errorf("%w: the workspace %s is in use", session.ErrBusy, id)
	}
	return m.leave(ctx, w, false)
}

// Vacate is Leave for each workspace that is on this disk or being made, whether or not it is
// held and its checkpoint succeeds. It returns an error for each that has failed. The caller has
// drained the sessions.
func (m *Manager) Vacate(ctx context.Context) []error {
	ids := slices.Concat(m.known(), m.disk.checkouts())
	slices.Sort(ids)
	return m.each(slices.Compact(ids), func(w *slot) error { return m.leave(ctx, w, true) })
}

func (m *Manager) leave(ctx context.Context, w *slot, regardless bool) error {
	if !m.isHome(w.id) {
		return nil
	}
	allow := m.forbidBuilds(w, movedError{w.id})
	defer allow()
	return m.locked(ctx, w, func(ctx context.Context) error {
		err := m.saveIfHere(ctx, w)
		if errors.Is(err, session.ErrUnknownWorkspace) || port.IsRefusal(err) {
			err = nil
		}
		if err != nil && !regardless {
			return err
		}
		w.claiming.Lock()
		defer w.claiming.Unlock()
		m.unload(w)
		return errors.Join(err, m.o.Node.Ownership.Release(w.id))
	})
}

// saveIfHere takes a checkpoint if this disk has the workspace's current copy. It makes none.
func (m *Manager) saveIfHere(ctx context.Context, w *slot) error {
	if !m.disk.has(w.id) {
		return nil
	}
	found, err := m.find(ctx, w)
	if err != nil || !found {
		return err
	}
	return m.save(ctx, w)
}

// Close ends the work under way, and refuses all that follows. It then takes a last checkpoint
// of each checkout that is loaded, unless its commands go on under the next host after a handOver.
func (m *Manager) Close(ctx context.Context, handOver bool) {
	m.end(errClosing)
	m.each(m.known(), func(w *slot) error {
		w.files <- struct{}{}
		defer w.files.Release()
		if !handOver && m.isLoaded(w.id) {
			m.warn(w.id, "cannot take a workspace's last checkpoint", m.save(ctx, w))
		}
		return nil
	})
}

// each calls f with the slots of ids, a few at a time, and returns the errors.
func (m *Manager) each(ids []string, f func(*slot) error) []error {
	var group errgroup.Group
	group.SetLimit(maxClones)
	errs := make([]error, len(ids))
	for i, id := range ids {
		group.Go(func() error {
			w := m.use(id)
			defer m.done(w)
			if err := f(w); err != nil {
				errs[i] = fmt.Errorf("workspace %s: %w", id, err)
			}
			return nil
		})
	}
	_ = group.Wait() // No goroutine fails.
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}
