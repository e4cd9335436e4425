package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
)

// Phase returns where the session stands. A pending wake counts as running.
func (s *State) Phase() session.State {
	switch {
	case s.Cancel != nil:
		return session.Cancelling
	case s.Hold != nil:
		return s.Hold.State
	case s.blocked():
		return session.Waiting
	case s.Exec != nil || s.woken():
		return session.Running
	}
	return session.Idle
}

// Note is a session's entry in the recovery index: enough for a sweep and for
// the lists of active sessions and open requests, with no replay.
type Note struct {
	State session.State `json:"state"`
	// Asking is the session's directory if it has a request open.
	Asking string `json:"asking,omitempty"`
	// Dormant means that only a person, or the timer at Due, can move it on.
	Dormant bool           `json:"dormant,omitempty"`
	Due     session.Millis `json:"due,omitempty"`
	// Children is set if only one of them, a person or the timer can move it on.
	Children []string `json:"children,omitempty"`
	// Paused names the budget that keeps the session waiting.
	Paused *session.Paused `json:"paused,omitempty"`
}

// Note returns the session's entry in the recovery index, if it needs one.
func (s *State) Note() (Note, bool) {
	n := Note{State: s.Phase(), Due: s.retryAt(), Paused: s.Paused()}
	owes := s.background() || len(s.Meter.Unbilled) > 0
	n.Dormant = n.State == session.Waiting && !owes
	if s.leavesAllToChildren() {
		n.Children = s.Dependents(true)
	}
	if len(s.Requests()) > 0 {
		n.Asking = s.Info.Directory
	}
	return n, n.State.Busy() || owes || s.Deleting || s.Seeding || s.Reverting != nil
}

func (s *State) leavesAllToChildren() bool {
	if phase := s.Phase(); phase == session.Running || phase == session.Cancelling {
		return false
	}
	return len(s.Jobs) == 0 && len(s.Meter.Unbilled) == 0 && !s.Deleting && s.Reverting == nil
}

// Rests reports whether a wake before the given time would find nothing to do, unless
// a budget has changed. The index holds the notes of all sessions.
func (n Note) Rests(until session.Millis, index map[string]Note) bool {
	if n.Due != 0 && n.Due <= until {
		return false
	}
	for _, child := range n.Children {
		if !index[child].State.Busy() {
			return false // It has ended, or has yet to start.
		}
	}
	return n.Dormant || len(n.Children) > 0
}

// Stuck reports whether a cancel has waited for its join longer than patience.
func (s *State) Stuck(now session.Millis, patience time.Duration) bool {
	return s.Cancel != nil && int64(now-s.Cancel.Since) >= patience.Milliseconds()
}

// Status explains the state to a person. The requests are those of the session
// and of its subagents.
func (s *State) Status(stuck bool, requests []session.Request) session.Status {
	st := session.Status{
		Info: s.Info, State: s.Phase(), Seq: s.Next - 1, Stuck: stuck,
		Receipt: s.Receipt, Requests: requests, Subagents: s.Dependents(true), Background: slices.Clone(s.Jobs),
		Pending: len(s.Inbox), Parked: s.parked(),
	}
	if s.Exec != nil {
		st.Execution = s.Exec.ID
	}
	st.Reason, st.Next = s.explain(st)
	return st
}

func (s *State) explain(st session.Status) (reason, next string) {
	id := s.Info.ID
	switch {
	case st.Stuck:
		return "The work was told to stop and has not ended yet.",
			"Look for a process that cannot be killed, or a tool that ignores its cancel. A restart quarantines the session."
	case s.Deleting:
		return "The session is being deleted.", "Wait for it to go."
	case st.State == session.Cancelling:
		return "The work was told to stop.", "Wait for it to end."
	case s.Hold != nil:
		return s.Hold.Reason, nextStep(s.Hold.State, id)
	case len(st.Requests) > 0 && len(st.Requests[0].Questions) > 0:
		return "The model asks: " + st.Requests[0].Questions[0].Text,
			fmt.Sprintf("Answer with `troupe session approve %s --answer TEXT`, or add --reject.", id)
	case len(st.Requests) > 0:
		r := st.Requests[0]
		return fmt.Sprintf("A call needs the permission %s for: %s", r.Action, r.Subject()),
			fmt.Sprintf("Allow it with `troupe session approve %s`, or add --always or --reject.", id)
	case s.Paused() != nil:
		return ExplainPause(s.Paused())
	case st.State == session.Waiting && s.retryAt() == 0:
		return "Subagents are at work.", fmt.Sprintf("Wait, or stop them with `troupe session interrupt %s`.", id)
	case st.State == session.Waiting:
		retry := s.Step().Retry
		return "The provider failed: " + retry.Failure.Message,
			fmt.Sprintf("Wait for attempt %d at %s.", retry.Attempt, retry.At.Time().UTC().Format(time.RFC3339))
	case st.State == session.Running:
		return s.activity(), fmt.Sprintf("Wait, or stop it with `troupe session interrupt %s`.", id)
	case s.Misconfigured != "":
		return "The last turn failed: " + s.Misconfigured,
			fmt.Sprintf("Mend the config, then send a prompt or run `troupe session resume %s`.", id)
	case st.Pending > 0:
		return "Pending input waits for a wake.", fmt.Sprintf("Send a prompt, or run `troupe session resume %s`.", id)
	case s.Info.Outcome != "":
		return fmt.Sprintf("The last turn's outcome: %s.", s.Info.Outcome), "Send a prompt."
	}
	return "No turn has run yet.", "Send a prompt."
}

func (s *State) activity() string {
	work := s.work(0)
	switch {
	case len(work) == 0:
		return "The turn goes on as soon as a host takes it up."
	case s.Step().Compaction:
		return "The context is being compacted."
	case work[0].Call == "":
		return "The model is answering."
	}
	return fmt.Sprintf("The %s call %s is running.", s.call(work[0].Call).Tool, work[0].Call)
}

// nextStep names the command that lifts a hold.
func nextStep(state session.State, id string) string {
	if state == session.Quarantined {
		return fmt.Sprintf("Check the workspace, then release the session with `troupe session resume --release %s`.", id)
	}
	return fmt.Sprintf("Check the workspace, then send a prompt or run `troupe session resume %s`.", id)
}
