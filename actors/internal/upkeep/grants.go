package upkeep

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/port"
)

// grantsInterval is how often background work is checked on a host with users. A command that
// was running at a change may leave some behind later, and the config may change with an upgrade.
const grantsInterval = 10 * time.Second

// Grants ends the background work that has rights which its user has lost: a directory, or an
// admin's role. A turn needs no such help, since each of its steps and calls is checked.
type Grants struct {
	Users     *users.Registry
	Store     *store.Store
	Ownership port.Ownership
	// Check returns why a user may not use a directory.
	Check     func(user, directory string) error
	Interrupt func(ctx context.Context, id string, how session.Interrupt) (bool, error)
	Log       *zap.Logger
}

// Run returns when ctx ends.
func (g Grants) Run(ctx context.Context) {
	changed, stop := g.Users.Watch()
	defer stop()
	again := time.After(grantsInterval)
	for {
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
			return
		}
		if known, err := g.Users.Known(); err == nil && len(known) <= 1 {
			continue // Only the built-in admin is there, until the next change.
		}
		if err := g.enforce(ctx); err != nil && ctx.Err() == nil {
			g.Log.Warn("cannot end background work whose rights were withdrawn", zap.Error(err))
		}
		again = time.After(grantsInterval)
	}
}

func (g Grants) enforce(ctx context.Context) error {
	type work struct {
		session, user string
		jobs          []session.Job
	}
	var all []work
	err := g.Store.Jobs(func(info session.Info, jobs []session.Job) {
		if info.User != "" {
			all = append(all, work{info.ID, info.User, jobs})
		}
	})
	for _, w := range all {
		exceeds := func(job session.Job) bool { return g.exceeds(w.user, job) }
		if g.Ownership.Owns(w.session) == nil && slices.ContainsFunc(w.jobs, exceeds) {
			_, failure := g.Interrupt(ctx, w.session, session.Interrupt{All: true})
			err = errors.Join(err, failure)
		}
	}
	return err
}

// exceeds reports whether a job can do more than its user now may. It is false while this node cannot tell.
func (g Grants) exceeds(user string, job session.Job) bool {
	if len(job.Places) == 0 {
		rights, err := g.Users.Rights(user)
		return err == nil && !rights.Admin
	}
	return slices.ContainsFunc(job.Places, func(dir string) bool { return errors.Is(g.Check(user, dir), session.ErrForbidden) })
}
