package reclaim

import (
	"context"
	"slices"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace"
)

// A place is what snapshots are taken of: the root of a plain checkout, or the id of a
// managed workspace, whose root differs from node to node.
type place string

func placeOf(root string) place {
	if id := workspace.ManagedID(root); id != "" {
		return place(id)
	}
	return place(root)
}

func (p place) managed() bool { return workspace.IsManagedID(string(p)) }

// needs are the ids of snapshots, by place.
type needs map[place][]string

func (n needs) add(root string, ids ...string) {
	if root == "" {
		return // Another host has taken them.
	}
	p := placeOf(root)
	for _, id := range ids {
		// One call mostly begins where the last has ended.
		if known := n[p]; id != "" && (len(known) == 0 || known[len(known)-1] != id) {
			n[p] = append(known, id)
		}
	}
}

func (n needs) addSnapshot(s *session.Snapshot) {
	n.add(s.Root, s.Start)
	for _, span := range s.Spans {
		n.add(s.Root, span.Start, span.End)
		for _, other := range span.Overlaps {
			n.add(s.Root, other.Start, other.End)
		}
	}
	n.add(s.Root, s.End)
}

func (n needs) addRevert(r *session.RevertBegan) {
	if r == nil {
		return
	}
	for _, change := range slices.Concat(r.Changes, r.Undone) {
		n.add(r.Root, change.From, change.To)
	}
}

func (n needs) count() (ids int) {
	for _, some := range n {
		ids += len(some)
	}
	return ids
}

// history is what a session's events say of snapshots.
type history struct {
	// steps are in order, each with the sequence number at which its message began.
	steps             []step
	reverting, staged *session.RevertBegan
	// formatOne keeps all that a session of data format 1 has taken. Other sessions' diffs read
	// that to tell who changed a file, also where it was reverted since.
	formatOne needs
	// fork says that the session has copied another's messages, and seeding that more are to come.
	fork, seeding bool
	// cut says that a revert has been committed.
	cut bool
}

type step struct {
	seq      uint64
	snapshot *session.Snapshot
}

func readHistory(ctx context.Context, s *store.Store, id string) (*history, error) {
	h := &history{formatOne: needs{}}
	err := s.Replay(id, 0, func(e session.Event) bool {
		h.apply(e)
		return ctx.Err() == nil
	})
	if err != nil {
		return nil, err
	}
	return h, ctx.Err()
}

func (h *history) apply(e session.Event) {
	switch d := e.Data.(type) {
	case session.Created:
		h.fork = d.Fork != nil
		h.seeding = d.Seeding
	case session.Seeded:
		h.seeding = false
	case session.Copied:
		h.steps = append(h.steps, step{e.Seq, d.Message.Snapshot})
	case session.StepStarted:
		if d.Attempt == 1 {
			h.steps = append(h.steps, step{seq: e.Seq})
		}
	case session.Snapshotted:
		h.record(&d.Snapshot)
	case session.StepEnded:
		h.record(d.Snapshot)
	default:
		h.applyRevert(e)
	}
}

// record gives the open step its latest snapshot.
func (h *history) record(s *session.Snapshot) {
	if s == nil || len(h.steps) == 0 {
		return
	}
	h.steps[len(h.steps)-1].snapshot = s
	if len(s.Spans) > 0 && s.Spans[0].Call == "" {
		h.formatOne.addSnapshot(s)
	}
}

func (h *history) applyRevert(e session.Event) {
	switch d := e.Data.(type) {
	case session.RevertBegan:
		h.reverting = &d
		if len(h.formatOne) > 0 {
			h.formatOne.addRevert(&d)
		}
	case session.RevertEnded:
		if d.Failure == nil {
			h.staged = h.reverting
		}
		if d.Failure == nil && d.Revert == nil {
			h.staged = nil
		}
		h.reverting = nil
	case session.RevertCommitted:
		h.cut = true
		if h.staged != nil {
			h.steps = slices.DeleteFunc(h.steps, func(s step) bool { return s.seq >= h.staged.Seq })
		}
		h.staged = nil
	}
}

// needs returns the session's snapshots, oldest first.
func (h *history) needs() needs {
	n := needs{}
	for p, ids := range h.formatOne {
		n[p] = slices.Clone(ids)
	}
	for _, s := range h.steps {
		if s.snapshot != nil {
			n.addSnapshot(s.snapshot)
		}
	}
	n.addRevert(h.staged)
	n.addRevert(h.reverting)
	return n
}
