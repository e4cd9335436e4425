package inflight

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/troupe/troupe/internal/identity"
)

// A queue gives out room in the order of arrival.
type queue struct {
	size    int64
	room    *semaphore.Weighted
	waiting atomic.Int64
}

func (q *queue) acquire(ctx context.Context, size int64) error {
	acquired := q.room.TryAcquire(size)
	if acquired {
		return nil
	}
	q.waiting.Add(1)
	defer q.waiting.Add(-1)
	if err := q.room.Acquire(ctx, size); err != nil {
		return context.Cause(ctx)
	}
	return nil
}

// A share is the part of the budget for one kind and size of claim.
type share struct {
	queue
	held atomic.Int64

	mu sync.Mutex
	// portions has those of the members who hold a claim or wait for one.
	portions map[string]*portion
}

// A portion is what one member may have of a share. The member's claims pass it first, so
// however many there are, only that much of them is ever ahead of anybody else's.
type portion struct {
	queue
	member string
	claims int // guarded by the share's lock
}

func newShare(size int64) *share {
	return &share{queue: queue{size: size, room: semaphore.NewWeighted(size)}, portions: map[string]*portion{}}
}

// claim waits for room for the caller in ctx.
func (s *share) claim(ctx context.Context, size int64) (*Claim, error) {
	c := &Claim{share: s, size: min(size, s.size)}
	if caller := identity.From(ctx); caller.Member() {
		c.portion = s.enter(caller.User)
		c.size = min(size, c.portion.size)
		if err := c.portion.acquire(ctx, c.size); err != nil {
			s.leave(c.portion, 0)
			return nil, err
		}
	}
	if err := s.acquire(ctx, c.size); err != nil {
		s.leave(c.portion, c.size)
		return nil, err
	}
	s.held.Add(c.size)
	return c, nil
}

func (s *share) enter(member string) *portion {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.portions[member]
	if p == nil {
		half := (s.size + 1) / 2
		p = &portion{queue: queue{size: half, room: semaphore.NewWeighted(half)}, member: member}
		s.portions[member] = p
	}
	p.claims++
	return p
}

// leave undoes enter, and gives size bytes back to the portion, which may be nil.
func (s *share) leave(p *portion, size int64) {
	if p == nil {
		return
	}
	p.room.Release(size)
	s.mu.Lock()
	defer s.mu.Unlock()
	p.claims--
	if p.claims == 0 {
		delete(s.portions, p.member)
	}
}

func (c *Claim) giveBack() {
	c.share.held.Add(-c.size)
	c.share.room.Release(c.size)
	c.share.leave(c.portion, c.size)
}

// isAwaited reports whether another claim waits for the room that c has.
func (c *Claim) isAwaited() bool {
	return c.share.waiting.Load() > 0 || (c.portion != nil && c.portion.waiting.Load() > 0)
}
