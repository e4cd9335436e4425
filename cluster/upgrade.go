package cluster

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/await"
)

// remindEvery is how often a node that cannot join says so.
const remindEvery = 10 * time.Second

// outdated returns the other nodes that are running a release with an older format.
func (n *node) outdated(ms *members) (addresses []string) {
	for _, m := range ms.where(member.alive) {
		if m.format < packVersion && !m.silent() && m.address != n.config.Addr {
			addresses = append(addresses, m.address)
		}
	}
	slices.Sort(addresses)
	return addresses
}

// awaitUpgrade returns once no node of an older format runs. It would exit at this
// node's first write, and take its running tools with it.
func (n *node) awaitUpgrade() error {
	for len(n.outdated(&n.members)) > 0 {
		if !await.Sleep(n.staying, retryPause) {
			return n.staying.Err()
		}
	}
	return nil
}

// remind says why the node has not joined, until ctx ends. It goes by the renewals that
// it has overheard, since voters of an older release may not let it read the log.
func (n *node) remind(ctx context.Context, overheard *members) {
	for await.Sleep(ctx, remindEvery) {
		if nodes := n.outdated(overheard); len(nodes) > 0 {
			n.log.Error("cannot join while other nodes run a release with an older data format: stop them all, and start them on this release",
				zap.Strings("nodes", nodes))
			continue
		}
		n.log.Warn("still joining: a new cluster needs all its voters, and later two of them; a new node reads the whole log")
	}
}
