package reclaim

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/workspace/snapshot"
)

const (
	// startDelay keeps the first pass, which finishes what a crash or an earlier release has left, out of start-up.
	startDelay = 2 * time.Second
	// While something is left to do, the time between passes doubles within these bounds.
	minRetry = 2 * time.Second
	maxRetry = 5 * time.Minute
	// restFactor is how many times as long as a pass the rest after it is, up to maxRest.
	restFactor = 4
	maxRest    = time.Minute
)

// Workspaces are the managed workspaces, whose snapshots are in their checkpoints.
type Workspaces interface {
	// Homes returns those that this node looks after.
	Homes() ([]string, error)
	// Keep is [snapshot.Store.Keep] for one of them.
	Keep(ctx context.Context, id string, snapshots []string, since time.Time) error
}

// Options are what a [Collector] needs of its host. Every field is required, but Workspaces
// may be set later, before the first pass.
type Options struct {
	DataDir    string
	Store      *store.Store
	Snapshots  *snapshot.Store
	Workspaces Workspaces
	Clock      clock.Clock
	Log        *zap.Logger
}

// A Collector frees one node's snapshots. It is safe for concurrent use.
type Collector struct {
	Options
	wake await.Flag
	// owed says that a session has let go of snapshots since the latest pass began.
	owed atomic.Bool
	// freeing is locked by a pass, and for reading by whatever no pass may disturb.
	freeing sync.RWMutex

	// mu guards the census, and the ledger that shares its entries. Both are loaded when first needed.
	mu     sync.Mutex
	census *census
	ledger ledger
}

// New returns a collector that has read nothing.
func New(o Options) *Collector { return &Collector{Options: o, wake: await.NewFlag()} }

// NoteEvents takes a single node's events. It does not block.
func (c *Collector) NoteEvents(events []session.Event) {
	for _, e := range events {
		switch e.Data.(type) {
		case session.Deleted, session.RevertCommitted:
			c.wakeUp()
		}
	}
}

// NoteChange takes a commit of any node of a cluster. It does not block.
func (c *Collector) NoteChange(change port.Change) {
	if !isSession(change.Stream) {
		return
	}
	commitsRevert := func(record []byte) bool { return codec.Is(record, session.RevertCommitted{}) }
	if change.Erased || slices.ContainsFunc(change.Records, commitsRevert) {
		c.wakeUp()
	}
}

func (c *Collector) wakeUp() {
	c.owed.Store(true)
	c.wake.Raise()
}

// Run makes passes until ctx ends: one soon after it starts, and then as sessions let go of snapshots.
func (c *Collector) Run(ctx context.Context) {
	var retry time.Duration
	stopTimer := c.Clock.AfterFunc(startDelay, c.wake.Raise)
	for {
		select {
		case <-c.wake:
		case <-ctx.Done():
		}
		stopTimer()
		if ctx.Err() != nil {
			return
		}
		if c.owed.Load() {
			retry = 0
		}
		began := time.Now()
		finished := c.tryPass(ctx)
		if !finished {
			retry = min(max(2*retry, minRetry), maxRetry)
			stopTimer = c.Clock.AfterFunc(retry, c.wake.Raise)
		}
		await.Sleep(ctx, min(restFactor*time.Since(began), maxRest))
	}
}

// Finish makes the pass that is owed, if any, for a host that has not called Run.
func (c *Collector) Finish(ctx context.Context) {
	if c.owed.Load() {
		c.tryPass(ctx)
	}
}

// Pause keeps every snapshot until resume is called. It waits for a pass that is under way.
func (c *Collector) Pause() (resume func()) {
	c.freeing.RLock()
	return c.freeing.RUnlock
}

// Needed returns the snapshots of a managed workspace that sessions need, oldest first.
// The caller must also keep those that are [snapshot.Store.Pinned] for a time before the call.
func (c *Collector) Needed(ctx context.Context, id string) ([]string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refresh(ctx); err != nil {
		return nil, err
	}
	needed, err := c.census.collect(ctx, map[place]bool{place(id): true})
	return needed[place(id)], err
}

// refresh brings the census up to date. The caller holds c.mu.
func (c *Collector) refresh(ctx context.Context) error {
	if c.census == nil {
		c.ledger = loadLedger(ledgerPath(c.DataDir))
		c.census = &census{store: c.Store, sessions: c.ledger.Sessions, cached: map[string]needs{}}
	}
	return c.census.refresh(ctx)
}
