package upkeep

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/port"
)

// grantsInterval is how often background work is checked once any user has changed. A command
// that was running at the change may leave some behind later.
const grantsInterval = 10 * time.Second

// Grants ends the background work in directories that its user may no longer use. A turn needs
// no such help, since each of its steps and calls is checked.
type Grants struct {
	Users     *users.Registry
	Store     *store.Store
	Ownership port.Ownership
	// Check returns why a session's user may not use its directory.
	Check     func(*session.Info) error
	Interrupt func(ctx context.Context, id string, how session.Interrupt) (bool, error)
	Log       *zap.Logger
}

// Run does nothing until a user changes, and returns when ctx ends.
func (g Grants) Run(ctx context.Context) {
	changed, stop := g.Users.Watch()
	defer stop()
	var again <-chan time.Time
	for {
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
			return
		}
		if err := g.enforce(ctx); err != nil && ctx.Err() == nil {
			g.Log.Warn("cannot end the work in a directory whose grant was withdrawn", zap.Error(err))
		}
		again = time.After(grantsInterval)
	}
}

func (g Grants) enforce(ctx context.Context) error {
	var working []session.Info
	err := g.Store.Jobs(func(info session.Info, _ []session.Job) {
		if info.User != "" {
			working = append(working, info)
		}
	})
	for _, info := range working {
		if g.Ownership.Owns(info.ID) == nil && errors.Is(g.Check(&info), session.ErrForbidden) {
			_, failure := g.Interrupt(ctx, info.ID, session.Interrupt{All: true})
			err = errors.Join(err, failure)
		}
	}
	return err
}
