package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/internal/port"
)

func (n *node) VerifyReplicas(ctx context.Context, begin func()) ([]string, error) {
	begin()
	if !n.caughtUp.Load() {
		return nil, errJoining
	}
	if n.config.NATS != "" {
		return nil, port.ErrExternalLog
	}
	logs := []replicated{n.members.log}
	for _, p := range n.partitions {
		logs = append(logs, p.log)
	}
	faults := make([][]string, len(logs))
	g, ctx := errgroup.WithContext(ctx)
	for i, log := range logs {
		g.Go(func() (err error) {
			faults[i], err = log.Verify(ctx)
			return unavailable(err)
		})
	}
	err := g.Wait()
	return slices.Concat(faults...), err
}

// applied returns the end of each stream's chain in a partition, as this node's copy
// has it. A scrub needs those, since a chain does not show that its end is missing.
// It may be called before the node has joined.
func (n *node) applied(partition string) (map[string]uint64, error) {
	ends := map[string]uint64{}
	var failure error
	err := n.copy.Streams(func(stream string, _ bool) bool {
		if strings.HasPrefix(stream, cursorPrefix) || partitionName(partitionIndex(stream)) != partition {
			return true
		}
		var m mark
		m, failure = readMark(n.copy, stream)
		ends[stream] = m.Last.Seq
		return failure == nil
	})
	return ends, errors.Join(err, failure)
}
