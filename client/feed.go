package client

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/front/rest"
)

// probeInterval is how often a node is asked whether it is still part of its cluster.
const probeInterval = 5 * time.Second

// feed is the one event stream that a client's turns share. It lives for as long
// as it has a turn, over any number of connections.
type feed struct {
	client *Client
	stop   context.CancelFunc
	// wake is raised when a turn may have fallen behind, and check when one wants a status check.
	wake, check await.Flag

	// The client's lock guards the rest.
	turns map[*Turn]bool
	// connected is true while there is a connection whose first catch-up is done.
	// up is closed when it becomes true, and replaced when it becomes false.
	connected bool
	up        chan struct{}
	troupe    bool
}

// join adds a turn to the client's feed, and starts the feed if there is none.
func (c *Client) join(t *Turn) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing || c.life.Err() != nil {
		return causeOrErr(c.life, ErrClosed)
	}
	if c.feed == nil {
		ctx, stop := context.WithCancel(c.life)
		f := &feed{
			client: c,
			stop:   stop,
			wake:   await.NewFlag(),
			check:  await.NewFlag(),
			turns:  map[*Turn]bool{},
			up:     make(chan struct{}),
		}
		c.feed = f
		c.feeds.Go(func() { f.run(ctx) })
	}
	t.feed = c.feed
	c.feed.turns[t] = true
	return nil
}

func (f *feed) leave(t *Turn) {
	delete(f.turns, t)
	if len(f.turns) == 0 {
		f.stop()
		f.client.feed = nil
	}
}

func (f *feed) fail(err error) {
	for t := range f.turns {
		t.end(err)
	}
}

// awaitStream waits for the feed's connection. From then on, the turn notices any
// event that it misses.
func (t *Turn) awaitStream(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, streamTimeout, errNoStream)
	defer cancel()
	f := t.feed
	for {
		t.client.mu.Lock()
		if f.connected {
			t.troupe = f.troupe
			// The prompt has not been sent, so nothing that happened so far concerns the turn.
			t.behind = false
			t.held = nil
			t.queue = nil
			t.client.mu.Unlock()
			return nil
		}
		up := f.up
		t.client.mu.Unlock()
		select {
		case <-up:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// run reconnects until the feed stops or has no attempts left. Then it ends the turns that remain.
func (f *feed) run(ctx context.Context) {
	c := f.client
	var err error
	for attempt := 1; ; attempt++ {
		err = f.connect(ctx)
		if ctx.Err() != nil {
			break
		}
		if !c.owned() && permanent(err) {
			break
		}
		c.mu.Lock()
		if f.connected {
			f.connected = false
			f.up = make(chan struct{})
			attempt = 1
		}
		for t := range f.turns {
			t.markGap()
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
	f.fail(causeOrErr(c.life, fmt.Errorf("%w: %w", ErrLost, err)))
}

// connect subscribes, catches the turns up, and passes events on until something
// fails. When it returns, its stream is closed.
func (f *feed) connect(feedCtx context.Context) error {
	c := f.client
	ctx, disconnect := context.WithCancelCause(feedCtx)
	defer disconnect(nil)
	stream, err := c.api.Open(ctx, "/api/event", readTimeout)
	if err != nil {
		return publicError(err)
	}
	defer stream.Close()
	var workers sync.WaitGroup
	_, err = stream.Next() // The first event proves that the subscription is active.
	if err == nil {
		workers.Go(func() { disconnect(f.pump(stream)) })
		workers.Go(func() { f.watch(ctx) })
		if c.cluster && stream.Troupe {
			workers.Go(func() { disconnect(probe(ctx, stream)) })
		}
		err = f.reconcileTurns(ctx, stream.Troupe)
	}
	disconnect(err)
	workers.Wait()
	if feedCtx.Err() == nil {
		stream.SkipNode()
	}
	return context.Cause(ctx)
}

// pump passes the stream's events to every turn.
func (f *feed) pump(stream *rest.Stream) error {
	for {
		frame, err := stream.Next()
		if err != nil {
			return err
		}
		if e, ok := decode(frame); ok {
			f.client.mu.Lock()
			for t := range f.turns {
				t.receive(e)
			}
			f.client.mu.Unlock()
		}
	}
}

// probe fails when a node is cut off, since its stream may then carry nothing but heartbeats.
func probe(ctx context.Context, stream *rest.Stream) error {
	for await.Sleep(ctx, probeInterval) {
		// A proxy may not pass the route on, which says nothing about the node.
		if err := publicError(stream.Ready(ctx, readTimeout)); err != nil && !refused(err) {
			return err
		}
	}
	return context.Cause(ctx)
}

// reconcileTurns catches up the turns that are behind, now and whenever another falls behind.
func (f *feed) reconcileTurns(ctx context.Context, troupe bool) error {
	for {
		if err := inParallel(f.turnsBehind(), func(t *Turn) error { return t.reconcile(ctx) }); err != nil {
			return err
		}
		f.client.mu.Lock()
		if !f.connected && ctx.Err() == nil {
			f.connected = true
			f.troupe = troupe
			close(f.up)
		}
		f.client.mu.Unlock()
		select {
		case <-f.wake:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (f *feed) turnsBehind() (turns []*Turn) {
	f.client.mu.Lock()
	defer f.client.mu.Unlock()
	for t := range f.turns {
		if t.behind && !t.sending {
			turns = append(turns, t)
		}
	}
	return turns
}
