package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

const (
	// maxReadFailures is how many fetches in a row may fail before a replica is
	// given up on. For a silent one that takes about six seconds.
	maxReadFailures = 6

	// tailKey stands for the unknown keys of messages that are missing at the end.
	tailKey = "\x00tail"
)

// A cursor reads one voter's replica of a log in order.
type cursor struct {
	log     *Log
	address string

	// fetched is the last message that has come, and pending those not yet taken.
	fetched uint64
	pending []entry
	ended   bool
	// err says why the replica ended early.
	err error
}

// peek returns the next entry, or nil at the end.
func (c *cursor) peek(ctx context.Context) *entry {
	for failures := 0; len(c.pending) == 0 && !c.ended; failures++ {
		b, err := c.log.fetchFrom(ctx, c.address, everything, c.fetched, failures)
		if err == nil {
			c.pending = b.entries
			c.ended = !b.more
			c.fetched = max(c.fetched, b.end())
			continue
		}
		giveUp := failures+1 == maxReadFailures
		if !giveUp {
			giveUp = c.log.broker.pause(ctx, failures, err) != nil
		}
		if giveUp {
			c.ended = true
			c.err = err
		}
	}
	if len(c.pending) == 0 {
		return nil
	}
	return &c.pending[0]
}

// take returns the next entry if it is the one at seq.
func (c *cursor) take(seq uint64) *entry {
	if len(c.pending) == 0 || c.pending[0].Seq != seq {
		return nil
	}
	e := &c.pending[0]
	c.pending = c.pending[1:]
	return e
}

// A gap is the first message of a key that a replica lacks.
type gap struct {
	seq uint64
	// elsewhere says that another replica has what this one lacks of the key.
	elsewhere bool
}

// A comparison finds the messages that this voter's replica should hold and does
// not. A missing sequence alone proves nothing, since messages get replaced. But a
// message that nothing later of its key replaces must be there if
//
//  1. another replica has it,
//  2. a later message names it as the one before, or
//  3. this node has applied it.
type comparison struct {
	latestOnly bool
	// upTo is the last message that the replica claims to hold.
	upTo uint64

	// last has each key's latest message so far.
	last map[string]uint64
	gaps map[string]gap
	// othersReach is how far both other replicas could be read.
	othersReach uint64
}

// compare reads all three replicas side by side. It fails if neither of the other
// two can be read. Its own counts as ending where it can be read no further, unless
// the log has no leader: NATS then serves no replica for the first half minute.
func (l *Log) compare(ctx context.Context, local localLog, applied map[string]uint64) (*comparison, error) {
	c := &comparison{
		latestOnly: local.latestOnly,
		upTo:       local.stored,
		last:       map[string]uint64{},
		gaps:       map[string]gap{},
	}
	if c.upTo == 0 {
		return c, nil
	}
	o := l.broker.options
	own := &cursor{log: l, address: o.replicaSubject(o.Addr, l.stream)}
	first := own.peek(ctx)
	if first == nil && own.err != nil && local.raft.Leader == "" {
		return nil, own.err
	}
	var others [voters - 1]*cursor
	for i, peer := range o.others() {
		others[i] = &cursor{log: l, address: o.replicaSubject(peer, l.stream)}
	}
	c.run(ctx, own, others)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if others[0].err != nil && others[1].err != nil {
		return nil, fmt.Errorf("read another voter's replica: %w", errors.Join(others[0].err, others[1].err))
	}
	c.othersReach = min(others[0].fetched, others[1].fetched)
	for key, seq := range applied {
		if seq <= c.upTo && c.last[key] < seq {
			c.lacks(key, seq, false)
		}
	}
	if own.fetched < c.upTo {
		c.lacks(tailKey, c.upTo, false)
	}
	return c, nil
}

func (c *comparison) run(ctx context.Context, own *cursor, others [voters - 1]*cursor) {
	for {
		seq := uint64(math.MaxUint64)
		for _, replica := range []*cursor{own, others[0], others[1]} {
			if e := replica.peek(ctx); e != nil {
				seq = min(seq, e.Seq)
			}
		}
		if seq > c.upTo {
			break
		}
		c.step(own.take(seq), others[0].take(seq), others[1].take(seq))
	}
	// What was written meanwhile may have replaced what seemed to be missing.
	for e := own.peek(ctx); e != nil; e = own.peek(ctx) {
		c.holds(own.take(e.Seq))
	}
}

// step takes what each replica has at one sequence, or nil.
func (c *comparison) step(own, first, second *entry) {
	if own == nil {
		for _, theirs := range []*entry{first, second} {
			if theirs != nil && !theirs.barrier {
				c.lacks(theirs.Key, theirs.Seq, true)
			}
		}
		return
	}
	c.holds(own)
	if sameEntry(first, second) && !sameEntry(own, first) {
		c.lacks(first.Key, first.Seq, true)
	}
}

func sameEntry(a, b *entry) bool {
	return a != nil && b != nil && a.Key == b.Key && bytes.Equal(a.Data, b.Data)
}

func (c *comparison) holds(e *entry) {
	switch {
	case e.barrier:
		return
	case e.replaces || c.latestOnly:
		delete(c.gaps, e.Key)
	case e.needs > c.last[e.Key]:
		c.lacks(e.Key, e.needs, false)
	}
	c.last[e.Key] = e.Seq
}

func (c *comparison) lacks(key string, seq uint64, elsewhere bool) {
	g, known := c.gaps[key]
	if !known {
		g.seq = seq
	}
	g.elsewhere = g.elsewhere || elsewhere
	c.gaps[key] = g
}

// repeats reports whether c has a gap that an earlier comparison had too.
func (c *comparison) repeats(earlier *comparison) bool {
	for key, g := range c.gaps {
		if earlier != nil && earlier.gaps[key].seq == g.seq {
			return true
		}
	}
	return false
}

// repairable reports whether another replica has something that this one lacks.
func (c *comparison) repairable() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.gaps)), func(g gap) bool { return g.elsewhere })
}

// othersLackTheSame reports whether both other replicas are known to lack all that this one lacks.
func (c *comparison) othersLackTheSame() bool {
	for _, g := range c.gaps {
		if g.elsewhere || g.seq > c.othersReach {
			return false
		}
	}
	return true
}

// problem describes the gaps, or returns "" if there are none.
func (c *comparison) problem() string {
	keys := slices.Sorted(maps.Keys(c.gaps))
	if len(keys) > 0 && keys[0] == tailKey {
		keys = keys[1:]
		if len(keys) == 0 {
			return "lacks its last messages"
		}
	}
	switch len(keys) {
	case 0:
		return ""
	case 1:
		return "lacks messages of " + keys[0]
	}
	return fmt.Sprintf("lacks messages of %s and %d more", keys[0], len(keys)-1)
}
