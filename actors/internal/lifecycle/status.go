package lifecycle

import (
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
	User  string        `json:"user,omitempty"`
	// Asking is the session's directory if it has an open approval or question.
	Asking string `json:"asking,omitempty"`
	// Dormant means that the session waits for a person, a seat or the timer at Due, and nothing else.
	Dormant bool           `json:"dormant,omitempty"`
	Due     session.Millis `json:"due,omitempty"`
	// Children is set if the session waits for these subagents, a person or the timer, and nothing else.
	Children []string `json:"children,omitempty"`
	// Paused names the budget that keeps the session waiting.
	Paused *session.Paused `json:"paused,omitempty"`
	// Queued is set while the session waits for a seat.
	Queued *SeatClaim `json:"queued,omitempty"`
}

// Note returns the session's entry in the recovery index, if it needs one.
func (s *State) Note() (Note, bool) {
	n := Note{State: s.Phase(), User: s.Info.User, Due: s.retryAt(), Paused: s.Paused()}
	outstanding := s.background() || len(s.Meter.Unbilled) > 0
	n.Dormant = n.State == session.Waiting && !outstanding
	if s.hasNoWorkOfItsOwn() {
		n.Children = s.Dependents(true)
	}
	if s.Queued() != nil {
		claim, _ := s.SeatClaim()
		n.Queued = &claim
	}
	if len(s.Requests()) > 0 {
		n.Asking = s.Info.Directory
	}
	return n, n.State.Busy() || outstanding || s.Deleting || s.Seeding || s.Reverting != nil
}

// hasNoWorkOfItsOwn reports whether any work that is under way is that of subagents.
func (s *State) hasNoWorkOfItsOwn() bool {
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

// Stuck reports whether a cancel has waited for its join longer than timeout.
func (s *State) Stuck(now session.Millis, timeout time.Duration) bool {
	return s.Cancel != nil && int64(now-s.Cancel.Since) >= timeout.Milliseconds()
}

// Status returns the facts of a status, without its Reason and Next. The requests are those
// of the session and of its subagents.
func (s *State) Status(stuck bool, requests []session.Request) session.Status {
	st := session.Status{
		Info:       s.Info,
		State:      s.Phase(),
		Seq:        s.Next - 1,
		Stuck:      stuck,
		Receipt:    s.Receipt,
		Requests:   requests,
		Subagents:  s.Dependents(true),
		Background: slices.Clone(s.Jobs),
		Pending:    len(s.Inbox),
		Parked:     s.parked(),
	}
	if s.Exec != nil {
		st.Execution = s.Exec.ID
	}
	if queued := s.Queued(); queued != nil {
		st.Queued = new(*queued) // The state is shared.
	}
	return st
}

// Activity reports whether a runner should be at work on the open step. If so, call is the
// first tool call that runs, or nil if the model is being asked.
func (s *State) Activity() (call *Call, active bool) {
	work := s.work(0)
	if len(work) == 0 {
		return nil, false
	}
	if work[0].Call == "" {
		return nil, true
	}
	return s.call(work[0].Call), true
}
