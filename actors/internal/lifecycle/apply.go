package lifecycle

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// Apply folds one journaled event into s. Replay calls nothing else. It panics
// on an event that Decide could not have made next.
func (s *State) Apply(e session.Event) {
	if e.Seq != s.Next {
		panic(fmt.Sprintf("lifecycle: event %d of %s comes where %d is due", e.Seq, e.Session, s.Next))
	}
	s.accrue(e)
	s.Next, s.Last = e.Seq+1, e.Time
	if !s.applyInfo(e) && !s.applyInbox(e) && !s.applyExecution(e) && !s.applyCall(e) && !s.applyStop(e) &&
		!s.applyContext(e) && !s.applyRevert(e) && !s.applyRemote(e) && !s.applyBudget(e) {
		panic(fmt.Sprintf("lifecycle: %s does not belong in a journal", e.Data.EventType()))
	}
}

func (s *State) applyInfo(e session.Event) bool {
	switch d := e.Data.(type) {
	case session.Created:
		s.Info, s.Seeding = session.Info{ID: e.Session, Setup: d.Setup, Created: e.Time}, d.Seeding
	case session.Seeded:
		s.Seeding = false
		s.Info.Usage, s.Info.Outcome, s.Info.Created = d.Usage, d.Outcome, cmp.Or(d.Created, s.Info.Created)
		s.Info.Busy, s.Info.Idle, s.Info.Archived = d.Busy, d.Idle, d.Archived
	case session.Titled:
		s.retitle(e.Seq, d.Title, session.Generated)
		s.Info.Usage = d.Total
	case session.Switched:
		s.Info.Agent, s.Info.Model = cmp.Or(d.To.Agent, s.Info.Agent), cmp.Or(d.To.Model, s.Info.Model)
		if to := d.To.Location; to != nil {
			s.Info.Directory, s.Info.Project, s.Info.Subpath = to.Directory, to.Project, to.Subpath
		}
	case session.Viewed:
		s.Info.Viewed = d.Idle
		return true // Looking at a session does not move it in the lists.
	case session.Changed:
		if d.Title != nil && d.Adopted {
			s.retitle(e.Seq, *d.Title, session.Adopted)
		} else if d.Title != nil {
			s.retitle(e.Seq, *d.Title, session.Explicit)
		}
		if d.Metadata != nil {
			s.Info.Metadata = d.Metadata
		}
		if d.Rules != nil {
			s.Info.Rules = orNil(*d.Rules)
		}
		if d.Archived != nil {
			s.Info.Archived = 0
			if *d.Archived {
				s.Info.Archived = e.Time
			}
		}
	default:
		return false
	}
	s.Info.Updated = e.Time
	return true
}

func (s *State) applyInbox(e session.Event) bool {
	switch d := e.Data.(type) {
	case session.Admitted:
		it := Item{ID: d.Item, Seq: e.Seq, Kind: d.Kind, Delivery: d.Delivery, Wake: d.Wake, Root: d.Root}
		if d.Kind == session.MoveItem || d.Kind == session.ShellItem || d.Input.Delegate != nil {
			it.Order = &d.Input
		}
		s.Inbox = append(s.Inbox, it)
		if d.Wake {
			s.unpark()
		}
	case session.ExecutionRequested:
		s.Item(d.Item).Wake = true
		s.unpark()
	case session.DeliveryChanged:
		it := s.Item(d.Item)
		it.Delivery = d.Delivery
		if d.Wake {
			it.Wake, it.Parked = true, false
		}
	case session.Dropped:
		s.removeItem(d.Item)
	case session.Delivered:
		if it := s.Item(d.Item); it != nil && d.Kind == session.PromptItem {
			s.Tree = Tree{Root: it.Root}
		}
		s.removeItem(d.Item)
		s.Exec.Continue = s.Exec.Continue || speaks(d.Kind)
		if d.Kind == session.PromptItem {
			// News of its own background work must not buy the model more steps.
			s.Exec.Steps, s.Exec.Repeats, s.Exec.Polls = 0, Streak{}, Streak{}
		}
	case session.CommandStarted, session.CommandEnded:
		// A retry finds them by their id.
	case session.Resumed:
		s.Owed = s.Owed || s.Misconfigured != "" || s.Hold != nil && s.Hold.Unfinished
		if s.Hold != nil && s.Hold.State == session.Quarantined {
			s.Crashes = 0
		}
		s.unpark()
		for i := range s.Inbox {
			s.Inbox[i].Wake = true
		}
	default:
		return false
	}
	return true
}

func (s *State) removeItem(id string) {
	s.Inbox = orNil(slices.DeleteFunc(s.Inbox, func(it Item) bool { return it.ID == id }))
}

// park sets all pending input aside, except steering input if that is kept.
func (s *State) park(keepSteering bool) {
	s.Owed, s.Muted = false, true
	for i := range s.Inbox {
		it := &s.Inbox[i]
		it.Wake = keepSteering && it.Delivery == session.Steer
		it.Parked = !it.Wake
	}
}

// unpark lifts a hold, and wakes what was parked.
func (s *State) unpark() {
	s.Hold, s.Muted = nil, false
	for i := range s.Inbox {
		if it := &s.Inbox[i]; it.Parked {
			it.Wake, it.Parked = true, false
		}
	}
}

