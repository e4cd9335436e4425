package managed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
)

const (
	// A chain is rewritten at rest once it is longChain long, and at once at overlongChain.
	longChain     = 256
	overlongChain = 4096
	// minGarbage is the size below which a chain is not rewritten to save space.
	minGarbage = 256 << 10
	// forkTime is how long a copy keeps all that it was given, whether or not a session names it.
	forkTime = 15 * time.Minute
)

// Homes returns the ready workspaces whose home this node is, or would be.
func (m *Manager) Homes() (ids []string, err error) {
	ready, err := m.table.List(record.Query{Scope: scopeReady})
	for _, r := range ready {
		if m.o.Node.Ownership.Favoured(r.ID) {
			ids = append(ids, r.ID)
		}
	}
	return ids, err
}

// Keep rewrites a workspace's checkpoints, if that is worthwhile, to hold only the latest, the
// given snapshots and those that are pinned for since. It makes no checkout, and runs no setup.
func (m *Manager) Keep(ctx context.Context, id string, snapshots []string, since time.Time) error {
	entries, err := m.o.Checkpoints.Entries(id)
	if err != nil || !mayShrink(entries, snapshots) {
		return ignore(err, session.ErrNotFound)
	}
	w := m.use(id)
	defer m.done(w)
	err = m.locked(ctx, w, func(ctx context.Context) error {
		// What is read back from the chain below counts as recent too, and need not stay.
		snapshots := slices.Concat(snapshots, m.o.Snapshots.Pinned(since)[w.root])
		found, err := m.find(ctx, w)
		switch {
		case err != nil:
			return err
		case m.awaitsFork(w.stored):
			return fmt.Errorf("%w: %s has only just been copied", session.ErrUnavailable, id)
		case found:
			return m.rewrite(ctx, w, snapshots, since)
		case m.disk.has(id):
			return nil // Whether that copy has unsaved work is told from the chain as it is.
		}
		return errors.Join(m.rewriteOffDisk(ctx, w, snapshots), m.clear(context.WithoutCancel(ctx), w))
	})
	return ignore(err, session.ErrUnknownWorkspace)
}

func (m *Manager) rewriteOffDisk(ctx context.Context, w *slot, snapshots []string) error {
	if err := m.fetchBase(ctx, w.stored); err != nil {
		return err
	}
	if err := m.restoreSnapshots(ctx, w); err != nil {
		return err
	}
	return m.rewrite(ctx, w, snapshots, time.Time{}) // The pack is about to go, so it is not compacted.
}

// compact is Keep for a workspace that is loaded and locked, and asks the sessions itself.
func (m *Manager) compact(ctx context.Context, w *slot) error {
	if !mayShrink(w.chain.Entries(), nil) || m.awaitsFork(w.stored) {
		return nil
	}
	since := time.Now() // The snapshot store goes by the machine's clock.
	needed, err := m.needed(ctx, w)
	if err != nil {
		return err
	}
	return m.rewrite(ctx, w, needed, since)
}

// needed returns the snapshots of a loaded workspace that sessions need, or are about to.
func (m *Manager) needed(ctx context.Context, w *slot) ([]string, error) {
	since := time.Now()
	snapshots, err := m.o.Sessions.Snapshots(ctx, w.id)
	if err != nil {
		return nil, err
	}
	return m.withOwn(ctx, w, slices.Concat(snapshots, m.o.Snapshots.Pinned(since)[w.root]))
}

// withOwn adds the snapshots that the workspace itself needs, and leaves out those that it never had.
func (m *Manager) withOwn(ctx context.Context, w *slot, snapshots []string) ([]string, error) {
	return m.o.Snapshots.Known(ctx, w.root, slices.Concat([]string{w.last.Pushed}, snapshots, []string{w.last.Snapshot}))
}

// awaitsFork reports whether a workspace may have snapshots for a fork that is still being made.
func (m *Manager) awaitsFork(s stored) bool {
	return s.CopyOf != "" && m.o.Clock.Now().Sub(s.Created.Time()) < forkTime
}

func (m *Manager) rewrite(ctx context.Context, w *slot, snapshots []string, since time.Time) error {
	needed, err := m.withOwn(ctx, w, snapshots)
	if err != nil || !mayShrink(w.chain.Entries(), needed) {
		return err
	}
	if err := m.replace(ctx, w, w.last, needed); err != nil {
		return err
	}
	_, err = m.o.Snapshots.Keep(ctx, w.root, needed, since)
	return err
}

// mayShrink reports whether a chain is long, or may be mostly snapshots besides the needed ones.
func mayShrink(entries []checkpoint.Entry, needed []string) bool {
	var total int64
	held := map[string]bool{}
	for _, e := range entries {
		total += e.Size
		held[stateOf(e).Snapshot] = true
	}
	if len(entries) >= longChain || total < minGarbage {
		return len(entries) >= longChain
	}
	last := lastOf(entries)
	kept := len(slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(needed), last.Pushed, last.Snapshot)))))
	all := len(held) + stateOf(entries[0]).Older
	doubled := total >= 2*entries[0].Size
	return kept < all && (doubled || 8*kept <= 7*all)
}
