package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/cluster/internal/broker"
	"github.com/troupe/troupe/internal/port"
)

const (
	// A lease is renewed this often in its length, and a node is silent once it has
	// missed silentBeats renewals.
	beatsPerLease = 15
	silentBeats   = 4
	// minSilence keeps a short lease from taking a busy machine for a lost quorum.
	minSilence = 2 * time.Second
	// clockReadings is how many of a node's renewals its clock is judged by.
	clockReadings = 10
)

// tenure is one unbroken lease of one node: the place, in the log of nodes, of
// the record that began it. Zero is nobody.
type tenure uint64

// record is a node's latest word, under its address in the log of nodes.
type record struct {
	// Tenure is zero in the record that begins one.
	Tenure tenure     `json:"tenure,omitempty"`
	Folder string     `json:"folder"`
	URL    string     `json:"url,omitempty"`
	Voter  bool       `json:"voter,omitempty"`
	State  port.State `json:"state"`
	Roles  []string   `json:"roles,omitempty"`
	// Time is by the node's own clock, in Unix milliseconds.
	Time  int64         `json:"time"`
	Lease time.Duration `json:"lease"`
}

// member is what this node has seen of another, or of itself.
type member struct {
	record
	address string
	seq     uint64
	// format is the version that the record was written in.
	format byte
	// seen is when the record came, by this node's monotonic clock. The lease was
	// renewed no later than that.
	seen time.Time
	// ahead holds how far the member's clock seemed ahead of ours, at each renewal.
	ahead []time.Duration
}

func (m member) alive() bool { return m.seq != 0 && m.State != port.Down }

func (m member) silent() bool { return m.alive() && time.Since(m.seen) > silence(m.Lease) }

func silence(lease time.Duration) time.Duration {
	return max(lease/beatsPerLease*silentBeats, minSilence)
}

// members follows the log of nodes.
type members struct {
	log   replicated
	clock func() time.Time
	// changed is told when a node's tenure, state or roles have changed.
	changed func()

	mu     sync.RWMutex
	byAddr map[string]member
	// timing is set once records are read as they come, so that they tell the time.
	timing bool
}

func (ms *members) apply(msg broker.Message) error {
	m := member{address: msg.Key, seq: msg.Seq, seen: time.Now()}
	if _, err := unpack(msg.Data, &m.record, 0); err != nil {
		return fmt.Errorf("read the record of node %s: %w", msg.Key, err)
	}
	m.format = msg.Data[0]
	m.Tenure = cmp.Or(m.Tenure, tenure(msg.Seq))
	ms.mu.Lock()
	before := ms.byAddr[m.address]
	if before.Tenure == m.Tenure {
		m.ahead = before.ahead[max(0, len(before.ahead)-clockReadings+1):]
	}
	if ms.timing {
		m.ahead = append(slices.Clip(m.ahead), time.UnixMilli(m.Time).Sub(ms.clock()))
	}
	ms.byAddr[m.address] = m
	ms.mu.Unlock()
	if before.Tenure != m.Tenure || before.State != m.State || !slices.Equal(before.Roles, m.Roles) {
		ms.changed()
	}
	return nil
}

func (ms *members) startTiming() {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	ms.timing = true
}

func (ms *members) at(address string) member {
	ms.mu.RLock()
	defer ms.mu.RUnlock()
	return ms.byAddr[address]
}

// where returns the members that match, in no order.
func (ms *members) where(match func(member) bool) []member {
	ms.mu.RLock()
	defer ms.mu.RUnlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(ms.byAddr)), func(m member) bool { return !match(m) })
}

// holder returns the node whose tenure is t, if that has not been ended. It first
// reads as far as t's beginning, so that a new node is never taken for a dead one.
func (ms *members) holder(ctx context.Context, t tenure) (m member, alive bool, err error) {
	if err := ms.log.Await(ctx, uint64(t)); err != nil {
		return m, false, unavailable(err)
	}
	if found := ms.where(func(m member) bool { return m.Tenure == t && m.alive() }); len(found) > 0 {
		return found[0], true, nil
	}
	return m, false, nil
}

// end closes a member's tenure, unless it has renewed since m was read.
func (ms *members) end(ctx context.Context, m member) error {
	m.State, m.Roles = port.Down, nil
	seq, err := ms.log.Append(ctx, m.address, m.seq, pack(m.record), false)
	if err != nil {
		return err
	}
	return ms.log.Await(ctx, seq)
}

// outlier reports whether self's clock is further than bound from most others'.
// Delay only ever makes a clock seem behind, so the highest reading counts.
func outlier(self member, others []member, bound time.Duration) bool {
	others = slices.DeleteFunc(slices.Clone(others), func(m member) bool { return len(m.ahead) == 0 })
	differ := 0
	for _, m := range others {
		if slices.Max(m.ahead).Abs() > bound {
			differ++
		}
	}
	if len(others) != 1 || differ == 0 {
		return 2*differ > len(others)
	}
	// Two cannot tell who is right. One that was outvoted stays out, or else the newer.
	if mine, theirs := self.State == port.Skewed, others[0].State == port.Skewed; mine != theirs {
		return mine
	}
	return self.Tenure > others[0].Tenure
}
