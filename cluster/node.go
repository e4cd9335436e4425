package cluster

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/cluster/internal/broker"
	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/replica"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/cluster/internal/route"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

const (
	// replicaFolder holds a voter's replica, within the node's part of the data folder.
	replicaFolder = "replica"
	// lingerTime is how long a node stays for the callers that have not yet heard that it goes.
	lingerTime = 250 * time.Millisecond
	// joinPoll is how often a node looks whether it has joined its cluster anew.
	joinPoll = 100 * time.Millisecond
)

// logBroker is the part of a [broker.Broker] that a node uses.
type logBroker interface {
	Open(ctx context.Context, name string, latestOnly bool) (replog.Log, error)
	Failed() <-chan error
	Broadcast(data []byte)
	Listen(f func(data []byte)) (stop func(), err error)
	Close(ctx context.Context) error
}

// natsBroker makes a [broker.Broker] a logBroker.
type natsBroker struct{ *broker.Broker }

func (b natsBroker) Open(ctx context.Context, name string, latestOnly bool) (replog.Log, error) {
	return b.Broker.Open(ctx, name, latestOnly)
}

// node wires the parts of a node together, starts them and stops them. It is the
// [port.Membership] and the [port.Admin].
type node struct {
	config Config
	host   port.Host
	logger *zap.Logger

	folder    *replica.Folder
	localCopy *persistence.Journal
	broker    logBroker
	network   route.Network

	members   *member.Table
	self      *member.Self
	journal   *replica.Journal
	broadcast replica.Broadcast
	router    *route.Router
	// logs may be read once the journal is live.
	logs []namedLog

	// membership ends when the node begins to leave or fails, and life when it has left.
	membership    context.Context
	endMembership context.CancelCauseFunc
	life          context.Context
	endLife       context.CancelFunc
	// renewing is the goroutine that joins and holds the lease, and workers are all others.
	renewing sync.WaitGroup
	workers  sync.WaitGroup
	failed   chan error
}

// Open is for the host, which calls it with the node's place in the data folder.
func (c Config) Open(host port.Host) (port.Node, error) {
	c, err := c.checked()
	if err != nil {
		return port.Node{}, err
	}
	identity, err := c.identity()
	if err != nil {
		return port.Node{}, err
	}
	n, err := openFiles(c, host)
	if err != nil {
		return port.Node{}, err
	}
	network, err := route.OpenRemoting(c.Addr, identity, n.logger)
	if err != nil {
		return port.Node{}, errors.Join(err, n.localCopy.Close())
	}
	b, err := broker.Start(broker.Options{
		Addr:        c.Addr,
		Peers:       c.Peers,
		URL:         c.NATS,
		Credentials: c.NATSCredentials,
		Dir:         filepath.Join(host.Dir, replicaFolder),
		Trust:       identity,
		Logger:      n.logger,
		Applied:     func(log string) (map[string]uint64, error) { return replica.Applied(n.localCopy, log) },
	})
	if err != nil {
		network.Close()
		return port.Node{}, errors.Join(err, n.localCopy.Close())
	}
	return n.assemble(natsBroker{b}, network), nil
}

// openFiles returns a node with only its part of the data folder open.
func openFiles(c Config, host port.Host) (n *node, err error) {
	if err := checkNoSingleData(c, host.Single); err != nil {
		return nil, err
	}
	n = &node{config: c, host: host, logger: host.Logger.Named("cluster"), failed: make(chan error, 1)}
	n.life, n.endLife = context.WithCancel(context.Background())
	n.membership, n.endMembership = context.WithCancelCause(n.life)
	n.folder, err = replica.OpenFolder(host.Dir)
	if err != nil {
		return nil, err
	}
	n.localCopy, err = replica.OpenCopy(host.Dir, host.FS, n.logger, n.fail)
	return n, err
}

// checkNoSingleData keeps a single node's sessions from vanishing, or from being shared, by surprise.
func checkNoSingleData(c Config, single *persistence.Journal) error {
	hasData := false
	err := single.Streams(func(_ string, erased bool) bool {
		hasData = !erased
		return false
	})
	if hasData && !c.MoveIn {
		return errors.New("this data folder holds a single node's sessions: " +
			"give --move-in to move them into the cluster, or choose another with --data")
	}
	return err
}

