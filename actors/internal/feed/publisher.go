package feed

import (
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// Broadcast is the part of [port.Broadcast] that carries events to the hub of every node.
type Broadcast interface {
	Committed(events []session.Event, busy bool)
	Deltas(events []session.Event)
}

// Publisher is how a session's owner publishes, on a single node and in a cluster alike.
type Publisher struct {
	Broadcast Broadcast
	Now       func() time.Time
}

// Committed publishes events that have just been journaled. Busy says whether the session is
// busy after them. Draft is the one that was open before them, or nil. Every commit during
// a draft's life must come with it, since that is how it learns which parts have started.
func (p Publisher) Committed(events []session.Event, busy bool, draft *Draft) {
	if len(events) == 0 {
		return
	}
	if draft != nil {
		events = draft.assembler.commit(events)
	}
	p.Broadcast.Committed(events, busy)
}

// Deltas publishes the new text of the draft's open parts. A part whose start has not been
// committed yet is left for later.
func (p Publisher) Deltas(state *lifecycle.State, draft *Draft) {
	var events []session.Event
	draft.mu.Lock()
	for _, part := range draft.parts {
		delta, unsent := draft.assembler.takeUnsent(part.ref, part.text.String())
		if unsent {
			events = append(events, p.deltaEvent(state, delta))
		}
	}
	draft.mu.Unlock()

	if len(events) > 0 {
		p.Broadcast.Deltas(events)
	}
}

// Summary returns a function that publishes a compaction's summary, piece by piece, as the
// deltas of message. A runner calls it directly, since a summary is journaled only as a whole.
func (p Publisher) Summary(state *lifecycle.State, message string) func(text string) {
	offset := 0
	return func(text string) {
		delta := session.Delta{PartRef: summaryPart(message), Text: text, Offset: offset}
		p.Broadcast.Deltas([]session.Event{p.deltaEvent(state, delta)})
		offset += len(text)
	}
}

// Output publishes a stretch of a running command's output.
func (p Publisher) Output(state *lifecycle.State, output session.Output) {
	p.Broadcast.Deltas([]session.Event{p.deltaEvent(state, output)})
}

func (p Publisher) deltaEvent(state *lifecycle.State, delta session.Data) session.Event {
	return session.Event{
		Session:   state.Info.ID,
		Directory: state.Info.Directory,
		User:      state.Info.User,
		Seq:       state.Next - 1,
		Time:      session.Millis(p.Now().UnixMilli()),
		Data:      delta,
	}
}
