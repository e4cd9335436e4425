package store

import (
	"cmp"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// begins returns the message that an event begins, if it begins one.
func begins(data session.Data) (id string, kind session.MessageKind) {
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
	// A switch can come during a step, and waits behind it.
	var queue []session.Message
	var failed error
	more := true
	emit := func(all bool) {
		for ; more && len(queue) > 0 && (all || !queue[0].Open()); queue = slices.Delete(queue, 0, 1) {
			more = visit(queue[0])
		}
	}
	err := s.Replay(state.Info.ID, from, func(e session.Event) bool {
		if e.Seq >= state.Next {
			return false
		}
		switch id, kind := begins(e.Data); {
		case id != "" && !state.Context.Hides(e.Seq):
			queue = append(queue, session.Message{ID: id, Kind: kind, Seq: e.Seq, Created: e.Time})
			failed = s.begin(&queue[len(queue)-1], e)
		case len(queue) > 0:
			foldStep(&queue[0], e)
		}
		if failed == nil {
			emit(false)
		}
		return more && failed == nil
	})
	if err = cmp.Or(failed, err); err == nil {
		emit(true)
	}
	return err
}

func (s *Store) begin(m *session.Message, e session.Event) error {
	switch d := e.Data.(type) {
	case session.Delivered:
		admitted, err := eventAt[session.Admitted](s, e.Session, d.Admitted)
		m.Input = admitted.Data.Input
		return err
	case session.Switched:
		m.Agent, m.Model, m.Input.Move = d.To.Agent, d.To.Model, d.To.Location
		if d.Previous != (session.Selection{}) {
			m.Previous = &d.Previous
		}
	case session.Copied:
		*m = d.Message
		m.Seq = e.Seq
	case session.ExecutionEnded:
		m.Outcome, m.Failure = d.Outcome, d.Failure
	default:
		foldStep(m, e)
	}
	return nil
}

func foldStep(m *session.Message, e session.Event) {
	switch d := e.Data.(type) {
	case session.StepStarted:
		m.Agent, m.Model, m.Created, m.Retry = d.Agent, d.Model, e.Time, nil
		m.Manual = d.Manual
	case session.CompactionStarted:
		m.Model, m.Manual, m.Retry = d.Model, d.Manual, nil
	case session.CompactionEnded:
		m.Input.Text, m.Keep, m.Usage, m.Failure = d.Summary, d.Keep, d.Usage, d.Failure
		m.Completed, m.Discarded, m.Retry = e.Time, d.Discarded, nil
	case session.Snapshotted:
		m.Snapshot = &d.Snapshot
	case session.Delegated:
		if p := callPart(m, d.Call); p != nil {
			p.Child, p.ChildPrompt = d.Child, d.Prompt
		}
	case session.PartStarted:
		m.Parts = append(m.Parts, session.Part{Kind: d.Kind, Field: d.Field, Created: e.Time})
	case session.PartEnded:
		// At most one part of a kind is open.
		if i := slices.IndexFunc(m.Parts, func(p session.Part) bool { return p.Kind == d.Kind && p.Completed == 0 }); i >= 0 {
			m.Parts[i].Text, m.Parts[i].Native, m.Parts[i].Completed = d.Text, d.Native, e.Time
		}
	case session.ToolCalled:
		m.Parts = append(m.Parts, session.Part{Kind: session.ToolPart, Call: d.Call, Created: e.Time})
	case session.StepStreamed:
		m.Streamed = e.Time
	case session.ToolSettled:
		if p := callPart(m, d.Call); p != nil {
			p.Result, p.Completed = &d.Result, e.Time
		}
	case session.RetryScheduled:
		m.Parts, m.Retry = nil, &d
	case session.StepEnded:
		m.Parts = slices.DeleteFunc(m.Parts, func(p session.Part) bool { return p.Kind != session.ToolPart && p.Text == "" && p.Native == nil })
		m.Finish, m.RawFinish, m.Usage, m.Failure = d.Finish, d.RawFinish, d.Usage, d.Failure
		m.Completed, m.Discarded, m.Retry = e.Time, d.Discarded, nil
	}
}

func callPart(m *session.Message, call string) *session.Part {
	if i := slices.IndexFunc(m.Parts, func(p session.Part) bool { return p.Call.ID == call }); i >= 0 {
		return &m.Parts[i]
	}
	return nil
}
