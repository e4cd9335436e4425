package driver

import (
	"cmp"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// join is a stop under way. It gathers the reports of the runners that are stopping, and
// none of that is journaled until the last of them has finished.
type join struct {
	lifecycle.Joined
	// all says that the jobs are stopped too.
	all bool
	// toStop says which children the stop must reach, and stopped which it has reached.
	// They come last, when no poll that could start one is running any more.
	toStop, stopped children
	// childrenFailed says that an attempt to stop them has failed. The next waits for a Retry.
	childrenFailed bool
}

// children is a set of a session's children. Each includes the one before.
type children int

const (
	noChildren children = iota
	foregroundChildren
	allChildren
)

func childrenOf(all bool) children {
	if all {
		return allChildren
	}
	return foregroundChildren
}

// stop ends the session's work and that of its children. With all, it ends background work too.
func (d *Driver) stop(all bool) {
	d.stopRunners(all)
	d.join.toStop = max(d.join.toStop, childrenOf(all))
	if !all {
		return
	}
	// These runners do the stopping, so the join waits for them and does not cancel them.
	d.endStrayJobs()
	for _, r := range d.running {
		r.stopping = r.stopping || is[EndStrayJob](r)
	}
}

// stopRunners is stop for the session's own runners. Its children go on.
func (d *Driver) stopRunners(all bool) {
	if d.join == nil {
		d.join = &join{Joined: lifecycle.Joined{Epoch: d.env.Epoch}}
	}
	d.join.all = d.join.all || all
	for _, r := range d.running {
		if stoppable(r.Work, all) && r.ID != d.spared() {
			d.cancel(r)
		}
	}
}

// stoppable reports whether a stop reaches some work. The rest either has no effect that
// a person could want stopped, like a bill, or is worse half done, like a revert.
func stoppable(work Work, all bool) bool {
	switch work.(type) {
	case AskModel, Summarise, RunCall, Prepare, FindRoute, WriteTitle, PollChild:
		return true
	case WatchJob, EndStrayJob, SaveFiles:
		return all
	}
	return false
}

// collect keeps what a runner has to say for the join's one decision.
func (j *join) collect(f Finished) {
	j.Processes += f.Processes
	j.Killed += f.Killed
	if cut, ok := f.Outcome.(Cut); ok {
		j.Cut = append(j.Cut, lifecycle.CallFinished(cut))
		j.Snapshot = cmp.Or(cut.Snapshot, j.Snapshot)
	}
	if failed, ok := f.Outcome.(Failed); ok {
		j.Usage = j.Usage.Plus(failed.Usage)
		j.Cut = append(j.Cut, failed.Cut...)
	}
	reported, _ := f.Outcome.(Reported)
	switch report := reported.Command.(type) {
	case lifecycle.CallFinished:
		j.Finished = append(j.Finished, report)
	case lifecycle.StreamEnded:
		j.Usage = j.Usage.Plus(report.Usage)
	case lifecycle.StreamFailed:
		j.Usage = j.Usage.Plus(report.Usage)
	case lifecycle.Summarised:
		j.Usage = j.Usage.Plus(report.Usage)
	}
}

// advanceJoin takes a join through its stages: the runners, the children, the decision.
// It reports whether it has come to the last.
func (d *Driver) advanceJoin() bool {
	if d.join == nil || d.anyRunner(func(r *runner) bool { return r.stopping || r.leaving }) {
		return false
	}
	all := d.join.toStop == allChildren
	working := d.state.Dependents(all)
	if d.join.stopped < d.join.toStop && len(working) > 0 {
		if !d.join.childrenFailed {
			stopper := d.start(StopChildren{Children: working, All: all})
			stopper.stopping = true
		}
		return false
	}
	if d.failed {
		return false
	}
	joined := d.join.Joined
	joined.Stream = d.stream
	joined.Left = d.leavesCall()
	d.commit(joined, fromJoin)
	return true
}

func (d *Driver) childrenStopped(work StopChildren, outcome Outcome) {
	if d.join == nil {
		return
	}
	switch outcome := outcome.(type) {
	case ChildrenStopped:
		d.join.stopped = childrenOf(work.All)
		d.join.Lost = cmp.Or(d.join.Lost, outcome.InDoubt)
		d.join.Ended = d.join.Ended && outcome.InDoubt == ""
		d.join.Processes += outcome.Receipt.Processes
		d.join.Killed += outcome.Receipt.Killed
	case Failed:
		d.join.childrenFailed = true
		d.askForRetry(outcome.Err)
	}
}

// joined follows the sync of a join's decision.
func (d *Driver) joined(decided lifecycle.Joined) {
	// More may have ended while its append was in doubt: jobs, and a call that was left to the keeper.
	j := d.join
	j.Finished, j.Cut, j.Gone = j.Finished[len(decided.Finished):], j.Cut[len(decided.Cut):], j.Gone[len(decided.Gone):]
	if decided.Left && j.toStop != noChildren {
		// A stop has taken that call back. Behind the cancel its report would be stale, so the join goes on.
		j.Usage = session.Usage{}
		return
	}
	for _, job := range j.Gone {
		d.backlog = append(d.backlog, job)
	}
	d.endJoin()
}

func (d *Driver) endJoin() {
	d.drained = d.join.all && d.env.Draining
	d.join = nil
}
