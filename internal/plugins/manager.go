// Package plugins finds, loads and reloads the plugins of each directory, and
// runs what they register.
//
// It guarantees:
//  1. A directory without plugins has no [Location], and costs one look-up.
//  2. Nobody runs hooks or reads a catalog while plugins are half loaded: they wait.
//  3. A plugin's failure unloads that plugin alone. One that has crashed, or a script
//     that timed out as it loaded, is started again, ever more slowly; after any other
//     failure its revision is not.
//  4. [Location.Check] tells when a plugin that can stop tool calls has not seen one,
//     even if that plugin has not loaded since the host started.
//  5. No clean-up holds up a replacement for longer than [cleanupWait].
//  6. At most [Options.MaxProcesses] scripts are set up at once, and one user leaves room for others.
//  7. Each user has their own setups, which get only that user's events and storage, and
//     call the host with that user's rights.
//
// Callers must call [Manager.Close], and their listeners must not block.
package plugins

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/plugins/lore"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/plugin"
)

// maxReopenings bounds how often [Manager.At] loads a directory again that was unloaded while it waited.
const maxReopenings = 4

var errClosed = fmt.Errorf("%w: the plugins are being unloaded", session.ErrUnavailable)

// Host is the part of the host that plugins can use.
type Host interface {
	Session(ctx context.Context, id string) (session.Info, error)
	Prompt(ctx context.Context, in plugin.Input) (session.Item, error)
	// Events returns the events of a user's sessions from this call on, until ctx ends.
	Events(ctx context.Context, user string) iter.Seq2[session.Event, error]
	Storage(user, pluginID string) plugin.Storage
	// Rights is [users.Registry.Rights].
	Rights(user string) (users.Rights, error)
}

// Options configure a manager.
type Options struct {
	// Plugins are the embedding program's. They come before all others.
	Plugins []plugin.Plugin
	// Passive loads plugins only for [Manager.List].
	Passive   bool
	Host      Host
	Profiles  *profile.Loader
	Processes exec.Executor
	// MaxProcesses bounds the scripts of all directories, which have a process each. The
	// default is [maxPlugins].
	MaxProcesses int
	// Tools are the host's own.
	Tools  []tool.Tool
	Logger *zap.Logger
}

// Manager holds the plugins of all directories. It is safe for concurrent use.
type Manager struct {
	options Options
	ctx     context.Context
	cancel  context.CancelFunc
	work    sync.WaitGroup
	api     api
	lore    plugin.Plugin
	compile compileFunc

	listeners sync.Map // of *func(at identity.Scope, notification any)
	restarts  atomic.Int64
	programs  programs

	mu        sync.RWMutex
	locations map[identity.Scope]*Location
	// reserved counts each location's share of the processes, until they have ended.
	reserved map[*Location]int
}

// A compileFunc compiles the script at target, which is relative to dir.
type compileFunc func(l *Location, target, dir string) script

// Check says what is wrong with an embedding program's plugins, if anything.
func Check(list []plugin.Plugin) error {
	taken := map[string]bool{}
	for _, p := range list {
		if !validID(p.ID) || taken[p.ID] || p.Setup == nil {
			return fmt.Errorf("%w: the plugin %.100q needs Setup, and an id of its own of %s",
				session.ErrInvalid, p.ID, idForm)
		}
		taken[p.ID] = true
	}
	return nil
}

// NewManager returns a manager that loads nothing until a directory is used.
func NewManager(o Options) *Manager { return newManager(o, compileScript) }

func newManager(o Options, compile compileFunc) *Manager {
	o.MaxProcesses = cmp.Or(o.MaxProcesses, maxPlugins)
	m := &Manager{
		options:   o,
		compile:   compile,
		lore:      lore.New(),
		locations: map[identity.Scope]*Location{},
		reserved:  map[*Location]int{},
	}
	m.api = api{attached: make(chan struct{}), deadline: time.Now().Add(attachTimeout)}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	return m
}

// Close unloads all plugins, and waits for their clean-ups.
func (m *Manager) Close() {
	m.mu.Lock()
	m.cancel()
	m.mu.Unlock()
	m.work.Wait()
}

// Attach gives plugins the host's HTTP API. Only the first call counts.
func (m *Manager) Attach(h http.Handler) { m.api.attach(h) }

// find returns a directory's location, or nil, and whether it should have one.
func (m *Manager) find(base *profile.Profile) (l *Location, wanted bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	l = m.locations[base.Scope()]
	if l != nil {
		return l, true
	}
	return nil, !m.options.Passive && m.Configured(base)
}

