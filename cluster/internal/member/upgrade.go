package member

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/internal/base/await"
)

// WatchLive fills the table with the renewals that are announced from now on, until ctx
// ends or one cannot be read. Unlike Follow it needs no replica, and may miss any of them.
func (t *Table) WatchLive(ctx context.Context, log replog.Log) error {
	return log.WatchLive(ctx, t.apply)
}

// CheckFormat returns an error if the member runs a release with an older data format.
// Nothing may be sent to such a node, since a message that it cannot decode crashes it.
func (m Member) CheckFormat() error {
	if m.format >= replog.Format {
		return nil
	}
	return fmt.Errorf("node %s has data format %d, and this node has %d: run the same release of troupe on all nodes",
		m.Address, m.format, replog.Format)
}

// Outdated returns the addresses of the nodes, other than self, that are running a
// release with an older data format.
func (t *Table) Outdated(self string) (addresses []string) {
	for _, m := range t.Where(Member.responsive) {
		if m.format < replog.Format && m.Address != self {
			addresses = append(addresses, m.Address)
		}
	}
	slices.Sort(addresses)
	return addresses
}

// AwaitUpgrade returns once no other node of an older format runs. Such a node would exit
// at this node's first write, and take its running tools with it.
func (s *Self) AwaitUpgrade(ctx context.Context) error {
	for len(s.table.Outdated(s.config.Address)) > 0 {
		if !await.Sleep(ctx, replog.RetryDelay) {
			return ctx.Err()
		}
	}
	return nil
}
