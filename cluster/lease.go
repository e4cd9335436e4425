package cluster

import (
	"context"
	"sync"
	"time"
)

// lease is this node's right to own sessions, by its own monotonic clock.
type lease struct {
	mu       sync.Mutex
	held     tenure
	deadline time.Time
	// quorum ends when renewals stop coming, which cuts every write short.
	quorum context.Context
	doubt  context.CancelCauseFunc
	timer  *time.Timer
}

// tenure returns the node's own, or zero if it has none or that has lapsed.
func (l *lease) tenure() tenure {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !time.Now().Before(l.deadline) {
		return 0
	}
	return l.held
}

// extend begins or prolongs a tenure, and trusts the quorum for a while more. It
// reports false if the tenure has lapsed, since its work may have been killed.
func (l *lease) extend(t tenure, deadline time.Time, trust time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); !now.Before(deadline) || t == l.held && !now.Before(l.deadline) {
		return false
	}
	l.held, l.deadline = t, deadline
	if l.timer != nil && l.timer.Stop() {
		l.timer.Reset(trust)
		return true
	}
	quorum, doubt := context.WithCancelCause(context.Background())
	l.quorum, l.doubt, l.timer = quorum, doubt, time.AfterFunc(trust, func() { doubt(errNoQuorum) })
	return true
}

// drop ends the tenure now.
func (l *lease) drop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.deadline = (time.Time{}); l.timer != nil {
		l.timer.Stop()
		l.doubt(errNoLease)
		l.timer = nil
	}
}

// trusted returns a context that lasts while the quorum answers, or why there is none.
func (l *lease) trusted() (context.Context, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.quorum == nil:
		return nil, errJoining
	case l.quorum.Err() != nil:
		return nil, context.Cause(l.quorum)
	case !time.Now().Before(l.deadline):
		return nil, errNoLease
	}
	return l.quorum, nil
}
