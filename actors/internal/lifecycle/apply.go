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
	s.Next = e.Seq + 1
	// Retention deletes a tree from its leaves up, and that must not make their ancestors young again.
	if charge, _ := e.Data.(session.ChildCharged); charge.Erased == (session.Usage{}) || s.hasWork() {
		s.Last = e.Time
	}
	for _, apply := range appliers {
		handled := apply(s, e)
		if handled {
			return
		}
	}
	panic(fmt.Sprintf("lifecycle: %s does not belong in a journal", e.Data.EventType()))
}

// appliers each fold one group of events, and report whether the event was in their group.
var appliers = [...]func(*State, session.Event) bool{
	(*State).applyInfo,
	(*State).applyInbox,
	(*State).applyExecution,
	(*State).applyCall,
	(*State).applyStop,
	(*State).applyContext,
	(*State).applyRevert,
	(*State).applyRemote,
	(*State).applyBudget,
	(*State).applySeat,
}

func (s *State) applyInfo(e session.Event) bool {
	switch d := e.Data.(type) {
	case session.Created:
		s.Info = session.Info{ID: e.Session, Setup: d.Setup, Created: e.Time}
		s.Seeding = d.Seeding
	case session.Seeded:
		s.Seeding = false
		s.Info.Usage = d.Usage
		s.Info.Outcome = d.Outcome
		s.Info.Created = cmp.Or(d.Created, s.Info.Created)
		s.Info.Busy = d.Busy
		s.Info.Idle = d.Idle
		s.Info.Archived = d.Archived
	case session.Titled:
		s.retitle(e.Seq, d.Title, session.Generated)
		s.Info.Usage = d.Total
	case session.Switched:
		s.Info.Agent = cmp.Or(d.To.Agent, s.Info.Agent)
		s.Info.Model = cmp.Or(d.To.Model, s.Info.Model)
		if to := d.To.Location; to != nil {
			s.Info.Directory = to.Directory
			s.Info.Project = to.Project
			s.Info.Subpath = to.Subpath
		}
	case session.Viewed:
		s.Info.Viewed = d.Idle
		return true // Looking at a session does not move it in the lists.
	case session.Changed:
		s.applyChanged(e, d)
	default:
		return false
	}
	s.Info.Updated = e.Time
	return true
}

