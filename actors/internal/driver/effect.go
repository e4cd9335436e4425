package driver

import (
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
)

// startEffect hands an effect of a synced decision to what carries it out.
func (d *Driver) startEffect(effect lifecycle.Effect) {
	switch e := effect.(type) {
	case lifecycle.Stop:
		d.stop(e.All)
	case lifecycle.WakeAt:
		d.ready.WakeAt = append(d.ready.WakeAt, e.At)
	case lifecycle.Bill:
		d.bill(e)
	case lifecycle.RestoreFiles:
		d.start(RestoreFiles(e))
	case lifecycle.SaveFiles:
		d.saveFiles()
	case lifecycle.Erase:
		if !running[EraseChildren](d) {
			d.start(EraseChildren{})
		}
	case lifecycle.RunCall:
		d.startCall(RunCall(e))
	default:
		// The decision that ends a join asks again for the work that is still due.
		if d.join == nil {
			d.startTurnWork(effect)
		}
	}
}

func (d *Driver) startCall(call RunCall) {
	switch {
	case call.Reattach, d.env.HandOver && d.durable(call):
		d.leave(call)
	case d.join == nil:
		d.start(call)
	}
}

func (d *Driver) startTurnWork(effect lifecycle.Effect) {
	switch e := effect.(type) {
	case lifecycle.AskModel:
		d.stream = &lifecycle.Streaming{Ticket: e.Ticket}
		d.start(AskModel(e))
		d.writeTitle(e)
	case lifecycle.Summarise:
		d.start(Summarise(e))
	case lifecycle.PollChild:
		d.start(PollChild(e))
	case lifecycle.FindRoute:
		if !d.anyRunner(func(r *runner) bool { return is[FindRoute](r) && !r.stopping }) {
			d.start(FindRoute{})
		}
	}
}

// writeTitle asks for a title beside a step, once in each execution, until there is one.
func (d *Driver) writeTitle(step lifecycle.AskModel) {
	if !d.env.Titles || d.titledIn == step.Execution || running[WriteTitle](d) {
		return
	}
	if d.state.Untitled() {
		d.titledIn = step.Execution
		d.start(WriteTitle{Model: step.Model})
	}
}

// stopNeedlessRouting ends the search for a route that no step waits for any more.
func (d *Driver) stopNeedlessRouting() {
	for _, r := range d.running {
		if is[FindRoute](r) && d.state.Exec == nil {
			d.cancel(r)
		}
	}
}

// progress journals the parts of the stream that have begun or ended. Their text is
// journaled at the end, so an update may be left out while the journal is behind.
func (d *Driver) progress(now lifecycle.Streaming) {
	if d.stream == nil || d.stream.Ticket != now.Ticket {
		return
	}
	d.stream.Parts = now.Parts
	sameStage := func(a, b lifecycle.Part) bool { return a.Ended == b.Ended }
	if d.join == nil && len(d.backlog) == 0 && !slices.EqualFunc(now.Parts, d.state.Step().Parts, sameStage) {
		d.report(now)
	}
}

// saveFiles keeps a session to one [SaveFiles] at a time. One that is under way may have
// read the files already, so another follows it.
func (d *Driver) saveFiles() {
	d.saveAgain = running[SaveFiles](d)
	if !d.saveAgain {
		d.start(SaveFiles{})
	}
}

// billing keeps a session to one [Bill] at a time.
type billing struct {
	// again says that another was due while one was under way.
	again bool
	// recheck says that the budgets may have changed since the last one read them.
	recheck bool
}

// Billing reports whether a [Bill] is under way.
func (d *Driver) Billing() bool { return running[Bill](d) }

func (d *Driver) bill(e lifecycle.Bill) {
	d.billing.again = running[Bill](d)
	if !d.billing.again {
		d.start(Bill(e))
	}
}

// recheckBudget follows a bill's report. If that has paused the session, it may have done
// so by a reading from before a budget was raised.
func (d *Driver) recheckBudget() {
	d.billing.recheck = false
	if d.state.Paused() != nil {
		d.backlog = append(d.backlog, lifecycle.Wake{})
	}
}
