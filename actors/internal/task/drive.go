package task

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/workspace"
)

const (
	// maxDrivers bounds the tasks that one node drives at once. The others wait.
	maxDrivers = 4096
	// maxUserDrivers is one user's share of them. It does not bind the built-in admin.
	maxUserDrivers = maxDrivers / 4
	// While there are tasks under way, a node looks this often whether any has lost its node.
	recheckInterval = 2 * time.Second
)

// Run drives this node's share of the tasks, and the batches if it is the leader, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { _ = s.o.Node.Leader.Lead(ctx, "batches", s.runBatches) }) // It fails only because ctx has ended.
	running.Go(func() {                                                           // A node that was away has missed changes.
		s.o.Node.Membership.OnJoin(ctx, func() bool {
			s.recheck.Raise()
			return true
		})
	})

	changed, stopWatching := s.tasks.Watch("")
	defer stopWatching()
	drivers := map[string]context.CancelFunc{}
	done := make(chan string)
	for {
		mine, again := s.share(drivers)
		for key, stop := range drivers {
			if keep, listed := mine[key]; listed && !keep {
				stop()
			}
		}
		for key, keep := range mine {
			if !keep || drivers[key] != nil || len(drivers) == maxDrivers {
				continue
			}
			driving, stop := context.WithCancel(ctx)
			drivers[key] = stop
			running.Go(func() {
				defer stop()
				s.drive(driving, key)
				select {
				case done <- key:
				case <-ctx.Done():
				}
			})
		}
		stopTimer := func() bool { return false }
		if again {
			stopTimer = s.raiseAfter(recheckInterval, s.recheck)
		}
		select {
		case key := <-done:
			delete(drivers, key)
		case <-changed:
		case <-s.recheck:
		case <-ctx.Done():
		}
		stopTimer()
		if ctx.Err() != nil {
			return
		}
	}
}

// share returns the tasks that need a driver, each with whether that belongs on this node.
// It leaves out those for which their user has no driver left. again says that this may change unannounced.
func (s *Service) share(drivers map[string]context.CancelFunc) (mine map[string]bool, again bool) {
	active, err := s.tasks.List(record.Query{Scope: activeList})
	used := map[string]int{}
	for _, r := range active {
		if drivers[r.ID] != nil {
			used[r.Value.User]++
		}
	}
	mine = make(map[string]bool, len(active))
	for _, r := range active {
		t := &r.Value
		here := s.o.Node.Ownership.Favoured(t.home())
		again = again || s.o.Node.Ownership.Transferable()
		// A task that is ending never waits, so that a user at the limit can still cancel one.
		if here && drivers[r.ID] == nil && t.User != "" && t.working() {
			if used[t.User] >= maxUserDrivers {
				continue
			}
			used[t.User]++
		}
		mine[r.ID] = here
	}
	return mine, again || err != nil
}

// home returns the id whose node drives the task. Only a workspace's home can push it.
func (t *task) home() string { return cmp.Or(t.Workspace, workspace.ManagedID(t.Directory), t.Session) }

// drive takes a task's steps until it needs no driver, or ctx ends.
func (s *Service) drive(ctx context.Context, key string) {
	failures := 0
	for ctx.Err() == nil {
		r, err := s.tasks.Get(key)
		if errors.Is(err, session.ErrNotFound) || (err == nil && !r.Value.active()) {
			return
		}
		if err == nil {
			err = driver{Service: s, key: key, t: &r.Value}.stepAsCaller(ctx)
		}
		if err == nil {
			failures = 0
			continue
		}
		failures++
		if failures == 1 {
			s.warn(ctx, "a task cannot go on for now", r.Value.ID, err)
		}
		_ = clock.Sleep(ctx, s.o.Clock, retryDelay.Delay(failures)) // The loop checks ctx.
	}
}

// driver takes one step of a task.
type driver struct {
	*Service
	key string
	// t is the task as it was when the step began.
	t *task
}

// stepAsCaller takes a step for whoever has sent the task, with the rights that they have now.
func (d driver) stepAsCaller(ctx context.Context) error {
	caller, err := d.o.WithRole(d.t.Caller)
	if err != nil {
		return err
	}
	return d.step(identity.With(ctx, caller))
}

