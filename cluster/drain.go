package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

// drainAnswer is a node's own account of its drain.
type drainAnswer struct {
	Draining bool `json:"draining"`
	port.DrainProgress
}

func (n *node) Draining() bool {
	n.standing.mu.Lock()
	defer n.standing.mu.Unlock()
	return n.standing.retired
}

func (n *node) Drain(ctx context.Context, order port.Drain) error {
	if order.Deadline != "" {
		if limit, err := time.ParseDuration(order.Deadline); err != nil || limit < 0 {
			return fmt.Errorf("%w: the deadline %.100q is not a length of time, such as 90s or 10m", session.ErrInvalid, order.Deadline)
		}
	}
	m := n.members.at(order.Node)
	if !m.alive() {
		return noNodeAt(order.Node)
	}
	_, err := n.call(ctx, m, envelope{Service: drainService, Manner: port.Repeatable}, []byte(order.Deadline))
	return unavailable(err)
}

func noNodeAt(address string) error {
	return fmt.Errorf("%w: no node is up at %.100q; `troupe cluster status` lists them", session.ErrInvalid, address)
}

// drainSelf begins this node's drain, unless it has begun. A deadline that is not
// empty replaces any earlier one.
func (n *node) drainSelf(deadline string) error {
	if deadline != "" {
		limit, err := time.ParseDuration(deadline)
		if err != nil {
			return err
		}
		n.setDeadline(limit)
	}
	var first bool
	// One change does both, or the node would say for a moment that it is drained.
	n.stand(func(s *standing) {
		first = !s.retired
		if first {
			s.retired = true
			s.vacating++
		}
	})
	if first {
		n.log.Info("draining: this node hands its sessions over, and takes no more until it is restarted")
		go n.finishVacating()
	}
	return nil
}

func (n *node) setDeadline(limit time.Duration) {
	n.log.Info("the drain has a deadline, at which it kills the tools that still run", zap.Duration("in", limit))
	s := &n.standing
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.deadline != nil {
		s.deadline.Stop()
	}
	s.deadline = time.AfterFunc(limit, n.expireDrain)
}

// vacate hands the sessions over, as a drain does, but the node may take new ones afterwards.
func (n *node) vacate() {
	n.stand(func(s *standing) { s.vacating++ })
	go n.finishVacating()
}

func (n *node) finishVacating() {
	n.host.Workload.Vacate(n.drainTime)
	n.stand(func(s *standing) { s.vacating-- })
}

func (n *node) describeDrain() ([]byte, error) {
	return json.Marshal(drainAnswer{n.Draining(), n.host.Workload.DrainProgress()})
}

func (n *node) DrainStatus(ctx context.Context, address string) (port.DrainStatus, error) {
	// The state is read first, so that with "drained" comes all that was killed.
	nodes := n.nodeStatus()
	i := slices.IndexFunc(nodes, func(node port.NodeStatus) bool { return node.Address == address })
	m := n.members.at(address)
	if i < 0 || !m.alive() {
		return port.DrainStatus{}, noNodeAt(address)
	}
	text, err := n.call(ctx, m, envelope{Service: drainStatusService, Manner: port.Repeatable}, nil)
	if err != nil {
		return port.DrainStatus{}, unavailable(err)
	}
	var answer drainAnswer
	if err := json.Unmarshal(text, &answer); err != nil {
		return port.DrainStatus{}, err
	}
	status := port.DrainStatus{NodeStatus: nodes[i], DrainProgress: answer.DrainProgress}
	if answer.Draining && status.State != port.Drained {
		status.State = port.Draining // Its next renewal will say so.
	}
	return status, nil
}
