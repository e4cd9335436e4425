package member

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/base/await"
)

// Lead implements port.Leader.
func (s *Self) Lead(ctx context.Context, role string, work func(context.Context) error) error {
	s.update(func() { s.roles = append(s.roles, role) })
	defer s.update(func() {
		s.roles = slices.DeleteFunc(s.roles, func(r string) bool { return r == role })
	})
	for await.Sleep(ctx, s.pollInterval()) {
		if !s.leads(role) {
			continue
		}
		term, endTerm := context.WithCancel(ctx)
		go func() {
			s.awaitDeposal(term, role)
			endTerm()
		}()
		err := work(term)
		deposed := term.Err() != nil
		endTerm()
		if !deposed {
			return err
		}
	}
	return nil
}

// awaitDeposal returns when ctx ends, or this node no longer leads.
func (s *Self) awaitDeposal(ctx context.Context, role string) {
	for await.Sleep(ctx, s.pollInterval()) {
		if !s.leads(role) {
			return
		}
	}
}

// leads reports whether this node has the oldest lease of those that ask for the role.
func (s *Self) leads(role string) bool {
	candidates := s.table.Where(func(m Member) bool { return m.Alive() && slices.Contains(m.Roles, role) })
	if len(candidates) == 0 {
		return false
	}
	oldest := slices.MinFunc(candidates, func(a, b Member) int { return cmp.Compare(a.LeaseID, b.LeaseID) })
	return oldest.LeaseID == s.LeaseID()
}

// pollInterval is how often the table is checked for a change of leader or an expired lease.
func (s *Self) pollInterval() time.Duration { return s.RenewalInterval() / 4 }
