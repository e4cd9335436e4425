package lifecycle

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// MaxUnreported is how many crashes a call may see while its command is not running. Crashes
// beside a running command are not its fault, and do not count. But a result that kills each
// host which reads it must not do so for ever.
const MaxUnreported = 10

// Reattachable returns those of [State.Markers] that a new owner on the same node goes on
// with, if the keeper still holds them.
func (s *State) Reattachable() []string {
	cancelling := s.Cancel != nil && !s.Cancel.Joined
	if cancelling || s.Deleting {
		return nil
	}
	markers := s.Markers()
	if c := s.InDoubt(); c != nil && c.Unreported >= MaxUnreported {
		return without(markers, func(marker string) bool { return marker == c.Marker })
	}
	return markers
}

// holdsCall reports whether the keeper holds the command of the call in doubt.
func (c Recover) holdsCall(s *State) bool {
	call := s.InDoubt()
	return call != nil && slices.Contains(c.Held, call.Marker)
}

// reattach goes on with the call in doubt. It may wait for a person, if the rules changed
// between its journaled start and its command's.
func (c Recover) reattach(d *decision) {
	if d.blocked() {
		return
	}
	d.emit(session.Recovered{
		Crash:      !d.Exec.Suspended,
		Node:       d.env.Node,
		Reattached: true,
		Running:    slices.Contains(c.Running, d.InDoubt().Marker),
	})
}

// planReattach reattaches to the call that recovery has left started. That is no new work, so
// even an owner that drains is told of it.
func (d *decision) planReattach() {
	for _, t := range d.work(d.env.Epoch) {
		if t.Started {
			run := d.runCall(t)
			run.Reattach = true
			d.effects = append(d.effects, run)
		}
	}
}
