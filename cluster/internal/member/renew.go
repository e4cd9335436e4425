package member

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/cluster/internal/broker"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/port"
)

// ErrLeaving is the cause with which to end the context of [Self.Run] when the host's
// work has been handed over, and need not be abandoned.
var ErrLeaving = errors.New("the host is closing")

var errEvicted = errors.New("another node has ended it")

// grant is a lease, and the time at which this node must give it up unless it has renewed.
type grant struct {
	id       LeaseID
	deadline time.Time
}

// Run holds one lease after another until ctx ends. When a lease is lost, or ctx ends for
// any cause but [ErrLeaving], it has the host abandon its work.
func (s *Self) Run(ctx context.Context) {
	log := s.config.Logger
	first := true
	for ctx.Err() == nil {
		g, err := s.join(ctx, first)
		if err != nil {
			log.Debug("cannot join yet", zap.Error(err))
			await.Sleep(ctx, s.RenewalInterval())
			continue
		}
		first = false
		log.Info("joined the cluster", zap.String("address", s.config.Address))
		err = s.keepRenewing(ctx, g)
		if errors.Is(context.Cause(ctx), ErrLeaving) {
			return
		}
		s.lease.drop()
		log.Error("the lease is lost: stopping all work, and then joining anew if possible", zap.Error(err))
		s.config.Workload.Abandon()
	}
}

// join begins a lease, which ends the address's previous one. It fails until that has
// expired, unless it was this data folder's. The first lease of a run inherits from that one.
// Before any later one, the host has abandoned its work.
func (s *Self) join(ctx context.Context, first bool) (grant, error) {
	ctx, cancel := context.WithTimeout(ctx, replog.WriteTimeout)
	defer cancel()
	if err := replog.CatchUp(ctx, s.table.log); err != nil {
		return grant{}, err
	}
	s.table.startReadingClocks()
	previous := s.table.At(s.config.Address)
	if previous.Alive() && previous.Folder != s.config.Folder {
		return grant{}, errors.New("a node with another data folder holds a lease under this address")
	}
	if first {
		s.inherit()
	} else {
		s.setSince(0)
	}
	s.setState(port.Joining)
	return s.appendRenewal(ctx, 0, previous.Seq)
}

// appendRenewal appends this node's record after the one at position after, and extends
// the lease from the moment before it was sent. An id of zero begins a new lease.
func (s *Self) appendRenewal(ctx context.Context, id LeaseID, after uint64) (grant, error) {
	sent := time.Now()
	seq, err := s.table.append(ctx, s.config.Address, after, s.record(id))
	if err != nil {
		return grant{}, err
	}
	if id == 0 {
		id = LeaseID(seq)
	}
	// The process keeper learns of the renewal first, and the host gives up one interval
	// before the keeper kills. So a tool that was killed for the lease is never journaled
	// as one that failed.
	expiry := sent.Add(s.config.Lease)
	s.config.Workload.Lease(expiry)
	g := grant{id: id, deadline: expiry.Add(-s.RenewalInterval())}
	inTime := s.lease.extend(g.id, g.deadline, silence(s.config.Lease))
	if !inTime {
		return grant{}, context.DeadlineExceeded
	}
	return g, nil
}

// keepRenewing renews a lease until that fails for good, or ctx ends.
func (s *Self) keepRenewing(ctx context.Context, g grant) (err error) {
	joined := time.Now()
	for err == nil {
		s.checkClock(time.Since(joined) > silence(s.config.Lease))
		g, err = s.renewWhenDue(ctx, g)
	}
	return err
}

// renewWhenDue waits for the next renewal, and tries it until the lease's deadline.
func (s *Self) renewWhenDue(ctx context.Context, g grant) (grant, error) {
	ctx, cancel := context.WithDeadline(ctx, g.deadline)
	defer cancel()
	select {
	case <-time.After(s.RenewalInterval()):
	case <-s.renewNow:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		self := s.table.At(s.config.Address)
		if self.LeaseID != g.id || !self.Alive() {
			return grant{}, errEvicted
		}
		renewed, err := s.appendRenewal(ctx, g.id, self.Seq)
		if err == nil || errors.Is(err, context.DeadlineExceeded) {
			return renewed, err
		}
		if errors.Is(err, broker.ErrMismatch) {
			// An earlier try has landed, or an eviction has. The log says which.
			err = replog.CatchUp(ctx, s.table.log)
		}
		if err != nil {
			await.Sleep(ctx, replog.RetryDelay)
		}
	}
	return grant{}, ctx.Err()
}

// EvictExpired ends each lease that has expired by more than the skew bound, until ctx
// ends. Without a quorum its appends fail, so nobody is evicted while the log is down.
func (s *Self) EvictExpired(ctx context.Context) {
	expired := func(m Member) bool { return m.Alive() && time.Since(m.seen) > m.Lease+s.config.MaxSkew }
	for await.Sleep(ctx, s.pollInterval()) {
		for _, m := range s.table.Where(expired) {
			s.evict(ctx, m)
		}
	}
}

func (s *Self) evict(ctx context.Context, m Member) {
	ctx, cancel := context.WithTimeout(ctx, replog.WriteTimeout)
	defer cancel()
	if err := s.table.EndLease(ctx, m); err == nil {
		s.config.Logger.Warn("a node's lease has expired, and its sessions go on elsewhere", zap.String("node", m.Address))
	}
}

// Leave ends this node's lease, so that nobody need wait for it to expire, unless the node
// is suspended. It reports whether the node had a lease. [Self.Run] must have returned.
func (s *Self) Leave() (hadLease bool) {
	defer s.lease.drop()
	id := s.LeaseID()
	if id == 0 {
		return false
	}
	if s.isSuspended() {
		return true
	}
	// If this fails, the lease expires by itself.
	_ = s.WithQuorum(func(ctx context.Context) error { return s.endOwnLease(ctx, id) })
	return true
}

func (s *Self) endOwnLease(ctx context.Context, id LeaseID) error {
	for {
		self := s.table.At(s.config.Address)
		if self.LeaseID != id || !self.Alive() {
			return nil
		}
		if err := s.table.EndLease(ctx, self); !errors.Is(err, broker.ErrMismatch) {
			return err
		}
		// A renewal that was cut short has landed first.
		if err := replog.CatchUp(ctx, s.table.log); err != nil {
			return err
		}
	}
}
