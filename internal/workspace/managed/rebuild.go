package managed

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
)

// rebuild makes a checkout anew from the chain, which is open, in the place of any other copy.
func (m *Manager) rebuild(ctx context.Context, w *slot, tenure int) error {
	aside, err := m.discard(ctx, w, w.chain.Entries())
	if err != nil {
		return err
	}
	m.adopt(w, w.stored)
	if err := m.makeRoom(ctx); err != nil {
		return err
	}
	err = m.build(ctx, w, func(ctx context.Context) error {
		setup, err := m.restore(ctx, w)
		if err != nil {
			return err
		}
		// The sessions must hear of a rebuild before they can see its files, so the record comes first.
		err = m.update(ctx, w, func(s *stored) error {
			s.Rebuilds++
			s.Rebuilt = m.now()
			s.Setup = setup
			s.Losses = describeLosses(w.last, w.chain.Loss(), aside)
			return nil
		})
		if err != nil {
			return err
		}
		return m.makeCurrent(w, func() error { return m.save(ctx, w) })
	})
	if err != nil {
		m.warn(w.id, "cannot remove a checkout that is half made", m.clear(context.WithoutCancel(ctx), w))
		return fmt.Errorf("cannot bring the workspace %s back: %w", w.id, err)
	}
	m.counts.rebuilds.Add(1)
	m.setLoaded(w, tenure)
	return nil
}

// describeLosses says what a rebuild from the state last lacks, other than ignored files.
func describeLosses(last state, repair, aside string) (losses []string) {
	if repair != "" {
		losses = append(losses, "A repair has dropped the latest checkpoints, so the files may be older than the transcript: "+repair)
	}
	var files []string
	for _, file := range last.NotKept {
		files = append(files, fmt.Sprintf("%q (%s)", file.Path, file.Reason))
	}
	if last.MoreNotKept > 0 {
		files = append(files, fmt.Sprint(last.MoreNotKept, " more"))
	}
	if len(files) > 0 {
		losses = append(losses, "These files were in no checkpoint, so they are gone, or as they were cloned: "+strings.Join(files, ", ")+".")
	}
	if aside != "" {
		losses = append(losses, "An earlier copy had changes that no checkpoint has. It was moved to "+aside+".")
	}
	return losses
}

// restore writes the files of the last checkpoint, and makes the ignored ones again.
func (m *Manager) restore(ctx context.Context, w *slot) (*session.WorkspaceSetup, error) {
	if err := m.fetchBase(ctx, w.stored); err != nil {
		return nil, err
	}
	if _, err := m.clone(ctx, w.stored, w.root); err != nil {
		return nil, err
	}
	if err := m.replay(ctx, w); err != nil {
		return nil, err
	}
	if w.last.Snapshot == "" { // A repair has left no checkpoint, so the workspace starts over.
		return m.runSetup(ctx, w)
	}
	return m.checkOut(ctx, w, w.last.Snapshot)
}

// clone makes a pristine checkout of a workspace's base in dir, and returns its snapshot.
func (m *Manager) clone(ctx context.Context, s stored, dir string) (pristine string, err error) {
	release, err := m.clones.Acquire(ctx, s.User)
	if err != nil {
		return "", err
	}
	defer release()
	if s.State == session.WorkspaceCreating { // Those that have waited with it may have used up the room.
		if err := m.o.Quotas.Check(ctx, s.User); err != nil {
			return "", err
		}
	}
	if err := m.disk.makeParent(dir); err != nil {
		return "", err
	}
	if err := m.mirrors.Clone(ctx, s.Origin, s.Base, dir); err != nil {
		return "", err
	}
	pristine, err = m.o.Snapshots.TakeBase(ctx, dir, s.Base.Commit)
	if err == nil && pristine != cmp.Or(s.Pristine, pristine) {
		err = fmt.Errorf("%w: this node's git or file system checks %.12s out differently from the node that made the workspace",
			session.ErrUnavailable, s.Base.Commit)
	}
	return pristine, err
}

