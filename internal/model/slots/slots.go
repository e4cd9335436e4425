// Package slots shares a provider among groups of callers.
//
// A [Pool] guarantees that no more than its size of slots are held, that a free
// slot goes to the waiting group which holds the fewest, by turns among equals,
// and that the refusals of requests which were under way together cause one
// pause. Callers owe it one Release for each slot, and wait for nothing but the
// provider while they hold one.
package slots

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// Pool is one provider's slots. It is safe for concurrent use.
type Pool struct {
	after func(time.Duration, func()) (stop func() bool)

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

// Slot is the right to make one request.
type Slot struct {
	pool  *Pool
	group *group
	round uint64
}

// New returns a pool of size slots, whose timers after starts.
func New(size int, after func(time.Duration, func()) (stop func() bool)) *Pool {
	return &Pool{after: after, free: size, groups: map[string]*group{}}
}

// Acquire waits for a slot, for as long as ctx lasts.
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
		g.held, p.free = g.held-1, p.free+1
	} else {
		g.waiting.Remove(place)
	}
	p.tidy(g)
	p.grant()
	return Slot{}, ctx.Err()
}

// Release frees the slot. With a pause, the provider has refused the request as
// one too many, and nobody gets a slot for that long, unless another refusal has
// caused a pause since this slot was given.
func (s Slot) Release(pause time.Duration) {
	p := s.pool
	p.mu.Lock()
	s.group.held, p.free = s.group.held-1, p.free+1
	pauses := pause > 0 && s.round == p.round
	if pauses {
		p.round, p.paused = p.round+1, true
	}
	p.tidy(s.group)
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

func (p *Pool) grant() {
	for !p.paused && p.free > 0 && p.turns.Len() > 0 {
		// The search passes only groups that hold a slot, so the pool's size bounds it.
		g := p.turns.Front().Value.(*group)
		for e := g.turn.Next(); e != nil && g.held > 0; e = e.Next() {
			if other := e.Value.(*group); other.held < g.held {
				g = other
			}
		}
		g.held, p.free = g.held+1, p.free-1
		g.waiting.Remove(g.waiting.Front()).(chan Slot) <- Slot{p, g, p.round}
		p.turns.MoveToBack(g.turn)
		p.tidy(g)
	}
}

func (p *Pool) tidy(g *group) {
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