func (s *State) applyExecution(e session.Event) bool {
	switch d := e.Data.(type) {
	case session.ExecutionStarted:
		s.Exec, s.Owed = &Execution{ID: d.Execution, Continue: s.Owed}, false
		s.Misconfigured = ""
		s.Info.Busy, s.Info.Updated, s.Info.Remote.Detached = e.Time, e.Time, false
		s.Muted = s.parked() > 0 // News that woke the session would wake those too.
	case session.ExecutionEnded:
		unanswered := s.Exec.Continue
		s.Exec, s.Cancel = nil, nil
		if f := d.Failure; f != nil && (f.Type == session.FailureStepLimit || f.Type == session.FailureLoop) {
			s.Muted = true // Or the news of its last job would start the loop again.
		}
		if f := d.Failure; f != nil && f.Type == session.FailureConfig && unanswered {
			s.Misconfigured = f.Message
		}
		s.Info.Outcome, s.Info.Idle, s.Info.Updated = d.Outcome, e.Time, e.Time
	case session.StepStarted:
		if d.Attempt == 1 && !d.Manual {
			s.Exec.Steps++
			if s.Tree.Root == "" {
				s.Tree.Used.Steps++
			}
		}
		s.Exec.open(e.Seq, Step{Message: d.Message, Attempt: d.Attempt, Agent: d.Agent, Model: d.Model, Manual: d.Manual})
	case session.Snapshotted:
		s.Step().Snapshot = &d.Snapshot
	case session.PartStarted:
		s.Step().Parts = append(s.Step().Parts, Part{PartRef: d.PartRef})
	case session.PartEnded:
		s.Step().part(d.PartRef).Ended = true
	case session.RetryScheduled:
		s.Step().Retry = &d
	case session.FellBack:
		s.Exec.fallBack(d)
	case session.StepStreamed:
		s.Step().Streamed = &d
	case session.StepEnded:
		s.Info.Usage = d.Total
		switch {
		case d.Failure == nil && !s.Step().Manual:
			s.Crashes, s.Exec.Overflows = 0, 0
			s.Context.measure(d.Usage)
			s.Exec.complete()
		case d.Failure != nil && d.Failure.Type == session.FailureOverflow:
			s.Exec.Overflows, s.Exec.Compact = s.Exec.Overflows+1, &Compact{}
		}
		if d.Discarded {
			s.Exec.Steps-- // Its repetition is counted instead.
		}
		s.Exec.Step = nil
	default:
		return false
	}
	return true
}

// open begins an attempt of a step with the event at seq.
func (x *Execution) open(seq uint64, step Step) {
	if step.Seq = seq; x.Step != nil {
		step.Seq = x.Step.Seq
	}
	x.Step = &step
}

func (step *Step) part(ref session.PartRef) *Part {
	return find(step.Parts, func(p *Part) bool { return p.PartRef == ref })
}

// complete notes what the step that has just succeeded means for the next one.
func (x *Execution) complete() {
	var calls, results uint64
	for _, c := range x.Step.Calls {
		calls, results = calls+c.Digest, results+c.ResultDigest
	}
	x.Polls, x.Repeats = x.Polls.extend(calls), x.Repeats.extend(calls+results)
	x.Continue = len(x.Step.Calls) > 0
}

func (s *State) applyCall(e session.Event) bool {
	switch d := e.Data.(type) {
	case session.ToolCalled:
		s.Step().Calls = append(s.Step().Calls, Call{Call: d.Call, Repeatable: d.Repeatable})
	case session.ToolHooked:
		c := s.call(d.Call)
		c.Hooked, c.Tool, c.Arguments = true, cmp.Or(d.Tool, c.Tool), cmp.Or(d.Arguments, c.Arguments)
		c.Unguarded = d.Unguarded
	case session.ToolStarted:
		s.call(d.Call).Marker = d.Marker
	case session.ToolSettled:
		c := s.call(d.Call)
		c.Digest, c.ResultDigest = digestOf(c.Tool, c.Arguments), digestOf(d.Result.Output...)
		if d.Result.Failure != nil {
			c.ResultDigest += digestOf(d.Result.Failure.Message)
		}
		c.Settled, c.Arguments = true, ""
	case session.Asked:
		s.call(d.Call).Request = &d.Request
	case session.Answered:
		c := s.asking(d.Request)
		switch d.Answer.Decision {
		case session.Once, session.Always:
			c.Granted = append(slices.Clip(c.Granted), c.Request.Action)
			c.Approved = c.Request.Digest
		case session.Reject:
			c.Declined = true
		}
		c.Request, s.Step().Kept = nil, true
	case session.Delegated:
		s.Children = append(s.Children, d)
		s.call(d.Call).Delegated, s.Step().Kept = true, true
	case session.DelegationEnded:
		s.Children = without(s.Children, func(c session.Delegated) bool { return c.Prompt == d.Prompt })
	case session.TreeUsed:
		*s.Tree.Used.of(d.Total)++
	case session.JobStarted:
		s.Jobs = append(s.Jobs, d.Job)
	case session.JobEnded:
		s.Jobs = without(s.Jobs, func(job session.Job) bool { return job.ID == d.Job })
	default:
		return false
	}
	return true
}

func (s *State) applyStop(e session.Event) bool {
	switch d := e.Data.(type) {
	case session.CancelRequested:
		if s.Cancel == nil {
			s.Cancel = &Cancel{Since: e.Time}
		}
		s.Cancel.All = s.Cancel.All || d.All
		s.Cancel.Dropped += d.Dropped
		s.park(d.Steering)
	case session.Cancelled:
		s.Receipt, s.Cancel.Joined = &d.Receipt, true
		if s.Exec == nil {
			s.Cancel = nil
		}
	case session.Suspended:
		s.Exec.Suspended = true
	case session.Recovered:
		s.Exec.Suspended = false
		if d.Crash {
			s.Crashes++
		}
	case session.Held:
		s.Hold, s.Cancel = &d, nil
		s.park(false)
	case session.DeleteRequested:
		s.Deleting = true
	default:
		return false
	}
	return true
}