// Configured reports whether a directory with this profile has plugins.
func (m *Manager) Configured(base *profile.Profile) bool {
	return len(m.options.Plugins)+len(base.Plugins) > 0
}

// At returns a directory's plugins once each is active or has failed. It returns
// nil for a directory that has none, or that cannot be read. A directory whose file
// system hangs may have plugins, so that is an error.
func (m *Manager) At(ctx context.Context, scope identity.Scope) (*Location, error) {
	caller := callingPlugin(ctx)
	fromSameDirectory := caller != nil && caller.scope == scope
	if fromSameDirectory && caller.ctx.Err() != nil {
		return nil, nil //nolint:nilerr // A clean-up's request must not load what is being unloaded.
	}
	for range maxReopenings {
		if l, err := m.at(ctx, scope); !errors.Is(err, errReleased) {
			return l, err
		}
	}
	return nil, errClosed
}

func (m *Manager) at(ctx context.Context, scope identity.Scope) (*Location, error) {
	base, err := m.options.Profiles.Load(scope)
	if errors.Is(err, workspace.ErrHung) {
		return nil, err
	}
	if base == nil {
		return nil, nil // Whoever needs the profile reports the error.
	}
	l, wanted := m.find(base)
	if !wanted {
		return nil, nil
	}
	loaded := false
	if l != nil {
		loaded = l.use()
	}
	if !loaded {
		if l, err = m.open(base); err != nil {
			return nil, err
		}
	}
	return l, l.settle(ctx)
}

// List describes a directory's plugins, once each is active or has failed.
func (m *Manager) List(ctx context.Context, scope identity.Scope) ([]Status, error) {
	base, err := m.options.Profiles.Load(scope)
	if err == nil && m.Configured(base) && !FromPlugin(ctx) {
		_, err = m.open(base)
	}
	if err != nil {
		return nil, err
	}
	l, err := m.At(ctx, scope)
	return l.list(), err
}

func (m *Manager) open(base *profile.Profile) (*Location, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	scope := base.Scope()
	if m.ctx.Err() != nil {
		return nil, errClosed
	}
	existing := m.locations[scope]
	if existing != nil && existing.ctx.Err() == nil {
		return existing, nil
	}
	if existing == nil {
		if err := m.makeRoom(scope.User); err != nil {
			return nil, err
		}
	}
	l := newLocation(m, base)
	m.locations[scope] = l
	m.work.Go(func() {
		l.keepLoaded()
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.reserved, l)
		if m.locations[scope] == l {
			delete(m.locations, scope)
		}
	})
	return l, nil
}

// Catalog returns what a directory offers now, without waiting for its plugins
// or loading them. Its errors are those of [profile.Loader.Load].
func (m *Manager) Catalog(scope identity.Scope) (Catalog, error) {
	base, err := m.options.Profiles.Load(scope)
	if err != nil {
		return Catalog{}, err
	}
	return m.catalogOf(base), nil
}

// Cached is [Manager.Catalog] by what was last read of the directory, and reports
// whether that is fresh. It touches no file. The catalog is zero if nothing is known.
func (m *Manager) Cached(scope identity.Scope) (c Catalog, fresh bool) {
	base, fresh := m.options.Profiles.Cached(scope)
	if base == nil {
		return Catalog{}, false
	}
	return m.catalogOf(base), fresh
}

func (m *Manager) catalogOf(base *profile.Profile) Catalog {
	l, wanted := m.find(base)
	if l != nil {
		if built := l.catalog.Load(); built != nil {
			return *built
		}
	}
	// A plugin may turn automatic compaction off, and a compaction cannot be undone. So it
	// stays off until the plugins have loaded.
	return Catalog{Profile: base, Tools: m.options.Tools, Settings: plugin.Settings{NoAutoCompaction: wanted}}
}

// MayHook reports whether a directory has a hook for events like e, or may have one
// when its files have been read and its plugins have loaded. It touches no file.
func (m *Manager) MayHook(scope identity.Scope, e plugin.Event) bool {
	base, fresh := m.options.Profiles.Cached(scope)
	if !fresh {
		return true
	}
	l, wanted := m.find(base)
	if l == nil {
		return wanted
	}
	l.mu.Lock()
	unsure := l.base != base || !l.settled() || l.ctx.Err() != nil
	l.mu.Unlock()
	return unsure || l.Has(e)
}

// catchPanic calls f, and turns a panic into an error.
func catchPanic(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %.500v", errPanic, fmt.Sprint(cause))
		}
	}()
	return f()
}
