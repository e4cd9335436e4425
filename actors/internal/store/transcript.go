package store

import (
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// messageBegunBy returns the message that an event begins, if it begins one.
func messageBegunBy(data session.Data) (id string, kind session.MessageKind) {
	switch d := data.(type) {
	case session.Delivered:
		switch d.Kind {
		case session.PromptItem:
			return d.Item, session.UserMessage
		case session.SyntheticItem:
			return d.Item, session.SyntheticMessage
		}
	case session.StepStarted:
		if d.Attempt == 1 {
			return d.Message, session.AssistantMessage
		}
	case session.CompactionStarted:
		if d.Attempt == 1 {
			return d.Message, session.CompactionMessage
		}
	case session.Switched:
		switch {
		case d.To.Agent != "":
			return d.Message, session.AgentMessage
		case d.To.Location != nil:
			return d.Message, session.MoveMessage
		}
		return d.Message, session.ModelMessage
	case session.Noted:
		return d.Message, session.SyntheticMessage
	case session.Copied:
		return d.Message.ID, d.Message.Kind
	case session.ExecutionEnded:
		return d.Message, session.IdleMessage
	}
	return "", ""
}

// Transcript visits the messages that begin at from or later, as they stand in
// state and in order, until visit returns false. One of them may be open.
func (s *Store) Transcript(state *lifecycle.State, from uint64, visit func(session.Message) bool) error {
	// A note, or a switch of agent or model, can be journaled during a step. Its message waits
	// in the queue until the step's message is complete.
	var queue []session.Message
	var failed error
	more := true
	flush := func(includeOpen bool) {
		for more && len(queue) > 0 {
			if queue[0].Open() && !includeOpen {
				return
			}
			more = visit(queue[0])
			queue = slices.Delete(queue, 0, 1)
		}
	}
	err := s.Replay(state.Info.ID, from, func(e session.Event) bool {
		if e.Seq >= state.Next {
			return false
		}
		id, kind := messageBegunBy(e.Data)
		switch {
		case id != "" && !state.Context.Hides(e.Seq):
			queue = append(queue, session.Message{ID: id, Kind: kind, Seq: e.Seq, Created: e.Time})
			failed = s.begin(&queue[len(queue)-1], e)
		case len(queue) > 0:
			foldStep(&queue[0], e)
		}
		if failed != nil {
			return false
		}
		flush(false)
		return more
	})
	if failed != nil {
		return failed
	}
	if err != nil {
		return err
	}
	flush(true)
	return nil
}

// begin fills in a new message from its first event.
func (s *Store) begin(m *session.Message, e session.Event) error {
	switch d := e.Data.(type) {
	case session.Delivered:
		admitted, err := eventAt[session.Admitted](s, e.Session, d.Admitted)
		m.Input = admitted.Data.Input
		return err
	case session.Switched:
		m.Agent = d.To.Agent
		m.Model = d.To.Model
		m.Input.Move = d.To.Location
		if d.Previous != (session.Selection{}) {
			m.Previous = &d.Previous
		}
	case session.Noted:
		m.Input = d.Input()
	case session.Copied:
		*m = d.Message
		m.Seq = e.Seq
	case session.ExecutionEnded:
		m.Outcome = d.Outcome
		m.Failure = d.Failure
	default:
		foldStep(m, e)
	}
	return nil
}

// foldStep applies an event of a step or a compaction to its message.
func foldStep(m *session.Message, e session.Event) {
	switch d := e.Data.(type) {
	case session.StepStarted:
		m.Agent = d.Agent
		m.Model = d.Model
		m.Created = e.Time
		m.Retry = nil
		m.Manual = d.Manual
	case session.CompactionStarted:
		m.Model = d.Model
		m.Manual = d.Manual
		m.Retry = nil
	case session.CompactionEnded:
		m.Input.Text = d.Summary
		m.Input.Metadata = d.Carry.Metadata()
		m.Keep = d.Keep
		m.Usage = d.Usage
		m.Failure = d.Failure
		m.Completed = e.Time
		m.Discarded = d.Discarded
		m.Retry = nil
	case session.Snapshotted:
		m.Snapshot = &d.Snapshot
	case session.Delegated:
		if p := callPart(m, d.Call); p != nil {
			p.Child = d.Child
			p.ChildPrompt = d.Prompt
		}
	case session.PartStarted:
		m.Parts = append(m.Parts, session.Part{Kind: d.Kind, Field: d.Field, Created: e.Time})
	case session.PartEnded:
		// At most one part of a kind is open.
		i := slices.IndexFunc(m.Parts, func(p session.Part) bool { return p.Kind == d.Kind && p.Completed == 0 })
		if i >= 0 {
			m.Parts[i].Text = d.Text
			m.Parts[i].Native = d.Native
			m.Parts[i].Completed = e.Time
		}
	case session.ToolCalled:
		m.Parts = append(m.Parts, session.Part{Kind: session.ToolPart, Call: d.Call, Created: e.Time})
	case session.StepStreamed:
		m.Streamed = e.Time
	case session.ToolSettled:
		if p := callPart(m, d.Call); p != nil {
			p.Result = &d.Result
			p.Completed = e.Time
		}
	case session.RetryScheduled:
		m.Parts = nil
		m.Retry = &d
	case session.StepEnded:
		m.Parts = slices.DeleteFunc(m.Parts, isEmptyPart)
		m.Finish = d.Finish
		m.RawFinish = d.RawFinish
		m.Usage = d.Usage
		m.Failure = d.Failure
		m.Completed = e.Time
		m.Discarded = d.Discarded
		m.Retry = nil
	}
}

func isEmptyPart(p session.Part) bool {
	return p.Kind != session.ToolPart && p.Text == "" && p.Native == nil
}

func callPart(m *session.Message, call string) *session.Part {
	if i := slices.IndexFunc(m.Parts, func(p session.Part) bool { return p.Call.ID == call }); i >= 0 {
		return &m.Parts[i]
	}
	return nil
}
