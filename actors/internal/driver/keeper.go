package driver

import "slices"

// kept is what the driver knows of the session's trees under the keeper.
type kept struct {
	// trees holds the markers that the keeper may hold, until they are released.
	trees []string
	// left is the work on those trees that no runner does: a [RunCall] or a [WatchJob].
	left []Work
}

// LeavesTrees reports whether a command or a job of the session is left to the keeper. Only
// this node can go on with the session then.
func (d *Driver) LeavesTrees() bool { return len(d.left) > 0 }

// Calling reports whether a call that a hand-over would have to wait for may be under way, or about to be.
func (d *Driver) Calling() bool {
	return d.unwritten() || d.anyRunner(func(r *runner) bool {
		call, ok := r.Work.(RunCall)
		return ok && !call.Repeatable && !d.durable(call)
	})
}

// durable reports whether work is on a tree that can outlive the host.
func (d *Driver) durable(work Work) bool {
	_, stray := work.(EndStrayJob)
	return !stray && slices.Contains(d.trees, markerOf(work))
}

// leave notes work that is left to the keeper, until a runner here or in the next host reattaches.
func (d *Driver) leave(work Work) {
	switch work := work.(type) {
	case RunCall:
		work.Reattach = true
		d.left = append(d.left, work)
	case WatchJob:
		d.left = append(d.left, WatchJob{Job: work.Job})
	}
}

// leavesCall reports whether the call in doubt is left to the keeper.
func (d *Driver) leavesCall() bool {
	return slices.ContainsFunc(d.left, func(work Work) bool {
		_, ok := work.(RunCall)
		return ok
	})
}

// attendTrees starts a runner for each tree that is left to the keeper. In a hand-over it tells
// runners to leave their trees instead, except for a tree that a stop must end.
func (d *Driver) attendTrees() {
	left := d.left
	d.left = nil
	for _, work := range left {
		switch {
		case d.joinEnds(work):
			d.cancel(d.start(work))
		case d.env.HandOver:
			d.left = append(d.left, work)
		default:
			d.start(work)
		}
	}
	if !d.env.HandOver {
		return
	}
	for _, r := range d.running {
		if d.durable(r.Work) && !r.stopping && !r.leaving {
			r.leaving = true
			d.ready.Leave = append(d.ready.Leave, r.ID)
		}
	}
}

// joinEnds reports whether the join under way is to end work. A hand-over's own join ends
// nothing that the keeper holds.
func (d *Driver) joinEnds(work Work) bool {
	switch {
	case d.join == nil:
		return false
	case d.env.HandOver && d.durable(work):
		return d.join.toStop != noChildren && stoppable(work, d.join.toStop == allChildren)
	}
	return stoppable(work, d.join.all)
}

// releaseTrees has the keeper forget the trees that the journal is done with. Until then
// a crash must find their results, and anything unwritten may still name a reservation.
func (d *Driver) releaseTrees() {
	if len(d.trees) == 0 || d.unwritten() {
		return
	}
	named := d.state.Markers()
	var needed []string
	for _, marker := range d.trees {
		attended := d.anyRunner(func(r *runner) bool { return markerOf(r.Work) == marker })
		if attended || slices.Contains(named, marker) {
			needed = append(needed, marker)
		} else {
			d.ready.Release = append(d.ready.Release, marker)
		}
	}
	d.trees = needed
}

// markerOf returns the marker of the tree that work is on, or "".
func markerOf(work Work) string {
	switch work := work.(type) {
	case RunCall:
		return work.Marker
	case WatchJob:
		return work.Job.ID
	case EndStrayJob:
		return work.Job
	}
	return ""
}
