package plugins

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/plugin"
)

const (
	// cleanupPatience is how long a reload waits for clean-ups, which may free
	// what the replacements need.
	cleanupPatience = 100 * time.Millisecond
	// cleanupTimeout is how long a plugin's clean-ups may take before its programs
	// are stopped all the same.
	cleanupTimeout = 5 * time.Second
	// maxMessage bounds a failure or a warning, in characters.
	maxMessage = 2000
)

// candidate is one revision of a plugin, as discovery has found it.
type candidate struct {
	plugin.Plugin
	source Source
	// resolvedFrom is the folder in which a package is looked for.
	resolvedFrom string
	// code is a script's own revision. revision also covers its options.
	code, revision string
	options        json.RawMessage
	// namedGuards are the guard hooks that a script's source names.
	namedGuards []string
	// err says why it cannot be set up. With taken, another plugin has its id.
	err   error
	taken bool
	// loads times the next attempt, if its process has crashed before any setup.
	loads restartTimer
}

// name is the plugin's id or, if it has never loaded, where it comes from.
func (c *candidate) name() string { return cmp.Or(c.ID, c.source.Target) }

func (c *candidate) crashedLoading() bool { return errors.Is(c.err, plugin.ErrCrashed) }

// slot is a place in the list of plugins.
type slot struct {
	*candidate
	// failure is set if this revision is not to run. gen may then be an earlier one.
	failure *Failure
	gen     *generation
	// crash is set from gen's crash until a restart's setup has succeeded.
	crash    *Failure
	restarts restartTimer
	guarding guarding
}

func (s *slot) failed() *Failure {
	if s.gen == nil {
		return s.failure
	}
	return cmp.Or(s.failure, s.crash, s.gen.failure)
}

func (s *slot) running() *generation {
	if s.gen == nil || s.gen.closed.Load() {
		return nil
	}
	return s.gen
}

// generation is one setup of a candidate. It implements [plugin.Host].
type generation struct {
	*candidate
	location *Location
	slot     *slot
	began    time.Time
	log      *zap.Logger
	life     context.Context
	end      context.CancelFunc
	setUp    chan struct{} // closed when Setup has returned
	// closed is set under the location's lock. The failure never changes after it.
	closed  atomic.Bool
	failure *Failure

	hooks      map[string][]*hook // a slice is replaced, never changed
	guardHooks []string           // the names of those that it has ever had
	rpcs       map[string]*rpc
	cleanups   []func()
	programs   map[*program]bool
	// cleaned says that the clean-ups have been taken, and stopped that the programs have.
	cleaned, stopped bool
}

// activate makes the list of plugins the wanted one. It keeps the unchanged
// beginning, unloads the rest in reverse, and loads what is to follow.
func (l *Location) activate(wanted []*candidate) {
	old, keep := l.slots, 0 // Only this goroutine writes them.
	for keep < min(len(old), len(wanted)) && old[keep].source == wanted[keep].source && old[keep].revision == wanted[keep].revision {
		keep++
	}
	if keep == len(old) && keep == len(wanted) {
		return
	}
	// The transforms that are due run first, so that no failure is left pending.
	var cleaned <-chan struct{}
	if l.await(l.life, func() bool {
		if l.loading = l.built(); l.loading {
			cleaned = l.unload(keep)
		}
		return l.loading
	}) != nil {
		return
	}
	select {
	case <-cleaned:
	case <-time.After(cleanupPatience):
	}
	for _, c := range wanted[keep:] {
		var previous *slot
		if i := slices.IndexFunc(old, func(s *slot) bool { return s.source == c.source }); i >= 0 {
			previous = old[i]
		}
		l.load(c, previous)
		if previous == nil || previous.revision != c.revision {
			l.warnIfFailed(l.slots[len(l.slots)-1])
		}
	}
	l.syncGuards()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loading, l.news = false, true
	l.invalidate()
}

// warnIfFailed tells the directory's clients of a plugin that has not loaded.
func (l *Location) warnIfFailed(s *slot) {
	l.mu.Lock()
	failure := s.failed()
	l.mu.Unlock()
	if failure != nil {
		l.announce(Warning{Plugin: s.name(), Message: "This plugin has failed to load: " + failure.Message})
	}
}

// unload closes the slots from keep on, and starts their clean-ups. The caller
// holds the lock.
func (l *Location) unload(keep int) <-chan struct{} {
	var closed []*generation
	for _, s := range slices.Backward(l.slots[keep:]) {
		if g := s.running(); g != nil {
			g.closed.Store(true)
			closed = append(closed, g)
		}
	}
	l.slots = slices.Clip(l.slots[:keep])
	cleaned := make(chan struct{})
	l.manager.work.Go(func() {
		defer close(cleaned)
		for _, g := range closed {
			g.cleanUp()
		}
	})
	return cleaned
}

