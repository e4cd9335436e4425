package plugins

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"
)

// activate makes the list of plugins the wanted one. It keeps the unchanged
// beginning, unloads the rest in reverse, and loads what is to follow.
func (l *Location) activate(wanted []*candidate) {
	old := l.slots // Only this goroutine writes l.slots, so it may read them without the lock.
	keep := unchangedPrefix(old, wanted)
	if keep == len(old) && keep == len(wanted) {
		return
	}
	// Transforms that are due run first, so that any failure of theirs is recorded before
	// their plugin is unloaded.
	var cleaned <-chan struct{}
	err := l.await(l.ctx, func() bool {
		l.startBuild()
		l.loading = l.catalogIsCurrent()
		if l.loading {
			cleaned = l.unload(keep)
		}
		return l.loading
	})
	if err != nil {
		return
	}
	select {
	case <-cleaned:
	case <-time.After(cleanupWait):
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
	l.loading = false
	l.listChanged = true
	l.invalidate()
}

// unchangedPrefix returns how many of the first slots already hold the wanted revisions.
func unchangedPrefix(slots []*slot, wanted []*candidate) int {
	shorter := min(len(slots), len(wanted))
	for i := range shorter {
		if slots[i].source != wanted[i].source || slots[i].revision != wanted[i].revision {
			return i
		}
	}
	return shorter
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

// load adds a slot for c and sets c up. If c fails, and the previous slot's generation was
// healthy, that generation's revision is set up again instead.
func (l *Location) load(c *candidate, previous *slot) {
	s := &slot{candidate: c}
	var fallback *candidate
	l.mu.Lock()
	l.slots = append(l.slots, s)
	if previous != nil {
		s.guardState = guardState{hooks: previous.guardState.hooks, recordRead: previous.guardState.recordRead}
		if previous.revision == c.revision {
			s.failure = previous.failed()
			if previous.crash != nil {
				s.failure = previous.failure // A crash is not carried over: this load is the restart.
			}
		}
		wasHealthy := previous.gen != nil && previous.gen.failure == nil
		if wasHealthy && !c.taken {
			fallback = previous.gen.candidate
		}
	}
	if s.failure == nil && c.err != nil {
		s.failure = newFailure(l.log.With(zap.String("plugin", c.source.Target)), l.redact(c.err.Error()), c.err)
	}
	failed := s.failure != nil
	l.mu.Unlock()
	if !failed {
		if ok := l.setUp(s, c); ok {
			return
		}
	}
	if fallback == nil {
		return
	}
	l.mu.Lock()
	s.failure = s.failed()
	s.crash = nil
	l.mu.Unlock()
	l.setUp(s, fallback)
}

// setUp runs c in s, and reports whether its setup has succeeded.
func (l *Location) setUp(s *slot, c *candidate) bool {
	if l.ctx.Err() != nil {
		return false
	}
	g := &generation{
		candidate: c,
		location:  l,
		slot:      s,
		began:     time.Now(),
		log:       l.log.With(zap.String("plugin", c.ID)),
		setUp:     make(chan struct{}),
		hooks:     map[string][]*hook{},
		rpcs:      map[string]*rpc{},
		programs:  map[*program]bool{},
	}
	// The context does not derive from the location's, because generations must end one
	// at a time, in reverse order.
	g.ctx, g.cancel = context.WithCancel(context.Background())
	l.mu.Lock()
	s.gen = g
	l.mu.Unlock()
	go func() {
		defer close(g.setUp)
		if err := catchPanic(func() error { return c.Setup(g.ctx, g) }); err != nil {
			g.Fail(err)
		}
	}()
	select {
	case <-g.setUp:
	case <-g.ctx.Done():
	case <-l.ctx.Done():
	case <-time.After(hookTimeout):
		g.timeOut()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if g.failure != nil || l.ctx.Err() != nil {
		if s.crash == nil && s.failure == nil {
			s.failure = g.failure
		}
		return false
	}
	s.crash = nil
	if c == s.candidate && !s.guardState.confirmed {
		s.guardState = guardState{hooks: g.guardHooks, recordRead: s.guardState.recordRead, confirmed: true}
	}
	return true
}
