package slots

import (
	"maps"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/port"
)

const (
	// beatInterval is how often a node with tickets or a pause speaks, so that a loss is noticed.
	beatInterval = 500 * time.Millisecond
	// A node takes no grant over a link that has been quiet for uplinkTimeout. The arbiter waits
	// longer before it gives such grants to others.
	uplinkTimeout = 3 * beatInterval
	linkTimeout   = 5 * beatInterval
	// maxUnanswered is how long a node tries an arbiter that keeps its lease and does not answer.
	maxUnanswered = 10 * time.Second
	// maxReservation bounds how long the slots of a node that is not heard are kept back.
	maxReservation = 30 * time.Second
)

// node is all that one node knows, and decides what it does.
type node struct {
	// self is the node's address. A single node has none, and its messages cannot be lost.
	self string

	// now, nodes and out belong to the step under way.
	now   time.Time
	nodes []port.Peer
	out   outcome

	tickets map[uint64]*ticket
	pools   map[string]*share
	pauses  pauses

	uplink   *uplink
	lastLink uint64
	// unansweredSince is when the node began to try the arbiter, if that has not answered since.
	unansweredSince time.Time
	// unreachable is an arbiter that the node does without until it hears from it.
	unreachable string
	// arbiter is nil unless this node is one.
	arbiter *arbiter

	// others has what each node held when it was last heard.
	others map[string]holdings
	// news says that all nodes must be told of this one's slots or pauses.
	news     bool
	nextBeat time.Time
}

type ticket struct {
	entry
	answered bool
}

// share is a node's part of a pool.
type share struct{ size, tickets, held int }

type holdings struct {
	byPool map[string]int
	heard  time.Time
}

// uplink is a node's end of its link.
type uplink struct {
	to      string
	heard   time.Time
	replies int
	// next is the report that is being gathered, and due says that it is to be sent.
	next report
	due  bool
}

// outcome is what the caller of a step must do.
type outcome struct {
	messages map[string]*message
	changes  []change
	// wakeAt asks for another step, unless it is zero.
	wakeAt time.Time
}

type change struct {
	id       uint64
	standing Standing
}

func newNode(self string, lastLink uint64) *node {
	return &node{
		self:     self,
		lastLink: lastLink,
		tickets:  map[uint64]*ticket{},
		pools:    map[string]*share{},
		pauses:   pauses{byAccount: map[account]*pause{}},
		others:   map[string]holdings{},
	}
}

// step takes an input, which calls the node's other methods.
func (n *node) step(now time.Time, nodes []port.Peer, input func(*node)) outcome {
	n.now, n.nodes, n.out = now, nodes, outcome{}
	n.expire()
	input(n)
	if n.uplink == nil && len(n.tickets) > 0 {
		n.open()
	}
	passed, wakeAt := n.pauses.pass(now)
	for _, id := range passed {
		n.out.changes = append(n.out.changes, change{id, Holding})
	}
	notices := n.pauses.notices(now)
	if n.self != "" && (len(n.tickets) > 0 || notices != nil) {
		n.beat()
		wakeAt = earlier(wakeAt, n.nextBeat)
	}
	n.sendReport()
	n.arbitrate()
	n.complete(notices)
	n.out.wakeAt = wakeAt
	return n.out
}

// chosen returns the address of the arbiter. There is none while this node has no lease.
func (n *node) chosen() (address string, found bool) {
	i := slices.IndexFunc(n.nodes, func(p port.Peer) bool { return !p.Silent })
	switch {
	case i < 0:
		return "", false
	case n.nodes[i].Address == n.unreachable:
		return n.self, true
	}
	return n.nodes[i].Address, true
}

func (n *node) isArbiter(address string) bool {
	chosen, found := n.chosen()
	return found && chosen == address
}

// expire forgets what a change of nodes or a silence has put in doubt.
func (n *node) expire() {
	if n.self == "" {
		return
	}
	if up := n.uplink; up != nil {
		if !n.unansweredSince.IsZero() && n.now.Sub(n.unansweredSince) > maxUnanswered {
			n.unreachable = up.to
		}
		if !n.isArbiter(up.to) || len(n.tickets) == 0 {
			n.unansweredSince = time.Time{}
		}
		if !n.isArbiter(up.to) || n.now.Sub(up.heard) > uplinkTimeout {
			n.uplink = nil
		}
	}
	if n.arbiter != nil {
		n.arbiter.expire(n.now, n.nodes)
		if !n.isArbiter(n.self) || len(n.arbiter.links) == 0 {
			n.arbiter = nil // Another may have handed slots out meanwhile.
		}
	}
	maps.DeleteFunc(n.others, func(_ string, h holdings) bool { return n.now.Sub(h.heard) > maxReservation })
}

// open begins a link to the arbiter, if there is one.
func (n *node) open() {
	n.uplink = nil
	to, found := n.chosen()
	if !found {
		return
	}
	n.lastLink++
	n.uplink = &uplink{to: to, heard: n.now, next: report{Link: n.lastLink}, due: true}
	for _, id := range slices.Sorted(maps.Keys(n.tickets)) {
		n.uplink.next.Add = append(n.uplink.next.Add, n.tickets[id].entry)
	}
	for pool, s := range n.pools {
		n.resize(pool, s.size)
	}
	if n.unansweredSince.IsZero() && len(n.tickets) > 0 {
		n.unansweredSince = n.now
	}
}

