package turn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/protocol"
	"github.com/troupe/troupe/internal/remote"
)

// follower picks one prompt's turn out of a server's events.
type follower struct {
	client          *remote.Client
	out             *printer
	session, prompt string
	look            string
	// family holds the session and its descendants, whose requests are the turn's.
	family map[string]bool
	asker

	// admitted and delivered say how far the prompt has come, and answered that
	// the model's latest step asked for no tool.
	admitted, delivered, answered bool
	// draft is the text of the attempt under way, which a retry takes back.
	draft strings.Builder
	calls map[string]entry

	// outcome is set once the turn is known to be over.
	outcome session.Outcome
	receipt *session.Receipt
}

func newFollower(client *remote.Client, o Options, id, prompt string) *follower {
	return &follower{
		client: client, session: id, prompt: prompt, look: o.Look,
		out:    &printer{stdout: o.Stdout, stderr: o.Stderr, style: o.Style, json: o.JSON, live: o.Live},
		family: map[string]bool{id: true},
		asker:  asker{auto: o.Auto, keyboard: newKeyboard(o.Keyboard), seen: map[string]bool{}},
		calls:  map[string]entry{},
	}
}

func (f *follower) print(e entry) {
	e.Session = f.session
	f.out.print(e)
}

func (f *follower) follow(ctx, stop context.Context, stream *remote.Stream[protocol.Event]) error {
	events, lost, done := make(chan protocol.Event), make(chan error, 1), make(chan struct{})
	defer close(done)
	go func() {
		for {
			event, err := stream.Next()
			if err != nil {
				lost <- err
				return
			}
			select {
			case events <- event:
			case <-done:
				return
			}
		}
	}()
	for f.outcome == "" {
		var err error
		select {
		case event := <-events:
			err = f.handle(ctx, event)
		case line, ok := <-f.keyboard.line:
			err = f.typed(ctx, line, ok)
		case <-stop.Done():
			return f.cancel(ctx, context.Cause(stop))
		case err = <-lost:
			if errors.Is(err, io.EOF) {
				err = errors.New("the server closed it")
			}
			err = fmt.Errorf("the event stream was lost: %w", err)
		}
		switch {
		case f.outcome != "":
			return err
		case err != nil:
			return fmt.Errorf("%w\nThe turn may go on. %s", err, f.hint())
		case f.out.err != nil: // Nobody reads the answer any more.
			return f.cancel(ctx, f.out.err)
		}
	}
	return nil
}

// data decodes as much of an event as it can: the type and the session alone
// must be enough to end a turn.
func data[T any](e protocol.Event) (d T) {
	_ = json.Unmarshal(e.Data, &d)
	return d
}

func (f *follower) handle(ctx context.Context, e protocol.Event) error {
	switch e.Type {
	case protocol.EventCreated:
		if d := data[protocol.CreatedData](e); f.family[d.ParentID] {
			f.family[d.SessionID] = true
		}
	case protocol.EventPermissionAsked:
		return f.ask(ctx, remote.FromPermission(data[protocol.Permission](e)))
	case protocol.EventFormCreated:
		return f.ask(ctx, remote.FromForm(data[protocol.FormCreatedData](e).Form))
	case protocol.EventPermissionReplied:
		f.settled(data[protocol.PermissionRepliedData](e).RequestID)
	case protocol.EventFormReplied, protocol.EventFormCancelled:
		f.settled(data[protocol.FormSettledData](e).ID)
	default:
		if data[protocol.SessionRef](e).SessionID == f.session {
			return f.progress(ctx, e)
		}
	}
	return nil
}

