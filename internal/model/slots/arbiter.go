package slots

import (
	"slices"
	"time"

	"github.com/troupe/troupe/internal/base/fair"
	"github.com/troupe/troupe/internal/port"
)

// maxRollCall bounds a new arbiter's wait for the other nodes to say what they hold.
const maxRollCall = 2 * time.Second

// arbiter hands out the slots of every pool, for as long as it has a link without a break.
type arbiter struct {
	pools map[string]*pool
	links map[string]*link
	// broken has the links that the step under way has found missing or incomplete, by address.
	broken map[string]uint64

	// The roll call begins with the arbiter, and called is when the missing nodes were last asked.
	began, called time.Time
	rollCallOver  bool
}

type pool struct {
	size  int
	queue fair.Queue[place]
}

// place names a ticket of any node.
type place struct {
	link *link
	id   uint64
}

// link is the arbiter's end of a node's link.
type link struct {
	heard   time.Time
	reports int
	poolOf  map[uint64]string
	// unanswered has the tickets of which the node has not been told yet.
	unanswered []uint64
	// next is the reply that is being gathered, and due says that it is to be sent.
	next reply
	due  bool
}

func newArbiter(now time.Time) *arbiter {
	return &arbiter{pools: map[string]*pool{}, links: map[string]*link{}, broken: map[string]uint64{}, began: now}
}

// expire closes the links of the nodes that are quiet or have no lease.
func (a *arbiter) expire(now time.Time, nodes []port.Peer) {
	for address, l := range a.links {
		gone := !slices.ContainsFunc(nodes, func(p port.Peer) bool { return p.Address == address })
		if gone || now.Sub(l.heard) > linkTimeout {
			a.close(address)
		}
	}
}

func (a *arbiter) close(address string) {
	if l := a.links[address]; l != nil {
		for id := range l.poolOf {
			a.drop(l, id)
		}
		delete(a.links, address)
	}
}

func (a *arbiter) drop(l *link, id uint64) {
	a.pools[l.poolOf[id]].queue.Remove(place{l, id})
	delete(l.poolOf, id)
}

func (a *arbiter) take(now time.Time, from string, r *report) {
	if r.Seq == 0 {
		a.close(from)
		a.links[from] = &link{poolOf: map[uint64]string{}, next: reply{Link: r.Link}}
	}
	l := a.links[from]
	if l == nil || l.next.Link != r.Link || l.reports != r.Seq {
		a.broken[from] = r.Link
		return
	}
	l.reports++
	l.heard = now
	l.due = true
	for name, size := range r.Sizes {
		if a.pools[name] == nil {
			a.pools[name] = &pool{}
		}
		a.pools[name].size = size
	}
	for _, e := range r.Add {
		l.poolOf[e.ID] = e.Pool
		queue := &a.pools[e.Pool].queue
		if e.Held {
			queue.Hold(place{l, e.ID}, e.Claim)
			continue
		}
		queue.Add(place{l, e.ID}, e.Claim)
		l.unanswered = append(l.unanswered, e.ID)
	}
	for _, id := range r.Drop {
		a.drop(l, id)
	}
}

// decide hands out the free slots, and returns the replies by address. others has what each
// node held when it was last heard.
func (a *arbiter) decide(now time.Time, self string, nodes []port.Peer, others map[string]holdings) map[string]*reply {
	replies := map[string]*reply{}
	if !a.rollCallOver {
		a.callRoll(now, self, nodes, replies)
	}
	if a.rollCallOver {
		a.grant(nodes, others)
	}
	for address, l := range a.links {
		if l.due {
			replies[address] = new(l.next)
			l.next, l.due = reply{Link: l.next.Link, Seq: l.next.Seq + 1}, false
		}
	}
	for address, id := range a.broken {
		replies[address] = &reply{Link: id, Reopen: true}
	}
	clear(a.broken)
	return replies
}

// callRoll asks the nodes that have no link for one, until all have or the time is up.
func (a *arbiter) callRoll(now time.Time, self string, nodes []port.Peer, replies map[string]*reply) {
	missing := slices.DeleteFunc(slices.Clone(nodes), func(p port.Peer) bool {
		return p.Silent || p.Address == self || a.links[p.Address] != nil
	})
	a.rollCallOver = len(missing) == 0 || now.Sub(a.began) >= maxRollCall
	if a.rollCallOver || now.Sub(a.called) < beatInterval {
		return
	}
	a.called = now
	for _, p := range missing {
		replies[p.Address] = &reply{Reopen: true}
	}
}

func (a *arbiter) grant(nodes []port.Peer, others map[string]holdings) {
	for name, p := range a.pools {
		room := p.size
		for _, node := range nodes {
			// A node with a lease and no link may be cut off, and still at work.
			if a.links[node.Address] == nil {
				room -= others[node.Address].byPool[name]
			}
		}
		for p.queue.Waiting() > 0 && (p.size == 0 || p.queue.Held() < room) {
			next := p.queue.Next()
			next.link.next.Grant = append(next.link.next.Grant, next.id)
			next.link.due = true
		}
		if p.queue.Held() == 0 && p.queue.Waiting() == 0 {
			delete(a.pools, name)
		}
	}
	for _, l := range a.links {
		l.next.Wait = l.unanswered // The node takes the grants first.
		l.due = l.due || l.unanswered != nil
		l.unanswered = nil
	}
}
