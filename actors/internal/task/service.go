// Package task carries tasks and batches to their end, with no client attached.
//
// A task is a record that any node changes by compare-and-swap. task.go and judge.go say
// what becomes of it, and do no I/O. A driver, on the node that has the task's workspace,
// takes the step that the record calls for. The package guarantees:
//
//  1. A task is made once for its id. Each step can be repeated, since the ids of its
//     workspace, session, prompts and push are in the record before they are used.
//  2. Nothing of a task runs once it has ended, and only one that has succeeded is pushed.
//  3. Each end of a task is announced once.
//  4. One node starts all the tasks of batches, so a batch's limit holds across the cluster.
//     It starts those that wait for their user to have room too.
//  5. A host with no task under way does no work for them.
//  6. Ids belong to their user, and a member reaches no other's task or batch.
package task

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/actors/internal/family"
	"github.com/troupe/troupe/actors/internal/seats"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/config/accounts"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/workspace/managed"
)

// retryDelay spaces the attempts at a step that has failed for now.
var retryDelay = backoff.Policy{Min: 100 * time.Millisecond, Max: 5 * time.Second, Jitter: 0.25}

// Options are the dependencies of a [Service]. Only Announce may be nil.
type Options struct {
	// Family is also the way to the sessions, their events and their budgets.
	*family.Family
	Config     *config.Config
	Offer      *directory.Offer
	Records    *record.Store
	Node       port.Node
	Workspaces *managed.Manager
	Users      *users.Registry
	Seats      *seats.Seats
	// Passive says that the host runs nothing, so that no request may wait for a driver.
	Passive bool
	// Changes returns what a session and its subagents have done to their files.
	Changes func(ctx context.Context, id string, patches bool) (session.Changes, error)
	// WithRole gives a stored caller the role that their user has now.
	WithRole func(identity.Caller) (identity.Caller, error)
	// Accounts have the models that each user can call.
	Accounts *accounts.Accounts
	// Secrets returns what is kept out of a user's results.
	Secrets func(owner string) *secret.List
	// Announce makes the end of a task known, once for each key however often it is called.
	Announce func(j port.Journal, key string, t session.Task) error
}

// Service keeps a host's tasks and batches. It is safe for concurrent use. A task or a batch
// that does not exist gives [session.ErrNotFound].
type Service struct {
	o       Options
	tasks   *record.Table[task]
	batches *record.Table[batch]
	pieces  *record.Table[[]byte]
	// recheck is raised when this node's share of the tasks may have changed.
	recheck  await.Flag
	arrivals arrivals
}

// Open prepares the zero Service. The host hands that out first, since the services that it
// builds on call back into it. It reads nothing, and drives nothing until [Service.Run].
func (s *Service) Open(o Options) {
	*s = Service{
		o: o,
		tasks: record.NewTable(o.Records, record.Kind[task]{
			Name: "task", Index: (*task).index, Restored: (*task).restored,
		}),
		batches: record.NewTable(o.Records, record.Kind[batch]{
			Name: "batch", Index: (*batch).index, Restored: (*batch).restored,
		}),
		pieces:  record.NewTable(o.Records, record.Kind[[]byte]{Name: "task-input"}),
		recheck: await.NewFlag(),
	}
}

func (s *Service) now() session.Millis { return session.Millis(s.o.Clock.Now().UnixMilli()) }

// raiseAfter raises a flag after d, unless stop is called first.
func (s *Service) raiseAfter(d time.Duration, flag await.Flag) (stop func() bool) {
	return s.o.Clock.AfterFunc(max(d, time.Millisecond), flag.Raise)
}

// warn logs a failure that will be retried, unless the work is being given up anyway.
func (s *Service) warn(ctx context.Context, message, id string, err error) {
	if ctx.Err() == nil {
		s.o.Log.Warn(message, zap.String("id", id), zap.Error(err))
	}
}

// changedIf turns what a change reports into what [record.Table.Update] takes.
func changedIf(changed bool) error {
	if changed {
		return nil
	}
	return record.ErrUnchanged
}

func ignoreNotFound(err error) error {
	if errors.Is(err, session.ErrNotFound) {
		return nil
	}
	return err
}

// maxWriters bounds the records that one request or pass writes at once. They share their syncs.
const maxWriters = 32

// inParallel calls f with each item until one call has failed, and returns that error.
func inParallel[T any](items []T, f func(T) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(maxWriters)
	for _, item := range items {
		if failed.Err() != nil {
			break
		}
		group.Go(func() error { return f(item) })
	}
	return group.Wait()
}