// naming returns a context for what a person has asked of a task, so that the journal names them,
// or nobody if person is empty. Their right to it was checked when they asked.
func naming(ctx context.Context, person string) context.Context {
	if person == "" {
		return identity.With(ctx, identity.Caller{Kind: identity.Host})
	}
	return identity.With(ctx, identity.Caller{Kind: identity.Client, User: person, Admin: true})
}

// step returns nil once the task's record has changed. After an error it is taken again.
func (d driver) step(ctx context.Context) error {
	t := d.t
	switch {
	case t.State == session.TaskFinishing:
		return d.finish(ctx)
	case t.Unannounced:
		if err := d.announce(t); err != nil {
			return err
		}
		return d.update(ctx, func(t *task) { t.Unannounced = false })
	case t.State == session.TaskEnded:
		return d.free(ctx)
	case t.Sent:
		return d.watch(ctx)
	case t.overdue(d.now()):
		return d.conclude(ctx, t.timedOut())
	case t.Location == nil:
		return d.whileWanted(ctx, d.makeWorkspace)
	}
	return d.whileWanted(ctx, d.send)
}

// movedOn reports whether the task has left the step at which it was seen.
func (t *task) movedOn(seen *task) bool {
	return t.Session != seen.Session || t.Runs != seen.Runs || t.State != seen.State || t.Inputs != seen.Inputs
}

// update edits the task, unless it has moved on since the step began.
func (d driver) update(ctx context.Context, edit func(*task)) error {
	_, err := d.tasks.Update(ctx, d.key, func(t *task) error {
		if t.movedOn(d.t) {
			return record.ErrUnchanged
		}
		edit(t)
		return nil
	})
	return err
}

func (d driver) conclude(ctx context.Context, v verdict) error {
	return d.update(ctx, func(t *task) { t.conclude(v) })
}

// errUnwanted is why a step is cut short when its task has moved on, or its time is up.
var errUnwanted = errors.New("the task has been stopped")

// whileWanted takes a slow step, and ends its context if the task moves on or its time is up.
func (d driver) whileWanted(ctx context.Context, step func(context.Context) error) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	wanted, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if d.t.Deadline != 0 {
		defer d.o.Clock.AfterFunc(d.t.Deadline.Time().Sub(d.o.Clock.Now()), func() { cancel(errUnwanted) })()
	}
	watching.Go(func() {
		for wanted.Err() == nil {
			_, err := d.await(wanted, d.key, func(t *task) bool { return t.State != d.t.State && !t.working() })
			if err == nil {
				cancel(errUnwanted)
			}
			_ = clock.Sleep(wanted, d.o.Clock, retryDelay.Max) // The loop checks the context.
		}
	})
	err := step(wanted)
	if errors.Is(context.Cause(wanted), errUnwanted) {
		return nil // The next step sees why.
	}
	return err
}

// sleep waits until one of the flags is raised, or ctx ends.
func sleep(ctx context.Context, a, b await.Flag) error {
	select {
	case <-a:
	case <-b:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// passing reports whether a step has failed because of the host's own state, and not the task's.
func (d driver) passing(ctx context.Context, err error) bool {
	return ctx.Err() != nil || port.IsRefusal(err) || (op.Temporary(err) && d.o.Ready() != nil) || d.o.Leaving()
}

// maxRemoteAttempts bounds the tries at a clone or a push whose repository cannot be reached.
const maxRemoteAttempts = 3

// tryRemote does work that needs the task's repository. It returns the error for which the task
// must end as refusal, and one after which the step is to be taken again as err.
func (d driver) tryRemote(ctx context.Context, work func() error) (refusal, err error) {
	for attempt := 1; ; attempt++ {
		err := work()
		mayPass := op.Temporary(err) || errors.Is(err, session.ErrBusy)
		switch {
		case err == nil || d.passing(ctx, err):
			return nil, err
		case !mayPass || attempt == maxRemoteAttempts:
			return err, nil
		}
		if err := clock.Sleep(ctx, d.o.Clock, time.Duration(attempt)*time.Second); err != nil {
			return nil, err
		}
	}
}
