package process

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/exec/sandbox"
	"github.com/troupe/troupe/internal/secret"
)

const defaultGrace = 2 * time.Second

// Options configure a Manager. The zero value is ready to use.
type Options struct {
	Grace    time.Duration // between TERM and KILL; 2 s when 0
	Secrets  *secret.List  // a new list when nil
	Logger   *zap.Logger
	NoCgroup bool // search the process table even where a cgroup is writable
}

// A Manager owns the trees of one host. It is safe for concurrent use.
type Manager struct {
	host     string
	grace    time.Duration
	secrets  *secret.List
	log      *zap.Logger
	noCgroup bool
	table    table
	pool     *sandbox.Pool

	graceful context.Context // cancelled by Hurry; every grace period derives from it
	hurry    context.CancelFunc

	leasing sync.Mutex   // held by Lease
	lease   atomic.Int64 // a deadline; written under mu

	mu       sync.Mutex
	trees    map[*Tree]bool // those started and not yet stopped
	watchdog *watchdog      // set by the first Start
	cgroup   *os.File       // the host's cgroup, locked; nil without one
	closed   bool

	close    sync.Once
	closeErr error
}

// NewManager returns a manager that holds nothing until the first Start.
func NewManager(o Options) *Manager {
	if o.Secrets == nil {
		o.Secrets = secret.NewList()
	}
	m := &Manager{
		secrets:  o.Secrets,
		host:     newHostName(),
		grace:    cmp.Or(o.Grace, defaultGrace),
		log:      cmp.Or(o.Logger, zap.NewNop()),
		noCgroup: o.NoCgroup,
		pool:     sandbox.NewPool(o.Logger),
		trees:    map[*Tree]bool{},
	}
	m.graceful, m.hurry = context.WithCancel(context.Background())
	return m
}

// Secrets gives a process its environment, and redacts what it prints.
func (m *Manager) Secrets() *secret.List { return m.secrets }

// Tree returns the handle on one call's processes, which holds nothing until
// Start. marker is a UUID, and is all that Reap needs.
func (m *Manager) Tree(marker string) *Tree { return &Tree{manager: m, marker: marker} }

// Hurry makes every Stop, under way or to come, skip the grace period.
func (m *Manager) Hurry() { m.hurry() }

// Reap kills whatever a dead host left of the trees with these markers. It
// returns nil only once they are seen gone.
func (m *Manager) Reap(ctx context.Context, markers ...string) (Ended, error) {
	sought := map[string]bool{}
	for _, marker := range markers {
		if markerPattern.MatchString(marker) { // Start refuses other markers, so they have no tree.
			sought[marker] = true
		}
	}
	if len(sought) == 0 {
		return Ended{}, nil
	}
	// The scanner also finds trees whose host ran in another cgroup than ours.
	isSought := func(_, marker string) bool { return sought[marker] }
	left := set{scanner: &scanner{table: &m.table, match: isSought}}
	own := ownCgroup()
	for _, host := range own.hosts() {
		for marker := range sought {
			left.cgroups = append(left.cgroups, cgroup(host.path(marker)))
		}
	}
	if err := left.kill(ctx); err != nil {
		return left.ended(), fmt.Errorf("end leftover processes: %w", err)
	}
	own.sweep()
	return left.ended(), nil
}

// Close stops every tree, and then the watchdog.
func (m *Manager) Close() error {
	m.close.Do(func() {
		m.mu.Lock()
		m.closed = true // From here on, admit changes no field.
		trees := slices.Collect(maps.Keys(m.trees))
		m.mu.Unlock()

		var stops sync.WaitGroup
		for _, t := range trees {
			stops.Go(func() { t.Stop() })
		}
		stops.Wait()
		m.pool.Close()
		if m.cgroup != nil {
			m.closeErr = cgroup(m.cgroup.Name()).remove()
			m.cgroup.Close()
		}
		if m.watchdog != nil {
			m.watchdog.stop()
		}
	})
	return m.closeErr
}

// admit registers t, and returns a new cgroup for it if it can have one.
func (m *Manager) admit(t *Tree) (cgroup, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return "", ErrStopped
	}
	if m.watchdog == nil {
		if err := m.setUp(); err != nil {
			return "", err
		}
	}
	m.trees[t] = true
	if m.cgroup == nil {
		return "", nil
	}
	dir := cgroup(m.cgroup.Name()).path(t.marker)
	if err := os.Mkdir(dir, 0o755); err != nil {
		m.log.Warn("process tree gets no cgroup", zap.Error(err))
		return "", nil
	}
	return cgroup(dir), nil
}

// setUp starts the watchdog and creates the host's cgroup. The watchdog comes first, so
// that it can remove the cgroup if the host dies.
func (m *Manager) setUp() (err error) {
	if m.watchdog, err = startWatchdog(m.host, deadline(m.lease.Load()), m.secrets, m.log); err != nil {
		return fmt.Errorf("start the process watchdog: %w", err)
	}
	if own := ownCgroup(); own != "" && !m.noCgroup {
		own.sweep()
		if m.cgroup, err = cgroup(own.path(m.host)).claim(); err != nil {
			m.log.Debug("no writable cgroup; trees are found in the process table", zap.Error(err))
		}
	}
	return nil
}

func (m *Manager) forget(t *Tree) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.trees, t)
}
