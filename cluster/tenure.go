package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/cluster/internal/broker"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/port"
)

var (
	errEvicted = errors.New("another node has ended it")
	errLeaving = errors.New("the host is closing")
)

func (n *node) beat() time.Duration { return n.config.Lease / beatsPerLease }

// serveTenures holds one lease after another, until the node leaves.
func (n *node) serveTenures() {
	for n.staying.Err() == nil {
		t, deadline, err := n.join()
		if err != nil {
			n.log.Debug("cannot join yet", zap.Error(err))
			await.Sleep(n.staying, n.beat())
			continue
		}
		n.log.Info("joined the cluster", zap.String("address", n.config.Addr))
		err = n.keep(t, deadline)
		if errors.Is(context.Cause(n.staying), errLeaving) {
			return
		}
		n.lease.drop()
		n.log.Error("the lease is lost: stopping all work, and then joining anew if possible", zap.Error(err))
		n.host.Workload.Abandon()
	}
}

// join begins a tenure. That ends the address's previous one, so it waits for
// that to expire unless it was this data folder's, whose work is known to be over.
func (n *node) join() (tenure, time.Time, error) {
	ctx, cancel := context.WithTimeout(n.staying, writePatience)
	defer cancel()
	if err := catchUp(ctx, n.members.log); err != nil {
		return 0, time.Time{}, err
	}
	n.members.startTiming()
	previous := n.members.at(n.config.Addr)
	if previous.alive() && previous.Folder != n.folder.ID {
		return 0, time.Time{}, errors.New("a node with another data folder holds a lease under this address")
	}
	n.setState(port.Joining)
	return n.renew(ctx, 0, previous.seq)
}

// renew appends this node's record after the one at seq, and extends the lease
// from before it was sent.
func (n *node) renew(ctx context.Context, t tenure, after uint64) (tenure, time.Time, error) {
	sent := time.Now()
	seq, err := n.members.log.Append(ctx, n.config.Addr, after, pack(n.record(t)), false)
	if err == nil {
		err = n.members.log.Await(ctx, seq)
	}
	if err != nil {
		return 0, time.Time{}, err
	}
	if t == 0 {
		t = tenure(seq)
	}
	// The host gives up a beat before its watchdog kills, and looks only after it
	// has told the watchdog. So a tool that the lease has killed is never journaled
	// as one that failed.
	n.host.Workload.Lease(sent.Add(n.config.Lease))
	deadline := sent.Add(n.config.Lease - n.beat())
	if !n.lease.extend(t, deadline, silence(n.config.Lease)) {
		return 0, time.Time{}, context.DeadlineExceeded
	}
	return t, deadline, nil
}

// keep renews a lease until that fails for good, or the node leaves.
func (n *node) keep(t tenure, deadline time.Time) error {
	began := time.Now()
	for {
		n.judge(time.Since(began) > silence(n.config.Lease))
		ctx, cancel := context.WithDeadline(n.staying, deadline)
		select {
		case <-time.After(n.beat()):
		case <-n.news:
		case <-ctx.Done():
		}
		var err error
		deadline, err = n.renewThroughDoubt(ctx, t)
		if cancel(); err != nil {
			return err
		}
	}
}

func (n *node) renewThroughDoubt(ctx context.Context, t tenure) (time.Time, error) {
	for ctx.Err() == nil {
		self := n.members.at(n.config.Addr)
		if self.Tenure != t || !self.alive() {
			return time.Time{}, errEvicted
		}
		_, deadline, err := n.renew(ctx, t, self.seq)
		switch {
		case err == nil || errors.Is(err, context.DeadlineExceeded):
			return deadline, err
		case !errors.Is(err, broker.ErrMismatch) || catchUp(ctx, n.members.log) != nil:
			await.Sleep(ctx, retryPause)
		}
	}
	return time.Time{}, ctx.Err()
}

// judge decides whether this node's clock lets it own sessions. A new node first
// hears each of the others' clocks, unless it has waited long enough.
func (n *node) judge(waited bool) {
	others := n.members.where(func(m member) bool { return m.address != n.config.Addr && m.alive() && !m.silent() })
	unheard := slices.ContainsFunc(others, func(m member) bool { return len(m.ahead) == 0 })
	switch {
	case unheard && !waited:
	case !outlier(n.members.at(n.config.Addr), others, n.config.MaxSkew):
		n.setState(port.Up)
	case n.setState(port.Skewed):
		n.log.Error("this node's clock is too far from the others', so it owns no sessions", zap.Duration("max_skew", n.config.MaxSkew))
		n.vacate()
	}
}

// evict ends the leases that have expired by more than the skew bound. Without a
// quorum its appends fail, so nobody is evicted while the log is down.
func (n *node) evict() {
	for await.Sleep(n.life, n.beat()/4) {
		for _, m := range n.members.where(func(m member) bool {
			return m.alive() && time.Since(m.seen) > m.Lease+n.config.MaxSkew
		}) {
			ctx, cancel := context.WithTimeout(n.life, writePatience)
			if n.members.end(ctx, m) == nil {
				n.log.Warn("a node's lease has expired, and its sessions go on elsewhere", zap.String("node", m.address))
			}
			cancel()
		}
	}
}

// leave ends this node's own tenure, so that nobody need wait for it to expire.
func (n *node) leave() {
	t := n.lease.tenure()
	_ = n.patiently(func(ctx context.Context) error {
		// A renewal that was cut short may land first.
		for self := n.members.at(n.config.Addr); self.Tenure == t && self.alive(); self = n.members.at(n.config.Addr) {
			if err := n.members.end(ctx, self); !errors.Is(err, broker.ErrMismatch) {
				return err
			}
			if err := catchUp(ctx, n.members.log); err != nil {
				return err
			}
		}
		return nil
	})
	n.lease.drop()
}
