package member

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/troupe/troupe/cluster/internal/replog"
)

// The reasons why a node cannot write.
var (
	ErrJoining  = replog.Unavailable(errors.New("this node has not joined the cluster yet"))
	ErrNoQuorum = replog.Unavailable(errors.New("this node cannot reach a quorum of the cluster"))
	ErrNoLease  = replog.Unavailable(errors.New("this node has no lease, for want of a quorum of the cluster"))
)

// lease is this node's right to own sessions, timed by its own monotonic clock.
type lease struct {
	mu       sync.Mutex
	id       LeaseID
	deadline time.Time

	// quorum ends when renewals stop succeeding, which cuts every write short. That is
	// long before the deadline, and a later renewal replaces it.
	quorum      context.Context
	loseQuorum  context.CancelCauseFunc
	quorumTimer *time.Timer
}

// current returns the lease's id, or zero if there is none or it has lapsed.
func (l *lease) current() LeaseID {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !time.Now().Before(l.deadline) {
		return 0
	}
	return l.id
}

// extend begins or prolongs a lease, and counts on the quorum for quorumFor more. It
// refuses to prolong one that has lapsed, since that one's work may have been killed.
func (l *lease) extend(id LeaseID, deadline time.Time, quorumFor time.Duration) (ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	lapsed := id == l.id && !now.Before(l.deadline)
	if lapsed || !now.Before(deadline) {
		return false
	}
	l.id = id
	l.deadline = deadline

	if l.quorumTimer != nil {
		stoppedInTime := l.quorumTimer.Stop()
		if stoppedInTime {
			l.quorumTimer.Reset(quorumFor)
			return true
		}
	}
	quorum, loseQuorum := context.WithCancelCause(context.Background())
	l.quorum = quorum
	l.loseQuorum = loseQuorum
	l.quorumTimer = time.AfterFunc(quorumFor, func() { loseQuorum(ErrNoQuorum) })
	return true
}

// drop gives the lease up at once, and tells nobody.
func (l *lease) drop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deadline = time.Time{}
	if l.quorumTimer != nil {
		l.quorumTimer.Stop()
		l.quorumTimer = nil
		l.loseQuorum(ErrNoLease)
	}
}

// quorumContext returns a context that lasts while the quorum answers, or why there is none.
func (l *lease) quorumContext() (context.Context, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.quorum == nil:
		return nil, ErrJoining
	case l.quorum.Err() != nil:
		return nil, context.Cause(l.quorum)
	case !time.Now().Before(l.deadline):
		return nil, ErrNoLease
	}
	return l.quorum, nil
}
