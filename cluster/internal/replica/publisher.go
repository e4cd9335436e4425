package replica

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

// maxHeldDeltas bounds the batches of deltas that wait in one partition. Any more are
// dropped, which the end of their part makes up for.
const maxHeldDeltas = 4096

// publisher gives one partition's commits and deltas to the host's feed. Deltas come
// beside the log, so it holds them back until the commit before them is applied, and
// subscribers see both in order.
type publisher struct {
	feed port.Feed
	// live is set once the node has caught up. Earlier commits are not published.
	live *atomic.Bool

	// mu is held during every call of the feed.
	mu      sync.Mutex
	applied uint64
	held    []heldDeltas
}

// heldDeltas follow the entry at position.
type heldDeltas struct {
	position uint64
	events   []session.Event
}

// entryApplied publishes an entry's change, if it has one, and the deltas that waited for it.
func (p *publisher) entryApplied(position uint64, change *port.Change) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if change != nil && p.live.Load() {
		p.feed.Committed(*change)
	}
	p.applied = position
	due := func(d heldDeltas) bool { return d.position <= position }
	for _, d := range p.held {
		if due(d) {
			p.feed.Deltas(d.events)
		}
	}
	p.held = slices.DeleteFunc(p.held, due)
}

// deltas publishes deltas once the entry at position has been applied.
func (p *publisher) deltas(position uint64, events []session.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if position <= p.applied {
		p.feed.Deltas(events)
		return
	}
	if len(p.held) < maxHeldDeltas {
		p.held = append(p.held, heldDeltas{position, slices.Clone(events)})
	}
}
