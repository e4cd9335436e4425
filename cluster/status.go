package cluster

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/port"
)

// statusPatience is how long a log may take to name its leader.
const statusPatience = 2 * time.Second

func (n *node) Status(ctx context.Context) port.Status {
	st := port.Status{Self: n.config.Addr, Quorum: n.Ready() == nil, Nodes: n.nodeStatus(), Logs: []port.LogStatus{}}
	if !n.caughtUp.Load() {
		return st
	}
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	st.Logs = make([]port.LogStatus, 1+partitions)
	var wg sync.WaitGroup
	look := func(i int, name string, log replicated) {
		wg.Go(func() {
			health, _ := log.Health(ctx) // One that does not answer has no leader.
			st.Logs[i] = port.LogStatus{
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

func (n *node) nodeStatus() []port.NodeStatus {
	working := map[tenure]int{}
	_ = n.copy.Recoverable(func(stream string, _ []byte) { // The rest is worth showing without it.
		m, _ := n.mark(stream)
		working[m.Owner]++
	})
	nodes := []port.NodeStatus{}
	for _, m := range n.members.where(func(member) bool { return true }) {
		if m.silent() {
			m.State = port.Silent
		}
		nodes = append(nodes, port.NodeStatus{Address: m.address, URL: m.URL, Voter: m.Voter, State: m.State, Sessions: working[m.Tenure]})
	}
	for _, peer := range n.config.Peers {
		if n.members.at(peer).seq == 0 {
			nodes = append(nodes, port.NodeStatus{Address: peer, Voter: true, State: port.Joining})
		}
	}
	slices.SortFunc(nodes, func(a, b port.NodeStatus) int { return cmp.Compare(a.Address, b.Address) })
	return nodes
}
