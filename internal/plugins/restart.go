package plugins

import (
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/backoff"
)

// The pause before a crashed plugin is started again doubles from firstRestart up to
// slowestRestart. It is reset once the plugin has run for longer than slowestRestart.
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

// scheduleRestart is called when g has crashed, or when g was a restart whose setup failed.
// The caller holds the lock.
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
	for _, s := range l.slots { // Only this goroutine writes l.slots.
		l.mu.Lock()
		due := s.crash != nil && s.restarts.due()
		l.mu.Unlock()
		if !due {
			continue
		}
		l.manager.restarts.Add(1)
		if ok := l.setUp(s, s.gen.candidate); ok {
			l.log.Info("a plugin has been restarted", zap.String("plugin", s.name()))
			l.mu.Lock()
			l.listChanged = true
			l.invalidate()
			l.mu.Unlock()
		}
	}
}
