// Package slots shares a provider among groups of callers.
//
// A [Pool] guarantees that:
//
//  1. No more slots are held than its size.
//  2. A free slot goes to the waiting group that holds the fewest. Groups that
//     hold equally many take turns.
//  3. Model calls that were in flight together cause one pause, however many of
//     them the provider refuses.
//
// Callers must release each slot once, and wait for nothing but the provider
// while they hold one.
package slots

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// Pool is one provider's slots. It is safe for concurrent use.
type Pool struct {
	after func(time.Duration, func()) (stop func() bool) // starts a timer

	mu     sync.Mutex
	free   int
	groups map[string]*group
	turns  list.List // the groups that wait, in the order of their turns
	// round counts the pauses. Only a slot of the current round can cause another.
	round  uint64
	paused bool
}

type group struct {
	name    string
	held    int
	waiting list.List // of chan Slot; callers bound it, with one entry for each goroutine
	turn    *list.Element
}

// Slot is the right to make one model call.
type Slot struct {
	pool  *Pool
	group *group
	round uint64
}

// New returns a pool of size slots. after starts its timers, like [time.AfterFunc].
func New(size int, after func(time.Duration, func()) (stop func() bool)) *Pool {
	return &Pool{after: after, free: size, groups: map[string]*group{}}
}

// Acquire waits for a slot on behalf of the group name, until ctx ends.
func (p *Pool) Acquire(ctx context.Context, name string) (Slot, error) {
	granted := make(chan Slot, 1)
	p.mu.Lock()
	g := p.groups[name]
	if g == nil {
		g = &group{name: name}
		p.groups[name] = g
	}
	place := g.waiting.PushBack(granted)
	if g.turn == nil {
		g.turn = p.turns.PushBack(g)
	}
	p.grant()
	p.mu.Unlock()

	select {
	case slot := <-granted:
		return slot, nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(granted) > 0 {
		// The slot was granted just as ctx ended, so give it back.
		g.held--
		p.free++
	} else {
		g.waiting.Remove(place)
	}
	p.dropIfIdle(g)
	p.grant()
	return Slot{}, ctx.Err()
}

// Release frees the slot. A pause above zero means that the provider refused the
// model call for its rate limit. Nobody then gets a slot for that long, unless another
// refusal has already caused a pause since this slot was granted.
func (s Slot) Release(pause time.Duration) {
	p := s.pool
	p.mu.Lock()
	s.group.held--
	p.free++
	pauses := pause > 0 && s.round == p.round
	if pauses {
		p.round++
		p.paused = true
	}
	p.dropIfIdle(s.group)
	p.grant()
	p.mu.Unlock()
	if pauses {
		p.after(pause, p.resume)
	}
}

func (p *Pool) resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.paused = false
	p.grant()
}

// grant hands free slots to waiting callers. The caller holds p.mu.
func (p *Pool) grant() {
	for !p.paused && p.free > 0 && p.turns.Len() > 0 {
		// The search passes only groups that hold a slot, so the pool's size bounds it.
		g := p.turns.Front().Value.(*group)
		for e := g.turn.Next(); e != nil && g.held > 0; e = e.Next() {
			if other := e.Value.(*group); other.held < g.held {
				g = other
			}
		}
		g.held++
		p.free--
		waiter := g.waiting.Remove(g.waiting.Front()).(chan Slot)
		waiter <- Slot{pool: p, group: g, round: p.round}
		p.turns.MoveToBack(g.turn)
		p.dropIfIdle(g)
	}
}

// dropIfIdle takes g out of the queue if it has no waiters, and forgets it if it holds no slot either.
func (p *Pool) dropIfIdle(g *group) {
	if g.waiting.Len() > 0 {
		return
	}
	if g.turn != nil {
		p.turns.Remove(g.turn)
		g.turn = nil
	}
	if g.held == 0 {
		delete(p.groups, g.name)
	}
}
