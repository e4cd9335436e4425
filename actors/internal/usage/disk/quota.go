// Package disk holds each user to their limit on disk.
//
// Every node measures what it has of a user, and in a cluster it tells the others through a
// record. The package guarantees:
//
//  1. Only a user who has a limit is measured unasked, and a step waits only for the first time.
//  2. While a user's commands run they are measured every second, or less often if that would
//     take more than a fifth of the time. Once they are past the limit and their files on a
//     node grow, that node stops their commands.
//  3. No refusal rests on an old measurement, so a deletion counts at once.
//  4. It deletes nothing.
package disk

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/explain"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
)

const (
	// The pause between two measurements is restFactor times as long as the first, and at least minPause.
	minPause   = time.Second
	restFactor = 4
	// A user with no work is measured after idlePause, or after fullPause while past the limit.
	idlePause = 5 * time.Minute
	fullPause = 3 * time.Second
)

// Holdings are what one node has of a user.
type Holdings struct {
	// These are folders, which need not exist.
	Checkouts, Homes, Outputs []string
	// CheckpointBytes are those of the workspaces that this node looks after, and SessionBytes
	// those of all the user's sessions.
	CheckpointBytes, SessionBytes int64
}

// Options are the dependencies of [Quotas]. Every field is required. The holder of the password is the user "".
type Options struct {
	// Limit returns a user's, or 0. It answers from memory.
	Limit    func(user string) int64
	Holdings func(user string) (Holdings, error)
	Records  *record.Store
	// Address is this node's, and Others returns those of the other nodes that are up.
	Address string
	Others  func() []string
	// Changed is called when a user has passed their limit, or is back under it.
	Changed func()
	// Open ends when the host begins to close.
	Open context.Context
	Log  *zap.Logger
}

// Quotas are those of all users. They are safe for concurrent use.
type Quotas struct {
	o     Options
	table *record.Table[shared]
	// changed is raised when any node has changed a record.
	changed await.Flag

	mu       sync.Mutex
	users    map[string]*quota
	watchers sync.WaitGroup
	// closed keeps more watchers from starting.
	closed bool
}

// quota is one user's. The lock of [Quotas] guards the fields after measuring.
type quota struct {
	user string
	// active is raised when the user may be writing.
	active await.Flag
	// measuring has a token while a measurement is under way.
	measuring chan struct{}

	watched bool
	// last is the latest measurement of all nodes, and here this node's part. It began at began.
	last, here session.Disk
	began      time.Time
	trees      map[*tree]bool
}

// New returns a host's quotas. It reads nothing, and starts nothing.
func New(o Options) *Quotas {
	qs := &Quotas{o: o, table: record.NewTable(o.Records, record.Kind[shared]{Name: "disk"}), users: map[string]*quota{}}
	qs.changed, _ = qs.table.Watch("") // It lasts as long as the host.
	return qs
}

func (qs *Quotas) of(user string) *quota {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.users[user]
	if q == nil {
		q = &quota{user: user, active: await.NewFlag(), measuring: make(chan struct{}, 1), trees: map[*tree]bool{}}
		qs.users[user] = q
	}
	return q
}

// Latest returns a user's last measurement, unless the first is still to come. It does not
// block. It is asked before new work, so it also has the user measured soon.
func (qs *Quotas) Latest(user string) (_ session.Disk, known bool) {
	limit := qs.o.Limit(user)
	if limit == 0 {
		return session.Disk{}, true
	}
	q := qs.of(user)
	qs.mu.Lock()
	defer qs.mu.Unlock()
	known = q.watched && !q.began.IsZero()
	if !q.watched && !qs.closed {
		q.watched = true
		q.last = session.Disk{} // It may be from long before there was a limit.
		q.began = time.Time{}
		qs.watchers.Go(func() { qs.watch(q) })
	}
	q.active.Raise()
	disk := q.last
	disk.Limit = limit
	return disk, known
}

// Check refuses new work of a user who is past their limit. It measures only if the user was
// past it the last time, or has not been measured yet.
func (qs *Quotas) Check(ctx context.Context, user string) error {
	if disk, known := qs.Latest(user); known && !disk.Full() {
		return nil
	}
	return qs.CheckNow(ctx, user)
}

