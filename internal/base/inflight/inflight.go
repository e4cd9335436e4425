// Package inflight is a host's one budget for the bytes of requests and replies
// that are in memory at once.
//
// It guarantees that the claims of a [Kind] never hold more than that kind's share
// of the budget, and one member's no more than half of that, that large claims never
// keep small ones waiting, and that a stalled client loses its claim once another needs
// the room. A claim that is larger than it may be takes all that it may,
// so any size is served in the end.
//
// Callers must release every [Claim]. Two callers that each Await the Kind that the
// other holds can deadlock.
package inflight

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/session"
)

const (
	// FreeBytes need no claim. They are no more than a connection's own buffers, so
	// the cap on connections bounds their total.
	FreeBytes = 16 << 10
	// SmallBytes is the largest claim that is served from the share for small ones.
	SmallBytes = 1 << 20

	// maxWait is how long [Budget.Claim] waits for room.
	maxWait = 5 * time.Second
)

// ErrFull means that no room came free in time.
var ErrFull = fmt.Errorf("%w: too many bytes are in flight (limits.in_flight_bytes)", session.ErrLimit)

// Kind says what bytes are for.
type Kind int

const (
	// Body is a request from a client.
	Body Kind = iota
	// Forwarded is a request that another node sends to a session's owner.
	Forwarded
	// Loaded is what the host reads from a disk: a reply, or an attached file.
	Loaded
)

// Budget is safe for concurrent use.
type Budget struct {
	small, large [Loaded + 1]*share
	// largeDraft is full while a [Draft] is larger than SmallBytes.
	largeDraft *share
}

// New returns a budget of the given size.
func New(bytes int) *Budget {
	sixteenths := func(n int64) *share { return newShare(int64(bytes) / 16 * n) }
	return &Budget{
		small: [...]*share{Body: sixteenths(2), Forwarded: sixteenths(1), Loaded: sixteenths(1)},
		large: [...]*share{Body: sixteenths(5), Forwarded: sixteenths(3), Loaded: sixteenths(4)},

		largeDraft: newShare(1),
	}
}

// Held returns the bytes that are claimed.
func (b *Budget) Held() (held int64) {
	for kind := range b.large {
		held += b.small[kind].held.Load() + b.large[kind].held.Load()
	}
	return held
}

// Claim reserves size bytes, in the order of arrival. It waits a few seconds for
// room, and then returns [ErrFull].
func (b *Budget) Claim(ctx context.Context, kind Kind, size int64) (*Claim, error) {
	if size <= FreeBytes {
		return nil, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxWait, ErrFull)
	defer cancel()
	return b.Await(ctx, kind, size)
}

// Await is Claim for work that has no client to try again: it waits until ctx ends.
func (b *Budget) Await(ctx context.Context, kind Kind, size int64) (*Claim, error) {
	if size <= FreeBytes {
		return nil, nil
	}
	s := b.large[kind]
	if size <= SmallBytes {
		s = b.small[kind]
	}
	claim, err := s.claim(ctx, size)
	if err != nil {
		return nil, err
	}
	collector.claimed(claim.size)
	return claim, nil
}

// Claim is a part of the budget. A nil one holds nothing.
type Claim struct {
	share *share
	// portion is that of the member whose claim this is, or nil.
	portion  *portion
	size     int64
	released sync.Once
}

// Release gives the bytes back. A second call does nothing.
func (c *Claim) Release() {
	if c == nil {
		return
	}
	c.released.Do(func() {
		collector.released(c.size)
		c.giveBack()
	})
}
