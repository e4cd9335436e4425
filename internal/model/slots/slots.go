// Package slots shares what is counted among users and among the nodes of a cluster: a
// provider's requests, and the places of each user's running sessions.
//
// The oldest node that answers is the arbiter, and hands out every pool's slots. Nothing is
// stored. Each node knows its own tickets, and tells all of them again to a new arbiter, or after
// a lost message. A single node is its own arbiter, and sends nothing.
//
// A [Service] guarantees that:
//
//  1. No more of a pool's slots are held, on all nodes together, than its size. The exception is a
//     node that keeps its lease and cannot reach the arbiter. After a while it decides for itself.
//  2. A free slot goes out in the order of a [fair.Queue], whichever node the ticket is on.
//  3. The slots of a node that has died or stalls come back when its lease ends, and no later
//     than [maxReservation] after it was last heard.
//  4. A rate limit pauses one account of one provider, on every node. Requests that were in
//     flight together cause one pause, and those that have waited go a few at a time.
//  5. A request to a provider with no limit takes no lock, unless an account is paused.
//
// node.go, arbiter.go and pause.go decide, and use no network and no clock.
package slots

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/base/fair"
	"github.com/troupe/troupe/internal/port"
)

// Standing is what has become of a ticket.
type Standing int

const (
	// Undecided is a ticket that the arbiter has not answered yet.
	Undecided Standing = iota
	// Waiting is one for which its pool has no room yet.
	Waiting
	// Holding is one that has its slot, and keeps that until it is dropped.
	Holding
)

// Service is one node's way to the slots. It is safe for concurrent use.
type Service struct {
	messenger port.Messenger
	clock     clock.Clock
	// anyPause and round copy what the node's pauses say, for the requests that take no lock.
	anyPause atomic.Bool
	round    atomic.Uint64

	mu   sync.Mutex
	node *node
	// listeners has an entry for each ticket, and for each wait for the end of a pause.
	listeners map[uint64]func(Standing)
	lastID    uint64
	// timerAt is when the timer fires. It is zero if there is none.
	timerAt   time.Time
	stopTimer func() bool
}

// New returns the service of the node at an address. In a cluster the caller must [Service.Run] it.
func New(address string, messenger port.Messenger, c clock.Clock) *Service {
	return &Service{
		messenger: messenger,
		clock:     c,
		// The arbiter may still know a link of this node's last run.
		node:      newNode(address, rand.Uint64()>>1),
		listeners: map[uint64]func(Standing){},
	}
}

// Run takes the other nodes' messages until ctx ends.
func (s *Service) Run(ctx context.Context) {
	for {
		select {
		case received := <-s.messenger.Messages():
			var m message
			if err := json.Unmarshal(received.Body, &m); err == nil { // Otherwise it counts as lost.
				s.step(func(n *node) { n.receive(received.From, m) })
			}
		case <-ctx.Done():
			return
		}
	}
}

// Ticket is a claim on a slot of a pool.
type Ticket struct {
	service *Service
	id      uint64
}

// Ask returns a ticket, which the caller must drop, and so bounds. It does not wait. The pool
// has size slots from now on, or any number if that is 0.
//
// changed gets each new standing, perhaps before Ask returns. It must not block or call the service.
func (s *Service) Ask(pool string, size int, claim fair.Claim, changed func(Standing)) Ticket {
	return s.newTicket(changed, func(n *node, id uint64) { n.ask(entry{ID: id, Pool: pool, Claim: claim}, size) })
}

func (s *Service) newTicket(changed func(Standing), queue func(n *node, id uint64)) Ticket {
	t := Ticket{service: s}
	s.step(func(n *node) {
		s.lastID++
		t.id = s.lastID
		s.listeners[t.id] = changed
		queue(n, t.id)
	})
	return t
}

// Resize changes the size of a pool in which this node has tickets. Nobody loses a slot by it.
func (s *Service) Resize(pool string, size int) { s.step(func(n *node) { n.resize(pool, size) }) }

// Drop frees the ticket's slot, or ends its wait for one.
func (t Ticket) Drop() { t.service.step(t.drop) }

func (t Ticket) drop(n *node) {
	delete(t.service.listeners, t.id)
	n.drop(t.id)
}

// step gives the node an input, and carries out what it decides. All that happens under the
// lock, which keeps the messages and each ticket's standings in their order.
func (s *Service) step(input func(*node)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock.Now()
	out := s.node.step(now, s.messenger.Nodes(), input)
	s.anyPause.Store(len(s.node.pauses.byAccount) > 0)
	s.round.Store(s.node.pauses.round)
	for address, m := range out.messages {
		body, _ := json.Marshal(m) // It has only numbers and strings.
		s.messenger.Tell(address, body)
	}
	for _, c := range out.changes {
		s.listeners[c.id](c.standing)
	}
	s.setTimer(now, out.wakeAt)
}

// setTimer has the node take a step at a time, or at none if that is zero.
func (s *Service) setTimer(now, at time.Time) {
	if at.Equal(s.timerAt) {
		return
	}
	if s.stopTimer != nil {
		s.stopTimer()
	}
	s.timerAt, s.stopTimer = at, nil
	if !at.IsZero() {
		s.stopTimer = s.clock.AfterFunc(at.Sub(now), func() {
			s.step(func(*node) { s.timerAt = time.Time{} })
		})
	}
}
