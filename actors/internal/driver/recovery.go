package driver

import "github.com/troupe/troupe/actors/internal/lifecycle"

// recovery is how far a new owner has come.
type recovery struct {
	stage   recoveryStage
	foreign bool
}

type recoveryStage int

const (
	replayed recoveryStage = iota
	endingLeftovers
	recovered
)

// Recovered reports whether the session takes requests. The decision of its recovery may
// still be in the backlog, but then it is ahead of them.
func (d *Driver) Recovered() bool { return d.recovery.stage == recovered }

// beginRecovery ends what a previous owner has left running, before anything is decided about it.
func (d *Driver) beginRecovery(foreign bool) {
	if d.recovery.stage != replayed {
		return
	}
	d.recovery = recovery{stage: endingLeftovers, foreign: foreign}
	leftovers := EndLeftovers{Markers: d.state.Markers()}
	if cancel := d.state.Cancel; cancel != nil {
		leftovers.Children = d.state.Dependents(cancel.All)
		leftovers.All = cancel.All
	}
	if len(leftovers.Markers) == 0 && len(leftovers.Children) == 0 {
		d.finishRecovery(true)
		return
	}
	d.start(leftovers)
}

func (d *Driver) finishRecovery(leftoversEnded bool) {
	d.recovery.stage = recovered
	d.report(lifecycle.Recover{Ended: leftoversEnded && !d.recovery.foreign})
}

// dismissChildren follows the decision of a recovery. If that has left the session unknown
// or quarantined, nothing waits for its foreground children, so they must not work on.
func (d *Driver) dismissChildren(before *lifecycle.State) {
	awaited := before.Dependents(false)
	if len(awaited) > 0 && d.state.Hold != nil {
		d.start(DismissChildren{Children: awaited})
	}
}

// wake leaves a session alone that has a backlog, which its own timer retries.
func (d *Driver) wake() {
	if len(d.backlog) > 0 {
		return
	}
	d.report(lifecycle.Wake{})
	if d.join != nil {
		return
	}
	// A job that no runner watches is a previous owner's, which recovery could not end.
	for _, job := range d.state.Jobs {
		if !d.anyRunner(func(r *runner) bool { return r.job() == job.ID }) {
			d.start(EndStrayJob{Job: job.ID})
		}
	}
}
