package plugins

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/profile"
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
	end     context.CancelFunc
	rescan  chan struct{}
	catalog atomic.Pointer[Catalog]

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
		rescan: make(chan struct{}, 1), changed: make(chan struct{}), base: base, asked: 1, used: time.Now(),
	}
	l.life, l.end = context.WithCancel(m.life)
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
		select {
		case l.rescan <- struct{}{}:
		default:
		}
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
		ok, changed := done(), l.changed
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
	return errClosed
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

// hooks returns the hooks of a name, in order. The caller holds the lock.
func (l *Location) hooks(name string) (found []*hook) {
	for _, s := range l.slots {
		if g := s.running(); g != nil {
			found = append(found, g.hooks[name]...)
		}
	}
	return found
}

// Has reports whether there is a hook for the type of any of the events. While
// plugins are reloaded there may be, and [Location.Run] waits to see.
func (l *Location) Has(events ...plugin.Event) bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.loading || slices.ContainsFunc(events, func(e plugin.Event) bool { return len(l.hooks(e.HookName())) > 0 })
}

// Run passes e through its hooks. provider is that of e's model, if it has one.
// The error is ctx's, that of a closing host, or the refusal of a tool call.
func (l *Location) Run(ctx context.Context, provider string, e plugin.Event) error {
	if l == nil {
		return nil
	}
	ran := map[Source]int{}
	for {
		var hooks []*hook
		if err := l.await(ctx, func() bool { hooks = l.hooks(e.HookName()); return !l.loading }); err != nil {
			return err
		}
		hooks = slices.DeleteFunc(hooks, func(h *hook) bool { return h.Provider != "" && h.Provider != provider })
		if done, err := runHooks(ctx, hooks, e, ran); done {
			return err
		}
	}
}

// runHooks reports false if a plugin is unloaded before its hook is through, so
// that its replacement is asked. ran counts the hooks of each plugin that have seen e.
func runHooks(ctx context.Context, hooks []*hook, e plugin.Event, ran map[Source]int) (done bool, _ error) {
	_, decisive := e.(*plugin.ToolBefore)
	place := map[Source]int{}
	for _, h := range hooks {
		source := h.owner.source
		if place[source]++; place[source] <= ran[source] {
			continue
		}
		switch err := h.run(ctx, e); {
		case ctx.Err() != nil:
			return true, ctx.Err()
		case err != nil && decisive:
			return true, err
		case err != nil:
			if h.owner.log.Warn("a hook failed", zap.String("hook", h.Name), zap.Error(err)); h.owner.closed.Load() {
				return false, nil
			}
		}
		ran[source]++
	}
	return true, nil
}

// hook is a registration.
type hook struct {
	plugin.Hook
	owner    *generation
	disposed atomic.Bool
}

func (h *hook) run(ctx context.Context, e plugin.Event) error {
	switch disposed := h.disposed.Load(); {
	case h.owner.closed.Load():
		// To pass over it in silence would let a call past a guard that is being
		// replaced, and whose clean-up may have disposed of it.
		return fmt.Errorf("the plugin %s was unloaded before its %s hook ran", h.owner.ID, h.Name)
	case disposed:
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	err := h.owner.location.call(func() error { return h.Run(ctx, e) })
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("the %s hook of the plugin %s took longer than %v", h.Name, h.owner.ID, hookTimeout)
	}
	return err
}

// Status describes a plugin. It is active if it has no Failure.
type Status struct {
	// ID is empty if the plugin has never loaded.
	ID      string
	Source  Source
	RPC     bool
	Failure *Failure
}

// Source says where a plugin comes from.
type Source struct {
	// Type is "sdk", "builtin", "local" with a path as Target, or "package".
	Type, Target string
}

// Failure is why a plugin is not active. Ref finds it in the log.
type Failure struct{ Message, Ref string }

func (l *Location) list() (list []Status) {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.slots {
		g := s.running()
		list = append(list, Status{ID: s.ID, Source: s.source, RPC: g != nil && len(g.rpcs) > 0, Failure: s.failed()})
	}
	return list
}