// CheckNow is Check for work that may take much room. It always measures a user who has a limit.
func (qs *Quotas) CheckNow(ctx context.Context, user string) error {
	if disk, _ := qs.Latest(user); disk.Limit == 0 {
		return nil
	}
	disk, err := qs.Measure(ctx, user)
	if err != nil || !disk.Full() {
		return err
	}
	return fmt.Errorf("%w: %s", session.ErrForbidden, describe(user, disk))
}

func describe(user string, disk session.Disk) string {
	reason, next := explain.FullDisk(identity.UserOf(user), disk)
	return reason + " " + next
}

// Measure returns what a user has now, on all nodes. For one that does not answer in time, it goes by its last word.
func (qs *Quotas) Measure(ctx context.Context, user string) (session.Disk, error) {
	if err := qs.askOthers(ctx, user); err != nil {
		return session.Disk{}, err
	}
	return qs.measure(ctx, qs.of(user))
}

// measure measures this node's part, and acts on the result. Callers that wait together share one measurement.
func (qs *Quotas) measure(ctx context.Context, q *quota) (session.Disk, error) {
	asked := time.Now()
	select {
	case q.measuring <- struct{}{}:
		defer func() { <-q.measuring }()
	case <-ctx.Done():
		return session.Disk{}, ctx.Err()
	}
	qs.mu.Lock()
	last, fresh := q.last, q.began.After(asked)
	qs.mu.Unlock()
	if fresh {
		return last, nil
	}

	began := time.Now()
	known, err := qs.readShared(q.user)
	if err != nil {
		return session.Disk{}, err
	}
	holdings, err := qs.o.Holdings(q.user)
	if err != nil {
		return session.Disk{}, err
	}
	here := session.Disk{
		Checkouts:   sizeOf(ctx, holdings.Checkouts),
		Checkpoints: holdings.CheckpointBytes,
		Homes:       sizeOf(ctx, holdings.Homes),
		Outputs:     sizeOf(ctx, holdings.Outputs),
	}
	if err := ctx.Err(); err != nil {
		return session.Disk{}, err
	}
	total := known.plusOthers(here, qs.o.Others())
	total.Sessions = holdings.SessionBytes
	total.Limit = qs.o.Limit(q.user)
	qs.act(q, began, here, total)
	return total, qs.tellOthers(ctx, q.user, known, here, total.Limit)
}

// act keeps a measurement, and stops the user's commands if those write past the limit.
func (qs *Quotas) act(q *quota, began time.Time, here, total session.Disk) {
	files := func(d session.Disk) int64 { return d.Checkouts + d.Homes + d.Outputs }
	qs.mu.Lock()
	grown := !q.began.IsZero() && files(here) > files(q.here)
	crossed := total.Full() != q.last.Full() || q.began.IsZero()
	q.last, q.here, q.began = total, here, began
	if total.Full() && grown {
		for t := range q.trees {
			t.stopFor(describe(q.user, total))
		}
	}
	qs.mu.Unlock()
	if crossed && total.Limit > 0 {
		qs.o.Changed()
	}
}

// watch measures a user for as long as they have a limit.
func (qs *Quotas) watch(q *quota) {
	ctx := qs.o.Open
	for qs.goesOnWatching(q) {
		began := time.Now()
		disk, err := qs.measure(ctx, q)
		if err != nil && ctx.Err() == nil {
			qs.o.Log.Warn("cannot measure a user's disk", zap.String("user", identity.UserOf(q.user)), zap.Error(err))
		}
		await.Sleep(ctx, max(minPause, restFactor*time.Since(began)))
		pause := idlePause
		if disk.Full() || err != nil {
			pause = fullPause
		}
		select {
		case <-q.active:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

func (qs *Quotas) goesOnWatching(q *quota) bool {
	limit := qs.o.Limit(q.user)
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if len(q.trees) > 0 {
		q.active.Raise()
	}
	q.watched = limit > 0 && qs.o.Open.Err() == nil
	return q.watched
}

// LimitsChanged must be called when a user's limit may have changed, so that a new one reaches
// the commands that run already.
func (qs *Quotas) LimitsChanged() {
	var running []string
	qs.mu.Lock()
	for user, q := range qs.users {
		if len(q.trees) > 0 || q.watched {
			running = append(running, user)
		}
	}
	qs.mu.Unlock()
	for _, user := range running {
		qs.Latest(user)
	}
}
