package lifecycle

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// maxOverflows bounds the compactions that one step may cause.
const maxOverflows = 2

// Context says which of a session's messages count. It gains a number or two
// with each compaction and each revert.
type Context struct {
	// Compactions holds where the completed compactions began, oldest first.
	Compactions []uint64 `json:",omitempty"`
	// Reverted holds the spans of events whose messages are gone.
	Reverted []Span `json:",omitempty"`
	// Tokens is the context's size as the provider last gave it; 0 if unknown.
	Tokens int64 `json:",omitempty"`
	// Edition changes whenever the history does, other than by growing.
	Edition uint64 `json:",omitempty"`
}

// Span is the sequence numbers from From up to, and without, Before.
type Span struct{ From, Before uint64 }

// Compact is a compaction that is due before anything else.
type Compact struct{ Manual bool }

// Hides reports whether a message that began at seq has been reverted.
func (c *Context) Hides(seq uint64) bool {
	return slices.ContainsFunc(c.Reverted, func(s Span) bool { return s.From <= seq && seq < s.Before })
}

func (c *Context) measure(u session.Usage) {
	c.Tokens = u.Input + u.CacheRead + u.CacheWrite + u.Output + u.Reasoning
}

func (c *Context) compact(began, now uint64) {
	c.Compactions, c.Tokens, c.Edition = append(slices.Clip(c.Compactions), began), 0, now
}

func (c *Context) revert(s Span) {
	c.Compactions = slices.DeleteFunc(slices.Clone(c.Compactions), func(seq uint64) bool { return seq >= s.From })
	if len(c.Compactions) == 0 {
		c.Compactions = nil // as a snapshot would give it back
	}
	c.Reverted, c.Tokens, c.Edition = append(slices.Clip(c.Reverted), s), 0, s.Before
}

func (s *State) applyContext(e session.Event) bool {
	switch d := e.Data.(type) {
	case session.CompactionStarted:
		s.Exec.Compact = nil
		s.Exec.open(e.Seq, Step{Message: d.Message, Attempt: d.Attempt, Model: d.Model, Compaction: true, Manual: d.Manual})
	case session.CompactionEnded:
		switch {
		case d.Failure == nil:
			s.Crashes = 0
			s.Context.compact(s.Step().Seq, e.Seq)
		case d.Discarded:
			s.Exec.Compact = &Compact{Manual: d.Manual}
		}
		s.Info.Usage, s.Exec.Step = d.Total, nil
	case session.Copied:
		switch m := d.Message; {
		case m.Failure != nil:
		case m.Kind == session.CompactionMessage:
			s.Context.compact(e.Seq, e.Seq)
		case m.Kind == session.AssistantMessage:
			s.Context.measure(m.Usage)
		}
	case session.Instructed:
		s.Instructions = slices.DeleteFunc(slices.Clone(s.Instructions), func(in session.Instruction) bool { return in.Key == d.Key })
		if d.Value != nil {
			s.Instructions = append(s.Instructions, d.Instruction)
		}
	default:
		return false
	}
	return true
}

// Summarised reports a compaction's summary.
type Summarised struct {
	Ticket
	Summary, Keep string
	Usage         session.Usage
}

func (c Summarised) decide(d *decision) error {
	if err := d.expect(c.Ticket); err != nil {
		return err
	}
	d.endCompaction(session.CompactionEnded{Summary: c.Summary, Keep: c.Keep, Usage: c.Usage})
	return nil
}

func (d *decision) startCompaction(message string, attempt int, manual bool) {
	d.emit(session.CompactionStarted{Message: message, Attempt: attempt, Model: d.env.Route.Model, Manual: manual})
}

func (d *decision) endCompaction(ended session.CompactionEnded) {
	step := d.Step()
	ended.Message, ended.Model, ended.Manual = step.Message, step.Model, step.Manual
	ended.Total = d.Info.Usage.Plus(ended.Usage)
	d.emit(ended)
}
