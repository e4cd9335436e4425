package upkeep

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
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

// Snapshots returns every text in the sessions' events that has the form of a snapshot's id.
func (p Projects) Snapshots(ctx context.Context, project string) (ids []string, err error) {
	sessions, err := p.Store.Listed(store.InProject(project))
	if err != nil {
		return nil, err
	}
	form := regexp.MustCompile(`"([0-9a-f]{64})"`)
	for _, id := range slices.Sorted(maps.Keys(sessions)) {
		err := p.Store.Replay(id, 0, func(e session.Event) bool {
			text, _ := json.Marshal(e.Data) // It was stored as JSON.
			for _, match := range form.FindAllSubmatch(text, -1) {
				ids = append(ids, string(match[1]))
			}
			return ctx.Err() == nil
		})
		if err != nil && !errors.Is(err, session.ErrNotFound) {
			return nil, err
		}
	}
	return ids, ctx.Err()
}
