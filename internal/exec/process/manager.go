package process

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/exec/limits"
	"github.com/troupe/troupe/internal/exec/sandbox"
)

const defaultGrace = 2 * time.Second

// Options configure a Manager. The zero value is ready to use.
type Options struct {
	// Owner is this process, if others are to tell whether the trees are orphans.
	Owner    ID
	Logger   *zap.Logger
	NoCgroup bool // search the process table even where a cgroup is writable
}

// A Manager owns the trees of one host. It is safe for concurrent use.
type Manager struct {
	host     string
	log      *zap.Logger
	noCgroup bool
	table    table
	pool     *sandbox.Pool

	mu       sync.Mutex
	trees    map[*Tree]bool // those started and not yet stopped
	grace    time.Duration
	graceful context.Context // cancelled by Hurry; every grace period derives from it
	hurry    context.CancelFunc
	isSetUp  bool     // by the first Start
	cgroup   *os.File // the host's cgroup, locked; nil without one
	limits   limits.Limits
	group    *limits.Group // enforces them in cgroup; may be nil
	closed   bool

	close    sync.Once
	closeErr error
}

// NewManager returns a manager that holds nothing until the first Start.
func NewManager(o Options) *Manager {
	m := &Manager{
		host:     nameOf(o.Owner),
		grace:    defaultGrace,
		log:      cmp.Or(o.Logger, zap.NewNop()),
		noCgroup: o.NoCgroup,
		pool:     sandbox.NewPool(o.Logger),
		trees:    map[*Tree]bool{},
	}
	m.graceful, m.hurry = context.WithCancel(context.Background())
	return m
}

// Tree returns the handle on one call's processes, which holds nothing until
// Start. marker is a UUID, and is all that Reap needs.
func (m *Manager) Tree(marker string) *Tree { return &Tree{manager: m, marker: marker} }

// SetGrace sets the time between TERM and KILL, which is 2 s when 0. It ends a Hurry.
func (m *Manager) SetGrace(grace time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.grace = cmp.Or(grace, defaultGrace)
	if m.graceful.Err() != nil {
		m.graceful, m.hurry = context.WithCancel(context.Background())
	}
}

// Dial is [sandbox.Pool.Dial].
func (m *Manager) Dial(ctx context.Context, group string, to netip.AddrPort) (net.Conn, error) {
	return m.pool.Dial(ctx, group, to)
}

// Hurry makes every Stop, under way or to come, skip the grace period.
func (m *Manager) Hurry() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hurry()
}

// gracePeriod returns a context that ends when a Stop that begins now should send KILL.
func (m *Manager) gracePeriod() (context.Context, context.CancelFunc) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return context.WithTimeout(m.graceful, m.grace)
}

// Close stops every tree.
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
	if !m.isSetUp {
		m.setUp()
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
	var err error
	if t.limited, err = m.group.Limit(dir); err != nil {
		m.log.Warn("a command runs without a limit", zap.Error(err))
	}
	return cgroup(dir), nil
}

// setUp creates the manager's cgroup.
func (m *Manager) setUp() {
	m.isSetUp = true
	if own := ownCgroup(); own != "" && !m.noCgroup {
		own.sweep()
		var err error
		if m.cgroup, err = cgroup(own.path(m.host)).claim(); err != nil {
			m.log.Debug("no writable cgroup; trees are found in the process table", zap.Error(err))
		}
		m.applyLimits()
	}
}

func (m *Manager) forget(t *Tree) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.trees, t)
}
