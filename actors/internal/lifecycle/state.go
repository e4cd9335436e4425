package lifecycle

import (
	"encoding/json"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// State is all that a decision needs to know. It holds no transcript, so it
// grows only by a [Tally] a day. Its JSON is the state cache.
type State struct {
	Info session.Info
	// Next is the sequence number of the next event; 0 before the creation.
	Next uint64
	// Last is the time of the latest event. A descendant's deletion does not count while the session is idle.
	Last session.Millis

	Inbox []Item     `json:",omitempty"`
	Exec  *Execution `json:",omitempty"`
	// Owed means that a resume has asked for the rest of an unfinished turn.
	Owed bool `json:",omitempty"`
	// Misconfigured is why the last turn failed, if a config file was the cause. A resume
	// goes on with that turn.
	Misconfigured string `json:",omitempty"`
	// Crashes counts the crashes since a step last completed.
	Crashes int `json:",omitempty"`

	// Cancel is set while a cancel is under way, and Receipt is that of the latest one.
	Cancel  *Cancel          `json:",omitempty"`
	Receipt *session.Receipt `json:",omitempty"`
	// Hold is set while the session is unknown or quarantined.
	Hold     *session.Held `json:",omitempty"`
	Jobs     []session.Job `json:",omitempty"`
	Deleting bool          `json:",omitempty"`
	// DeletedBy is the user who has asked for the deletion, if any.
	DeletedBy string `json:",omitempty"`
	// Seeding is set until a fork or an import has copied all its messages.
	Seeding bool `json:",omitempty"`

	// Children are the delegations whose results are still to come.
	Children []session.Delegated `json:",omitempty"`
	// Muted keeps background work from waking a session that was stopped.
	Muted bool `json:",omitempty"`

	Instructions []session.Instruction `json:",omitempty"`
	Context      Context
	Media        Media `json:",omitzero"`
	Meter        Meter `json:",omitzero"`
	Tree         Tree  `json:",omitzero"`
	// Tallies has one for each day and model that the session has used. Bytes estimates its journal.
	Tallies []Tally `json:",omitempty"`
	Bytes   int64   `json:",omitempty"`
	// Told holds the latest subjects of the notes about files.
	Told []Told `json:",omitempty"`
	// Staged is the staged revert, and Reverting one that is changing files.
	Staged    *session.RevertBegan `json:",omitempty"`
	Reverting *session.RevertBegan `json:",omitempty"`
}

// Item is an undelivered input. Its content stays in the event at Seq.
type Item struct {
	ID   string
	Seq  uint64
	Kind session.ItemKind `json:",omitempty"`
	// Order is the whole input of a move, a shell command or a subagent task. The
	// lifecycle carries those out itself, so it needs their content.
	Order    *session.Input `json:",omitempty"`
	Delivery session.Delivery
	// Wake means that the item asks for an execution, and Parked that a cancel or a hold
	// has set it aside until the next prompt or resume.
	Wake   bool
	Parked bool
	Root   string `json:",omitempty"`
}

// Execution is the open execution.
type Execution struct {
	ID string
	// Continue means that the model has yet to answer the end of the history.
	Continue bool
	// OwesAnswer means that no whole answer has followed the latest prompt, call or cut reply.
	OwesAnswer bool
	// Lapses counts the latest replies that were cut off or empty.
	Lapses int
	// CutCalls counts one tool's calls that were cut off, since its last whole one.
	CutCalls Streak `json:",omitzero"`
	// Steps counts the steps since the last prompt.
	Steps int
	// Polls counts the latest steps that have made the same calls. Repeats counts those
	// that have had the same results too.
	Polls, Repeats Streak
	// Overflows counts how often the provider has refused the history as too long since
	// a step last completed.
	Overflows int
	// Compacted means that no step has completed since a compaction. Floors holds the
	// context's size at the first step after each of the turn's latest compactions.
	Compacted bool
	Floors    []int64 `json:",omitempty"`
	// Compact is set when a compaction is due, and says who wants it.
	Compact *Compact `json:",omitempty"`
	// Suspended means that the owner has shut down cleanly, and no other has recovered it yet.
	Suspended bool
	Step      *Step
	// Paused is set, between two steps, while a budget has no room for the next.
	Paused *session.Paused `json:",omitempty"`
	// Queued is set, between two steps, while the session waits for a seat.
	Queued   *session.Queued `json:",omitempty"`
	Fallback *Fallback       `json:",omitempty"`
	// Trial is set while the open step looks for an attachment that its model refuses.
	Trial *session.Trial `json:",omitempty"`
}

// Step is the open step: a model's reply, a compaction or a user's command.
type Step struct {
	Message string
	// Seq is where the message began.
	Seq                uint64
	Compaction, Manual bool
	Snapshot           *session.Snapshot
	Attempt            int
	Agent              string
	Model              session.ModelRef
	// Writer takes the place of Model in a compaction, if it is set.
	Writer session.ModelRef `json:",omitzero"`
	Parts  []Part
	Retry  *session.RetryScheduled
	// Streamed is set once the model has sent all that it will.
	Streamed *session.StepStreamed
	Calls    []Call
	// Kept means that a person has answered in this step or a child has worked for it, so
	// recovery must not discard and repeat it.
	Kept bool
}

// Part is a text or reasoning part. Text and Native are set only in reports.
type Part struct {
	session.PartRef
	Text   string          `json:"-"`
	Native json.RawMessage `json:"-"`
	Ended  bool
}

// Call is a tool call of the open step.
type Call struct {
	session.Call
	Repeatable bool
	// Hooked means that the plugins' hooks have run. Tool and Arguments include their changes.
	Hooked bool `json:",omitempty"`
	// Unguarded says why a plugin that checks calls has not seen this one.
	Unguarded string `json:",omitempty"`
	// Marker is set once a call with effects has started.
	Marker string
	// Unreported counts the crashes since then at which its command was not running.
	Unreported int `json:",omitempty"`
	Request    *session.Request
	// Delegated means that a child does the call's work.
	Delegated bool
	// Granted holds the actions that a person has approved for this call.
	Granted []string
	// Approved is the digest of the preview that the person saw.
	Approved string `json:",omitempty"`
	Declined bool
	Settled  bool
	// Digest and ResultDigest hash the call and its result once it has settled, to detect loops.
	Digest, ResultDigest uint64
}

// Cancel is a cancel whose execution has not been cleared yet.
type Cancel struct {
	Since   session.Millis
	All     bool
	Dropped int
	Joined  bool
}

// clone returns a copy that Apply can change without touching s. Values that Apply
// replaces and never modifies are shared.
func (s *State) clone() *State {
	c := *s
	c.Inbox = slices.Clone(s.Inbox)
	c.Jobs = slices.Clone(s.Jobs)
	c.Children = slices.Clone(s.Children)
	if s.Cancel != nil {
		c.Cancel = new(*s.Cancel)
	}
	if s.Exec != nil {
		c.Exec = new(*s.Exec)
	}
	if step := s.Step(); step != nil {
		c.Exec.Step = new(*step)
		c.Exec.Step.Parts = slices.Clone(step.Parts)
		c.Exec.Step.Calls = slices.Clone(step.Calls)
	}
	return &c
}

// Step returns the open step, or nil.
func (s *State) Step() *Step {
	if s.Exec == nil {
		return nil
	}
	return s.Exec.Step
}

// Item returns the pending item with the given id, or nil.
func (s *State) Item(id string) *Item {
	return find(s.Inbox, func(it *Item) bool { return it.ID == id })
}

// Requests returns the open approvals and questions.
func (s *State) Requests() []session.Request {
	var requests []session.Request
	for _, c := range s.calls() {
		if c.Request != nil {
			requests = append(requests, *c.Request)
		}
	}
	return requests
}

// Approved returns the digest of what a person has approved for a call of the open
// step, or "" if nobody was asked.
func (s *State) Approved(call string) string { return s.call(call).Approved }

// Markers names the process trees that may be running for this session.
func (s *State) Markers() []string {
	var markers []string
	if c := s.InDoubt(); c != nil {
		markers = append(markers, c.Marker)
	}
	for _, job := range s.Jobs {
		markers = append(markers, job.ID)
	}
	return markers
}

func (s *State) calls() []Call {
	if step := s.Step(); step != nil {
		return step.Calls
	}
	return nil
}

func (s *State) call(id string) *Call {
	return find(s.calls(), func(c *Call) bool { return c.ID == id })
}

// asking returns the call that waits for an approval or a question, or nil.
func (s *State) asking(request string) *Call {
	return find(s.calls(), func(c *Call) bool { return c.Request != nil && c.Request.ID == request })
}

// InDoubt returns the call whose effects may be under way. Such calls run one
// at a time.
func (s *State) InDoubt() *Call {
	return find(s.calls(), func(c *Call) bool { return c.Marker != "" && !c.Settled })
}

// woken reports whether a prompt or a resume has asked for an execution.
func (s *State) woken() bool {
	return s.Owed || slices.ContainsFunc(s.Inbox, func(it Item) bool { return it.Wake })
}

// waiting reports whether the open step waits for a person, a child or a timer.
func (s *State) waiting() bool {
	return s.awaitsRetry() || slices.ContainsFunc(s.calls(), Call.waits)
}

// waits reports whether the call waits for a person or a child.
func (c Call) waits() bool { return c.Request != nil || (c.Delegated && !c.Settled) }

// mayHaveEffects reports whether the call has started to do something that cannot be repeated.
func (c Call) mayHaveEffects() bool { return c.Marker != "" || c.Delegated }

// blocked reports whether the execution can do nothing but wait.
func (s *State) blocked() bool {
	if s.Paused() != nil || s.Queued() != nil {
		return true
	}
	return s.waiting() && !s.Exec.Suspended && !s.hasWork()
}

// awaitsRetry reports whether the open step is to be tried again.
func (s *State) awaitsRetry() bool {
	step := s.Step()
	return step != nil && step.Retry != nil && s.Cancel == nil
}

// retryAt returns when the open step is tried again, or 0 if no timer decides that.
func (s *State) retryAt() session.Millis {
	if s.awaitsRetry() && s.Paused() == nil && s.Queued() == nil {
		return s.Step().Retry.At
	}
	return 0
}

// without returns the items that do not match, in a new slice. With none left it
// is nil, as it would be if it came from the state cache.
func without[T any](items []T, match func(T) bool) []T {
	return orNil(slices.DeleteFunc(slices.Clone(items), match))
}

// newest returns the last n items, or nil if there are none.
func newest[T any](items []T, n int) []T { return orNil(items[max(0, len(items)-n):]) }

func orNil[T any](items []T) []T {
	if len(items) == 0 {
		return nil
	}
	return items
}

func find[T any](items []T, match func(*T) bool) *T {
	for i := range items {
		if match(&items[i]) {
			return &items[i]
		}
	}
	return nil
}