// progress follows the prompt from the inbox to the end of its turn.
func (f *follower) progress(ctx context.Context, e protocol.Event) error {
	ours := func() bool { return data[protocol.InboxData](e).InboxID == f.prompt }
	switch e.Type {
	case protocol.EventEnqueued:
		f.admitted = f.admitted || ours()
	case protocol.EventDelivered:
		if f.answered { // The execution goes on, but with another's prompt.
			f.outcome = session.Succeeded
		}
		f.delivered = f.delivered || ours()
	case protocol.EventItemCancelled:
		if ours() {
			f.outcome = session.Interrupted
			return errors.New("the prompt was dropped from the inbox")
		}
	case protocol.EventDeleted:
		f.outcome = session.Interrupted
		return errors.New("the session was deleted")
	case protocol.EventExecutionSucceeded:
		if f.delivered {
			f.outcome = session.Succeeded
		}
	case protocol.EventExecutionFailed, protocol.EventExecutionInterrupted:
		return f.cutShort(ctx, e)
	default:
		if f.delivered {
			f.step(e)
		}
	}
	return nil
}

// cutShort ends the turn, unless the execution that ended was an earlier one.
func (f *follower) cutShort(ctx context.Context, e protocol.Event) error {
	if !f.admitted {
		return nil
	}
	if !f.delivered {
		inbox, err := f.client.Inbox(ctx, f.session)
		if err != nil && !remote.HasStatus(err, http.StatusNotFound) {
			return err
		}
		if err == nil && !slices.ContainsFunc(inbox, func(it session.Item) bool { return it.ID == f.prompt && !it.WakePending }) {
			return nil
		}
	}
	if e.Type == protocol.EventExecutionInterrupted {
		f.outcome = session.Interrupted
		return fmt.Errorf("the turn was interrupted. %s", f.hint())
	}
	f.outcome = session.Failed
	if failure := data[protocol.ExecutionData](e).Error; failure != nil {
		return fmt.Errorf("the turn failed (%s): %s", failure.Type, failure.Message)
	}
	return fmt.Errorf("the turn failed. %s", f.hint())
}

// step shows the model's text and its calls.
func (f *follower) step(e protocol.Event) {
	switch e.Type {
	case protocol.EventStepStarted:
		f.answered = false
		f.draft.Reset()
	case protocol.EventTextStarted:
		if f.draft.Len() > 0 {
			f.delta("\n")
		}
	case protocol.EventTextDelta:
		f.delta(data[protocol.DeltaData](e).Delta)
	case protocol.EventRetry:
		d := data[protocol.RetryData](e)
		f.draft.Reset()
		f.print(entry{Type: retryEntry, Attempt: d.Attempt, At: d.At, Error: message(d.Error)})
	case protocol.EventStepStreamed:
		f.flush()
	case protocol.EventStepEnded:
		f.flush()
		f.answered = len(f.calls) == 0
		clear(f.calls)
	case protocol.EventToolInputStarted:
		d := data[protocol.ToolStartedData](e)
		f.calls[d.ID] = entry{Type: callEntry, Call: d.ID, Tool: d.Name}
	case protocol.EventToolCalled:
		d := data[protocol.ToolData](e)
		call := f.calls[d.ID]
		call.Type, call.Input = callEntry, d.Input
		f.calls[d.ID] = call
		f.flush()
		f.print(call)
	case protocol.EventToolSuccess, protocol.EventToolFailed:
		d := data[protocol.ToolData](e)
		result := f.calls[d.ID]
		result.Type, result.Metadata, result.Error = resultEntry, d.Metadata, message(d.Error)
		blocks := make([]string, len(d.Content))
		for i, block := range d.Content {
			blocks[i] = block.Text
		}
		result.Output = strings.Join(blocks, "\n")
		f.print(result)
	}
}

func (f *follower) delta(text string) {
	f.draft.WriteString(text)
	f.print(entry{Type: deltaEntry, Text: text})
}

// flush makes the draft final.
func (f *follower) flush() {
	if f.draft.Len() > 0 {
		f.print(entry{Type: textEntry, Text: f.draft.String()})
		f.draft.Reset()
	}
}

func message(f *protocol.Failure) string {
	if f == nil {
		return ""
	}
	return f.Message
}
