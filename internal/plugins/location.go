package plugins

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/plugin"
)

// hookTimeout bounds each hook, each transform and each setup.
const hookTimeout = 30 * time.Second

var errPanic = errors.New("the plugin panicked")

// Location is the plugins of one directory, as they serve one user. A nil one has none.
//
// One goroutine loads and unloads them. Another, which lives only while it has
// work, runs the transforms, so that a setup can wait for its own.
type Location struct {
	manager *Manager
	scope   identity.Scope
	at      plugin.Location
	log     *zap.Logger
	ctx     context.Context
	cancel  context.CancelCauseFunc
	// rescan asks for the plugins to be found again.
	rescan await.Flag
	// upkeep asks for crashed plugins to be restarted, and for guards to be recorded.
	upkeep  await.Flag
	catalog atomic.Pointer[Catalog]

	// mu guards the rest, and the state of the slots and their generations.
	mu      sync.Mutex
	changed chan struct{} // closed and replaced when the location may have settled
	base    *profile.Profile
	slots   []*slot
	// The list of plugins is out of date while scansDone is less than scansRequested.
	scansRequested int
	scansDone      int

	loading     bool // plugins are being unloaded and loaded
	stale       bool // the transforms must run again
	building    bool // the transforms are running
	rounds      int  // how often the transforms have run in the current build
	listChanged bool // listeners have not yet been told of a change in the list of plugins

	used  time.Time
	calls int // calls into plugins that are under way
}

func newLocation(m *Manager, base *profile.Profile) *Location {
	at := base.Location
	l := &Location{
		manager:        m,
		scope:          base.Scope(),
		at:             plugin.Location{Directory: at.Directory, Project: at.Project, Worktree: at.Root, User: base.User},
		log:            m.options.Logger.With(zap.String("directory", at.Directory)),
		rescan:         await.NewFlag(),
		upkeep:         await.NewFlag(),
		changed:        make(chan struct{}),
		base:           base,
		scansRequested: 1,
		used:           time.Now(),
	}
	l.ctx, l.cancel = context.WithCancelCause(m.ctx)
	return l
}

// use applies any change of config and marks the location as used. It returns false if the
// location has been unloaded.
func (l *Location) use() bool {
	l.refreshProfile()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.used = time.Now()
	return l.ctx.Err() == nil
}

// refreshProfile applies a change in the directory's config.
func (l *Location) refreshProfile() {
	// Actors take the lock, so the files are read outside it. The result is fetched
	// under it, so that an older one never replaces a newer.
	profiles := l.manager.options.Profiles
	_, _ = profiles.Load(l.scope)
	l.mu.Lock()
	defer l.mu.Unlock()
	base, _ := profiles.Cached(l.scope)
	if base == nil || base == l.base {
		return
	}
	if !reflect.DeepEqual(base.Plugins, l.base.Plugins) {
		l.scansRequested++
		l.rescan.Raise()
	}
	l.base = base
	l.invalidate()
}

func (l *Location) settled() bool {
	return l.scansDone == l.scansRequested && !l.loading && l.catalogIsCurrent()
}

func (l *Location) broadcast() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// await waits until done, which runs under the lock, reports true.
func (l *Location) await(ctx context.Context, done func() bool) error {
	for l.ctx.Err() == nil {
		l.mu.Lock()
		ok := done()
		if l.ctx.Err() != nil {
			ok = false // Unloading empties the slots, so done may have seen an empty list.
		}
		changed := l.changed
		l.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-l.ctx.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if l.manager.ctx.Err() != nil {
		return errClosed
	}
	return context.Cause(l.ctx)
}

// settle waits for the plugins to be loaded. A plugin's own request waits only
// for the transforms, since the loading may be waiting for that request.
func (l *Location) settle(ctx context.Context) error {
	if FromPlugin(ctx) {
		return l.awaitCatalog(ctx)
	}
	return l.await(ctx, l.settled)
}

// idleFor returns for how long nobody has used the location.
func (l *Location) idleFor() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calls > 0 || !l.settled() {
		return 0
	}
	return time.Since(l.used)
}

// call runs a plugin's code, and keeps the location loaded meanwhile.
func (l *Location) call(f func() error) error {
	count := func(n int) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.calls += n
		l.used = time.Now()
	}
	count(1)
	defer count(-1)
	return catchPanic(f)
}