// load adds a slot for c. If c fails, what ran healthily in its place runs again.
func (l *Location) load(c *candidate, previous *slot) {
	s := &slot{candidate: c}
	var fallback *candidate
	l.mu.Lock()
	l.slots = append(l.slots, s)
	if previous != nil {
		s.guarding = guarding{hooks: previous.guarding.hooks, recalled: previous.guarding.recalled}
		if previous.revision == c.revision {
			s.failure = previous.failed()
			if previous.crash != nil {
				s.failure = previous.failure // It need not wait for its restart.
			}
		}
		if g := previous.gen; g != nil && g.failure == nil && !c.taken {
			fallback = g.candidate
		}
	}
	if s.failure == nil && c.err != nil {
		s.failure = newFailure(l.log.With(zap.String("plugin", c.source.Target)), l.redact(c.err.Error()), c.err)
	}
	failed := s.failure != nil
	l.mu.Unlock()
	if !failed && l.setUp(s, c) || fallback == nil {
		return
	}
	l.mu.Lock()
	s.failure, s.crash = s.failed(), nil
	l.mu.Unlock()
	l.setUp(s, fallback)
}

// setUp runs c in s, and reports whether its setup has succeeded.
func (l *Location) setUp(s *slot, c *candidate) bool {
	if l.life.Err() != nil {
		return false
	}
	g := &generation{
		candidate: c, location: l, slot: s, began: time.Now(),
		log: l.log.With(zap.String("plugin", c.ID)), setUp: make(chan struct{}),
		hooks: map[string][]*hook{}, rpcs: map[string]*rpc{}, programs: map[*program]bool{},
	}
	// It ends in its turn, and not with the location.
	g.life, g.end = context.WithCancel(context.Background())
	l.mu.Lock()
	s.gen = g
	l.mu.Unlock()
	go func() {
		defer close(g.setUp)
		if err := guard(func() error { return c.Setup(g.life, g) }); err != nil {
			g.Fail(err)
		}
	}()
	select {
	case <-g.setUp:
	case <-g.life.Done():
	case <-l.life.Done():
	case <-time.After(hookTimeout):
		g.timeOut()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if g.failure != nil || l.life.Err() != nil {
		if s.crash == nil {
			s.failure = cmp.Or(s.failure, g.failure)
		}
		return false
	}
	s.crash = nil
	if c == s.candidate && !s.guarding.proven {
		s.guarding = guarding{hooks: g.guardHooks, recalled: s.guarding.recalled, proven: true}
	}
	return true
}

// timeOut fails a setup that takes too long. A script's is tried again, since its
// process can be ended. A Go plugin's cannot be, so its attempts would pile up.
func (g *generation) timeOut() {
	err := fmt.Errorf("its setup took longer than %v", hookTimeout)
	if g.code == "" {
		g.Fail(err)
		return
	}
	g.disable(err.Error(), errors.Join(err, plugin.ErrCrashed))
}

func (g *generation) hasFailed() bool {
	g.location.mu.Lock()
	defer g.location.mu.Unlock()
	return g.failure != nil
}

// Fail implements [plugin.Host].
func (g *generation) Fail(err error) { g.disable(fmt.Sprint(err), err) }

func (g *generation) disable(message string, cause error) {
	l := g.location
	l.mu.Lock()
	defer l.mu.Unlock()
	if g.closed.Swap(true) {
		return
	}
	g.failure, l.news = newFailure(g.log, l.redact(message), cause), true
	if errors.Is(cause, plugin.ErrCrashed) || g.slot.crash != nil {
		g.scheduleRestart()
	}
	l.manager.work.Go(g.cleanUp)
	l.invalidate()
}

func newFailure(log *zap.Logger, message string, cause error) *Failure {
	var ref [4]byte
	_, _ = rand.Read(ref[:]) // It never fails.
	f := &Failure{Message: fit(message), Ref: fmt.Sprintf("err_%x", ref)}
	log.Error("a plugin has failed", zap.String("ref", f.Ref), zap.Error(cause))
	return f
}

// redact is for a plugin's errors, which go to every client and may quote a request's key.
func (l *Location) redact(message string) string {
	return l.manager.options.Processes.Secrets().Redact(message)
}

func fit(message string) string {
	return fmt.Sprintf("%.*s", maxMessage, strings.ToValidUTF8(message, "\uFFFD"))
}

// cleanUp ends a closed generation.
func (g *generation) cleanUp() {
	l := g.location
	g.end()
	done := make(chan struct{})
	go func() {
		defer close(done)
		<-g.setUp // A late setup may still add clean-ups.
		l.mu.Lock()
		g.cleaned = true
		l.mu.Unlock()
		for _, cleanup := range slices.Backward(g.cleanups) {
			g.runCleanup(cleanup)
		}
	}()
	select {
	case <-done:
	case <-time.After(cleanupTimeout):
		g.log.Warn("a plugin's clean-up has not finished", zap.Duration("after", cleanupTimeout))
	}
	l.mu.Lock()
	programs := g.programs
	g.programs, g.stopped = nil, true
	l.mu.Unlock()
	for p := range programs {
		p.Stop()
	}
}

func (g *generation) runCleanup(cleanup func()) {
	if err := guard(func() error { cleanup(); return nil }); err != nil {
		g.log.Warn("a plugin's clean-up failed", zap.Error(err))
	}
}
