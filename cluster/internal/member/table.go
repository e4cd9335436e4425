package member

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/cluster/internal/broker"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/port"
)

// clockReadings is how many of a node's renewals its clock is judged by.
const clockReadings = 10

// Table holds each node's latest record. It is safe for concurrent use.
type Table struct {
	// Changed is raised when a node's lease, state or roles have changed.
	Changed await.Flag

	log   replog.Log
	clock func() time.Time

	mu        sync.RWMutex
	byAddress map[string]Member
	// current is set once records are read as they come, so that their times are
	// readings of the other nodes' clocks.
	current bool
}

// NewTable returns an empty table. clock is this node's wall clock.
func NewTable(clock func() time.Time) *Table {
	return &Table{Changed: await.NewFlag(), clock: clock, byAddress: map[string]Member{}}
}

// SetLog gives the table the log of nodes. It must precede Follow, Holder and [Self.Run].
func (t *Table) SetLog(log replog.Log) { t.log = log }

// Follow keeps the table up to date until ctx ends, or a record cannot be read.
func (t *Table) Follow(ctx context.Context) error { return t.log.Follow(ctx, 0, t.apply) }

func (t *Table) apply(msg broker.Message) error {
	m := Member{Address: msg.Key, Seq: msg.Seq, seen: time.Now()}
	if _, err := replog.Unpack(msg.Data, &m.Record, 0); err != nil {
		return fmt.Errorf("read the record of node %s: %w", msg.Key, err)
	}
	m.format = msg.Data[0]
	if m.LeaseID == 0 {
		m.LeaseID = LeaseID(msg.Seq)
	}

	t.mu.Lock()
	before := t.byAddress[m.Address]
	if before.LeaseID == m.LeaseID {
		oldest := max(0, len(before.clockAhead)-clockReadings+1)
		m.clockAhead = slices.Clone(before.clockAhead[oldest:])
	}
	if t.current {
		m.clockAhead = append(m.clockAhead, time.UnixMilli(m.Time).Sub(t.clock()))
	}
	t.byAddress[m.Address] = m
	t.mu.Unlock()

	if before.LeaseID != m.LeaseID || before.Since != m.Since || before.State != m.State || !slices.Equal(before.Roles, m.Roles) {
		t.Changed.Raise()
	}
	return nil
}

func (t *Table) startReadingClocks() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.current = true
}

// At returns the member with an address, or the zero Member.
func (t *Table) At(address string) Member {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byAddress[address]
}

// All returns every node that has ever joined, in no order.
func (t *Table) All() []Member { return t.Where(func(Member) bool { return true }) }

// Where returns the members that match, in no order.
func (t *Table) Where(match func(Member) bool) []Member {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var found []Member
	for _, m := range t.byAddress {
		if match(m) {
			found = append(found, m)
		}
	}
	return found
}

// Ranked returns the nodes that take sessions, with a session's favoured node first. The
// order comes from rendezvous hashing, so a change of nodes moves as few sessions as it can.
func (t *Table) Ranked(session string) []Member {
	takers := t.Where(func(m Member) bool { return m.State == port.Up && !m.Silent() })
	weight := func(m Member) uint64 {
		sum := sha256.Sum256([]byte(m.Address + " " + session))
		return binary.BigEndian.Uint64(sum[:])
	}
	slices.SortFunc(takers, func(a, b Member) int { return cmp.Compare(weight(b), weight(a)) })
	return takers
}

// Holder returns the live node that has a session, given the lease that owns it and the data
// folder that last wrote to it. It first reads the log as far as the lease's beginning, so a
// new node is never taken for a dead one.
func (t *Table) Holder(ctx context.Context, id LeaseID, writer string) (m Member, alive bool, err error) {
	if err := t.log.Await(ctx, uint64(id)); err != nil {
		return Member{}, false, replog.Unavailable(err)
	}
	found := t.Where(func(m Member) bool { return m.LeaseID == id && m.Alive() })
	if len(found) == 0 {
		found = t.Where(func(m Member) bool { return m.Inherits(id, writer) && m.Alive() })
	}
	if len(found) == 0 {
		return Member{}, false, nil
	}
	return found[0], true, nil
}

// EndLease ends a member's lease. It fails with [broker.ErrMismatch] if the member has
// renewed since m was read.
func (t *Table) EndLease(ctx context.Context, m Member) error {
	m.State = port.Down
	m.Roles = nil
	_, err := t.append(ctx, m.Address, m.Seq, m.Record)
	return err
}

// append stores a node's record after the one at position after, and returns once the table has it.
func (t *Table) append(ctx context.Context, address string, after uint64, r Record) (seq uint64, err error) {
	seq, err = t.log.Append(ctx, address, after, replog.Pack(r), false)
	if err != nil {
		return 0, err
	}
	return seq, t.log.Await(ctx, seq)
}
