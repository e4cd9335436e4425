package store

import (
	"math"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// OpenRequests returns a session's open approvals and questions, oldest first. They end
// with their step, so it reads only the open step. It does not ask the session's owner.
func (s *Store) OpenRequests(id string) ([]session.Request, error) {
	var open []session.Request
	answered := map[string]bool{}
	err := s.walk(s.journal.Rewind, id, math.MaxUint64, func(e session.Event) bool {
		switch d := e.Data.(type) {
		case session.Answered:
			answered[d.Request] = true
		case session.Asked:
			if !answered[d.ID] {
				open = append(open, d.Request)
			}
		case session.StepStarted, session.StepEnded:
			return false
		}
		return true
	})
	slices.Reverse(open)
	return open, err
}
