package actors

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/session"
)

// chat is a session of a world. Its methods fail the test on an error.
type chat struct {
	w  *world
	id string
}

func (w *world) chat() chat { w.t.Helper(); return w.create(NewSession{}) }

func (w *world) create(n NewSession) chat {
	w.t.Helper()
	if n.Directory == "" {
		n.Directory = w.dir
	}
	info, err := w.Create(w.ctx, n)
	must(w.t, err)
	return chat{w, info.ID}
}

func (c chat) send(p Prompt) (session.Item, error) { return c.w.Prompt(c.w.ctx, c.id, p) }

func (c chat) prompt(text string) chat {
	c.w.t.Helper()
	must(c.w.t, errOf(c.send(Prompt{Text: text})))
	return c
}

func (c chat) wait() chat {
	c.w.t.Helper()
	must(c.w.t, c.w.Wait(c.w.ctx, c.id))
	return c
}

func (c chat) turn(text string) chat { c.w.t.Helper(); return c.prompt(text).wait() }

func (c chat) interrupt(how Interrupt) bool {
	c.w.t.Helper()
	interrupted, err := c.w.Interrupt(c.w.ctx, c.id, how)
	must(c.w.t, err)
	return interrupted
}

func (c chat) resume() chat {
	c.w.t.Helper()
	must(c.w.t, errOf(c.w.Resume(c.w.ctx, c.id, false)))
	return c
}

func (c chat) status() session.Status {
	c.w.t.Helper()
	status, err := c.w.Status(c.w.ctx, c.id)
	must(c.w.t, err)
	return status
}

// until waits for a state.
func (c chat) until(state session.State) (status session.Status) {
	c.w.t.Helper()
	c.w.eventually("the state "+string(state), func() bool {
		status = c.status()
		return status.State == state
	})
	return status
}

// untilSaid waits until the transcript ends with a line.
func (c chat) untilSaid(line string) {
	c.w.t.Helper()
	c.w.eventually(line, func() bool {
		lines := c.transcript()
		return len(lines) > 0 && lines[len(lines)-1] == line
	})
}

// asked waits for a request to a person.
func (c chat) asked() session.Request { c.w.t.Helper(); return c.until(session.Waiting).Requests[0] }

func (c chat) answer(r session.Request, decision session.Decision) error {
	return c.w.Answer(c.w.ctx, c.id, r.ID, session.Answer{Decision: decision})
}

func (c chat) gone() bool { return errors.Is(errOf(c.w.Info(c.w.ctx, c.id)), session.ErrNotFound) }

func (c chat) log() (events []session.Event) {
	c.w.t.Helper()
	for e, err := range c.w.Log(c.w.ctx, c.id, LogQuery{}) {
		must(c.w.t, err)
		events = append(events, e)
	}
	return events
}

// watch records the events that are published from now on.
func (c chat) watch() *recorder[session.Event] {
	var seen recorder[session.Event]
	c.w.t.Cleanup(c.w.Watch(c.id, func(events []session.Event) { seen.add(events...) }))
	return &seen
}

// only returns the data of the events of type T.
func only[T session.Data](events []session.Event) (found []T) {
	for _, e := range events {
		if data, ok := e.Data.(T); ok {
			found = append(found, data)
		}
	}
	return found
}

func durable(events []session.Event) []session.Event {
	return slices.DeleteFunc(events, func(e session.Event) bool { return e.Data.EventType() == session.Delta{}.EventType() })
}

func (c chat) messages() []session.Message {
	c.w.t.Helper()
	messages, err := c.w.Messages(c.w.ctx, c.id, MessageQuery{OldestFirst: true, Limit: read.MaxPage})
	must(c.w.t, err)
	return messages
}

// transcript returns a line for each message. A call reads "tool=output", and a
// failure "!type".
func (c chat) transcript() (lines []string) {
	c.w.t.Helper()
	for _, m := range c.messages() {
		words := []string{string(m.Kind) + ":", m.Input.Text, string(m.Outcome)}
		for _, p := range m.Parts {
			words = append(words, describePart(p))
		}
		if m.Failure != nil {
			words = append(words, "!"+m.Failure.Type)
		}
		if m.Discarded {
			words = append(words, "(discarded)")
		}
		lines = append(lines, strings.Join(slices.DeleteFunc(words, func(s string) bool { return s == "" }), " "))
	}
	return lines
}

func describePart(p session.Part) string {
	switch {
	case p.Kind == session.ReasoningPart:
		return "(" + p.Text + ")"
	case p.Kind == session.TextPart:
		return p.Text
	case p.Result == nil:
		return p.Call.Tool + "…"
	case p.Result.Failure != nil:
		return p.Call.Tool + "!" + p.Result.Failure.Type
	}
	return p.Call.Tool + "=" + strings.TrimSpace(strings.Join(p.Result.Output, " "))
}

func (c chat) wantTranscript(lines ...string) {
	c.w.t.Helper()
	equal(c.w.t, c.transcript(), lines)
}

func (w *world) auditAll() {
	for _, info := range w.list(ListQuery{Limit: read.MaxPage}) {
		var events []session.Event
		err := w.parts.Store.Replay(info.ID, 0, func(e session.Event) bool {
			events = append(events, e)
			return true
		})
		if !errors.Is(err, session.ErrNotFound) {
			must(w.t, errors.Join(err, audit(events)))
		}
	}
}

// audit checks what is true of every journal, without the core's help: what
// begins does so once, and ends once, before its execution does.
func audit(events []session.Event) (err error) {
	open, ever := map[string]bool{}, map[string]bool{}
	for i, e := range events {
		rule := func(ok bool, name string) {
			if !ok {
				err = errors.Join(err, fmt.Errorf("event %d of %s, %s: %s", i, e.Session, e.Data.EventType(), name))
			}
		}
		once := func(key string) { rule(!ever[key], "twice: "+key); ever[key] = true }
		begin := func(key string) { once(key); open[key] = true }
		end := func(key string) { rule(open[key], "not open: "+key); delete(open, key) }
		rule(e.Seq == uint64(i), "a gap")
		switch d := e.Data.(type) {
		case session.Admitted:
			once("admitted " + d.Item)
		case session.Delivered:
			once("delivered " + d.Item)
		case session.ExecutionStarted:
			rule(len(open) == 0, "a second execution")
			begin(d.Execution)
		case session.ExecutionEnded:
			end(d.Execution)
			rule(len(open) == 0, fmt.Sprint("left open: ", open))
		case session.StepStarted:
			if d.Attempt == 1 {
				begin(d.Message)
			}
		case session.StepEnded:
			end(d.Message)
		case session.ToolCalled:
			begin(d.Message + d.Call.ID)
		case session.ToolStarted:
			once("started " + d.Message + d.Call)
		case session.ToolSettled:
			end(d.Message + d.Call)
		case session.Asked:
			begin(d.ID)
		case session.Answered:
			end(d.Request)
		}
	}
	return err
}
