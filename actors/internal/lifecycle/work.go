package lifecycle

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// MaxParallelCalls bounds the repeatable calls of a step that run side by side.
const MaxParallelCalls = 16

// Ticket names one stretch of work. A report counts only while the state calls
// for exactly that work, so one that is late or doubled is refused.
type Ticket struct {
	Epoch     uint64
	Execution string
	Message   string
	Attempt   int
	// Call is empty for the model's stream.
	Call string
	// Grants and Started tell the stretches of one call apart.
	Grants  int
	Started bool
}

// Effect is something for the caller to start once the events are synced.
type Effect interface{ effect() }

// AskModel streams one attempt of a step. It reports [Streaming], and then
// [StreamEnded] or [StreamFailed].
type AskModel struct {
	Ticket
	Model session.ModelRef
	// Before is the end of the history that the model is to see.
	Before uint64
}

// RunCall checks a call against the rules, and runs it if it is repeatable or
// has a Marker. It reports [CallAsks], [CallCleared] or [CallFinished].
type RunCall struct {
	Ticket     Ticket
	Call       session.Call
	Repeatable bool
	Granted    []string
	Marker     string
}

// Stop signals all work, background work too if All is set. It reports [Joined]
// once that has ended; reports that come in meanwhile belong in there.
type Stop struct{ All bool }

// WakeAt sends [Wake] when the time has come.
type WakeAt struct{ At session.Millis }

// Erase deletes the session's children, and then its journal.
type Erase struct{}

func (AskModel) effect() {}
func (RunCall) effect()  {}
func (Stop) effect()     {}
func (WakeAt) effect()   {}
func (Erase) effect()    {}

// work returns what should be running now. A call with effects runs alone, after
// all the calls before it. Repeatable calls between two such run side by side.
func (s *State) work(epoch uint64) []Ticket {
	step := s.Step()
	if step == nil || step.Retry != nil || s.Cancel != nil || s.Exec.Suspended {
		return nil
	}
	t := Ticket{Epoch: epoch, Execution: s.Exec.ID, Message: step.Message, Attempt: step.Attempt}
	if step.Streamed == nil {
		return []Ticket{t}
	}
	var tickets []Ticket
	open := 0
	for _, c := range step.Calls {
		if c.Settled {
			continue
		}
		if open++; open > MaxParallelCalls || open > 1 && !c.Repeatable {
			break
		}
		if c.Request == nil && !c.Declined {
			t.Call, t.Grants, t.Started = c.ID, len(c.Granted), c.Marker != ""
			tickets = append(tickets, t)
		}
		if !c.Repeatable {
			break
		}
	}
	return tickets
}

func (s *State) start(t Ticket) Effect {
	if t.Call == "" {
		return AskModel{Ticket: t, Model: s.Step().Model, Before: s.Next}
	}
	c := s.call(t.Call)
	return RunCall{Ticket: t, Call: c.Call, Repeatable: c.Repeatable, Granted: c.Granted, Marker: c.Marker}
}

// expect refuses a report on anything but the current work.
func (d *decision) expect(t Ticket) error {
	if !slices.Contains(d.work(d.env.Epoch), t) {
		return fmt.Errorf("%w: %+v", ErrStale, t)
	}
	return nil
}

// Streaming reports whether the stream that t names is still open.
func (s *State) Streaming(t Ticket) bool {
	step := s.Step()
	return step != nil && step.Message == t.Message && step.Attempt == t.Attempt && step.Streamed == nil && step.Retry == nil
}
