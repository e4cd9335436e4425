package managed

import (
	"context"
	"errors"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/persistence"
)

// Quotas hold users to their limits on disk.
type Quotas interface {
	// CheckNow refuses a user who is past their limit, and Check one who was when last measured.
	CheckNow(ctx context.Context, user string) error
	Check(ctx context.Context, user string) error
	// Watch returns an executor whose commands are stopped if they write past the limit.
	Watch(user string, e exec.Executor) exec.Executor
}

type noQuotas struct{}

func (noQuotas) CheckNow(context.Context, string) error        { return nil }
func (noQuotas) Check(context.Context, string) error           { return nil }
func (noQuotas) Watch(_ string, e exec.Executor) exec.Executor { return e }

// Holding is what a workspace takes on one node.
type Holding struct {
	ID string
	// Folders are those of its checkout and of copies that were set aside. They need not exist.
	Folders []string
	// CheckpointBytes is zero on all nodes but the one that is its home, or would be.
	CheckpointBytes int64
}

// Holdings returns what a user's workspaces take on this node, with those that are being made or deleted.
func (m *Manager) Holdings(user string) (holdings []Holding, err error) {
	ready := scopeReady
	if user != "" {
		ready = scopeOf(user)
	}
	seen := map[string]bool{}
	for _, scope := range []string{scopeUnfinished, ready} {
		records, err := m.table.List(record.Query{Scope: scope})
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			if r.Value.User != user || seen[r.ID] {
				continue
			}
			seen[r.ID] = true
			h := Holding{ID: r.ID, Folders: []string{m.disk.Root(r.ID), m.disk.path(staleFolder, r.ID)}}
			h.CheckpointBytes, err = m.checkpointBytes(r.ID)
			if err != nil {
				return nil, err
			}
			holdings = append(holdings, h)
		}
	}
	return holdings, nil
}

func (m *Manager) checkpointBytes(id string) (int64, error) {
	if !m.o.Node.Ownership.Favoured(id) {
		return 0, nil
	}
	bytes, err := m.o.Checkpoints.Size(id)
	if errors.Is(err, session.ErrNotFound) || errors.Is(err, persistence.ErrCorrupt) {
		return 0, nil
	}
	return bytes, err
}
