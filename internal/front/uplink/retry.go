package uplink

import (
	"context"
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/backoff"
)

// maxFailing limits the tasks that wait for a retry. That many failures mean that the relay
// itself is failing, so further tasks stay in the journal until it recovers.
const maxFailing = 512

// task is the report of a session's title. Without a title, it is the session's registration
// or deletion.
type task struct{ session, title string }

type retry struct {
	at       time.Time
	failures int
}

// retries gives each task its own backoff, so that one which keeps failing delays no other. It
// is not stored: after a restart the retries just come sooner.
type retries struct {
	delays backoff.Policy
	log    *zap.Logger
	failed map[task]retry
	// began is the start of the round. A halted round tries nothing more.
	began  time.Time
	halted bool
}

func (r *retries) begin(now time.Time) {
	r.began = now
	r.halted = false
}

// admit reports whether t may be tried in this round. A new task halts the round if
// too many are failing.
func (r *retries) admit(t task) bool {
	last, failed := r.failed[t]
	if !failed && len(r.failed) == maxFailing {
		r.halted = true
	}
	return !r.halted && !last.at.After(r.began)
}

// try runs a task if it is due.
func (r *retries) try(ctx context.Context, t task, run func(context.Context) error) {
	due := r.admit(t)
	if !due {
		return
	}
	bounded, cancel := context.WithTimeout(ctx, 4*requestTimeout)
	defer cancel()
	err := run(bounded)
	if err == nil || errors.Is(err, session.ErrNotFound) || ctx.Err() != nil {
		delete(r.failed, t)
		return
	}
	failures := r.failed[t].failures + 1
	r.failed[t] = retry{at: time.Now().Add(r.delays.Delay(failures)), failures: failures}
	r.halted = statusOf(err) == http.StatusTooManyRequests
	// An outage gets one warning, not one for each task and try.
	log := r.log.Debug
	if failures == 1 && (len(r.failed) == 1 || errors.Is(err, errOrgRefused)) {
		log = r.log.Warn
	}
	log("cannot sync a session with the relay; trying again", zap.String("session", t.session), zap.Error(err))
}

// end forgets the tasks that nobody has asked for in a long time, and returns how
// long the next round can wait.
func (r *retries) end(now time.Time) time.Duration {
	wait := r.delays.Max
	for t, last := range r.failed {
		switch {
		case r.began.Sub(last.at) > r.delays.Max:
			delete(r.failed, t)
		case last.at.After(r.began):
			wait = min(wait, last.at.Sub(now))
		}
	}
	return wait
}
