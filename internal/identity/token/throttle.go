package token

import (
	"context"
	"errors"
	"hash/maphash"
	"net/netip"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/base/await"
)

const (
	// An address may be wrong freeGuesses times at once, and then once in each guessInterval.
	freeGuesses   = 10
	guessInterval = 200 * time.Millisecond
	// A guess whose turn is more than maxDelay away is refused, and so is one that finds maxWaiting others waiting.
	maxDelay   = 4 * time.Second
	maxWaiting = 256
	// buckets is how many addresses are told apart. Those with the same hash take turns together.
	buckets = 4096
)

// ErrTooManyGuesses refuses a guess, and says nothing of whether it was right.
var ErrTooManyGuesses = errors.New("too many wrong passwords or tokens have come from this address")

// Throttle has the guesses of each address take turns, so that sending them side by side, or
// hanging up early, gains nothing. The zero value is ready, and it is safe for concurrent use.
type Throttle struct {
	mu   sync.Mutex
	seed maphash.Seed
	// next has the earliest time of each bucket's next turn. It is nil until a guess is wrong.
	next    []time.Time
	waiting int
}

// Wait returns when the answer to a guess may be given, or an error if it may not be. address
// is a request's RemoteAddr. Only wrong guesses use turns up.
//
// A right guess at a secret that can be guessed must wait too, or its speed would give it
// away. A right token need not come here, so that nobody can slow its holder down.
func (t *Throttle) Wait(ctx context.Context, address string, right bool) error {
	delay, err := t.takeTurn(address, right)
	if delay == 0 {
		return err
	}
	defer t.leave()
	if !await.Sleep(ctx, delay) {
		return ctx.Err()
	}
	return nil
}

// takeTurn returns how long a guess must wait. If that is not zero, the caller owes a leave.
func (t *Throttle) takeTurn(address string, right bool) (time.Duration, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.next == nil {
		if right {
			return 0, nil
		}
		t.seed = maphash.MakeSeed()
		t.next = make([]time.Time, buckets)
	}
	next := &t.next[maphash.Comparable(t.seed, networkOf(address))%buckets]
	now := time.Now()
	turn := now.Add(-(freeGuesses - 1) * guessInterval)
	if next.After(turn) {
		turn = *next
	}
	delay := max(turn.Sub(now), 0)
	if delay > maxDelay || delay > 0 && t.waiting == maxWaiting {
		return 0, ErrTooManyGuesses
	}
	if !right {
		*next = turn.Add(guessInterval)
	}
	if delay > 0 {
		t.waiting++
	}
	return delay, nil
}

func (t *Throttle) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waiting--
}

// networkOf drops the port, and the half of an IPv6 address that its owner can choose.
func networkOf(address string) netip.Prefix {
	parsed, _ := netip.ParseAddrPort(address) // All that are not IP addresses count as one.
	ip := parsed.Addr().Unmap()
	network, _ := ip.Prefix(min(ip.BitLen(), 64)) // The length is in range.
	return network
}
