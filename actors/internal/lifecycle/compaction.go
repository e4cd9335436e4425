package lifecycle

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
)

const (
	// maxOverflows bounds the compactions that one step may cause.
	maxOverflows = 2
	// maxFutile bounds the compactions in a row after which the context is still full.
	maxFutile = 3
)

const shortenedNote = "The prompts of this turn do not fit in the model's context, so it gets only a part of them."

// Compact is a compaction that is due before anything else.
type Compact struct{ Manual bool }

// Summarised reports a compaction's summary.
type Summarised struct {
	Ticket
	Summary, Keep string
	Carry         session.Carry
	// Shortened says that the prompts do not fit in Carry whole.
	Shortened bool
	Usage     session.Usage
}

func (c Summarised) decide(d *decision) error {
	if err := d.expect(c.Ticket); err != nil {
		return err
	}
	d.endCompaction(session.CompactionEnded{Summary: c.Summary, Keep: c.Keep, Carry: c.Carry, Usage: c.Usage})
	if c.Shortened {
		d.note(session.CauseShortened, shortenedNote, shortenedNote)
	}
	return nil
}

// summarise returns the effect that writes the open compaction's summary.
func (d *decision) summarise(t Ticket) Summarise {
	e := Summarise{Ticket: t, Model: d.Step().Model, Overflowed: d.Exec.Overflows > 0, Hard: d.Exec.Overflows > 1}
	if d.Exec.Continue {
		e.Prompts = d.Context.Prompts
	}
	return e
}

func (d *decision) contextFull() bool {
	limit := d.env.Route.CompactAt
	return limit > 0 && d.Context.Tokens >= limit
}

// makeRoom compacts a full context, or ends the turn if that has stopped helping.
func (d *decision) makeRoom() {
	floors := d.Exec.Floors
	limit := d.env.Route.CompactAt
	if len(floors) < maxFutile || slices.Min(floors) < limit {
		d.startCompaction(d.newID("msg_"), 1, false)
		return
	}
	d.endExecution(session.Failed, failure(session.FailureCompaction,
		"The context is still full after %d compactions in a row: the provider counts %d tokens, and the limit is %d. "+
			"Check the model's limit.context, or use fewer tools and instructions.", maxFutile, d.Context.Tokens, limit))
}

// measureFloor records the context's size if this is the first step since a compaction.
func (x *Execution) measureFloor(tokens int64) {
	if x.Compacted {
		x.Floors = newest(append(slices.Clip(x.Floors), tokens), maxFutile)
		x.Compacted = false
	}
}

func (d *decision) startCompaction(message string, attempt int, manual bool) {
	d.emit(session.CompactionStarted{Message: message, Attempt: attempt, Model: d.model(), Writer: d.env.Route.Summariser, Manual: manual})
}

func (d *decision) endCompaction(ended session.CompactionEnded) {
	step := d.Step()
	ended.Message = step.Message
	ended.Model = step.Model
	ended.Manual = step.Manual
	ended.Total = d.Info.Usage.Plus(ended.Usage)
	d.emit(ended)
}
