package driver

import "slices"

// runners are those that have been started and have not finished.
type runners struct {
	running []*runner // oldest first
	lastID  RunnerID
}

type runner struct {
	ID   RunnerID
	Work Work
	// stopping says that a join must wait for it.
	stopping bool
	// leaving says that it has been told to leave its tree to the keeper.
	leaving bool
}

// StartPreparing counts a [Prepare] runner, which the caller then starts. Only the caller
// can tell that a prompt needs one, since that takes a look at the journal and the plugins.
func (d *Driver) StartPreparing() Runner {
	r := d.add(Prepare{})
	return Runner{ID: r.ID, Work: r.Work, State: d.state}
}

// Stopping reports whether a runner has been told to stop.
func (d *Driver) Stopping(id RunnerID) bool {
	return d.anyRunner(func(r *runner) bool { return r.ID == id && r.stopping })
}

func (d *Driver) add(work Work) *runner {
	d.lastID++
	r := &runner{ID: d.lastID, Work: work}
	d.running = append(d.running, r)
	return r
}

func (d *Driver) start(work Work) *runner {
	r := d.add(work)
	d.ready.Start = append(d.ready.Start, Runner{ID: r.ID, Work: work, State: d.state, Durable: d.durable(work)})
	return r
}

func (d *Driver) cancel(r *runner) {
	if !r.stopping {
		r.stopping = true
		d.ready.Stop = append(d.ready.Stop, r.ID)
	}
}

func (d *Driver) remove(id RunnerID) *runner {
	i := slices.IndexFunc(d.running, func(r *runner) bool { return r.ID == id })
	r := d.running[i]
	d.running = slices.Delete(d.running, i, i+1)
	return r
}

func (d *Driver) anyRunner(match func(*runner) bool) bool {
	return slices.ContainsFunc(d.running, match)
}

func is[W Work](r *runner) bool {
	_, ok := r.Work.(W)
	return ok
}

func running[W Work](d *Driver) bool { return d.anyRunner(is[W]) }

// hasEffects reports whether r runs a tool call whose start is journaled.
func (r *runner) hasEffects() bool {
	call, _ := r.Work.(RunCall)
	return call.Marker != ""
}

// job returns the id of the job that r looks after, or "".
func (r *runner) job() string {
	if is[RunCall](r) {
		return ""
	}
	return markerOf(r.Work)
}
