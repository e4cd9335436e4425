package schedule

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/record"
)

const (
	// maxRunning bounds the schedules that are checked or sent at once.
	maxRunning = 64
	// maxUserRunning is one user's share of them. It does not bind the built-in admin.
	maxUserRunning = maxRunning / 4
	// maxSleep bounds a wait for the next slot. A timer stands still while the machine is
	// suspended, and does not follow a clock that is set.
	maxSleep = 10 * time.Second
	// pauseAfterError is the wait after the journal has failed.
	pauseAfterError = time.Second
)

// Run fires what is due until ctx ends, on one node of the cluster at a time.
func (v *Service) Run(ctx context.Context) {
	_ = v.Leader.Lead(ctx, "schedules", v.lead) // It fails only because ctx has ended.
}

// loop is what a leader knows besides the records.
type loop struct {
	*Service
	// running has the user of each schedule that is being advanced, and waiting of each that is
	// due while its user has no share left.
	running, waiting map[string]string
	finished         chan string
	// latest is the furthest that the clock has been since the schedules were compared with it.
	latest session.Millis
}

func (v *Service) lead(ctx context.Context) error {
	changed, stopWatching := v.table.Watch("")
	defer stopWatching()
	l := loop{Service: v, running: map[string]string{}, waiting: map[string]string{}, finished: make(chan string, maxRunning)}
	for ctx.Err() == nil {
		sleep, err := l.startDue(ctx)
		if err != nil {
			v.warn(ctx, "", err)
			sleep = pauseAfterError
		}
		stopTimer := func() bool { return false }
		if sleep > 0 {
			stopTimer = v.Clock.AfterFunc(sleep, changed.Raise)
		}
		select {
		case id := <-l.finished:
			delete(l.running, id)
		case <-changed:
		case <-ctx.Done():
		}
		stopTimer()
	}
	for range l.running {
		<-l.finished
	}
	return nil
}

// startDue returns how long the loop may sleep, or 0 if only a change can give it work.
func (l *loop) startDue(ctx context.Context) (sleep time.Duration, err error) {
	now := l.now()
	// The clock may also have been set back while no leader was watching.
	if l.latest == 0 || l.latest > now+farBack {
		if err := l.followClockBack(ctx, now); err != nil {
			return 0, err
		}
		l.latest = now
	}
	l.latest = max(l.latest, now)
	next, err := l.fill(ctx, now)
	if err != nil || next <= now {
		return 0, err
	}
	return min(next.Time().Sub(now.Time()), maxSleep), nil
}

// fill starts due schedules while there is room, and returns when the first of the rest is due.
func (l *loop) fill(ctx context.Context, now session.Millis) (next session.Millis, err error) {
	if len(l.running) == 0 {
		clear(l.waiting) // Some may have been paused or deleted.
	}
	used := map[string]int{}
	for _, user := range l.running {
		used[user]++
	}
	atLimit := func(user string) bool { return user != "" && used[user] >= maxUserRunning }
	skip := func(id string) bool {
		_, running := l.running[id]
		return running || atLimit(l.waiting[id])
	}
	for again := true; again; {
		var due []record.Record[state]
		due, next, err = l.table.Due(now, maxRunning-len(l.running), skip)
		again = false
		for _, r := range due {
			user := r.Value.User
			if atLimit(user) {
				l.waiting[r.ID] = user
				again = true // Another user's may be behind it.
				continue
			}
			delete(l.waiting, r.ID)
			l.running[r.ID] = user
			used[user]++
			go l.run(ctx, r.Value)
		}
	}
	return next, err
}

// followClockBack gives an earlier slot to each schedule that a wrong clock has sent far ahead.
func (l *loop) followClockBack(ctx context.Context, now session.Millis) error {
	active, err := l.table.List(record.Query{Scope: activeScope})
	if err != nil {
		return err
	}
	for _, r := range active {
		if !r.Value.plannedAhead(now) {
			continue
		}
		_, err := l.change(ctx, r.ID, func(s *state, now session.Millis) {
			if s.plannedAhead(now) {
				s.replan(now)
			}
		})
		if err != nil && !errors.Is(err, session.ErrNotFound) {
			return err
		}
	}
	return nil
}

func (l *loop) run(ctx context.Context, s state) {
	defer func() { l.finished <- s.ID }()
	err := l.advance(ctx, s)
	if err != nil && !errors.Is(err, session.ErrNotFound) {
		l.warn(ctx, s.ID, err)
		_ = clock.Sleep(ctx, l.Clock, pauseAfterError) // The loop checks ctx.
	}
}

func (v *Service) warn(ctx context.Context, id string, err error) {
	if ctx.Err() == nil && v.Ready() == nil {
		v.Log.Warn("cannot attend to a schedule, and will try again", zap.String("schedule", id), zap.Error(err))
	}
}
