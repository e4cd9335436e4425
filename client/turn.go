package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"time"
)

const (
	stopPatience = 10 * time.Second
	// maxBacklog bounds the events that wait: for a turn's caller, for the end of a
	// recovery, or in what a recovery has read.
	maxBacklog = 1 << 16
	// maxJoined is the size up to which pieces of text that wait for the caller are joined.
	maxJoined = 4 << 10
)

var (
	errNoAnswer = fmt.Errorf("the server did not answer in %v", stopPatience)
	errBacklog  = fmt.Errorf("%w: the turn is more than %d events behind", ErrLost, maxBacklog)
	errSuccess  = errors.New("the turn succeeded")
)

// Turn is the work that one prompt causes, from its delivery until the session
// rests or goes on to another's prompt. Its methods are safe for concurrent use.
type Turn struct {
	client  *Client
	feed    *feed
	session string
	// life ends with the turn, and its cause is the outcome.
	life   context.Context
	finish context.CancelCauseFunc
	// news holds a token whenever the queue may have grown.
	news chan struct{}

	// The client's lock guards the rest.
	queue []Event
	// sent says that the prompt may have reached the server.
	sent bool
	gap
	progress
}

// PromptID returns the id of the turn's prompt, which is also that of its message.
// For a command on OpenCode, it is empty until the server has announced it.
func (t *Turn) PromptID() string {
	t.client.mu.Lock()
	defer t.client.mu.Unlock()
	return t.prompt
}

// Events yields the events that no loop has had yet, until the turn ends. If the
// turn did not succeed, the last value is an error: a [*session.Failure], one of
// this package's Err values, or an [*Error].
//
// If ctx ends first, the error is its cause. Neither that nor leaving the loop
// affects the turn, and another loop goes on where this one stopped.
func (t *Turn) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for {
			e, err := t.next(ctx)
			if errors.Is(err, errSuccess) || !yield(e, err) || err != nil {
				return
			}
		}
	}
}

func (t *Turn) next(ctx context.Context) (Event, error) {
	for ctx.Err() == nil {
		if e, ok, err := t.pop(); ok || err != nil {
			return e, err
		}
		select {
		case <-t.news:
		case <-t.life.Done():
		case <-ctx.Done():
		}
	}
	return Event{}, context.Cause(ctx)
}

func (t *Turn) pop() (e Event, ok bool, err error) {
	t.client.mu.Lock()
	defer t.client.mu.Unlock()
	if len(t.queue) == 0 {
		return e, false, context.Cause(t.life)
	}
	e, t.queue[0] = t.queue[0], Event{}
	t.queue = t.queue[1:]
	return e, true, nil
}

// Stop interrupts the turn's session, and discards the prompt if it is still
// pending. When it returns, which takes at most 10 s, the turn has ended. It does
// nothing to a turn that had ended before.
//
// An error means that the work may go on. The client then sends that session no
// prompt while it is busy, until a [Client.Interrupt] succeeds.
func (t *Turn) Stop(ctx context.Context) error {
	if t.over() {
		return nil
	}
	c := t.client
	ctx, cancel := context.WithTimeoutCause(ctx, stopPatience, errNoAnswer)
	defer cancel()
	c.mu.Lock()
	prompt, delivered := t.prompt, t.delivered
	c.mu.Unlock()

	_, err := c.Interrupt(ctx, t.session, InterruptOptions{})
	if err == nil && !delivered && prompt != "" {
		// Otherwise it is only parked. The server refuses if it was delivered after all.
		if err = c.call(ctx, http.MethodDelete, sessionPath(t.session)+"/inbox/"+url.PathEscape(prompt), nil, nil); refused(err) && ctx.Err() == nil {
			err = nil
		}
	}
	c.mu.Lock()
	listening := err == nil && t.delivered && !t.behind
	c.mu.Unlock()
	if listening { // The results of the calls that were cut short are on their way.
		select {
		case <-t.life.Done():
		case <-ctx.Done():
		}
	}
	if notFound(err) && ctx.Err() == nil {
		err = nil
	}
	if err != nil {
		c.markUnsettled(t.session, fmt.Errorf("its last turn was not seen to stop: %w", err))
	}
	t.abandon(ErrInterrupted)
	return err
}

// Detach stops following the turn, which goes on in the server. Its events end with [ErrClosed].
func (t *Turn) Detach() { t.abandon(ErrClosed) }

func (t *Turn) abandon(outcome error) {
	t.client.mu.Lock()
	defer t.client.mu.Unlock()
	t.end(outcome)
}

func (t *Turn) over() bool { return t.life.Err() != nil }

// end gives the turn its outcome, unless it has one. Like all the methods that
// change a turn, it needs the client's lock.
func (t *Turn) end(outcome error) {
	if !t.over() {
		t.finish(outcome)
		t.held = nil
		t.feed.leave(t)
	}
}

func (t *Turn) emit(e Event) {
	switch n := len(t.queue); {
	case t.over():
	case n > 0 && continues(t.queue[n-1], e):
		t.queue[n-1].Text += e.Text
	case n == maxBacklog:
		t.end(errBacklog)
	default:
		t.queue = append(t.queue, e)
		raise(t.news)
	}
}

func continues(last, e Event) bool {
	return (e.Kind == EventText || e.Kind == EventReasoning) && len(last.Text) < maxJoined &&
		last.Kind == e.Kind && last.Session == e.Session && last.Message == e.Message && last.Part == e.Part
}

func raise(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
