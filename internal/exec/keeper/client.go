package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/lag"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/limits"
	"github.com/troupe/troupe/internal/exec/process"
	"github.com/troupe/troupe/internal/secret"
)

const (
	defaultTimeout   = 10 * time.Second
	defaultUnclaimed = 2 * time.Minute
	// minHandOver is the least that durable trees wait for an upgraded host.
	minHandOver = time.Minute
	// urgentTimeout is how long KillAll waits for a sign of life.
	urgentTimeout = time.Second
)

// Options configure a Client. The zero value is ready to use, and lets nothing outlive the host.
type Options struct {
	// DataDir is where the keeper of an earlier host is looked for. The caller holds its lock.
	DataDir string
	// Listen lets a later host find the keeper. Reattach is then how long durable trees wait
	// for that host after a crash.
	Listen   bool
	Reattach time.Duration
	// Visit is for a host that runs no sessions. It attaches to a waiting keeper only if it is
	// asked about a marker, and leaves it waiting as it was.
	Visit bool

	// Limits bound the commands, where the cgroup allows.
	Limits limits.Limits

	Grace     time.Duration // between TERM and KILL; 2 s when 0
	Timeout   time.Duration // how long a keeper may be silent before it is killed; 10 s when 0
	Unclaimed time.Duration // how long a marker is held that no handle follows; 2 min when 0
	Secrets   *secret.List  // a new list when nil
	Logger    *zap.Logger
}

// A Client is the host's side of its keeper. It implements [exec.Executor], and is safe for
// concurrent use.
type Client struct {
	options Options
	folder  string // "" without a data folder
	remains remains
	// adopted is closed once an earlier host's keeper has been looked for, which look begins.
	look    sync.Once
	adopted chan struct{}
	// barred says that the folder belongs to a keeper that has another host. It is set before adopted.
	barred bool
	link   atomic.Pointer[link] // the latest, which may be broken
	links  sync.WaitGroup

	// connecting is held while a new tree is announced, so that its keeper is not retired meanwhile.
	connecting sync.Mutex
	closed     bool

	// telling keeps a change of these from passing a new keeper by.
	telling sync.Mutex
	lease   deadline
	hurried bool

	mu      sync.Mutex
	handles map[*handle]bool // those that follow a tree

	close sync.Once
}

// New attaches to the keeper that an earlier host has left, if there is one. It starts none
// until the first command.
func New(o Options) *Client {
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	o.Unclaimed = cmp.Or(o.Unclaimed, defaultUnclaimed)
	o.Logger = cmp.Or(o.Logger, zap.NewNop())
	if o.Secrets == nil {
		o.Secrets = secret.NewList()
	}
	if !o.Listen {
		o.Reattach = 0
	}
	c := &Client{options: o, adopted: make(chan struct{}), handles: map[*handle]bool{}}
	if o.DataDir != "" {
		c.folder = filepath.Join(o.DataDir, folderName)
		c.remains = remains(filepath.Join(o.DataDir, remainsName))
	}
	o.Secrets.OnAdd(func() {
		c.tell(func() request { return request{Op: opSecrets, Secrets: convert[[]byte](o.Secrets.Values())} })
	})
	if !o.Visit {
		c.settled()
	}
	return c
}

// settled is closed once the client is attached to an earlier host's keeper, or knows of none.
func (c *Client) settled() <-chan struct{} {
	c.look.Do(func() {
		f, err := openFolder(c.folder)
		if err != nil {
			close(c.adopted)
			return
		}
		go c.adopt(f)
	})
	return c.adopted
}

// tell makes a change, and sends it to the keeper if there is one. A later one gets it in greet.
func (c *Client) tell(change func() request) {
	c.telling.Lock()
	defer c.telling.Unlock()
	r := change()
	if l := c.link.Load(); l != nil {
		_ = l.send(r) // A failure ends the link.
	}
}

