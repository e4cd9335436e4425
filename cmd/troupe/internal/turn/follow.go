package turn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
)

var errBlocked = errors.New("the turn is not over: it is waiting for someone to act")

// follower shows a turn's events, and answers its requests.
type follower struct {
	client    *client.Client
	out       *printer
	session   string
	hostFlags []string
	// waitForSubagents makes background subagents part of the turn, so a cancel stops them too.
	waitForSubagents bool
	// hostEnds is set for a task, which the host ends if its turn is blocked.
	hostEnds bool
	asker

	// draft is the text of the current attempt, which a retry takes back. part is the
	// number of its last part.
	draft strings.Builder
	part  int
	// begun is the text of the steps before it that the output limit has cut off.
	begun string
	// said is the last text that was made final.
	said string

	// outcome is set once the turn is known to be over.
	outcome session.Outcome
	failure *session.Failure
	result  json.RawMessage
	receipt *session.Receipt
	// blocked is set if the turn is left waiting for someone to act.
	blocked bool
}

func newFollower(c *client.Client, o Options, id string) *follower {
	return &follower{
		client:           c,
		out:              &printer{stdout: o.Stdout, stderr: o.Stderr, style: o.Style, json: o.JSON, live: o.Live, onlyResult: o.Schema != nil},
		session:          id,
		hostFlags:        o.HostFlags,
		waitForSubagents: o.WaitForSubagents,
		asker:            asker{auto: o.Auto, shared: o.Share != nil || o.Watch, keyboard: newKeyboard(o.Keyboard)},
	}
}

func (f *follower) print(e entry) {
	e.Session = cmp.Or(e.Session, f.session)
	e.nested = e.Session != f.session
	f.out.print(e)
}

// update is one value from a turn's iterator.
type update struct {
	event client.Event
	err   error
}

// forward sends a turn's events and errors to updates, and closes it when the turn
// or ctx ends. It keeps going after a [*client.BlockedError].
func forward(ctx context.Context, t *client.Turn, updates chan<- update) {
	defer close(updates)
	for blocked := true; blocked; {
		blocked = false
		for event, err := range t.Events(ctx) {
			select {
			case updates <- update{event, err}:
			case <-ctx.Done():
				return
			}
			_, blocked = errors.AsType[*client.BlockedError](err)
		}
	}
}

// follow shows the turn until it ends, or stop does.
func (f *follower) follow(ctx, stop context.Context, t *client.Turn) error {
	err := f.pump(ctx, stop, t)
	switch {
	case stop.Err() != nil && err != nil:
		return f.cancel(ctx, context.Cause(stop))
	case f.out.err != nil: // Nobody reads the answer any more.
		return f.cancel(ctx, f.out.err)
	}
	return f.finishWith(err)
}

// pump shows the turn's events. It returns the turn's error, or why it has stopped before the turn's end.
func (f *follower) pump(ctx, stop context.Context, t *client.Turn) error {
	forwarding, stopForwarding := context.WithCancel(context.WithoutCancel(ctx))
	defer stopForwarding()
	updates := make(chan update)
	go forward(forwarding, t, updates)
	for {
		var err error
		select {
		case u, open := <-updates:
			blocked, isBlocked := errors.AsType[*client.BlockedError](u.err)
			switch {
			case isBlocked:
				err = f.handleBlocked(blocked)
			case u.err != nil || !open:
				return u.err
			default:
				err = f.handle(stop, u.event)
			}
		case line, ok := <-f.keyboard.line:
			err = f.handleLine(stop, line, ok)
		case <-stop.Done():
		}
		switch {
		case stop.Err() != nil:
			return context.Cause(stop)
		case err != nil:
			return err
		case f.out.err != nil:
			return f.out.err
		}
	}
}

// handleBlocked says why the turn cannot go on. With a person at the terminal, the run
// waits for them to remove the cause. Otherwise it ends, and leaves the turn waiting.
func (f *follower) handleBlocked(blocked *client.BlockedError) error {
	f.print(entry{Type: pausedEntry, Paused: blocked.Status.Paused, Text: blocked.Error()})
	if f.keyboard.present() || f.hostEnds {
		return nil
	}
	return errBlocked
}

// finishWith sets the outcome that err stands for, and returns the error to show.
func (f *follower) finishWith(err error) error {
	switch failure, failed := errors.AsType[*session.Failure](err); {
	case err == nil:
		f.outcome = session.Succeeded
		return nil
	case failed:
		f.outcome = session.Failed
		f.failure = failure
		return fmt.Errorf("the turn failed (%s): %w", failure.Type, failure)
	case errors.Is(err, errBlocked):
		f.blocked = true
		return fmt.Errorf("%w. %s", err, f.hint())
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
	own := e.Session == f.session
	var cause string
	if e.Err != nil {
		cause = e.Err.Error()
	}
	switch e.Kind {
	case client.EventAsked:
		return f.ask(ctx, e.Request)
	case client.EventSettled:
		f.dropDialog(e.Request.ID)
	case client.EventCall:
		if own {
			f.flush()
		}
		f.print(entry{Type: callEntry, Session: e.Session, Call: e.Call, Tool: e.Tool, Input: e.Input})
	case client.EventOutput:
		f.print(entry{
			Type:    outputEntry,
			Session: e.Session,
			Call:    e.Call,
			Tool:    e.Tool,
			Input:   e.Input,
			Text:    e.Text,
			Offset:  e.Offset,
		})
	case client.EventResult:
		f.print(entry{
			Type:     resultEntry,
			Session:  e.Session,
			Call:     e.Call,
			Tool:     e.Tool,
			Input:    e.Input,
			Output:   e.Text,
			Metadata: e.Metadata,
			Error:    cause,
		})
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
		if !e.Cut {
			f.flush()
			break
		}
		f.begun += f.draft.String()
		f.draft.Reset()
	case client.EventRetry:
		f.draft.Reset()
		f.print(entry{Type: retryEntry, Attempt: e.Attempt, At: session.Millis(e.At.UnixMilli()), Error: cause})
	case client.EventDiscarded:
		f.draft.Reset()
		f.print(entry{Type: discardedEntry, Error: cause})
	case client.EventNote:
		f.print(entry{Type: noteEntry, Text: e.Text})
	case client.EventCompacted:
		f.print(entry{Type: compactionEntry, Error: cause})
	}
}

// flush makes the draft final.
func (f *follower) flush() {
	text := f.begun + f.draft.String()
	f.begun = ""
	f.draft.Reset()
	if text != "" {
		f.said = text
		f.print(entry{Type: textEntry, Text: text})
	}
}
