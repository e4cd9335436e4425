package lifecycle

import "github.com/troupe/troupe/actors/session"

// maxOverflows bounds the compactions that one step may cause.
const maxOverflows = 2

// Compact is a compaction that is due before anything else.
type Compact struct{ Manual bool }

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
	d.emit(session.CompactionStarted{Message: message, Attempt: attempt, Model: d.model(), Manual: manual})
}

func (d *decision) endCompaction(ended session.CompactionEnded) {
	step := d.Step()
	ended.Message = step.Message
	ended.Model = step.Model
	ended.Manual = step.Manual
	ended.Total = d.Info.Usage.Plus(ended.Usage)
	d.emit(ended)
}