// current returns the latest link, or nil if there has been no keeper.
func (c *Client) current(ctx context.Context) (*link, error) {
	select {
	case <-c.settled():
		return c.link.Load(), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// ask starts no keeper. If there is none, or it is lost, no tree is left and the reply is empty.
func (c *Client) ask(ctx context.Context, r request) (reply, error) {
	l, err := c.current(ctx)
	if l == nil {
		return reply{}, err
	}
	answer, err := l.call(ctx, r)
	if errors.Is(err, exec.ErrLost) {
		return reply{}, nil
	}
	return answer, err
}

// Secrets implements [exec.Executor].
func (c *Client) Secrets() *secret.List { return c.options.Secrets }

// Environ implements [exec.Executor].
func (c *Client) Environ() []string { return exec.Unattended(c.Secrets().Environ()) }

// Tree implements [exec.Executor].
func (c *Client) Tree(marker string) exec.Tree { return &handle{client: c, marker: marker} }

// Reserve implements [exec.Executor].
func (c *Client) Reserve(marker string) error {
	return c.withKeeper(func(l *link) error { return l.send(request{Op: opReserve, Marker: marker}) })
}

// Held implements [exec.Executor].
func (c *Client) Held(ctx context.Context, markers ...string) (map[string]exec.State, error) {
	r, err := c.ask(ctx, request{Op: opHeld, Markers: markers})
	return r.States, err
}

// Release implements [exec.Executor].
func (c *Client) Release(markers ...string) {
	<-c.settled()
	c.remains.remove(markers)
	if l := c.link.Load(); l != nil && len(markers) > 0 {
		_ = l.send(request{Op: opRelease, Markers: markers}) // A keeper that has gone holds nothing.
		l.untrack(true, markers...)
	}
}

// Reap implements [exec.Executor]. It waits for the trees of another host's keeper, and does
// not kill them: the markers may come from a copy of that host's data folder.
func (c *Client) Reap(ctx context.Context, markers ...string) (exec.Ended, error) {
	if len(markers) == 0 {
		return exec.Ended{}, nil
	}
	r, err := c.ask(ctx, request{Op: opReap, Markers: markers})
	if err != nil {
		return exec.Ended{}, fmt.Errorf("end leftover processes: %w", err)
	}
	if l := c.link.Load(); l != nil {
		l.untrack(true, markers...)
	}
	// The process table is slow to search on a busy machine, and has nothing of what the keeper held.
	others := slices.DeleteFunc(slices.Clone(markers), func(marker string) bool { return r.States[marker] != "" })
	ended, err := process.Reap(ctx, others...)
	return exec.Ended{Processes: ended.Processes + r.Processes, Killed: ended.Killed + r.Killed}, err
}

// Hurry makes every Stop, under way or to come, skip the grace period.
func (c *Client) Hurry() {
	c.tell(func() request {
		c.hurried = true
		return request{Op: opHurry}
	})
}

// Lease lets trees run until the given time, which should come from time.Now. Then the keeper
// kills them all, and Start returns [exec.ErrLeaseOver] until the next Lease. Before the first
// Lease, only the trees of an earlier host have a deadline.
func (c *Client) Lease(until time.Time) {
	next := deadlineAt(until)
	c.tell(func() request {
		c.lease = next
		return request{Op: opLease, Lease: next}
	})
}

// KillAll kills every tree with no grace period, and returns nil once all have ended.
// Each tree's owner must still call Stop, and new trees may start.
func (c *Client) KillAll(ctx context.Context) error {
	l, err := c.current(ctx)
	if l == nil {
		return err
	}
	// A frozen keeper enforces no lease, and other nodes will not wait for it.
	frozen := lag.AfterFunc(urgentTimeout, l.hangUp)
	_, _ = l.call(ctx, request{Op: opPing}) // The next request fails in the same way.
	frozen.Stop()
	if _, err := c.ask(ctx, request{Op: opKillAll}); err != nil {
		return fmt.Errorf("kill every process tree: %w", err)
	}
	return nil
}

// Close stops every tree, and then the keeper. A visitor only detaches.
func (c *Client) Close() error {
	if c.options.Visit {
		c.look.Do(func() { close(c.adopted) })
		return c.Detach()
	}
	c.close.Do(func() {
		c.part(request{Op: opQuit}, func(h *handle) { h.Stop() })
		if c.folder != "" && !c.barred {
			_ = os.RemoveAll(c.folder) // The next host can do with a stale one.
		}
		c.remains.prune()
	})
	return nil
}

// Detach is Close for an upgrade. It leaves the durable trees running for the next host.
func (c *Client) Detach() error {
	c.close.Do(func() {
		c.part(request{Op: opLeave, Reattach: max(c.options.Reattach, minHandOver)}, func(h *handle) {
			h.Detach()
			h.Stop()
		})
	})
	return nil
}

// part lets go of every handle, and then sends the last request.
func (c *Client) part(last request, letGo func(*handle)) {
	<-c.settled()
	c.connecting.Lock()
	c.closed = true
	c.connecting.Unlock()

	c.mu.Lock()
	handles := slices.Collect(maps.Keys(c.handles))
	c.mu.Unlock()
	var all sync.WaitGroup
	for _, h := range handles {
		all.Go(func() { letGo(h) })
	}
	all.Wait()
	_, _ = c.ask(context.Background(), last) // The link ends either way.
	c.links.Wait()
}

func (c *Client) follow(h *handle) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handles[h] = true
}

func (c *Client) forget(h *handle) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.handles, h)
}
