package upkeep

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/port"
)

const (
	// removalRetry is the pause after a part of a removal has failed.
	removalRetry = 2 * time.Second
	// lateRequests is how long after a removal a request that was let in before it may still land.
	lateRequests = 5 * time.Second
)

// A UserStep stops or erases one kind of thing that a user has. It must be safe to repeat.
type UserStep func(ctx context.Context, user string) error

// Removals stop the work of the users who are marked as removed, and erase their data if the
// mark asks for it. The mark says how far they have come, so a crash only delays them.
type Removals struct {
	Users *users.Registry
	// Stop's steps all run, in order, even if one fails. Erase's run once those have
	// succeeded, and each only after the one before it.
	Stop, Erase []UserStep
	// Passive says that the host runs nothing, so that the next one finishes a removal.
	Passive bool
	Leader  port.Leader
	Audit   *audit.Log
	Clock   clock.Clock
	Log     *zap.Logger
}

// Run finishes removals until ctx ends, on one node of the cluster at a time.
func (r Removals) Run(ctx context.Context) {
	_ = r.Leader.Lead(ctx, "removals", r.lead) // It fails only because ctx has ended.
}

// lead gives each unfinished removal a goroutine, so that one which is stuck delays no other.
func (r Removals) lead(ctx context.Context) error {
	changed, stop := r.Users.Watch()
	defer stop()
	var workers sync.WaitGroup
	defer workers.Wait()
	var working sync.Map
	for {
		known, err := r.Users.Known()
		if err != nil {
			r.Clock.AfterFunc(removalRetry, changed.Raise)
		}
		for _, u := range known {
			if finished(u) {
				continue
			}
			if _, taken := working.LoadOrStore(u.ID, true); taken {
				continue
			}
			workers.Go(func() {
				r.finish(ctx, u.ID)
				working.Delete(u.ID)
				changed.Raise() // An erasure may have been asked for meanwhile.
			})
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// finished reports whether nothing is left to do about a user.
func finished(u users.User) bool {
	mark := u.Removed
	return mark == nil || (mark.Stopped && (mark.Erased || !mark.Erase))
}

// finish retries a removal until it is done. Then it makes one more pass, for late requests.
func (r Removals) finish(ctx context.Context, id string) {
	changed, stop := r.Users.Watch()
	defer stop()
	for ctx.Err() == nil {
		began := r.Clock.Now()
		u, err := r.pass(ctx, id)
		if err != nil {
			if ctx.Err() == nil {
				r.Log.Warn("cannot finish the removal of a user; trying again", zap.String("user", id), zap.Error(err))
			}
			_ = clock.Sleep(ctx, r.Clock, removalRetry) // The loop checks ctx.
			continue
		}
		wait := u.Removed.At.Add(lateRequests).Sub(began)
		if wait <= 0 || wait > 2*lateRequests { // A mark from the future is another node's wrong clock.
			return
		}
		stopTimer := r.Clock.AfterFunc(wait, changed.Raise)
		select {
		case <-changed:
		case <-ctx.Done():
		}
		stopTimer()
	}
}

// pass runs every step that a user's mark asks for, and notes that in the mark.
func (r Removals) pass(ctx context.Context, id string) (users.User, error) {
	var err error
	for _, step := range r.Stop {
		err = errors.Join(err, step(ctx, id))
	}
	if err != nil {
		return users.User{}, err
	}
	u, err := r.note(ctx, id, func(mark *users.Removal) *bool { return &mark.Stopped })
	if err != nil || !u.Removed.Erase {
		return u, err
	}
	for _, step := range r.Erase {
		if err := step(ctx, id); err != nil {
			return u, err
		}
	}
	if !u.Removed.Erased {
		r.Audit.Record(ctx, audit.Entry{Action: "user.erased", Subject: id})
	}
	return r.note(ctx, id, func(mark *users.Removal) *bool { return &mark.Erased })
}

// note sets one flag of a user's mark, unless it is set.
func (r Removals) note(ctx context.Context, id string, flag func(*users.Removal) *bool) (users.User, error) {
	u, err := r.Users.Get(id)
	if err != nil || *flag(u.Removed) {
		return u, err
	}
	return r.Users.Update(ctx, id, func(u *users.User) error {
		*flag(u.Removed) = true
		return nil
	})
}

// Await returns a user once their removal is finished, or as they are when ctx ends.
func (r Removals) Await(ctx context.Context, id string) (users.User, error) {
	changed, stop := r.Users.Watch()
	defer stop()
	for {
		u, err := r.Users.Get(id)
		if err != nil || finished(u) || r.Passive {
			return u, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return u, nil
		}
	}
}
