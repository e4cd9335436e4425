package cluster

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/seam"
)

// statusPatience is how long a log may take to name its leader.
const statusPatience = 2 * time.Second

func (n *node) Status(ctx context.Context) seam.Status {
	st := seam.Status{Self: n.config.Addr, Quorum: n.Ready() == nil, Nodes: n.nodeStatus(), Logs: []seam.LogStatus{}}
	if !n.caughtUp.Load() {
		return st
	}
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	st.Logs = make([]seam.LogStatus, 1+partitions)
	var wg sync.WaitGroup
	look := func(i int, name string, log replicated) {
		wg.Go(func() {
			health, _ := log.Health(ctx) // One that does not answer has no leader.
			st.Logs[i] = seam.LogStatus{
				Name: name, Leader: health.Leader, ScrubAge: int(math.Ceil(health.ScrubAge.Seconds())),
				Behind: append([]string{}, health.Behind...), Damaged: append([]string{}, health.Damaged...),
			}
		})
	}
	look(0, nodesLog, n.members.log)
	for i, p := range n.partitions {
		look(1+i, p.name, p.log)
	}
	wg.Wait()
	return st
}

func (n *node) nodeStatus() []seam.NodeStatus {
	working := map[tenure]int{}
	_ = n.copy.Recoverable(func(stream string, _ []byte) { // The rest is worth showing without it.
		m, _ := n.mark(stream)
		working[m.Owner]++
	})
	nodes := []seam.NodeStatus{}
	for _, m := range n.members.where(func(member) bool { return true }) {
		if m.silent() {
			m.State = seam.Silent
		}
		nodes = append(nodes, seam.NodeStatus{Address: m.address, URL: m.URL, Voter: m.Voter, State: m.State, Sessions: working[m.Tenure]})
	}
	for _, peer := range n.config.Peers {
		if n.members.at(peer).seq == 0 {
			nodes = append(nodes, seam.NodeStatus{Address: peer, Voter: true, State: seam.Joining})
		}
	}
	slices.SortFunc(nodes, func(a, b seam.NodeStatus) int { return cmp.Compare(a.Address, b.Address) })
	return nodes
}
