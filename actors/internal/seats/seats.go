// Package seats bounds how many of a user's sessions run at once, on all nodes together.
//
// A user's seats are a pool of [slots], in which a node has a ticket for each of its sessions
// that claims a seat. The package guarantees that:
//
//  1. Work that has begun goes first, and other work in the order in which its turns began.
//  2. A queued session leaves memory, and only its ticket stays. The recovery index gives the
//     tickets back after a restart, or to the node that takes over.
//  3. A seat that goes to a session which has ended or moved away is given back.
//  4. The sessions of the password's holder have no limit, and cost nothing here.
package seats

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/fair"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/model/slots"
)

// midwayLead is subtracted from the order of work that has begun. It is more than any time.
const midwayLead = math.MaxInt64 / 2

// Seats keeps one node's tickets. It is safe for concurrent use, and waits for no other node.
type Seats struct {
	slots    *slots.Service
	users    *users.Registry
	sessions op.Sessions

	mu        sync.Mutex
	bySession map[string]*seat
}

type seat struct {
	user   string
	ticket slots.Ticket
	// standing is a [slots.Standing].
	standing atomic.Int64
	// watched says that a coordinator on this node looks after the ticket.
	watched atomic.Bool
	// quiet says that the session is about to read the standing, and needs no wake.
	quiet atomic.Bool
}

func (t *seat) is(standing slots.Standing) bool { return slots.Standing(t.standing.Load()) == standing }

// New returns a node's seats. The caller owes a [Seats.Run].
func New(service *slots.Service, registry *users.Registry, sessions op.Sessions) *Seats {
	return &Seats{slots: service, users: registry, sessions: sessions, bySession: map[string]*seat{}}
}

// Limit returns how many of a user's sessions may run at once, or 0 for any number. It fails
// while this node cannot tell.
func (s *Seats) Limit(user string) (int, error) {
	if user == "" {
		return 0, nil
	}
	rights, err := s.users.Rights(user)
	if errors.Is(err, session.ErrForbidden) {
		return 1, nil // A removal must not start all that the user has queued.
	}
	return rights.Running, err
}

// Of tells a coordinator whether its session may start a step.
func (s *Seats) Of(info *session.Info) lifecycle.Seat {
	limit, err := s.Limit(info.User)
	if limit == 0 {
		return lifecycle.Seat{Lacking: err != nil} // After an error the sweep wakes the session.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.bySession[info.ID]
	if t == nil {
		return lifecycle.Seat{Lacking: true}
	}
	t.watched.Store(true)
	switch slots.Standing(t.standing.Load()) {
	case slots.Holding:
		return lifecycle.Seat{}
	case slots.Waiting:
		return lifecycle.Seat{Lacking: true, Limit: limit}
	}
	return lifecycle.Seat{Lacking: true}
}

// Claim gives a session a ticket unless it has one. The session is woken when that is answered.
func (s *Seats) Claim(info *session.Info, claim lifecycle.SeatClaim) { s.claim(info, claim, false) }

// Reserve is Claim just before the decision that begins a turn. If the answer comes at once, as on
// a single node, that decision has it and one append is saved.
func (s *Seats) Reserve(info *session.Info, now session.Millis) {
	s.claim(info, lifecycle.SeatClaim{Since: now, Midway: info.Parent != ""}, true)
}

func (s *Seats) claim(info *session.Info, claim lifecycle.SeatClaim, quiet bool) {
	if info.User == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	limit, _ := s.Limit(info.User)
	if limit == 0 || s.bySession[info.ID] != nil {
		return
	}
	t := &seat{user: info.User}
	t.watched.Store(true)
	t.quiet.Store(quiet)
	s.ask(info.ID, t, limit, claim)
	t.quiet.Store(false)
}

// ask needs the lock, under which limit was read. An older one would undo a [Seats.resize].
func (s *Seats) ask(id string, t *seat, limit int, claim lifecycle.SeatClaim) {
	s.bySession[id] = t
	t.ticket = s.slots.Ask(poolOf(t.user), limit, fair.Claim{Order: orderOf(claim)}, func(standing slots.Standing) {
		t.standing.Store(int64(standing))
		switch {
		case t.quiet.Load():
		case standing == slots.Holding:
			go s.offer(id, t)
		case t.watched.Load():
			s.sessions.Wake(id, op.Wake{})
		}
	})
}

func poolOf(user string) string { return "seats " + user }

func orderOf(claim lifecycle.SeatClaim) int64 {
	if claim.Midway {
		return int64(claim.Since) - midwayLead
	}
	return int64(claim.Since)
}

// offer wakes a session that has got its seat, and gives the seat back unless it is taken on this node.
func (s *Seats) offer(id string, t *seat) {
	_, _ = op.Ask(context.Background(), s.sessions, id, op.Wake{}) // After a failure the sweep asks again.
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bySession[id] == t && !t.watched.Load() {
		s.drop(id)
	}
}

// Free gives a session's seat back, or takes it out of the line.
func (s *Seats) Free(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(id)
}

// drop needs the lock.
func (s *Seats) drop(id string) {
	if t := s.bySession[id]; t != nil {
		delete(s.bySession, id)
		t.ticket.Drop()
	}
}

// Keep holds a queued session's position while it is out of memory.
func (s *Seats) Keep(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.bySession[id]; t != nil {
		t.watched.Store(false)
	}
}

// Restore gives a ticket to each session in this node's part of the recovery index that runs or is
// queued and has none, and repeats the offers that have not been taken. It wakes no other session.
func (s *Seats) Restore(due map[string]lifecycle.Note) {
	claims := map[string]lifecycle.SeatClaim{}
	for id, note := range due {
		switch {
		case note.Queued != nil:
			claims[id] = *note.Queued
		case note.User != "" && note.State == session.Running:
			claims[id] = lifecycle.SeatClaim{Midway: true}
		}
	}
	s.offerAgain(due)
	// The first tickets may be granted at once, so they are asked for in their order.
	inOrder := slices.SortedFunc(maps.Keys(claims), func(a, b string) int {
		return cmp.Or(cmp.Compare(orderOf(claims[a]), orderOf(claims[b])), cmp.Compare(a, b))
	})
	for _, id := range inOrder {
		s.restore(id, due[id], claims[id])
	}
}

func (s *Seats) restore(id string, note lifecycle.Note, claim lifecycle.SeatClaim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	limit, err := s.Limit(note.User)
	if err != nil || (limit == 0 && note.Queued == nil) {
		return
	}
	if s.bySession[id] == nil {
		s.ask(id, &seat{user: note.User}, limit, claim)
	}
}

func (s *Seats) offerAgain(due map[string]lifecycle.Note) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, t := range s.bySession {
		if t.is(slots.Holding) && (!t.watched.Load() || due[id].Queued != nil) {
			go s.offer(id, t)
		}
	}
}

// Run applies each change of a user's limit to those who wait, until ctx ends.
func (s *Seats) Run(ctx context.Context) {
	changed, stop := s.users.Watch()
	defer stop()
	for {
		s.resize() // The first pass is for a change that came before the watch.
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Seats) resize() {
	s.mu.Lock()
	defer s.mu.Unlock()
	claimants := map[string]bool{}
	for _, t := range s.bySession {
		claimants[t.user] = true
	}
	for user := range claimants {
		if limit, err := s.Limit(user); err == nil {
			s.slots.Resize(poolOf(user), limit)
		}
	}
}
