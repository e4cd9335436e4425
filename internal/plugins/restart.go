package plugins

import (
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/backoff"
)

// The pause before a crashed plugin is started again doubles between these. One that
// has run for longer than the slowest begins anew with the first.
const (
	firstRestart   = 250 * time.Millisecond
	slowestRestart = time.Minute
)

// A restartTimer times the attempts to start one plugin.
type restartTimer struct {
	failures int
	next     time.Time
}

// schedule counts a failure, and calls wake when the next attempt is due.
func (t *restartTimer) schedule(wake func()) {
	t.failures++
	delay := backoff.Policy{Min: firstRestart, Max: slowestRestart}.Delay(t.failures)
	t.next = time.Now().Add(delay)
	time.AfterFunc(delay, wake)
}

func (t *restartTimer) due() bool { return !time.Now().Before(t.next) }

// scheduleRestart follows the crash of g, or its failure to take a crashed
// generation's place. The caller holds the lock.
func (g *generation) scheduleRestart() {
	s := g.slot
	if s.crash == nil && time.Since(g.began) > slowestRestart {
		s.restarts = restartTimer{}
	}
	s.crash = g.failure
	s.restarts.schedule(g.location.upkeep.Raise)
}

// restartCrashed sets up the crashed plugins that are due. Unlike a reload, that
// unloads no other plugin, and no hook waits for it.
func (l *Location) restartCrashed() {
	for _, s := range l.slots { // Only this goroutine writes them.
		l.mu.Lock()
		due := s.crash != nil && s.restarts.due()
		l.mu.Unlock()
		if !due {
			continue
		}
		l.manager.restarts.Add(1)
		if l.setUp(s, s.gen.candidate) {
			l.log.Info("a plugin has been restarted", zap.String("plugin", s.name()))
			l.mu.Lock()
			l.news = true
			l.invalidate()
			l.mu.Unlock()
		}
	}
}
