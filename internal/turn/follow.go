package turn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/protocol"
	"github.com/troupe/troupe/internal/remote"
)

// maxAncestors bounds the search for the root of a session that asks something.
const maxAncestors = 64

// follower picks one prompt's turn out of a server's events.
type follower struct {
	client          *remote.Client
	out             *printer
	session, prompt string
	look            string
	// family says, of each session that is known, whether it is this one or a
	// descendant, whose requests are the turn's.
	family map[string]bool
	asker

	// admitted and delivered say how far the prompt has come, and answered that
	// the model's latest step asked for no tool.
	admitted, delivered, answered bool
	// draft is the text of the attempt under way, which a retry takes back.
	draft strings.Builder
	calls map[callKey]entry
	// setback is why the latest step failed. That ends the turn only if the
	// execution ends too: after an overflow, for one, the step is repeated.
	setback string
	// notes holds the inbox's synthetic items, such as a subagent's result.
	notes map[string]bool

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
		calls:  map[callKey]entry{},
		notes:  map[string]bool{},
	}
}

func (f *follower) print(e entry) {
	e.Session = cmp.Or(e.Session, f.session)
	e.nested = e.Session != f.session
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
		switch id := data[protocol.SessionRef](e).SessionID; {
		case id == f.session:
			return f.progress(ctx, e)
		case f.family[id] && f.delivered:
			f.call(id, e)
		}
	}
	return nil
}

// related reports whether a session is the turn's own or a descendant of it. A
// subagent may be older than the event stream, so the server is asked.
func (f *follower) related(ctx context.Context, id string) (bool, error) {
	ancestor := id
	for range maxAncestors {
		if ours, known := f.family[ancestor]; known || ancestor == "" {
			f.family[id] = ours
			return ours, nil
		}
		s, err := f.client.Session(ctx, ancestor)
		if err != nil && !remote.HasStatus(err, http.StatusNotFound) {
			return false, err
		}
		ancestor = s.ParentID
	}
	return false, nil
}

// progress follows the prompt from the inbox to the end of its turn.
func (f *follower) progress(ctx context.Context, e protocol.Event) error {
	item := func() string { return data[protocol.InboxData](e).InboxID }
	ours := func() bool { return item() == f.prompt }
	switch e.Type {
	case protocol.EventEnqueued:
		switch kind := gjson.GetBytes(e.Data, "item.type").Str; {
		case kind == string(session.SyntheticMessage):
			f.notes[item()] = true
		case kind == string(session.UserMessage) && f.prompt == "": // a command's
			f.prompt = item()
		}
		f.admitted = f.admitted || ours()
	case protocol.EventDelivered:
		if f.answered && !f.notes[item()] { // The execution goes on, but with another's prompt.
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
