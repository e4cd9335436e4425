package lifecycle

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// MaxParallelCalls bounds the repeatable calls of a step that run side by side.
const MaxParallelCalls = 16

// Ticket identifies the work of one runner. A report is accepted only while the state
// still wants exactly that work, so a late or duplicate one is refused.
type Ticket struct {
	Epoch     uint64
	Execution string
	Message   string
	Attempt   int
	// Call is empty for the model's stream.
	Call string
	// One call can take several runners: for its hooks, after each approval, and for its
	// effects. Hooked, Grants and Started tell those apart.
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
	// Prompts is how many of the latest prompts belong to an unfinished turn. They stay in the context.
	Prompts int
	// Overflowed says that the provider has refused the history as too long, and Hard that
	// it did so even after a compaction. Each means that less must be kept.
	Overflowed, Hard bool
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
	// Reattach says that an earlier runner may have started the call's command, which
	// the keeper holds. If so, the call is not checked again, and only awaits its result.
	Reattach bool
}

// Stop cancels all runners, and background work too if All is set. It reports [Joined]
// once they have ended. Their last reports are collected in that one.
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

// planEffects starts the work that the new state wants and the state before did not.
// After a recovery nothing is running, so it starts all of it.
func (d *decision) planEffects(before *State, cmd Command) {
	_, woken := cmd.(Wake)
	_, recovering := cmd.(Recover)
	if recovering {
		before = &State{}
		d.planReattach()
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
		reattached := recovering && t.Started
		if !slices.Contains(running, t) && !reattached {
			d.effects = append(d.effects, d.effectFor(t))
		}
	}
	retryAt := d.retryAt()
	// A retry that was due gets no timer while it awaits a bill. The clock may go back meanwhile.
	_, billed := cmd.(Billed)
	needsTimer := woken || retryAt != before.retryAt() || (billed && d.env.Now < retryAt)
	if d.wantsRoute {
		d.effects = append(d.effects, FindRoute{})
	} else if retryAt != 0 && needsTimer && !d.wantsAccounts && !d.lacksSeat() {
		d.effects = append(d.effects, WakeAt{retryAt})
	}
	if !d.Deleting && (d.wantsAccounts || len(d.Meter.Unbilled) > 0) {
		d.effects = append(d.effects, Bill{d.Meter.Unbilled})
	}
	if d.Cancel != nil {
		return
	}
	// During a join the polls were stopped and wakes were ignored, so all children are polled after one.
	_, joined := cmd.(Joined)
	for _, child := range d.Children {
		isNew := before.child(child.Prompt) == nil
		if woken || joined || isNew {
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
	first := true // No earlier call is unsettled.
	parallel := 0
	for _, c := range step.Calls {
		if c.Settled {
			continue
		}
		if !c.Repeatable && !first {
			break
		}
		first = false
		if c.Delegated {
			continue // A child does the work, and the limit on children bounds those.
		}
		if parallel == MaxParallelCalls {
			break
		}
		parallel++
		if c.Request == nil && !c.Declined {
			t.Call = c.ID
			t.Hooked = c.Hooked
			t.Grants = len(c.Granted)
			t.Started = c.Marker != ""
			tickets = append(tickets, t)
		}
		if !c.Repeatable {
			break
		}
	}
	return tickets
}

// hasWork reports whether any runner should be at work on the open step.
func (s *State) hasWork() bool { return len(s.work(0)) > 0 }

// effectFor returns the effect that starts the work of t.
func (d *decision) effectFor(t Ticket) Effect {
	step := d.Step()
	switch {
	case step.Compaction:
		return d.summarise(t)
	case t.Call == "":
		limit := d.env.Route.Steps
		return AskModel{Ticket: t, Agent: step.Agent, Model: step.Model, Last: limit > 0 && d.Exec.Steps >= limit}
	}
	return d.runCall(t)
}

func (d *decision) runCall(t Ticket) RunCall {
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
	return step.isAttempt(t) && step.Streamed == nil && step.Retry == nil
}

// isAttempt reports whether step, which may be nil, is the attempt that t belongs to.
func (step *Step) isAttempt(t Ticket) bool {
	return step != nil && step.Message == t.Message && step.Attempt == t.Attempt
}
