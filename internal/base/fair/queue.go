// Package fair orders the work that waits for something scarce, so that no user's work holds
// up another's.
//
// A [Queue] guarantees that:
//
//  1. The next turn goes to the waiting user who holds the fewest places. Among equals it goes
//     to the one who has gone longest without taking or leaving a place.
//  2. The same holds for the groups within a user.
//  3. A group's claims are served by their order, and then as they came.
package fair

import (
	"cmp"
	"container/list"
	"slices"
)

// Claim says whose a piece of work is, and where it stands among its group's.
type Claim struct {
	User  string `json:"user,omitempty"`
	Group string `json:"group,omitempty"`
	Order int64  `json:"order,omitempty"`
}

// Queue keeps the claims that wait for a place and those that hold one, each under a key. It
// only decides: its caller knows how many places there are, and bounds the claims. The zero
// Queue is empty. It is not safe for concurrent use.
type Queue[K comparable] struct {
	all     party[K]
	entries map[K]*entry[K]
	serial  uint64
}

type entry[K comparable] struct {
	key    K
	group  *party[K]
	order  int64
	serial uint64
	held   bool
}

// party is everybody, a user, or one of a user's groups.
type party[K comparable] struct {
	name          string
	parent        *party[K]
	held, waiting int

	members map[string]*party[K]
	// turns has the members that wait, and turn is this party's element in its parent's.
	turns list.List
	turn  *list.Element
	// line has a group's waiting claims, in order.
	line []*entry[K]
}

// Held returns the number of claims that hold a place.
func (q *Queue[K]) Held() int { return q.all.held }

// Waiting returns the number of claims that wait.
func (q *Queue[K]) Waiting() int { return q.all.waiting }

// Add queues a claim. Its key must be new.
func (q *Queue[K]) Add(key K, c Claim) {
	e := q.newEntry(key, c)
	e.group.line = slices.Insert(e.group.line, e.position(), e)
	e.group.count(0, 1)
}

// Hold adds a claim that has its place already. Its key must be new.
func (q *Queue[K]) Hold(key K, c Claim) {
	e := q.newEntry(key, c)
	e.held = true
	e.group.count(1, 0)
}

func (q *Queue[K]) newEntry(key K, c Claim) *entry[K] {
	if q.entries == nil {
		q.entries = map[K]*entry[K]{}
	}
	q.serial++
	e := &entry[K]{key: key, group: q.all.member(c.User).member(c.Group), order: c.Order, serial: q.serial}
	q.entries[key] = e
	return e
}

// Next gives a place to the claim whose turn it is, and returns its key. One must be waiting.
func (q *Queue[K]) Next() K {
	group := q.all.neediest().neediest()
	e := group.line[0]
	group.line[0] = nil
	group.line = group.line[1:]
	e.held = true
	group.count(1, -1)
	return e.key
}

// NextUser returns whose turn it is, and how many places they hold. A claim must be waiting.
func (q *Queue[K]) NextUser() (user string, held int) {
	next := q.all.neediest()
	return next.name, next.held
}

// Remove forgets a claim, and frees its place if it has one. An unknown key does nothing.
func (q *Queue[K]) Remove(key K) {
	e := q.entries[key]
	if e == nil {
		return
	}
	delete(q.entries, key)
	if e.held {
		e.group.count(-1, 0)
		return
	}
	i := e.position()
	e.group.line = slices.Delete(e.group.line, i, i+1)
	e.group.count(0, -1)
}

// Last returns a claim that would be served last, of the user for whom the most wait. That is
// the one to turn away from a full queue. A claim must be waiting.
func (q *Queue[K]) Last() K {
	user := q.all.turns.Front().Value.(*party[K])
	for e := user.turn.Next(); e != nil; e = e.Next() {
		if other := e.Value.(*party[K]); other.waiting > user.waiting {
			user = other
		}
	}
	line := user.turns.Back().Value.(*party[K]).line
	return line[len(line)-1].key
}

// position returns where e is in its group's line, or belongs.
func (e *entry[K]) position() int {
	i, _ := slices.BinarySearchFunc(e.group.line, e, func(a, b *entry[K]) int {
		return cmp.Or(cmp.Compare(a.order, b.order), cmp.Compare(a.serial, b.serial))
	})
	return i
}

func (p *party[K]) member(name string) *party[K] {
	if p.members == nil {
		p.members = map[string]*party[K]{}
	}
	if p.members[name] == nil {
		p.members[name] = &party[K]{name: name, parent: p}
	}
	return p.members[name]
}

// neediest returns the first of the waiting members that hold the fewest. The search passes
// only members that hold a place, so the number of places bounds it.
func (p *party[K]) neediest() *party[K] {
	best := p.turns.Front().Value.(*party[K])
	for e := best.turn.Next(); e != nil && best.held > 0; e = e.Next() {
		if other := e.Value.(*party[K]); other.held < best.held {
			best = other
		}
	}
	return best
}

// count adds to what p and the parties above it hold and wait for, and keeps their turns right.
func (p *party[K]) count(held, waiting int) {
	p.held += held
	p.waiting += waiting
	parent := p.parent
	if parent == nil {
		return
	}
	switch {
	case p.waiting > 0 && p.turn == nil:
		p.turn = parent.turns.PushBack(p)
	case p.waiting == 0 && p.turn != nil:
		parent.turns.Remove(p.turn)
		p.turn = nil
	case held != 0 && p.turn != nil:
		// Leaving a place counts too, or who came meanwhile would wait for a second turn of p's.
		parent.turns.MoveToBack(p.turn)
	}
	if p.held == 0 && p.waiting == 0 {
		delete(parent.members, p.name)
	}
	parent.count(held, waiting)
}