// assemble builds the node's parts on a broker and a network, which it closes in the end.
func (n *node) assemble(b logBroker, network route.Network) port.Node {
	c := n.config
	n.broker = b
	n.network = network
	n.members = member.NewTable(c.Clock)
	n.self = member.NewSelf(n.life, member.Config{
		Address:  c.Addr,
		Folder:   n.folder.ID,
		URL:      c.URL,
		Voter:    slices.Contains(c.Peers, c.Addr),
		Lease:    c.Lease,
		MaxSkew:  c.MaxSkew,
		Workload: n.host.Workload,
		Logger:   n.logger,
	}, n.members)
	n.journal = replica.NewJournal(n.life, replica.Config{
		Folder:      n.folder,
		Local:       n.localCopy,
		Self:        n.self,
		Members:     n.members,
		Feed:        n.host.Feed,
		WorkspaceOf: n.host.WorkspaceOf,
		Logger:      n.logger,
	})
	n.broadcast = replica.Broadcast{Journal: n.journal, Send: b.Broadcast}
	n.router = route.New(n.life, route.Config{
		Network:  network,
		Self:     n.self,
		Members:  n.members,
		Journal:  n.journal,
		Voters:   c.Peers,
		Sessions: n.host.Sessions,
		Workload: n.host.Workload,
		Lease:    c.Lease,
		MaxSkew:  c.MaxSkew,
		Clock:    c.Clock,
		Logger:   n.logger,
	})
	return port.Node{
		Journal:    n.journal,
		Ownership:  n.journal,
		Router:     n.router,
		Broadcast:  n.broadcast,
		Leader:     n.self,
		Membership: n,
		Admin:      n,
		Peers:      n.router,
		Messenger:  n.router,
		KeyFiles:   []string{c.KeyFile, c.NATSCredentials},
		Secret:     c.Secret,
	}
}

func (n *node) Start() {
	if err := n.network.Listen(n.router.Receive); err != nil {
		n.fail(err)
		return
	}
	n.workers.Go(func() {
		select {
		case err := <-n.broker.Failed():
			n.fail(err)
		case <-n.life.Done():
		}
	})
	n.renewing.Go(func() {
		if err := n.catchUp(); err != nil {
			n.fail(err)
			return
		}
		n.workers.Go(func() { n.self.EvictExpired(n.life) })
		n.workers.Go(n.watchMembers)
		n.workers.Go(n.router.Expire)
		n.self.Run(n.membership)
	})
}

// fail gives up for good, which also stops the host's work.
func (n *node) fail(err error) {
	if n.membership.Err() == nil {
		select {
		case n.failed <- err:
		default:
		}
	}
	n.endMembership(err)
}

// watchMembers reacts to each change of nodes.
func (n *node) watchMembers() {
	for {
		select {
		case <-n.members.Changed:
		case <-n.life.Done():
			return
		}
		n.network.SetMembers(n.members.Where(member.Member.Alive))
		n.self.RenewSoon() // A new node waits for a reading of this one's clock.
		n.awaitReady()
		n.host.Workload.Sweep()
	}
}

func (n *node) awaitReady() {
	for n.Ready() != nil && n.life.Err() == nil {
		await.Sleep(n.life, replog.RetryDelay)
	}
}

func (n *node) OnJoin(ctx context.Context, catchUp func() (done bool)) {
	caughtUp := false
	for await.Sleep(ctx, joinPoll) {
		if n.Ready() != nil {
			caughtUp = false
		} else if !caughtUp {
			caughtUp = catchUp()
		}
	}
}

func (n *node) Failed() <-chan error { return n.failed }
func (n *node) Ready() error         { return n.self.Ready() }
func (n *node) Retire()              { n.self.Retire() }
func (n *node) ID() string           { return n.folder.ID }
func (n *node) Address() string      { return n.config.Addr }

func (n *node) Suspend() {
	n.self.Suspend()
	await.Sleep(n.life, lingerTime) // The requests that are on their way are still answered.
}

func (n *node) Close() error {
	n.endMembership(member.ErrLeaving)
	n.renewing.Wait()
	hadLease := n.self.Leave()
	if hadLease {
		await.Sleep(n.life, lingerTime)
	}
	n.endLife()
	n.workers.Wait()
	n.network.Close()
	ctx, cancel := context.WithTimeout(context.Background(), replog.WriteTimeout)
	defer cancel()
	return errors.Join(n.broker.Close(ctx), n.localCopy.Close())
}
