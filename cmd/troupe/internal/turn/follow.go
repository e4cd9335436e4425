package turn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
)

// follower shows a turn's events, and settles its requests.
type follower struct {
	client        *client.Client
	out           *printer
	session, look string
	asker

	// draft is the text of the attempt under way, which a retry takes back, and
	// part the number of its last part.
	draft strings.Builder
	part  int

	// paused is the pause that has been told of.
	paused *session.Paused
	// outcome is set once the turn is known to be over.
	outcome session.Outcome
	receipt *session.Receipt
}

func newFollower(c *client.Client, o Options, id string) *follower {
	return &follower{
		client: c, session: id, look: o.Look,
		out:   &printer{stdout: o.Stdout, stderr: o.Stderr, style: o.Style, json: o.JSON, live: o.Live},
		asker: asker{auto: o.Auto, shared: o.Share != nil, keyboard: newKeyboard(o.Keyboard)},
	}
}

func (f *follower) print(e entry) {
	e.Session = cmp.Or(e.Session, f.session)
	e.nested = e.Session != f.session
	f.out.print(e)
}

func (f *follower) follow(ctx, stop context.Context, t *client.Turn) error {
	listening, leave := context.WithCancel(context.WithoutCancel(ctx))
	defer leave()
	events, ended := make(chan client.Event), make(chan error, 1)
	go func() {
		defer close(ended)
		for event, err := range t.Events(listening) {
			if err != nil {
				ended <- err
				return
			}
			select {
			case events <- event:
			case <-listening.Done():
			}
		}
	}()
	active, statuses := make(chan struct{}, 1), make(chan session.Status)
	go f.watchPauses(listening, active, statuses)
	for {
		var err error
		select {
		case status := <-statuses:
			err = f.notePause(status)
		case event := <-events:
			if len(active) == 0 {
				active <- struct{}{}
			}
			err = f.handle(stop, event)
		case line, ok := <-f.keyboard.line:
			err = f.typed(stop, line, ok)
		case <-stop.Done():
		case err := <-ended:
			return f.conclude(err)
		}
		switch {
		case stop.Err() != nil:
			return f.cancel(ctx, context.Cause(stop))
		case err != nil:
			return f.conclude(err)
		case f.out.err != nil: // Nobody reads the answer any more.
			return f.cancel(ctx, f.out.err)
		}
	}
}

// conclude sets the outcome that err stands for, and returns the words for it.
func (f *follower) conclude(err error) error {
	switch failure, failed := errors.AsType[*session.Failure](err); {
	case err == nil:
		f.outcome = session.Succeeded
		return nil
	case failed:
		f.outcome = session.Failed
		return fmt.Errorf("the turn failed (%s): %w", failure.Type, failure)
	case errors.Is(err, errPaused):
		return fmt.Errorf("%w: it goes on when its budget has room. %s", err, f.hint())
	case errors.Is(err, client.ErrDeleted):
		f.outcome = session.Interrupted
		return err
	case errors.Is(err, client.ErrInterrupted):
		f.outcome = session.Interrupted
		return fmt.Errorf("%w. %s", err, f.hint())
	}
	return fmt.Errorf("%w\nThe turn may go on. %s", err, f.hint())
}

func (f *follower) handle(ctx context.Context, e client.Event) error {
	own, cause := e.Session == f.session, ""
	if e.Err != nil {
		cause = e.Err.Error()
	}
	switch e.Kind {
	case client.EventAsked:
		return f.ask(ctx, e.Request)
	case client.EventSettled:
		f.settled(e.Request.ID)
	case client.EventCall:
		if own {
			f.flush()
		}
		f.print(entry{Type: callEntry, Session: e.Session, Call: e.Call, Tool: e.Tool, Input: e.Input})
	case client.EventResult:
		f.print(entry{Type: resultEntry, Session: e.Session, Call: e.Call, Tool: e.Tool, Input: e.Input, Output: e.Text, Metadata: e.Metadata, Error: cause})
	case client.EventReconnecting:
		f.print(entry{Type: reconnectingEntry, Attempt: e.Attempt, Error: cause})
	case client.EventSkipped:
		f.print(entry{Type: skippedEntry, Error: cause})
	default:
		if own { // Of a subagent, only the calls are shown.
			f.step(e, cause)
		}
	}
	return nil
}

// step shows the model's text, and what the host does between steps.
func (f *follower) step(e client.Event, cause string) {
	switch e.Kind {
	case client.EventText:
		if f.draft.Len() > 0 && e.Part != f.part {
			e.Text = "\n" + e.Text
		}
		f.part = e.Part
		f.draft.WriteString(e.Text)
		f.print(entry{Type: deltaEntry, Text: e.Text})
	case client.EventStreamed:
		f.flush()
	case client.EventRetry:
		f.draft.Reset()
		f.print(entry{Type: retryEntry, Attempt: e.Attempt, At: session.Millis(e.At.UnixMilli()), Error: cause})
	case client.EventDiscarded:
		f.draft.Reset()
		f.print(entry{Type: discardedEntry, Error: cause})
	case client.EventCompacted:
		f.print(entry{Type: compactionEntry, Error: cause})
	}
}

// flush makes the draft final.
func (f *follower) flush() {
	if f.draft.Len() > 0 {
		f.print(entry{Type: textEntry, Text: f.draft.String()})
		f.draft.Reset()
	}
}
