package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/troupe/troupe/internal/base/await"
)

const (
	stopTimeout = 10 * time.Second
	// maxBacklog bounds each of a turn's buffers: the events that its caller has not
	// read, the live events held during a catch-up, and the events of one catch-up.
	maxBacklog = 1 << 16
	// maxJoined is the size up to which unread pieces of text are merged into one event.
	maxJoined = 4 << 10
)

var (
	errNoAnswer = fmt.Errorf("the server did not answer in %v", stopTimeout)
	errBacklog  = fmt.Errorf("%w: the turn is more than %d events behind", ErrLost, maxBacklog)
	// errSuccess is the outcome of a turn that succeeded. Callers never see it.
	errSuccess = errors.New("the turn succeeded")
)

// Turn is the work that one prompt causes, from its delivery until the session is
// idle or moves on to another prompt. Its methods are safe for concurrent use.
type Turn struct {
	client  *Client
	feed    *feed
	session string
	// waitForSubagents is the option of that name.
	waitForSubagents bool
	span             span
	// life ends with the turn, and its cause is the outcome.
	life   context.Context
	finish context.CancelCauseFunc
	// queued is raised when there may be something new for the caller.
	queued await.Flag

	// The client's lock guards the rest.
	queue []Event
	// sent is true once the prompt may have reached the server.
	sent bool
	catchUpState
	progress
	watchState
}

func (c *Client) newTurn(id string) *Turn {
	t := &Turn{
		client:       c,
		session:      id,
		queued:       await.NewFlag(),
		catchUpState: catchUpState{sending: true},
		progress:     newProgress(id),
	}
	t.life, t.finish = context.WithCancelCause(context.Background())
	return t
}

// PromptID returns the id of the turn's prompt, which is also the id of its message.
// For a command on OpenCode, it is empty until the server has announced it.
func (t *Turn) PromptID() string {
	t.client.mu.Lock()
	defer t.client.mu.Unlock()
	return t.prompt
}

// Events yields the turn's unread events until the turn ends. If the turn did not
// succeed, the last value is an error: a [*session.Failure], one of this package's
// Err values, or an [*Error].
//
// Three things end the loop but not the turn: a break, the end of ctx, which yields
// its cause, and a [*BlockedError]. Call Events again to go on where the loop stopped.
func (t *Turn) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for {
			e, err := t.next(ctx)
			if errors.Is(err, errSuccess) {
				return
			}
			more := yield(e, err)
			if !more || err != nil {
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
		case <-t.queued:
		case <-t.life.Done():
		case <-ctx.Done():
		}
	}
	return Event{}, context.Cause(ctx)
}

// pop takes the next event. If there is none, its error says why none is coming:
// the turn has ended, or is newly blocked.
func (t *Turn) pop() (e Event, ok bool, err error) {
	t.client.mu.Lock()
	defer t.client.mu.Unlock()
	switch {
	case len(t.queue) > 0:
		e = t.queue[0]
		t.queue[0] = Event{}
		t.queue = t.queue[1:]
		return e, true, nil
	case t.ended():
		return e, false, context.Cause(t.life)
	}
	return e, false, t.takeBlocked()
}

// Stop interrupts the turn's session, and discards the prompt if it is still
// pending. If the turn waits for subagents, Stop also ends the session's background
// work. When it returns, which takes at most 10 s, the turn has ended. It does
// nothing to a turn that has already ended.
//
// After an error the work may still be running. The client then refuses to prompt
// that session while it is busy, until a [Client.Interrupt] succeeds.
func (t *Turn) Stop(ctx context.Context) error {
	if t.ended() {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, stopTimeout, errNoAnswer)
	defer cancel()

	err := t.interrupt(ctx)
	if err == nil {
		t.awaitLastEvents(ctx)
	}
	if notFound(err) && ctx.Err() == nil {
		err = nil // The session is gone, and its work with it.
	}
	if err != nil {
		t.client.setUntracked(t.session, fmt.Errorf("its last turn may not have stopped: %w", err))
	}
	t.lockAndEnd(ErrInterrupted)
	return err
}

// interrupt stops the turn's work on the server.
func (t *Turn) interrupt(ctx context.Context) error {
	c := t.client
	c.mu.Lock()
	prompt := t.prompt
	delivered := t.delivered
	c.mu.Unlock()

	if _, err := c.Interrupt(ctx, t.session, InterruptOptions{All: t.waitForSubagents}); err != nil {
		return err
	}
	if delivered || prompt == "" {
		return nil
	}
	// An interrupt only parks a pending prompt, so take it out of the inbox.
	err := c.call(ctx, http.MethodDelete, sessionPath(t.session)+"/inbox/"+url.PathEscape(prompt), nil, nil)
	if refused(err) && ctx.Err() == nil {
		return nil // It was delivered in the meantime.
	}
	return err
}

// awaitLastEvents waits for the results of the interrupted calls, if the live stream
// is sure to bring them and the end of the execution.
func (t *Turn) awaitLastEvents(ctx context.Context) {
	t.client.mu.Lock()
	coming := t.delivered && !t.behind && !t.awaitingSubagents
	t.client.mu.Unlock()
	if coming {
		select {
		case <-t.life.Done():
		case <-ctx.Done():
		}
	}
}

// Detach stops following the turn, which goes on in the server. Its events end with [ErrClosed].
func (t *Turn) Detach() { t.lockAndEnd(ErrClosed) }

func (t *Turn) lockAndEnd(outcome error) {
	t.client.mu.Lock()
	defer t.client.mu.Unlock()
	t.end(outcome)
}

func (t *Turn) ended() bool { return t.life.Err() != nil }

// end sets the turn's outcome, unless it has one. Like every method that changes a
// turn, it needs the client's lock.
func (t *Turn) end(outcome error) {
	if t.ended() {
		return
	}
	t.finish(outcome)
	t.held = nil
	t.feed.leave(t)
}

// emit queues an event for the caller.
func (t *Turn) emit(e Event) {
	if t.ended() {
		return
	}
	t.noteActivity()
	switch n := len(t.queue); {
	case n > 0 && continues(t.queue[n-1], e):
		t.queue[n-1].Text += e.Text
	case e.Kind == EventOutput && n >= maxQueuedOutputs:
		// The caller is behind. The next output's offset shows the gap.
	case n == maxBacklog:
		t.end(errBacklog)
	default:
		t.queue = append(t.queue, e)
		t.queued.Raise()
	}
}

// continues reports whether e is more of the text in last, and may be merged into it.
func continues(last, e Event) bool {
	if e.Kind != EventText && e.Kind != EventReasoning {
		return false
	}
	samePart := last.Kind == e.Kind && last.Session == e.Session && last.Message == e.Message && last.Part == e.Part
	return samePart && len(last.Text) < maxJoined
}
