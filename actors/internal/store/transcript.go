package store

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// begins returns the message that an event begins, if it begins one.
func begins(data session.Data) (id string, kind session.MessageKind) {
	switch d := data.(type) {
	case session.Delivered:
		return d.Item, session.UserMessage
	case session.StepStarted:
		if d.Attempt == 1 {
			return d.Message, session.AssistantMessage
		}
	case session.Noted:
		return d.Message, session.SyntheticMessage
	case session.ExecutionEnded:
		return d.Message, session.IdleMessage
	}
	return "", ""
}

// Transcript visits the messages that begin in the events from..before, in
// order, until visit returns false. The last one may be an open step.
func (s *Store) Transcript(id string, from, before uint64, visit func(session.Message) bool) error {
	var open *session.Message
	var failed error
	more := true
	err := s.Replay(id, from, func(e session.Event) bool {
		if e.Seq >= before {
			return false
		}
		if messageID, kind := begins(e.Data); messageID != "" {
			open = &session.Message{ID: messageID, Kind: kind, Seq: e.Seq, Created: e.Time}
		}
		if open == nil {
			return true
		}
		if failed = s.fold(open, e); failed != nil {
			return false
		}
		if open.Kind != session.AssistantMessage || open.Completed != 0 {
			more, open = visit(*open), nil
		}
		return more
	})
	if failed != nil {
		return failed
	}
	if err == nil && open != nil {
		visit(*open)
	}
	return err
}

func (s *Store) fold(m *session.Message, e session.Event) error {
	switch d := e.Data.(type) {
	case session.Delivered:
		admitted, err := eventAt[session.Admitted](s, e.Session, d.Admitted)
		m.Input = admitted.Data.Input
		return err
	case session.Noted:
		m.Input.Text = d.Text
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
	case session.PartStarted:
		m.Parts = append(m.Parts, session.Part{Kind: d.Kind, Field: d.Field, Created: e.Time})
	case session.PartEnded:
		// At most one part of a kind is open.
		if i := slices.IndexFunc(m.Parts, func(p session.Part) bool { return p.Kind == d.Kind && p.Completed == 0 }); i >= 0 {
			m.Parts[i].Text, m.Parts[i].Completed = d.Text, e.Time
		}
	case session.ToolCalled:
		m.Parts = append(m.Parts, session.Part{Kind: session.ToolPart, Call: d.Call, Created: e.Time})
	case session.StepStreamed:
		m.Streamed = e.Time
	case session.ToolSettled:
		if i := slices.IndexFunc(m.Parts, func(p session.Part) bool { return p.Call.ID == d.Call }); i >= 0 {
			m.Parts[i].Result, m.Parts[i].Completed = &d.Result, e.Time
		}
	case session.RetryScheduled:
		m.Parts, m.Retry = nil, &d
	case session.StepEnded:
		m.Parts = slices.DeleteFunc(m.Parts, func(p session.Part) bool { return p.Kind != session.ToolPart && p.Text == "" })
		m.Finish, m.RawFinish, m.Usage, m.Failure = d.Finish, d.RawFinish, d.Usage, d.Failure
		m.Completed, m.Discarded, m.Retry = e.Time, d.Discarded, nil
	}
}

// Page selects messages that begin in the events From..Before, as they stood at
// Head: the first Limit of them, or the last if Newest is set.
type Page struct {
	From, Before, Head uint64
	Newest             bool
	Limit              int
	// Kind, if set, leaves the other kinds out.
	Kind session.MessageKind
}

// Messages returns a page, oldest first. Its cost does not depend on how much
// history lies outside it.
func (s *Store) Messages(id string, p Page) ([]session.Message, error) {
	wanted := func(kind session.MessageKind) bool { return kind != "" && (p.Kind == "" || kind == p.Kind) }
	if p.Newest {
		found, floor := 0, p.From
		err := s.walk(s.journal.Rewind, id, p.Before, func(e session.Event) bool {
			if _, kind := begins(e.Data); e.Seq >= floor && wanted(kind) {
				found, p.From = found+1, e.Seq
			}
			return found < p.Limit && e.Seq > floor
		})
		if err != nil || found == 0 {
			return nil, err
		}
	}
	var messages []session.Message
	err := s.Transcript(id, p.From, p.Head, func(m session.Message) bool {
		if m.Seq < p.Before && wanted(m.Kind) {
			messages = append(messages, m)
		}
		return m.Seq < p.Before && len(messages) < p.Limit
	})
	return messages, err
}
