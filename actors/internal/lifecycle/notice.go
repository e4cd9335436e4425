package lifecycle

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// maxTold bounds the subjects that a session remembers. One that it forgets is told again.
const maxTold = 256

// A Notice is a note about the session's files. It is journaled only if one of its
// subjects is new to the session.
type Notice struct {
	Cause             session.Cause
	Text, Description string
	Subjects          []string
}

// Told is a subject of the note at Seq.
type Told struct {
	Subject string
	Seq     uint64
}

// SaveFiles takes a checkpoint of a managed workspace after a turn that was cut short. It reports nothing.
type SaveFiles struct{}

func (SaveFiles) effect() {}

// WasTold reports whether the session has a note with this subject.
func (s *State) WasTold(subject string) bool {
	return slices.ContainsFunc(s.Told, func(t Told) bool { return t.Subject == subject })
}

// isNews reports whether a notice, which may be nil, has a subject that the session lacks.
func (s *State) isNews(n *Notice) bool {
	return n != nil && len(without(n.Subjects, s.WasTold)) > 0
}

// compactsFirst reports whether a compaction may come before the model is next asked.
func (d *decision) compactsFirst() bool {
	if d.autoCompacts() && d.contextFull() {
		return true
	}
	pending, orderDue := false, false
	for _, it := range d.Inbox {
		pending = pending || it.Kind == session.CompactionItem
	}
	for _, it := range d.dueItems() {
		orderDue = orderDue || it.Kind == session.CompactionItem || it.Order != nil
	}
	return pending && orderDue
}

// tell journals a notice, which may be nil.
func (d *decision) tell(n *Notice) {
	if n == nil || d.Exec == nil {
		return
	}
	if subjects := without(n.Subjects, d.WasTold); len(subjects) > 0 {
		d.emit(session.Noted{Message: d.newID("msg_"), Cause: n.Cause, Text: n.Text, Description: n.Description, Subjects: subjects})
	}
}

func (s *State) remember(seq uint64, subjects []string) {
	for _, subject := range subjects {
		s.Told = newest(append(slices.Clip(s.Told), Told{Subject: subject, Seq: seq}), maxTold)
	}
}
