package member

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/port"
)

// Config describes this node.
type Config struct {
	Address string
	// Folder is the id of its data folder.
	Folder  string
	URL     string
	Voter   bool
	Lease   time.Duration
	MaxSkew time.Duration

	Workload port.Workload
	Logger   *zap.Logger
}

// Self is this node as a member of its cluster. It is safe for concurrent use.
type Self struct {
	config Config
	table  *Table
	lease  lease
	// renewNow brings the next renewal forward.
	renewNow await.Flag

	// drainTime ends at a drain's deadline, or with the node's life.
	drainTime   context.Context
	expireDrain context.CancelFunc

	mu sync.Mutex
	// state is Joining, Up or Skewed.
	state port.State
	// retired says that the node takes no more sessions until it is restarted.
	retired bool
	// vacating counts the handovers of its sessions that are under way.
	vacating int
	// suspended says that the node is about to restart.
	suspended bool
	// since is [Record.Since].
	since LeaseID
	roles []string
	// drainDeadline is nil unless a drain was given one.
	drainDeadline *time.Timer
}

// NewSelf returns a node that has not joined yet. life ends when it has left.
func NewSelf(life context.Context, config Config, table *Table) *Self {
	s := &Self{config: config, table: table, renewNow: await.NewFlag()}
	s.drainTime, s.expireDrain = context.WithCancel(life)
	return s
}

// Address is where other nodes reach this one.
func (s *Self) Address() string { return s.config.Address }

// LeaseID returns this node's lease, or zero if it has none or that has lapsed.
func (s *Self) LeaseID() LeaseID { return s.lease.current() }

// RenewalInterval is the time between two renewals.
func (s *Self) RenewalInterval() time.Duration { return s.config.Lease / renewalsPerLease }

// RenewSoon brings the next renewal forward.
func (s *Self) RenewSoon() { s.renewNow.Raise() }

// Ready returns why this node cannot write now, or nil.
func (s *Self) Ready() error {
	_, err := s.lease.quorumContext()
	return err
}

// WithQuorum runs f with a context that ends after [replog.WriteTimeout], or sooner if
// the quorum stops answering.
func (s *Self) WithQuorum(f func(context.Context) error) error {
	quorum, err := s.lease.quorumContext()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(quorum, replog.WriteTimeout)
	defer cancel()
	err = f(ctx)
	if errors.Is(err, session.ErrUnavailable) && quorum.Err() != nil {
		return context.Cause(quorum)
	}
	return err
}

// Others returns the other nodes that are alive and not silent.
func (s *Self) Others() []Member {
	return s.table.Where(func(m Member) bool { return m.Address != s.config.Address && m.responsive() })
}

// TakesSessions reports whether this node may claim sessions.
func (s *Self) TakesSessions() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state == port.Up && !s.retired && s.vacating == 0
}

// record returns what this node says of itself in a renewal.
func (s *Self) record(id LeaseID) Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := Record{
		LeaseID: id,
		Since:   s.since,
		Folder:  s.config.Folder,
		URL:     s.config.URL,
		Voter:   s.config.Voter,
		State:   s.state,
		Roles:   slices.Clone(s.roles),
		Time:    s.table.clock().UnixMilli(),
		Lease:   s.config.Lease,
	}
	switch {
	case s.suspended:
		r.State = port.Restarting
	case s.retired && s.vacating == 0:
		r.State = port.Drained
	case s.retired, s.vacating > 0 && s.state == port.Up:
		r.State = port.Draining
	}
	return r
}

// update makes a change to this node's record, and tells the others at once.
func (s *Self) update(change func()) {
	s.mu.Lock()
	change()
	s.mu.Unlock()
	s.RenewSoon()
}

func (s *Self) setState(state port.State) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state == state {
		return false
	}
	s.state = state
	s.RenewSoon()
	return true
}
