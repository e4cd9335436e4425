package lifecycle

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// Context says which of a session's messages a model sees. It grows by a number or two
// with each compaction and each revert.
type Context struct {
	// Compactions holds where the completed compactions began, oldest first.
	Compactions []uint64 `json:",omitempty"`
	// Reverted holds the spans of events whose messages are gone.
	Reverted []Span `json:",omitempty"`
	// Tokens is the context's size as the provider last gave it; 0 if unknown.
	Tokens int64 `json:",omitempty"`
	// Prompts counts those of the latest turn: the one that began it, and those that steered it.
	Prompts int `json:",omitempty"`
	// Edition changes when the history is rewritten, by a compaction or a revert.
	Edition uint64 `json:",omitempty"`
}

// Span is the range of sequence numbers From <= seq < Before.
type Span struct{ From, Before uint64 }

// Hides reports whether a message that began at seq has been reverted.
func (c *Context) Hides(seq uint64) bool {
	return slices.ContainsFunc(c.Reverted, func(s Span) bool { return s.From <= seq && seq < s.Before })
}

func (c *Context) measure(u session.Usage) { c.Tokens = tokensOf(u) }

func (c *Context) compact(began, now uint64) {
	c.Compactions = append(slices.Clip(c.Compactions), began)
	c.Tokens = 0
	c.Edition = now
}

func (c *Context) revert(s Span) {
	c.Compactions = without(c.Compactions, func(seq uint64) bool { return seq >= s.From })
	c.Reverted = append(slices.Clip(c.Reverted), s)
	c.Tokens = 0
	c.Prompts = 0
	c.Edition = s.Before
}

func (s *State) applyContext(e session.Event) bool {
	switch d := e.Data.(type) {
	case session.CompactionStarted:
		s.Exec.Compact = nil
		s.Exec.open(e.Seq, Step{
			Message:    d.Message,
			Attempt:    d.Attempt,
			Model:      d.Model,
			Writer:     d.Writer,
			Compaction: true,
			Manual:     d.Manual,
		})
	case session.CompactionEnded:
		switch {
		case d.Failure == nil:
			s.Crashes = 0
			s.Exec.Compacted = true
			s.Context.compact(s.Step().Seq, e.Seq)
		case d.Discarded:
			s.Exec.Compact = &Compact{Manual: d.Manual}
		}
		s.Info.Usage = d.Total
		s.Exec.Step = nil
	case session.Copied:
		m := d.Message
		switch {
		case m.Failure != nil: // A failed message has not changed the context.
		case m.Kind == session.CompactionMessage:
			s.Context.compact(e.Seq, e.Seq)
		case m.Kind == session.AssistantMessage:
			s.Context.measure(m.Usage)
		}
	case session.Instructed:
		s.Instructions = without(s.Instructions, func(in session.Instruction) bool { return in.Key == d.Key })
		if len(d.Value) > 0 {
			s.Instructions = append(s.Instructions, d.Instruction)
		}
	default:
		return false
	}
	return true
}
