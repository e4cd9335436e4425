package driver

import (
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
)

// recovery is how far a new owner has come.
type recovery struct {
	stage   recoveryStage
	foreign bool
	// strays are the previous owner's jobs that have not been seen to end.
	strays []string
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
// It spares what the keeper holds, unless another node has owned the session since.
func (d *Driver) beginRecovery(foreign bool) {
	if d.recovery.stage != replayed {
		return
	}
	d.recovery = recovery{stage: endingLeftovers, foreign: foreign}
	leftovers := EndLeftovers{Markers: d.state.Markers()}
	if !foreign {
		leftovers.Spare = d.state.Reattachable()
	}
	d.trees = d.state.Markers()
	if cancel := d.state.Cancel; cancel != nil {
		leftovers.Children = d.state.Dependents(cancel.All)
		leftovers.All = cancel.All
	}
	if len(leftovers.Markers) == 0 && len(leftovers.Children) == 0 {
		d.finishRecovery(lifecycle.Recover{Ended: true})
		return
	}
	d.start(leftovers)
}

func (d *Driver) finishRecovery(found lifecycle.Recover) {
	d.recovery.stage = recovered
	found.Ended = found.Ended && !d.recovery.foreign
	d.report(found)
}

// afterRecovery follows the sync of a recovery's decision.
func (d *Driver) afterRecovery(found lifecycle.Recover, before *lifecycle.State) {
	for _, job := range d.state.Jobs {
		if slices.Contains(found.Held, job.ID) {
			d.leave(WatchJob{Job: job})
		} else {
			d.recovery.strays = append(d.recovery.strays, job.ID)
		}
	}
	// Nothing waits for the foreground children of a session that is now unknown or
	// quarantined, so they must not work on.
	awaited := before.Dependents(false)
	if len(awaited) > 0 && d.state.Hold != nil {
		d.start(DismissChildren{Children: awaited})
	}
}

// wake does not hurry a backlog, which its own timer retries. But it queues behind that, since
// a report there may have read a budget from before the raise that this wake is for.
func (d *Driver) wake() {
	if len(d.backlog) > 0 {
		_, queued := d.backlog[len(d.backlog)-1].(lifecycle.Wake)
		// A wake in doubt has been decided already, so it cannot stand in for this one.
		decided := d.doubt != nil && len(d.backlog) == 1
		if !queued || decided {
			d.backlog = append(d.backlog, lifecycle.Wake{})
		}
		return
	}
	d.report(lifecycle.Wake{})
	// The join of a deletion has had the last try.
	if d.join == nil && !d.state.Deleting {
		d.endStrayJobs()
	}
}

// endStrayJobs tries again to end the jobs that have survived recovery.
func (d *Driver) endStrayJobs() {
	for _, job := range d.recovery.strays {
		if !d.anyRunner(func(r *runner) bool { return r.job() == job }) {
			d.start(EndStrayJob{Job: job})
		}
	}
}

func (d *Driver) strayJobEnded(r *runner, f Finished) {
	d.recovery.strays = slices.DeleteFunc(d.recovery.strays, func(job string) bool { return job == r.job() })
	d.jobGone(r, f)
}
