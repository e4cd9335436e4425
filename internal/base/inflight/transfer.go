package inflight

import (
	"sync"
	"time"

	"github.com/troupe/troupe/internal/base/lag"
)

// A client has stalled if it moves less than ProgressBytes in stallTime.
const (
	ProgressBytes = 64 << 10
	stallTime     = 2 * time.Second
	// recheckTime is how often a stalled transfer looks whether anyone waits.
	recheckTime = 250 * time.Millisecond
)

// Transfer watches a client who sends or takes the bytes of a claim. A nil one
// watches nothing.
type Transfer struct {
	claim *Claim
	evict func()

	mu      sync.Mutex
	timer   *lag.Timer
	moved   int
	stopped bool
	evicted bool
}

// Watch begins a transfer. If it stalls while others wait for room, evict is called,
// which must cut the transfer short and not block.
func (c *Claim) Watch(evict func()) *Transfer {
	if c == nil {
		return nil
	}
	t := &Transfer{claim: c, evict: evict}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer = lag.AfterFunc(stallTime, t.stalled)
	return t
}

func (t *Transfer) stalled() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopped {
		return
	}
	if t.claim.isAwaited() {
		t.evicted = true
		t.evict()
	}
	// This also repeats an eviction that a renewed deadline has undone.
	t.timer.Reset(recheckTime)
}

// Moved counts n bytes as progress.
func (t *Transfer) Moved(n int) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.moved += n
	if t.moved >= ProgressBytes {
		t.moved = 0
		t.timer.Reset(stallTime)
	}
}

// Stop ends the watch, and reports whether the client was evicted.
func (t *Transfer) Stop() (evicted bool) {
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
	t.timer.Stop()
	return t.evicted
}
