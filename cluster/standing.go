package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/await"
	"github.com/troupe/troupe/internal/seam"
)

// standing is what a node says of itself when it renews.
type standing struct {
	mu sync.Mutex
	// state is Joining, Up or Skewed.
	state    seam.State
	retired  bool
	vacating int
	roles    []string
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
	case s.vacating > 0 && (s.retired || s.state == seam.Up):
		r.State = seam.Draining
	case s.retired:
		r.State = seam.Drained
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
func (n *node) setState(state seam.State) bool {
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
	return s.state == seam.Up && !s.retired && s.vacating == 0
}

func (n *node) vacate() {
	n.stand(func(s *standing) { s.vacating++ })
	go func() {
		n.host.Vacate()
		n.stand(func(s *standing) { s.vacating-- })
	}()
}

// Retire leaves the vacating to a host that is closing.
func (n *node) Retire() {
	n.stand(func(s *standing) { s.retired, s.vacating = true, s.vacating+1 })
}

func (n *node) Draining() bool {
	n.standing.mu.Lock()
	defer n.standing.mu.Unlock()
	return n.standing.retired
}

func (n *node) Drain(ctx context.Context, address string) error {
	m := n.members.at(address)
	if !m.alive() {
		return fmt.Errorf("%w: no node is up at %.100q; `troupe cluster status` lists them", session.ErrInvalid, address)
	}
	_, err := n.call(ctx, m, envelope{Service: drainService, Manner: seam.Read}, nil)
	return unavailable(err)
}

func (n *node) drainSelf() {
	var again bool
	n.stand(func(s *standing) { again, s.retired = s.retired, true })
	if !again {
		n.log.Info("draining: this node hands its sessions over, and takes no more until it is restarted")
		n.vacate()
	}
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
