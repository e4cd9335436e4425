package upkeep

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace/managed"
)

// Projects tells the manager of workspaces about their sessions. It implements [managed.Sessions].
type Projects struct {
	Store *store.Store
	Host  interface {
		Interrupt(ctx context.Context, id string, how session.Interrupt) (bool, error)
		Wait(ctx context.Context, id string) error
	}
	// Needed returns the snapshots that sessions need of a workspace.
	Needed func(ctx context.Context, workspace string) ([]string, error)
	// Passive says that the host runs nothing, so that nothing can be waited for.
	Passive bool
}

// Use reads only the indexes.
func (p Projects) Use(project string) (managed.Use, error) {
	sessions, err := p.Store.Listed(store.InProject(project))
	if err != nil || len(sessions) == 0 {
		return managed.Use{}, err
	}
	notes, err := p.Store.Notes()
	use := managed.Use{Sessions: len(sessions)}
	for _, id := range slices.Sorted(maps.Keys(sessions)) {
		note, unfinished := notes[id]
		if unfinished {
			use.Working = append(use.Working, id)
		}
		if note.State.Busy() {
			use.InTurn = append(use.InTurn, id)
		}
	}
	return use, err
}

// Stop discards a session's pending input too.
func (p Projects) Stop(ctx context.Context, id string) error {
	_, err := p.Host.Interrupt(ctx, id, session.Interrupt{All: true, Drop: true})
	if err == nil && !p.Passive {
		err = p.Host.Wait(ctx, id)
	}
	if errors.Is(err, session.ErrNotFound) {
		return nil
	}
	return err
}

// Snapshots calls Needed.
func (p Projects) Snapshots(ctx context.Context, workspace string) ([]string, error) {
	return p.Needed(ctx, workspace)
}
