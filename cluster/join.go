package cluster

import (
	"context"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/replica"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/internal/base/await"
)

const (
	// nodesLog holds each node's latest record.
	nodesLog = "nodes"
	// reminderInterval is how often a node that cannot join says so.
	reminderInterval = 10 * time.Second
)

type namedLog struct {
	name string
	replog.Log
}

// catchUp opens the logs and applies all that they hold, however long that takes.
func (n *node) catchUp() error {
	waiting, stopWaiting := context.WithCancel(n.membership)
	defer stopWaiting()
	// Voters of an older release may not let this node read the log, so the reminder
	// goes by the renewals that are announced.
	announced := member.NewTable(n.config.Clock)
	n.workers.Go(func() { n.remind(waiting, announced) })

	partitions, nodes, err := n.openLogs()
	if err != nil {
		return err
	}
	n.logs = append([]namedLog{nodes}, partitions...)
	// A record that cannot be read is for the follower to report.
	n.workers.Go(func() { _ = announced.WatchLive(waiting, nodes) })
	n.members.SetLog(nodes)
	n.follow(n.members.Follow)
	for i, log := range partitions {
		n.journal.SetLog(i, log)
		n.follow(func(ctx context.Context) error { return n.journal.Follow(ctx, i) })
	}
	if err := n.catchUpPartitions(); err != nil {
		return err
	}
	if err := n.self.AwaitUpgrade(n.membership); err != nil {
		return err
	}
	if n.config.MoveIn {
		if err := n.journal.MoveIn(n.membership, n.host.Single, n.host.MovingIn); err != nil {
			return err
		}
	}
	n.journal.GoLive()
	stop, err := n.broker.Listen(n.broadcast.Receive)
	if err != nil {
		return err
	}
	context.AfterFunc(n.life, stop)
	return nil
}

func (n *node) catchUpPartitions() error {
	for {
		if err := n.journal.CatchUpAll(n.membership); err == nil {
			return nil
		}
		if !await.Sleep(n.membership, replog.RetryDelay) {
			return n.membership.Err()
		}
	}
}

// openLogs also checks that they are the logs which the data folder has followed before.
func (n *node) openLogs() (partitions []namedLog, nodes namedLog, err error) {
	// The data folder stores the logs' ids in this order.
	var logs []namedLog
	for i := range replica.Partitions {
		logs = append(logs, namedLog{name: replica.PartitionName(i)})
	}
	logs = append(logs, namedLog{name: nodesLog})

	g, ctx := errgroup.WithContext(n.membership)
	for i, log := range logs {
		g.Go(func() (err error) {
			latestOnly := log.name == nodesLog
			logs[i].Log, err = n.broker.Open(ctx, log.name, latestOnly)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, namedLog{}, err
	}
	var ids []string
	for _, log := range logs {
		ids = append(ids, log.ID())
	}
	return logs[:replica.Partitions], logs[replica.Partitions], n.folder.BindTo(ids)
}

// follow runs a log's follower. A node that cannot read the log can serve nothing.
func (n *node) follow(run func(context.Context) error) {
	n.workers.Go(func() {
		err := run(n.life)
		if n.life.Err() == nil {
			n.logger.Error("cannot follow the log", zap.Error(err))
			n.fail(err)
		}
	})
}

// remind says why the node has not joined, until ctx ends.
func (n *node) remind(ctx context.Context, announced *member.Table) {
	for await.Sleep(ctx, reminderInterval) {
		outdated := announced.Outdated(n.config.Addr)
		if len(outdated) > 0 {
			n.logger.Error("cannot join while other nodes run a release with an older data format: "+
				"stop them all, and start them on this release", zap.Strings("nodes", outdated))
			continue
		}
		n.logger.Warn("still joining: a new cluster needs all its voters, and later two of them; " +
			"a new node reads the whole log")
	}
}
