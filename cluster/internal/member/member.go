package member

import (
	"time"

	"github.com/troupe/troupe/internal/port"
)

const (
	// renewalsPerLease is how often a lease is renewed within its length.
	renewalsPerLease = 15
	// missedRenewals is how many a node may miss before it counts as silent.
	missedRenewals = 4
	// minSilence keeps a short lease from taking a busy machine for a lost quorum.
	minSilence = 2 * time.Second
)

// LeaseID names one unbroken lease of one node. It is the position, in the log of nodes,
// of the record that began the lease. Zero is no lease.
type LeaseID uint64

// Record is what a node stores under its address in the log of nodes, at each renewal.
type Record struct {
	// LeaseID is stored as zero in the record that begins a lease.
	LeaseID LeaseID `json:"tenure,omitempty"`
	// Since is set if the node has restarted while its lease lasted. It is the first of the
	// leases that have followed each other in that way, and their sessions are still the node's.
	Since LeaseID `json:"since,omitempty"`
	// Folder is the id of the node's data folder.
	Folder string     `json:"folder"`
	URL    string     `json:"url,omitempty"`
	Voter  bool       `json:"voter,omitempty"`
	State  port.State `json:"state"`
	Roles  []string   `json:"roles,omitempty"`
	// Time is by the node's own clock, in Unix milliseconds.
	Time  int64         `json:"time"`
	Lease time.Duration `json:"lease"`
}

// Member is the latest that this node has seen of a node, which may be itself. The zero
// Member is a node that it has never seen.
type Member struct {
	Record
	Address string
	// Seq is the record's position in the log of nodes.
	Seq uint64

	// format is the data format that the record was written in.
	format byte
	// seen is when the record came, by this node's monotonic clock. The lease was
	// renewed no later than that.
	seen time.Time
	// clockAhead holds how far the member's clock seemed ahead of ours at its latest renewals.
	clockAhead []time.Duration
}

// Alive reports whether the member has a lease that nobody has ended.
func (m Member) Alive() bool { return m.Seq != 0 && m.State != port.Down }

// Silent reports whether the member is alive, but has stopped renewing its lease.
func (m Member) Silent() bool { return m.Alive() && time.Since(m.seen) > silence(m.Lease) }

// responsive reports whether the member is alive and goes on renewing its lease.
func (m Member) responsive() bool { return m.Alive() && !m.Silent() }

// silence is how long a node with such a lease may go without a renewal before it is silent.
func silence(lease time.Duration) time.Duration {
	return max(lease/renewalsPerLease*missedRenewals, minSilence)
}
