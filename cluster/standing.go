package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/port"
)

// standing is what a node says of itself when it renews.
type standing struct {
	mu sync.Mutex
	// state is Joining, Up or Skewed.
	state    port.State
	retired  bool
	vacating int
	roles    []string
	// deadline is nil unless a drain was given one.
	deadline *time.Timer
}

func (n *node) record(t tenure) record {
	s := &n.standing
	s.mu.Lock()
	defer s.mu.Unlock()
	r := record{
		Tenure: t, Folder: n.folder.ID, URL: n.config.URL, Voter: slices.Contains(n.config.Peers, n.config.Addr),
		State: s.state, Roles: slices.Clone(s.roles), Time: n.clock().UnixMilli(), Lease: n.config.Lease,
	}
	switch {
	case s.vacating > 0 && (s.retired || s.state == port.Up):
		r.State = port.Draining
	case s.retired:
		r.State = port.Drained
	}
	return r
}

// stand changes the standing, and tells the others at once.
func (n *node) stand(change func(*standing)) {
	n.standing.mu.Lock()
	change(&n.standing)
	n.standing.mu.Unlock()
	n.news.Raise()
}

// setState reports whether that is a change. Only the loop of tenures calls it.
func (n *node) setState(state port.State) bool {
	if n.standing.state == state {
		return false
	}
	n.stand(func(s *standing) { s.state = state })
	return true
}

// taking reports whether this node may claim sessions.
func (n *node) taking() bool {
	s := &n.standing
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state == port.Up && !s.retired && s.vacating == 0
}

// Retire leaves the vacating to a host that is closing.
func (n *node) Retire() {
	n.stand(func(s *standing) { s.retired, s.vacating = true, s.vacating+1 })
}

func (n *node) Lead(ctx context.Context, role string, work func(context.Context) error) error {
	n.stand(func(s *standing) { s.roles = append(s.roles, role) })
	defer n.stand(func(s *standing) { s.roles = slices.DeleteFunc(s.roles, func(r string) bool { return r == role }) })
	for await.Sleep(ctx, n.beat()/4) {
		if !n.leads(role) {
			continue
		}
		term, end := context.WithCancel(ctx)
		go func() {
			for await.Sleep(term, n.beat()/4) && n.leads(role) {
			}
			end()
		}()
		err := work(term)
		deposed := term.Err() != nil
		if end(); !deposed {
			return err
		}
	}
	return nil
}

func (n *node) leads(role string) bool {
	able := n.members.where(func(m member) bool { return m.alive() && slices.Contains(m.Roles, role) })
	return len(able) > 0 &&
		slices.MinFunc(able, func(a, b member) int { return cmp.Compare(a.Tenure, b.Tenure) }).Tenure == n.lease.tenure()
}
