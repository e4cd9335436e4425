package cluster

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/internal/port"
)

// statusTimeout is how long a log may take to name its leader.
const statusTimeout = 2 * time.Second

func (n *node) Status(ctx context.Context) port.Status {
	status := port.Status{
		Self:   n.config.Addr,
		Quorum: n.Ready() == nil,
		Nodes:  n.nodeStatus(),
		Logs:   []port.LogStatus{},
	}
	if !n.journal.Live() {
		return status
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	status.Logs = make([]port.LogStatus, len(n.logs))
	var wg sync.WaitGroup
	for i, log := range n.logs {
		wg.Go(func() { status.Logs[i] = logStatus(ctx, log) })
	}
	wg.Wait()
	return status
}

func logStatus(ctx context.Context, log namedLog) port.LogStatus {
	health, _ := log.Health(ctx) // A log that does not answer is shown without a leader.
	return port.LogStatus{
		Name:     log.name,
		Leader:   health.Leader,
		Behind:   append([]string{}, health.Behind...),
		Damaged:  append([]string{}, health.Damaged...),
		ScrubAge: int(math.Ceil(health.ScrubAge.Seconds())),
	}
}

func (n *node) nodeStatus() []port.NodeStatus {
	active := n.journal.ActiveSessions()
	nodes := []port.NodeStatus{}
	for _, m := range n.members.All() {
		state := m.State
		if m.Silent() {
			state = port.Silent
		}
		nodes = append(nodes, port.NodeStatus{
			Address:  m.Address,
			URL:      m.URL,
			Voter:    m.Voter,
			State:    state,
			Sessions: active[m.LeaseID],
		})
	}
	for _, voter := range n.config.Peers {
		neverJoined := n.members.At(voter).Seq == 0
		if neverJoined {
			nodes = append(nodes, port.NodeStatus{Address: voter, Voter: true, State: port.Joining})
		}
	}
	slices.SortFunc(nodes, func(a, b port.NodeStatus) int { return cmp.Compare(a.Address, b.Address) })
	return nodes
}

func (n *node) VerifyReplicas(ctx context.Context, begin func()) ([]string, error) {
	begin()
	if !n.journal.Live() {
		return nil, member.ErrJoining
	}
	if n.config.NATS != "" {
		return nil, port.ErrExternalLog
	}
	faults := make([][]string, len(n.logs))
	g, ctx := errgroup.WithContext(ctx)
	for i, log := range n.logs {
		g.Go(func() (err error) {
			faults[i], err = log.Verify(ctx)
			return replog.Unavailable(err)
		})
	}
	err := g.Wait()
	return slices.Concat(faults...), err
}

func (n *node) Draining() bool { return n.self.Retired() }

func (n *node) Drain(ctx context.Context, order port.Drain) error {
	var deadline *time.Duration
	if order.Deadline != "" {
		limit, err := time.ParseDuration(order.Deadline)
		if err != nil || limit < 0 {
			return fmt.Errorf("%w: the deadline %.100q is not a length of time, such as 90s or 10m",
				session.ErrInvalid, order.Deadline)
		}
		deadline = &limit
	}
	if !n.journal.Live() {
		return member.ErrJoining // It does not know the nodes yet.
	}
	m := n.members.At(order.Node)
	if !m.Alive() {
		return errNoNodeAt(order.Node)
	}
	return n.router.Drain(ctx, m, deadline)
}

func (n *node) DrainStatus(ctx context.Context, address string) (port.DrainStatus, error) {
	// The state is read before the report, so that "drained" comes with all that was killed.
	nodes := n.nodeStatus()
	i := slices.IndexFunc(nodes, func(node port.NodeStatus) bool { return node.Address == address })
	m := n.members.At(address)
	if i < 0 || !m.Alive() {
		return port.DrainStatus{}, errNoNodeAt(address)
	}
	report, err := n.router.DrainReport(ctx, m)
	if err != nil {
		return port.DrainStatus{}, err
	}
	status := port.DrainStatus{NodeStatus: nodes[i], DrainProgress: report.Progress}
	if report.Draining && status.State != port.Drained {
		status.State = port.Draining // Its next renewal will say so.
	}
	return status, nil
}

func errNoNodeAt(address string) error {
	return fmt.Errorf("%w: no node is up at %.100q; `troupe cluster status` lists them", session.ErrInvalid, address)
}
