package driver

import "github.com/troupe/troupe/actors/session"

// ToolRun is a tool call with effects, or a job, that is running. One of its fields is set.
type ToolRun struct {
	Call *session.Call
	Job  *session.Job
}

// drain stops the session's work, so that another node or the next start can go on with
// it. A call with effects may run to its end first, until the deadline. In a hand-over, the
// runners of commands and jobs have been told to leave by now.
func (d *Driver) drain() {
	if !d.env.Draining || !d.Recovered() || d.state.Next == 0 {
		return
	}
	if d.drained {
		d.stopOverduePreparations()
		return
	}
	if !d.env.Overdue && d.anyRunner(d.delaysDrain) {
		return
	}
	d.ready.Killed = append(d.ready.Killed, d.RunningCalls()...)
	for _, r := range d.running {
		if watch, ok := r.Work.(WatchJob); ok && !r.stopping && !r.leaving {
			d.ready.Killed = append(d.ready.Killed, ToolRun{Job: &watch.Job})
		}
	}
	d.stopRunners(true)
}

// stopOverduePreparations deals with prompts that have come after the drain stopped all work.
// They are admitted for the next owner if they are ready before the deadline.
func (d *Driver) stopOverduePreparations() {
	for _, r := range d.running {
		if d.env.Overdue && is[Prepare](r) {
			d.cancel(r)
		}
	}
}

// delaysDrain reports whether the drain lets r finish. A passive host is in no hurry, so
// it waits for any runner, such as one that prepares a prompt.
func (d *Driver) delaysDrain(r *runner) bool {
	return !r.stopping && (r.hasEffects() || r.leaving || !d.env.Leaving)
}

// RunningCalls returns the calls with effects that have not been told to stop or to leave.
func (d *Driver) RunningCalls() []ToolRun {
	var runs []ToolRun
	for _, r := range d.running {
		if r.hasEffects() && !r.stopping && !r.leaving {
			runs = append(runs, ToolRun{Call: new(r.Work.(RunCall).Call)})
		}
	}
	return runs
}