// checkOut turns a pristine clone into a snapshot's files, and runs the setup command for the ignored ones.
func (m *Manager) checkOut(ctx context.Context, w *slot, snapshot string) (*session.WorkspaceSetup, error) {
	release, err := m.clones.Acquire(ctx, w.stored.User)
	if err != nil {
		return nil, err
	}
	err = m.o.Snapshots.Checkout(ctx, w.root, snapshot)
	release()
	if err != nil {
		return nil, err
	}
	if err := m.mirrors.Link(w.stored.Origin, w.root); err != nil {
		return nil, err
	}
	setup, err := m.runSetup(ctx, w)
	if err != nil || setup == nil {
		return nil, err
	}
	return setup, m.o.Snapshots.Reset(ctx, w.root, snapshot)
}

// restoreSnapshots brings back the snapshots of a checkout that has stayed.
func (m *Manager) restoreSnapshots(ctx context.Context, w *slot) error {
	scratch := m.disk.scratch()
	m.o.Snapshots.Manage(scratch, w.stored.Origin.Key())
	_, err := m.clone(ctx, w.stored, scratch)
	if err := errors.Join(err, m.o.Snapshots.Unmanage(ctx, scratch), m.disk.removeScratch(scratch)); err != nil {
		return err
	}
	if err := m.o.Snapshots.Unmanage(ctx, w.root); err != nil {
		return err
	}
	m.adopt(w, w.stored)
	return m.replay(ctx, w)
}

// makeCurrent has save take the first checkpoint of a new copy, and then marks the copy as whole.
func (m *Manager) makeCurrent(w *slot, save func() error) error {
	w.mark = mark{Copy: rand.Text()[:12], Boot: bootID(), Repository: w.stored.Origin.URL, User: w.stored.User}
	if err := save(); err != nil {
		return err
	}
	return m.disk.writeMark(w.id, w.mark)
}

// discard takes a copy that cannot be trusted off the disk. If it has anything that none of
// entries holds, such as a person's last edits before a crash, it returns where it has put it.
func (m *Manager) discard(ctx context.Context, w *slot, entries []checkpoint.Entry) (aside string, err error) {
	k := m.disk.readMark(w.id)
	if m.disk.has(w.id) && k.Copy != "" && !m.isSaved(ctx, w, k, entries) {
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
		aside, err = m.disk.setAside(w.id)
		if err != nil {
			return "", err
		}
		m.o.Log.Warn("a stale copy of a workspace has changes that no checkpoint has, and was set aside",
			zap.String("workspace", w.id), zap.String("path", aside))
	}
	return aside, m.clear(ctx, w)
}

// isSaved reports whether the last of entries that was taken of a copy has all its work.
func (m *Manager) isSaved(ctx context.Context, w *slot, k mark, entries []checkpoint.Entry) bool {
	for _, e := range slices.Backward(entries) {
		last := stateOf(e)
		if last.Copy != k.Copy {
			continue
		}
		m.o.Snapshots.Manage(w.root, k.origin().Key())
		now, err := m.o.Snapshots.Take(ctx, w.root)
		if err != nil {
			return false
		}
		differs, err := m.o.Snapshots.WorkDiffers(ctx, w.root, last.Snapshot, now)
		return err == nil && !differs && len(last.NotKept) == 0
	}
	return false
}

// clear removes all that this disk has of a workspace's checkout, in an order that a crash can follow.
func (m *Manager) clear(ctx context.Context, w *slot) error {
	m.unload(w)
	if m.disk.has(w.id) && m.disk.readMark(w.id).Copy == "" {
		// An earlier host has died while it made the checkout.
		if _, err := m.o.Executor("").Reap(ctx, setupMarker(w.root)); err != nil {
			return err
		}
	}
	trash, err := m.disk.moveToTrash(w.id)
	if err != nil {
		return err
	}
	m.o.Sandboxes.Forget(w.id)
	if err := m.o.Snapshots.Unmanage(ctx, w.root); err != nil {
		return err
	}
	if err := m.disk.removeMark(w.id); err != nil {
		return err
	}
	m.mu.Lock()
	w.onDisk = false
	m.mu.Unlock()
	m.warn(w.id, "cannot remove all of a checkout", m.disk.removeScratch(trash))
	return nil
}