func (n *node) ask(e entry, size int) {
	n.tickets[e.ID] = &ticket{entry: e}
	if n.pools[e.Pool] == nil {
		n.pools[e.Pool] = &share{}
	}
	n.pools[e.Pool].tickets++
	n.resize(e.Pool, size)
	if up := n.uplink; up != nil {
		up.next.Add = append(up.next.Add, e)
	}
}

func (n *node) resize(pool string, size int) {
	s := n.pools[pool]
	if s == nil {
		return
	}
	s.size = size
	if up := n.uplink; up != nil {
		if up.next.Sizes == nil {
			up.next.Sizes = map[string]int{}
		}
		up.next.Sizes[pool] = size
		up.due = true
	}
}

func (n *node) drop(id uint64) {
	t := n.tickets[id]
	if t == nil {
		n.pauses.drop(id)
		return
	}
	delete(n.tickets, id)
	s := n.pools[t.Pool]
	s.tickets--
	if t.Held {
		s.held--
		n.news = true
	}
	if s.tickets == 0 {
		delete(n.pools, t.Pool)
	}
	if up := n.uplink; up != nil {
		up.next.Drop = append(up.next.Drop, id)
		up.due = true
	}
}

// callEnded takes the end of a model call that began in a round, and the pause that it asks for.
func (n *node) callEnded(a account, round uint64, pause time.Duration) {
	switch {
	case n.pauses.since(a, round):
	case pause > 0:
		n.pauses.begin(a, n.now.Add(pause))
		n.news = true
	default:
		n.pauses.served(a)
	}
}

func (n *node) receive(from string, m message) {
	if from == n.unreachable {
		n.unreachable = ""
		n.expire()
	}
	n.others[from] = holdings{byPool: m.Holds, heard: n.now}
	for _, notice := range m.Pauses {
		n.pauses.hear(n.now, notice)
	}
	if m.Report != nil {
		n.takeReport(from, m.Report)
	} else if n.arbiter != nil && n.arbiter.links[from] == nil && len(m.Holds) > 0 {
		n.arbiter.broken[from] = 0 // The node may have given this arbiter up as unreachable.
	}
	if m.Reply != nil && n.isArbiter(from) {
		n.takeReply(m.Reply)
	}
}

func (n *node) takeReport(from string, r *report) {
	if !n.isArbiter(n.self) {
		return
	}
	if n.arbiter == nil {
		n.arbiter = newArbiter(n.now)
	}
	n.arbiter.take(n.now, from, r)
}

func (n *node) takeReply(r *reply) {
	up := n.uplink
	current := up != nil && up.next.Link == r.Link
	switch {
	case r.Reopen && (current || r.Link == 0), current && r.Seq != up.replies:
		n.open()
	case current:
		up.replies++
		up.heard = n.now
		n.unansweredSince = time.Time{}
		for _, id := range r.Grant {
			n.decided(id, Holding)
		}
		for _, id := range r.Wait {
			n.decided(id, Waiting)
		}
	}
}

// decided takes the arbiter's word on a ticket, which may have been dropped or answered before.
func (n *node) decided(id uint64, standing Standing) {
	t := n.tickets[id]
	if t == nil || (standing == Waiting && t.answered) {
		return
	}
	t.answered = true
	if standing == Holding {
		t.Held = true
		n.pools[t.Pool].held++
		n.news = true
	}
	n.out.changes = append(n.out.changes, change{id, standing})
}

func (n *node) beat() {
	if n.now.Before(n.nextBeat) {
		return
	}
	n.nextBeat = n.now.Add(beatInterval)
	n.news = true
	if n.uplink != nil {
		n.uplink.due = true
	}
}

func (n *node) sendReport() {
	up := n.uplink
	if up == nil || !up.due {
		return
	}
	r := up.next
	up.next, up.due = report{Link: r.Link, Seq: r.Seq + 1}, false
	if up.to == n.self {
		n.takeReport(n.self, &r)
		return
	}
	n.messageTo(up.to).Report = &r
}

func (n *node) arbitrate() {
	if n.arbiter == nil {
		return
	}
	for address, r := range n.arbiter.decide(n.now, n.self, n.nodes, n.others) {
		if address == n.self {
			n.takeReply(r)
		} else {
			n.messageTo(address).Reply = r
		}
	}
}

// complete adds what every message has, and sends the news to all nodes.
func (n *node) complete(notices []notice) {
	for _, p := range n.nodes {
		if n.news && p.Address != n.self {
			n.messageTo(p.Address)
		}
	}
	n.news = false
	if n.out.messages == nil {
		return
	}
	holds := map[string]int{}
	for pool, s := range n.pools {
		if s.held > 0 {
			holds[pool] = s.held
		}
	}
	for _, m := range n.out.messages {
		m.Holds, m.Pauses = holds, notices
	}
}

func (n *node) messageTo(address string) *message {
	if n.out.messages == nil {
		n.out.messages = map[string]*message{}
	}
	if n.out.messages[address] == nil {
		n.out.messages[address] = &message{}
	}
	return n.out.messages[address]
}
