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
	// Hooked, Grants and Started tell the stretches of one call apart.
	Hooked  bool
	Grants  int
	Started bool
}

// Effect is something for the caller to start once the events are synced.
type Effect interface{ effect() }

// AskModel streams one attempt of a step. It reports [Streaming], and then
// [StreamEnded] or [StreamFailed].
type AskModel struct {
	Ticket
	Agent string
	Model session.ModelRef
	// Last says that the agent's limit allows no step after this one.
	Last bool
}

// Summarise makes one attempt at a compaction. It reports [Summarised] or
// [StreamFailed].
type Summarise struct {
	Ticket
	Model session.ModelRef
	// Hard says that a compaction has not been enough, so less must be kept.
	Hard bool
}

// FindRoute reads the files that the [Route] comes from, and then sends [Wake] with
// a route that is not stale. It has no effect, so a cancel need not join it.
type FindRoute struct{}

// PollChild starts a child unless that is done, and reports [ChildEnded] if its
// turn is over. If not, the child sends a [Wake] when it is.
type PollChild struct{ session.Delegated }

// RestoreFiles makes a revert's changes, and reports [FilesRestored].
type RestoreFiles struct{ *session.RevertBegan }

// RunCall checks a call against the rules, and runs it if it is repeatable or
// has a Marker. It reports [CallHooked], [CallAsks], [CallCleared],
// [CallDelegates] or [CallFinished].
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

// Erase deletes the session's children, sends what is left in [Meter.Unbilled] as
// a [Bill] does, and then deletes the journal.
type Erase struct{}

func (AskModel) effect()     {}
func (Summarise) effect()    {}
func (FindRoute) effect()    {}
func (RunCall) effect()      {}
func (PollChild) effect()    {}
func (RestoreFiles) effect() {}
func (Stop) effect()         {}
func (WakeAt) effect()       {}
func (Erase) effect()        {}

// planEffects starts what the new state calls for. What the state before called
// for is under way already, unless its owner is gone.
func (d *decision) planEffects(before *State, cmd Command) {
	_, woken := cmd.(Wake)
	if _, recovering := cmd.(Recover); recovering {
		before = &State{}
	}
	if d.Reverting != nil && before.Reverting == nil {
		d.effects = append(d.effects, RestoreFiles{d.Reverting})
	}
	if d.Deleting && d.Cancel == nil && d.Reverting == nil {
		d.effects = append(d.effects, Erase{})
	}
	if d.env.Draining {
		return
	}
	running := before.work(d.env.Epoch)
	for _, t := range d.work(d.env.Epoch) {
		if !slices.Contains(running, t) {
			d.effects = append(d.effects, d.start(t))
		}
	}
	if d.wantsRoute {
		d.effects = append(d.effects, FindRoute{})
	} else if at := d.retryAt(); at != 0 && (woken || at != before.retryAt()) {
		d.effects = append(d.effects, WakeAt{at})
	}
	if !d.Deleting && (d.wantsReading || len(d.Meter.Unbilled) > 0) {
		d.effects = append(d.effects, Bill{d.Meter.Unbilled})
	}
	// A join has stopped the polls, and has kept wakes from starting any.
	_, joined := cmd.(Joined)
	for _, child := range d.Children {
		if d.Cancel == nil && (woken || joined || before.child(child.Prompt) == nil) {
			d.effects = append(d.effects, PollChild{child})
		}
	}
}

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
	earlier, open := false, 0
	for _, c := range step.Calls {
		if c.Settled {
			continue
		}
		if earlier && !c.Repeatable || !c.Delegated && open == MaxParallelCalls {
			break
		}
		if earlier = true; c.Delegated {
			continue // The limit on children bounds these.
		}
		if open++; c.Request == nil && !c.Declined {
			t.Call, t.Hooked, t.Grants, t.Started = c.ID, c.Hooked, len(c.Granted), c.Marker != ""
			tickets = append(tickets, t)
		}
		if !c.Repeatable {
			break
		}
	}
	return tickets
}

func (d *decision) start(t Ticket) Effect {
	switch step := d.Step(); {
	case step.Compaction:
		return Summarise{Ticket: t, Model: step.Model, Hard: d.Exec.Overflows > 1}
	case t.Call == "":
		limit := d.env.Route.Steps
		return AskModel{Ticket: t, Agent: step.Agent, Model: step.Model, Last: limit > 0 && d.Exec.Steps >= limit}
	}
	c := d.call(t.Call)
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
