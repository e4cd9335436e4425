package managed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
)

const (
	// maxNotKept and maxNotKeptPath bound what each checkpoint says of the files that it lacks.
	maxNotKept     = 20
	maxNotKeptPath = 400
)

// state is what each entry of a chain says of the workspace.
type state struct {
	session.Checkpoint
	// Copy is that of the [mark] of the checkout that it was taken of.
	Copy string `json:"copy"`
	// Pushed is the snapshot after the setup or the last push, and Unpushed says that this one has more work.
	Pushed   string `json:"pushed"`
	Unpushed bool   `json:"unpushed,omitempty"`
	// Older counts the other snapshots in an entry that has replaced a chain.
	Older int `json:"older,omitempty"`
}

func stateOf(e checkpoint.Entry) (s state) {
	_ = json.Unmarshal(e.Meta, &s) // The journal has checked it, and no copy matches the zero state.
	return s
}

func lastOf(entries []checkpoint.Entry) state {
	if len(entries) == 0 {
		return state{}
	}
	return stateOf(entries[len(entries)-1])
}

// lastState returns the state of a ready workspace's last checkpoint, on any node.
func (m *Manager) lastState(id string) (state, error) {
	w := m.use(id)
	defer m.done(w)
	if m.isLoaded(id) {
		m.mu.Lock()
		defer m.mu.Unlock()
		return w.last, nil
	}
	entries, err := m.o.Checkpoints.Entries(id)
	if errors.Is(err, session.ErrNotFound) {
		_, err = m.readReady(id) // It has just been deleted, or a repair has dropped its chain.
	}
	return lastOf(entries), err
}

func (m *Manager) setLast(w *slot, last state) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w.last = last
}

// Checkpoint takes a snapshot of the workspace, and returns once that is durable. It appends
// nothing if nothing has changed. It tries once, and the caller may repeat it.
func (m *Manager) Checkpoint(ctx context.Context, id string) (taken session.Checkpoint, err error) {
	err = m.withFiles(ctx, id, func(ctx context.Context, w *slot) error {
		if err := m.save(ctx, w); err != nil {
			return err
		}
		taken = w.last.Checkpoint
		if len(w.chain.Entries()) >= overlongChain {
			m.warn(w.id, "cannot compact a workspace's checkpoints", m.compact(ctx, w))
		}
		return nil
	})
	return taken, err
}

// withFiles runs work with a workspace loaded and locked.
func (m *Manager) withFiles(ctx context.Context, id string, work func(context.Context, *slot) error) error {
	w, release := m.hold(id)
	defer release()
	if err := m.await(ctx, w); err != nil {
		return err
	}
	return m.locked(ctx, w, func(ctx context.Context) error {
		if err := m.load(ctx, w); err != nil { // It may have been deleted or left during the wait.
			return err
		}
		return work(ctx, w)
	})
}

// save takes a checkpoint, unless the files are as the last one has them.
func (m *Manager) save(ctx context.Context, w *slot) (err error) {
	defer func() {
		if err != nil && ctx.Err() == nil {
			m.counts.checkpointFailures.Add(1)
		}
	}()
	id, err := m.o.Snapshots.Take(ctx, w.root)
	if err != nil {
		return err
	}
	if id == w.last.Snapshot && w.mark.Copy == w.last.Copy && w.chain.Loss() == "" {
		return nil
	}
	next, err := m.describe(ctx, w, id, w.last.Pushed)
	if err != nil {
		return err
	}
	return m.extend(ctx, w, next)
}

// describe returns the state of a snapshot. An empty pushed stands for the pristine clone.
func (m *Manager) describe(ctx context.Context, w *slot, id, pushed string) (state, error) {
	s := state{Checkpoint: session.Checkpoint{Snapshot: id}, Copy: w.mark.Copy, Pushed: cmp.Or(pushed, w.stored.Pristine)}
	skipped, err := m.o.Snapshots.Unkept(ctx, w.root, id)
	if err != nil {
		return state{}, err
	}
	for _, file := range skipped[:min(len(skipped), maxNotKept)] {
		s.NotKept = append(s.NotKept, session.NotKept{Path: fmt.Sprintf("%.*s", maxNotKeptPath, file.File), Reason: file.Reason.String()})
	}
	s.MoreNotKept = len(skipped) - len(s.NotKept)
	s.Unpushed, err = m.o.Snapshots.WorkDiffers(ctx, w.root, s.Pushed, id)
	return s, err
}

// extend appends a state, with what its snapshot adds to the last.
func (m *Manager) extend(ctx context.Context, w *slot, next state) error {
	if err := m.keepBorrowed(ctx, w); err != nil {
		return err
	}
	from := cmp.Or(w.last.Snapshot, w.stored.Pristine)
	entry, err := w.chain.Append(ctx, next, func(out io.Writer) error {
		if from == next.Snapshot {
			return nil
		}
		return m.o.Snapshots.Export(ctx, w.root, out, from, next.Snapshot)
	})
	return m.written(w, next, entry, err)
}

// replace makes a state the whole chain, with the older snapshots that are still needed.
func (m *Manager) replace(ctx context.Context, w *slot, next state, older []string) error {
	older = slices.DeleteFunc(slices.Clone(older), func(id string) bool { return id == next.Snapshot })
	next.Older = len(older)
	entry, err := w.chain.Rewrite(ctx, next, func(out io.Writer) error {
		return m.o.Snapshots.Export(ctx, w.root, out, w.stored.Pristine, append(older, next.Snapshot)...)
	})
	return m.written(w, next, entry, err)
}

// written takes the outcome of a write to the chain.
func (m *Manager) written(w *slot, next state, entry checkpoint.Entry, err error) error {
	if errors.Is(err, checkpoint.ErrStale) {
		m.unload(w)
	}
	if errors.Is(err, checkpoint.ErrStale) || errors.Is(err, checkpoint.ErrNoRoom) {
		return fmt.Errorf("%w: %w", session.ErrUnavailable, err)
	}
	if err != nil {
		return err
	}
	m.setLast(w, next)
	m.counts.checkpoints.Add(1)
	m.counts.checkpointBytes.Add(entry.Size)
	return nil
}

// replay puts all snapshots of a workspace's chain on this disk, which has its pristine one.
func (m *Manager) replay(ctx context.Context, w *slot) error {
	var parts []io.Reader
	for _, e := range w.chain.Entries() {
		if e.Size > 0 {
			parts = append(parts, m.o.Checkpoints.Content(ctx, e))
		}
	}
	if len(parts) == 0 {
		return nil
	}
	_, err := m.o.Snapshots.Import(ctx, w.root, io.MultiReader(parts...))
	return err
}
