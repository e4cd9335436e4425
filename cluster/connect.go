package cluster

import (
	"context"
	"fmt"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/internal/base/await"
)

const nodesLog = "nodes"

func partitionName(i int) string { return fmt.Sprint("sessions-", i) }

// connect opens the logs and catches up with them, however long that takes.
func (n *node) connect() error {
	waiting, connected := context.WithCancel(n.staying)
	defer connected()
	overheard := &members{byAddr: map[string]member{}, changed: func() {}}
	n.workers.Go(func() { n.remind(waiting, overheard) })
	logs, err := n.openLogs()
	if err != nil {
		return err
	}
	n.members.log = logs[partitions]
	// A record that cannot be read is for the follower to report.
	n.workers.Go(func() { _ = n.members.log.Overhear(waiting, overheard.apply) })
	n.follow(func(ctx context.Context) error { return n.members.log.Follow(ctx, 0, n.members.apply) })
	for i := range n.partitions {
		p := &partition{name: partitionName(i), self: n.folder.ID, log: logs[i], copy: n.copy, host: n.host.Feed, logger: n.log}
		n.partitions[i] = p
		n.follow(p.follow)
	}
	for n.catchUpAll(n.staying) != nil {
		if !await.Sleep(n.staying, retryPause) {
			return n.staying.Err()
		}
	}
	if err := n.awaitUpgrade(); err != nil {
		return err
	}
	if err := n.moveIn(); err != nil {
		return err
	}
	n.caughtUp.Store(true)
	for _, p := range n.partitions {
		p.live.Store(true)
	}
	stop, err := n.bus.Listen(n.hear)
	if err == nil {
		context.AfterFunc(n.life, stop)
	}
	return err
}

// openLogs returns the partitions, and then the log of nodes.
func (n *node) openLogs() ([]replicated, error) {
	logs, ids := make([]replicated, partitions+1), make([]string, partitions+1)
	g, ctx := errgroup.WithContext(n.staying)
	for i := range logs {
		g.Go(func() (err error) {
			name := nodesLog
			if i < partitions {
				name = partitionName(i)
			}
			if logs[i], err = n.bus.open(ctx, name, name == nodesLog); err == nil {
				ids[i] = logs[i].ID()
			}
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return logs, n.folder.belong(ids)
}

// follow runs a follower. A node that cannot read the log can serve nothing.
func (n *node) follow(run func(context.Context) error) {
	n.workers.Go(func() {
		if err := run(n.life); n.life.Err() == nil {
			n.log.Error("cannot follow the log", zap.Error(err))
			n.fail(err)
		}
	})
}
