package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cluster/internal/broker"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

const (
	// writePatience outlasts an election of one partition's leader.
	writePatience = 10 * time.Second
	// fetchPatience is for copying one session from the log.
	fetchPatience = time.Minute
	retryPause    = 100 * time.Millisecond
	// farewell is how long a node that has left still tells callers so.
	farewell = 250 * time.Millisecond
	// clockOffsetVariable shifts a node's clock, to try the skew bound.
	clockOffsetVariable = "TROUPE_CLOCK_OFFSET"
)

var (
	errJoining  = unavailable(errors.New("this node has not joined the cluster yet"))
	errNoQuorum = unavailable(errors.New("this node cannot reach a quorum of the cluster"))
	errNoLease  = unavailable(errors.New("this node has no lease, for want of a quorum of the cluster"))
)

// unavailable marks an error as passing, or returns nil for nil. Its cause is only
// named, lest a deadline of ours be taken for the caller's.
func unavailable(err error) error {
	if err == nil || errors.Is(err, session.ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %s", session.ErrUnavailable, err.Error())
}

// bus is the part of a [broker.Broker] that a node uses.
type bus interface {
	open(ctx context.Context, name string, latestOnly bool) (replicated, error)
	Failed() <-chan error
	Broadcast(data []byte)
	Listen(f func(data []byte)) (stop func(), err error)
	Close(ctx context.Context) error
}

type natsBus struct{ *broker.Broker }

func (b natsBus) open(ctx context.Context, name string, latestOnly bool) (replicated, error) {
	return b.Open(ctx, name, latestOnly)
}

// node is a [port.Node].
type node struct {
	config Config
	host   port.Host
	single *persistence.Journal
	log    *zap.Logger
	clock  func() time.Time

	folder *folder
	copy   *persistence.Journal
	bus    bus
	grid   network

	// The logs may be used once caughtUp is set.
	partitions [partitions]*partition
	members    members
	started    atomic.Bool
	caughtUp   atomic.Bool

	lease    lease
	standing standing
	// news brings the next renewal forward, and changes says that nodes have changed.
	news, changes await.Flag
	calls         calls
	answers       answers

	// staying ends when the node begins to leave, and life when it has.
	staying, life    context.Context
	depart           context.CancelCauseFunc
	die              context.CancelFunc
	tenures, workers sync.WaitGroup
	failed           chan error

	// drainTime ends at a drain's deadline, or with life.
	drainTime   context.Context
	expireDrain context.CancelFunc
}

// Open is for the host, which calls it with the node's place in the data folder.
func (c Config) Open(site port.Host) (port.Node, error) {
	n, err := c.open(site)
	if err != nil {
		return port.Node{}, err
	}
	return port.Node{Journal: n, Ownership: n, Router: n, Broadcast: n, Leader: n, Membership: n, Admin: n, Peers: n}, nil
}

func (c Config) open(site port.Host) (*node, error) {
	c, err := c.checked()
	if err != nil {
		return nil, err
	}
	identity, err := c.identity()
	if err != nil {
		return nil, err
	}
	n, err := newNode(c, site)
	if err != nil {
		return nil, err
	}
	if n.grid, err = n.openGrid(identity); err != nil {
		return nil, errors.Join(err, n.copy.Close())
	}
	b, err := broker.Start(broker.Options{
		Addr: c.Addr, Peers: c.Peers, URL: c.NATS, Credentials: c.NATSCredentials,
		Dir: filepath.Join(site.Dir, replicaFolder), Trust: identity, Logger: n.log, Applied: n.applied,
	})
	if err != nil {
		n.grid.close()
		return nil, errors.Join(err, n.copy.Close())
	}
	n.bus = natsBus{b}
	return n, nil
}

func newNode(c Config, site port.Host) (n *node, err error) {
	offset, _ := time.ParseDuration(os.Getenv(clockOffsetVariable))
	n = &node{
		config: c, host: site, single: site.Single, log: site.Logger.Named("cluster"),
		clock: func() time.Time { return time.Now().Add(offset) },
		news:  await.NewFlag(), changes: await.NewFlag(), failed: make(chan error, 1),
		// Another node may still remember the calls of this one's last run.
		calls:   calls{last: rand.Uint64(), waiting: map[uint64]*pending{}},
		answers: answers{known: map[callID]*answer{}},
	}
	n.members.byAddr, n.members.changed = map[string]member{}, n.changes.Raise
	n.members.clock = func() time.Time { return n.clock() }
	n.life, n.die = context.WithCancel(context.Background())
	n.staying, n.depart = context.WithCancelCause(n.life)
	n.drainTime, n.expireDrain = context.WithCancel(n.life)
	if err := n.checkSingle(); err != nil {
		return nil, err
	}
	if n.folder, err = openFolder(site.Dir); err != nil {
		return nil, err
	}
	n.copy, err = openCopy(site.Dir, n.log, n.fail)
	return n, err
}

func (n *node) Start() {
	n.started.Store(true)
	n.workers.Go(func() {
		select {
		case err := <-n.bus.Failed():
			n.fail(err)
		case <-n.life.Done():
		}
	})
	n.tenures.Go(func() {
		if err := n.connect(); err != nil {
			n.fail(err)
			return
		}
		n.workers.Go(n.evict)
		n.workers.Go(n.heedChanges)
		n.workers.Go(n.forgetAnswers)
		n.serveTenures()
	})
}

// fail gives up for good, which also stops the host's work.
func (n *node) fail(err error) {
	if n.staying.Err() == nil {
		select {
		case n.failed <- err:
		default:
		}
	}
	n.depart(err)
}

func (n *node) heedChanges() {
	for {
		select {
		case <-n.changes:
			n.grid.update(n.members.where(member.alive))
			n.news.Raise() // A new node waits to hear our clock.
			for n.Ready() != nil && await.Sleep(n.life, retryPause) {
			}
			n.host.Workload.Sweep()
		case <-n.life.Done():
			return
		}
	}
}

// patiently runs f for as long as a write may take, or the quorum answers.
func (n *node) patiently(f func(context.Context) error) error {
	quorum, err := n.lease.trusted()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(quorum, writePatience)
	defer cancel()
	if err = f(ctx); errors.Is(err, session.ErrUnavailable) && quorum.Err() != nil {
		return context.Cause(quorum)
	}
	return err
}

func (n *node) Ready() error {
	_, err := n.lease.trusted()
	return err
}

func (n *node) Failed() <-chan error { return n.failed }
func (n *node) ID() string           { return n.folder.ID }
func (n *node) Address() string      { return n.config.Addr }

func (n *node) Close() error {
	n.depart(errLeaving)
	n.tenures.Wait()
	if n.lease.tenure() != 0 {
		n.leave()
		await.Sleep(n.life, farewell)
	}
	n.lease.drop()
	n.die()
	n.workers.Wait()
	n.grid.close()
	ctx, cancel := context.WithTimeout(context.Background(), writePatience)
	defer cancel()
	return errors.Join(n.bus.Close(ctx), n.copy.Close())
}

func (*node) NeedsDirectory() bool   { return true }
func (*node) Transferable() bool     { return true }
func (*node) MayArriveLate() bool    { return true }
func (*node) PublishesInDoubt() bool { return true }

func (n *node) CanAppend(session string) error { return n.Owns(session) }
func (n *node) CatchUp() error                 { return n.patiently(n.catchUpAll) }

// Committed has nothing to do, since the log brings every commit to every node.
func (*node) Committed([]session.Event, bool) {}
