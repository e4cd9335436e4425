package driver_test

import (
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
)

var firingGoals = []string{"firing taken", "firing refused: a hold", "firing refused: a revert", "firing refused: another waits"}

// fireSchedule sends a schedule's prompt, and at times sends it again as a new leader would.
func (s *sim) fireSchedule() {
	p := s.newPrompt()
	p.Wake = true
	firing := &lifecycle.Firing{Previous: s.fired}
	for range pick(s, 1, 1, 2) {
		s.admit(p, firing)
	}
	if s.ledger.item(p.Item) != nil {
		s.fired = p.Item
		s.reach("firing taken")
	}
}

// refusal says why the session must refuse a firing, or returns "". f may be nil.
func (l *ledger) refusal(f *lifecycle.Firing) string {
	switch {
	case f == nil:
		return ""
	case l.held != "":
		return "a hold"
	case l.staged, l.reverting:
		return "a revert"
	case slices.ContainsFunc(l.inbox, func(it *item) bool { return it.Item == f.Previous && !it.parked }):
		return "another waits"
	}
	return ""
}
