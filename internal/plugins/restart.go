package plugins

import (
	"time"

	"go.uber.org/zap"
)

// The pause before a crashed plugin is started again doubles between these. One that
// has run for longer than the slowest begins anew with the first.
const (
	firstRestart   = 250 * time.Millisecond
	slowestRestart = time.Minute
)

// backoff times the attempts to start one plugin.
type backoff struct {
	pause time.Duration
	next  time.Time
}

// schedule calls wake when the next attempt is due.
func (b *backoff) schedule(wake func()) {
	b.pause = min(max(2*b.pause, firstRestart), slowestRestart)
	b.next = time.Now().Add(b.pause)
	time.AfterFunc(b.pause, wake)
}

func (b *backoff) due() bool { return !time.Now().Before(b.next) }

// scheduleRestart follows the crash of g, or its failure to take a crashed
// generation's place. The caller holds the lock.
func (g *generation) scheduleRestart() {
	s := g.slot
	if s.crash == nil && time.Since(g.began) > slowestRestart {
		s.restarts = backoff{}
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