func (s *State) applyChanged(e session.Event, d session.Changed) {
	if d.Title != nil {
		origin := session.Explicit
		if d.Adopted {
			origin = session.Adopted
		}
		s.retitle(e.Seq, *d.Title, origin)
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
			it.Wake = true
			it.Parked = false
		}
	case session.Dropped:
		s.removeItem(d.Item)
	case session.Delivered:
		if it := s.Item(d.Item); it != nil && d.Kind == session.PromptItem {
			s.takePrompt(it)
		}
		s.removeItem(d.Item)
		s.Exec.Continue = s.Exec.Continue || needsAnswer(d.Kind)
	case session.Noted:
		s.Exec.Continue = s.Exec.Continue || d.Cause.ForModel()
		s.remember(e.Seq, d.Subjects)
	case session.CommandStarted, session.CommandEnded:
		// They change no state. A retry of the command looks them up by its id.
	case session.Resumed:
		cutShort := s.Hold != nil && s.Hold.Unfinished
		if cutShort || s.Misconfigured != "" {
			s.Owed = true
		}
		if s.quarantined() {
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

// takePrompt counts a delivered prompt, and resets the turn's limits. Only a prompt does:
// results of background work must not give the model more steps.
func (s *State) takePrompt(it *Item) {
	x := s.Exec
	steersTurn := x.Continue || (it.Delivery == session.Steer && x.Steps > 0)
	if !steersTurn {
		s.Context.Prompts = 0
	}
	s.Context.Prompts++
	s.Tree = Tree{Root: it.Root}
	s.Media.retest()
	x.OwesAnswer = true
	x.Steps = 0
	x.Lapses = 0
	x.CutCalls = Streak{}
	x.Floors = nil
	x.Repeats = Streak{}
	x.Polls = Streak{}
}

func (s *State) removeItem(id string) {
	s.Inbox = orNil(slices.DeleteFunc(s.Inbox, func(it Item) bool { return it.ID == id }))
}

// park sets all pending input aside. With keepSteering, steering input is woken instead.
func (s *State) park(keepSteering bool) {
	s.Owed = false
	s.Muted = true
	for i := range s.Inbox {
		it := &s.Inbox[i]
		it.Wake = keepSteering && it.Delivery == session.Steer
		it.Parked = !it.Wake
	}
}

// unpark lifts a hold, and wakes what was parked.
func (s *State) unpark() {
	s.Hold = nil
	s.Muted = false
	for i := range s.Inbox {
		if it := &s.Inbox[i]; it.Parked {
			it.Wake = true
			it.Parked = false
		}
	}
}

func (s *State) applyExecution(e session.Event) bool {
	switch d := e.Data.(type) {
	case session.ExecutionStarted:
		s.Exec = &Execution{ID: d.Execution, Continue: s.Owed, OwesAnswer: s.Owed}
		s.Owed = false
		s.Misconfigured = ""
		s.Info.Busy = e.Time
		s.Info.Updated = e.Time
		s.Info.Remote.Detached = false
		s.Muted = s.parked() > 0 // A wake by background work would wake the parked input too.
	case session.ExecutionEnded:
		s.applyExecutionEnded(e, d)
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
		s.Exec.Trial = cmp.Or(d.Trial, s.Exec.Trial)
	case session.Withheld:
		s.Media.withhold(d)
	case session.FellBack:
		s.Exec.fallBack(d)
	case session.StepStreamed:
		s.Step().Streamed = &d
		if !s.Step().Manual {
			s.Media.accept(s.Step())
		}
	case session.StepEnded:
		s.applyStepEnded(d)
	default:
		return false
	}
	return true
}

func (s *State) applyExecutionEnded(e session.Event, d session.ExecutionEnded) {
	if d.Failure != nil {
		switch d.Failure.Type {
		case session.FailureStepLimit, session.FailureLoop:
			s.Muted = true // Otherwise the end of its last job would start the loop again.
		case session.FailureConfig:
			if s.Exec.Continue { // The model has yet to answer, so a resume has a turn to go on with.
				s.Misconfigured = d.Failure.Message
			}
		}
	}
	s.Exec = nil
	s.Cancel = nil
	s.Info.Outcome = d.Outcome
	s.Info.Idle = e.Time
	s.Info.Updated = e.Time
}

func (s *State) applyStepEnded(d session.StepEnded) {
	s.Info.Usage = d.Total
	switch {
	case d.Failure == nil && !s.Step().Manual:
		s.Crashes = 0
		s.Exec.Overflows = 0
		s.Context.measure(d.Usage)
		s.Exec.measureFloor(s.Context.Tokens)
		s.Exec.countReply()
		s.Exec.countCutCalls()
		s.Exec.complete()
	case d.Failure != nil && d.Failure.Type == session.FailureOverflow:
		s.Exec.Overflows++
		s.Exec.Compact = &Compact{}
	}
	if d.Discarded {
		s.Exec.Steps-- // Its repetition is counted instead.
	}
	s.Exec.Step = nil
}

// open begins an attempt of a step with the event at seq.
func (x *Execution) open(seq uint64, step Step) {
	step.Seq = seq
	if x.Step != nil {
		step.Seq = x.Step.Seq // A retry continues the same message.
	}
	if x.Step == nil || x.Step.Model != step.Model {
		x.Trial = nil
	}
	x.Step = &step
}

func (step *Step) part(ref session.PartRef) *Part {
	return find(step.Parts, func(p *Part) bool { return p.PartRef == ref })
}

// complete updates the loop detection after a successful step. The model is asked again
// if it has made calls.
func (x *Execution) complete() {
	x.Continue = len(x.Step.Calls) > 0
	if x.Lapses > 0 {
		return // Cut and empty replies have a limit of their own.
	}
	var calls, results uint64
	for _, c := range x.Step.Calls {
		calls += c.Digest
		results += c.ResultDigest
	}
	x.Polls = x.Polls.extend(calls)
	x.Repeats = x.Repeats.extend(calls + results)
}

func (s *State) applyCall(e session.Event) bool {
	switch d := e.Data.(type) {
	case session.ToolCalled:
		s.Step().Calls = append(s.Step().Calls, Call{Call: d.Call, Repeatable: d.Repeatable})
	case session.ToolHooked:
		c := s.call(d.Call)
		c.Hooked = true
		c.Tool = cmp.Or(d.Tool, c.Tool)
		c.Arguments = cmp.Or(d.Arguments, c.Arguments)
		c.Unguarded = d.Unguarded
	case session.ToolStarted:
		s.call(d.Call).Marker = d.Marker
	case session.ToolSettled:
		c := s.call(d.Call)
		c.Digest = digestOf(c.Tool, canonical(c.Arguments))
		c.ResultDigest = digestOf(d.Result.Output...)
		if d.Result.Failure != nil {
			c.ResultDigest += digestOf(d.Result.Failure.Message)
		}
		for _, f := range d.Result.Files { // Screenshots differ although their text does not.
			c.ResultDigest += digestOf(string(f.Data), cmp.Or(f.Blob, &session.Blob{}).Digest)
		}
		c.Settled = true
		c.Arguments = ""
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
		c.Request = nil
		s.Step().Kept = true
	case session.Delegated:
		s.Children = append(s.Children, d)
		s.call(d.Call).Delegated = true
		s.Step().Kept = true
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
		s.Receipt = &d.Receipt
		s.Cancel.Joined = true
		if s.Exec == nil {
			s.Cancel = nil
		}
	case session.Suspended:
		s.Exec.Suspended = true
	case session.Recovered:
		s.Exec.Suspended = false
		switch {
		case d.Crash && !d.Reattached:
			s.Crashes++
		case d.Crash && !d.Running:
			s.InDoubt().Unreported++
		}
	case session.Held:
		s.Hold = &d
		s.Cancel = nil
		s.park(false)
	case session.DeleteRequested:
		s.Deleting = true
		s.DeletedBy = d.By
	default:
		return false
	}
	return true
}
