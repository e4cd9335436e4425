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
	"github.com/troupe/troupe/plugin"
)

// hookTimeout bounds each hook, each transform and each setup.
const hookTimeout = 30 * time.Second

var errPanic = errors.New("the plugin panicked")

// Location is the plugins of one directory. A nil one has none.
//
// One goroutine loads and unloads them. Another, which lives only while it has
// work, runs the transforms, so that a setup can wait for its own.
type Location struct {
	manager *Manager
	at      plugin.Location
	log     *zap.Logger
	life    context.Context
	end     context.CancelCauseFunc
	// rescan asks for the plugins to be found again, and upkeep for crashed ones to
	// be restarted and for guards to be recorded.
	rescan, upkeep await.Flag
	catalog        atomic.Pointer[Catalog]

	// mu guards the rest, and the state of the slots and their generations.
	mu      sync.Mutex
	changed chan struct{} // closed and replaced when the location may have settled
	base    *profile.Profile
	slots   []*slot
	// The list of plugins is out of date while served lags behind asked.
	asked, served int
	loading       bool
	// stale says that the transforms must run again, and news that listeners have
	// yet to hear of a change in the list.
	stale, building, news bool
	used                  time.Time
	calls                 int
	// rounds counts the times that the transforms have run without a rest.
	rounds int
}

func newLocation(m *Manager, base *profile.Profile) *Location {
	at := base.Location
	l := &Location{
		manager: m, at: plugin.Location{Directory: at.Directory, Project: at.Project, Worktree: at.Root},
		log:    m.options.Logger.With(zap.String("directory", at.Directory)),
		rescan: await.NewFlag(), upkeep: await.NewFlag(),
		changed: make(chan struct{}), base: base, asked: 1, used: time.Now(),
	}
	l.life, l.end = context.WithCancelCause(m.life)
	return l
}

// follow notes a use of the location. It reports false if that has been unloaded.
func (l *Location) follow() bool {
	l.rebase()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.used = time.Now()
	return l.life.Err() == nil
}

// rebase takes up a change in the directory's config.
func (l *Location) rebase() {
	// Actors take the lock, so the files are read outside it. The result is fetched
	// under it, so that an older one never replaces a newer.
	profiles := l.manager.options.Profiles
	_, _ = profiles.Load(l.at.Directory)
	l.mu.Lock()
	defer l.mu.Unlock()
	base, _ := profiles.Cached(l.at.Directory)
	if base == nil || base == l.base {
		return
	}
	if !reflect.DeepEqual(base.Plugins, l.base.Plugins) {
		l.asked++
		l.rescan.Raise()
	}
	l.base = base
	l.invalidate()
}

func (l *Location) settled() bool {
	return l.served == l.asked && !l.loading && !l.stale && !l.building
}

func (l *Location) broadcast() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// await waits until done, which runs under the lock, reports true.
func (l *Location) await(ctx context.Context, done func() bool) error {
	for l.life.Err() == nil {
		l.mu.Lock()
		// The slots are emptied after life has ended, and done must not judge by that.
		ok, changed := done() && l.life.Err() == nil, l.changed
		l.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-l.life.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if l.manager.life.Err() != nil {
		return errClosed
	}
	return context.Cause(l.life)
}

// settle waits for the plugins to be loaded. A plugin's own request waits only
// for the transforms, since the loading may be waiting for that request.
func (l *Location) settle(ctx context.Context) error {
	if FromPlugin(ctx) {
		return l.await(ctx, l.built)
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
		l.calls, l.used = l.calls+n, time.Now()
	}
	count(1)
	defer count(-1)
	return guard(f)
}
