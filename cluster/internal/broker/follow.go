package broker

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// pollInterval is how soon an idle follower finds a message that the feed lost.
const pollInterval = time.Second

// Follow calls apply with every message that follows after, in order, until ctx
// ends or apply fails. It may be called once.
//
// The leader announces each message on a feed that can lose some. Gaps are
// filled from the replicas, on the side, so that a silent replica never holds up
// the feed.
func (l *Log) Follow(ctx context.Context, after uint64, apply func(Message) error) (err error) {
	defer func() { l.progress.update(func() { l.progress.stopped = err }) }()
	f := &follower{log: l, apply: apply, applied: after, fetched: make(chan fetched, 1)}
	defer f.fetches.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	feed := make(chan entry)
	stop, err := l.broker.subscribe(l.feed+"*", func(m *nats.Msg) {
		if e, err := parseEntry(m); err == nil {
			select {
			case feed <- e:
			case <-ctx.Done():
			}
		}
	})
	if err != nil {
		return err
	}
	defer stop()
	l.progress.advance(after)
	return f.run(ctx, feed)
}

// WatchLive calls visit with the messages that are announced from now on, until ctx ends
// or visit fails. It reads no replica, and so may miss any of them.
func (l *Log) WatchLive(ctx context.Context, visit func(Message) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop, err := l.broker.subscribe(l.feed+"*", func(m *nats.Msg) {
		e, err := parseEntry(m)
		if err != nil || e.barrier {
			return
		}
		if err := visit(e.Message); err != nil {
			cancel(err)
		}
	})
	if err != nil {
		return err
	}
	defer stop()
	<-ctx.Done()
	return context.Cause(ctx)
}

type follower struct {
	log     *Log
	apply   func(Message) error
	applied uint64
	// early came on the feed after a gap. The feed waits behind it.
	early *entry
	// A hole stands for a message that a later one has replaced. Until that one
	// is applied the key looks older than it ever was, so the position is held
	// back until horizon, which lies beyond it.
	horizon uint64

	fetches  sync.WaitGroup
	fetched  chan fetched
	fetching bool
	failures int
}

func (f *follower) run(ctx context.Context, feed <-chan entry) (err error) {
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	f.fetch(ctx)
	for err == nil {
		open := feed
		if f.early != nil {
			open = nil
		}
		select {
		case e := <-open:
			f.early = &e
			err = f.takeEarly(ctx)
		case r := <-f.fetched:
			err = f.takeBatch(ctx, r)
			if err == nil && f.early != nil {
				err = f.takeEarly(ctx)
			}
		case <-poll.C:
			f.fetch(ctx)
		case <-f.log.progress.nudge:
			f.fetch(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		case <-f.log.broker.life.Done():
			err = errClosed
		}
	}
	return err
}

func (f *follower) takeEarly(ctx context.Context) error {
	e := *f.early
	if e.Seq > f.applied+1 {
		f.fetch(ctx)
		return nil
	}
	f.early = nil
	return f.take(e)
}

func (f *follower) takeBatch(ctx context.Context, r fetched) error {
	f.fetching = false
	if r.err != nil || (len(r.entries) == 0 && f.early != nil) {
		f.failures++
	} else {
		f.failures = 0
	}
	if r.horizon != 0 {
		f.horizon = r.horizon
	}
	if r.more || r.err != nil || f.horizon == unknownHorizon {
		defer f.fetch(ctx)
	}
	for _, e := range r.entries {
		if err := f.take(e); err != nil {
			return err
		}
	}
	// The feed may have passed the horizon while it was being fetched.
	f.publish()
	return nil
}

func (f *follower) take(e entry) error {
	if e.Seq <= f.applied {
		return nil
	}
	if !e.barrier {
		if err := f.apply(e.Message); err != nil {
			return err
		}
	}
	f.applied = e.Seq
	f.publish()
	return nil
}

func (f *follower) publish() {
	if f.applied >= f.horizon {
		f.log.progress.advance(f.applied)
	}
}

// fetch starts to get the next batch, unless that is under way.
func (f *follower) fetch(ctx context.Context) {
	if f.fetching {
		return
	}
	f.fetching = true
	// The goroutine must not read the follower's fields.
	l := f.log
	after := f.applied
	failures := f.failures
	unsettled := f.horizon == unknownHorizon
	f.fetches.Go(func() {
		if failures > 0 {
			if err := l.broker.pause(ctx, failures, errStale); err != nil {
				return
			}
		}
		f.fetched <- l.next(ctx, after, failures, unsettled)
	})
}
