package client

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/front/rest"
)

// probeInterval is how often a cluster's node is asked whether it is still a part of it.
const probeInterval = 5 * time.Second

// feed is the one event stream that a client's turns share. It lives for as long
// as it has a turn, over any number of connections.
type feed struct {
	client *Client
	stop   context.CancelFunc
	// nudge holds a token whenever a turn may have fallen behind.
	nudge chan struct{}

	// The client's lock guards the rest.
	turns map[*Turn]bool
	// up is closed while there is a connection, and its first reconciliation is done.
	up        chan struct{}
	connected bool
	troupe    bool
}

func (c *Client) join(t *Turn) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing || c.life.Err() != nil {
		return causeOr(c.life, ErrClosed)
	}
	if c.feed == nil {
		ctx, stop := context.WithCancel(c.life)
		f := &feed{client: c, stop: stop, nudge: make(chan struct{}, 1), turns: map[*Turn]bool{}, up: make(chan struct{})}
		c.feed = f
		c.feeds.Go(func() { f.run(ctx) })
	}
	t.feed, c.feed.turns[t] = c.feed, true
	return nil
}

func (f *feed) leave(t *Turn) {
	if delete(f.turns, t); len(f.turns) == 0 {
		f.stop()
		f.client.feed = nil
	}
}

func (f *feed) fail(err error) {
	for t := range f.turns {
		t.end(err)
	}
}

// awaitFeed returns once no event of the turn's can be missed unnoticed.
func (t *Turn) awaitFeed(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, recoveryPatience, errRecovering)
	defer cancel()
	for f := t.feed; ; {
		t.client.mu.Lock()
		up, connected := f.up, f.connected
		if connected {
			t.troupe, t.behind, t.held, t.queue = f.troupe, false, nil, nil
		}
		t.client.mu.Unlock()
		if connected {
			return nil
		}
		select {
		case <-up:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (f *feed) run(ctx context.Context) {
	c := f.client
	var err error
	for attempt := 1; ; attempt++ {
		err = f.connect(ctx)
		if ctx.Err() != nil || !c.owned() && final(err) {
			break
		}
		c.mu.Lock()
		if f.connected {
			f.connected, f.up, attempt = false, make(chan struct{}), 1
		}
		for t := range f.turns {
			t.miss()
			if c.mayAttempt(attempt) {
				t.emit(Event{Kind: EventReconnecting, Session: t.session, Attempt: attempt, Err: err})
			}
		}
		c.mu.Unlock()
		if !c.backOff(ctx, attempt) {
			break
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	f.fail(causeOr(c.life, fmt.Errorf("%w: %w", ErrLost, err)))
}

// connect subscribes, reconciles, and passes events on until something fails.
// When it returns, its stream is closed.
func (f *feed) connect(ctx context.Context) error {
	c, life := f.client, ctx
	ctx, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	stream, err := c.api.Open(ctx, "/api/event", readPatience)
	if err != nil {
		return public(err)
	}
	defer stream.Close()
	var helpers sync.WaitGroup
	if _, err = stream.Next(); err == nil { // The greeting proves the subscription.
		helpers.Go(func() { lose(f.pump(stream)) })
		if c.cluster && stream.Troupe {
			helpers.Go(func() { lose(probe(ctx, stream)) })
		}
		err = f.keepUp(ctx, stream.Troupe)
	}
	lose(err)
	helpers.Wait()
	if life.Err() == nil {
		stream.Shun()
	}
	return context.Cause(ctx)
}

func (f *feed) pump(stream *rest.Stream) error {
	for {
		frame, err := stream.Next()
		if err != nil {
			return err
		}
		if heard, ok := decode(frame); ok {
			f.client.mu.Lock()
			for t := range f.turns {
				t.hear(heard)
			}
			f.client.mu.Unlock()
		}
	}
}

// probe fails when a node is cut off, since its stream may then carry nothing but heartbeats.
func probe(ctx context.Context, stream *rest.Stream) error {
	for sleep(ctx, probeInterval) {
		// A proxy may not pass the route on, which says nothing about the node.
		if err := public(stream.Ready(ctx, readPatience)); err != nil && !refused(err) {
			return err
		}
	}
	return context.Cause(ctx)
}

// keepUp reconciles the turns that are behind, now and whenever there are more.
func (f *feed) keepUp(ctx context.Context, troupe bool) error {
	for {
		if err := inParallel(f.laggards(), func(t *Turn) error { return t.reconcile(ctx) }); err != nil {
			return err
		}
		f.client.mu.Lock()
		if !f.connected && ctx.Err() == nil {
			f.connected, f.troupe = true, troupe
			close(f.up)
		}
		f.client.mu.Unlock()
		select {
		case <-f.nudge:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (f *feed) laggards() (turns []*Turn) {
	f.client.mu.Lock()
	defer f.client.mu.Unlock()
	for t := range f.turns {
		if t.behind && !t.sending {
			turns = append(turns, t)
		}
	}
	return turns
}
