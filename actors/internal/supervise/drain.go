package supervise

import (
	"context"
	"errors"
	"time"
)

// drainOrder asks a shard to become empty.
type drainOrder struct {
	// abandon has the coordinators stop their work at once, and write nothing.
	abandon bool
	// empty is closed when the shard has no session in memory.
	empty chan struct{}
}

// Leaving reports whether the sessions here are to go on elsewhere, or at the next start.
func (s *Supervisor) Leaving() bool { return s.closed() || s.vacating.Load() > 0 }

func (s *Supervisor) closed() bool { return s.Open.Err() != nil }

// Drain empties a host that has begun to close. Running tools may finish until ctx ends or
// the configured time is up, and are then killed.
func (s *Supervisor) Drain(ctx context.Context) error {
	if s.emptyWithin(ctx, s.Config.Lifecycle.Drain) {
		return nil
	}
	s.overdue.Store(true)
	if s.emptyWithin(context.Background(), KillTimeout) {
		return nil
	}
	return errors.New("some work did not stop at the end of the drain; the next start recovers its sessions")
}

func (s *Supervisor) emptyWithin(ctx context.Context, timeout time.Duration) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := s.Clock.AfterFunc(timeout, cancel)
	defer stop()
	return awaitEmpty(ctx, s.orderDrain(false))
}

// Vacate hands the sessions over to other nodes, and leaves the host open. Running tools
// may finish until deadline ends. They are then killed, and awaited until giveUp ends.
func (s *Supervisor) Vacate(deadline, giveUp context.Context) {
	s.vacating.Add(1)
	defer s.vacating.Add(-1)
	empty := awaitEmpty(deadline, s.orderDrain(false))
	if !empty && !s.closed() {
		s.overdue.Store(true)
		awaitEmpty(giveUp, s.orderDrain(false))
	}
	// A host that has begun to close meanwhile has a deadline of its own.
	if !s.closed() {
		s.overdue.Store(false)
	}
}

// Abandon has every session stop its work and write nothing, as a crash would. It returns a
// function that waits until they have, or reports false when its context ends.
func (s *Supervisor) Abandon() (wait func(context.Context) bool) {
	s.noteKilled(s.drainReport.takeAwaited())
	orders := s.orderDrain(true)
	return func(ctx context.Context) bool { return awaitEmpty(ctx, orders) }
}

func (s *Supervisor) orderDrain(abandon bool) []*drainOrder {
	var orders []*drainOrder
	for _, shard := range s.shards {
		order := &drainOrder{abandon: abandon, empty: make(chan struct{})}
		orders = append(orders, order)
		s.system.Root.Send(shard.pid, order)
	}
	return orders
}

func awaitEmpty(ctx context.Context, orders []*drainOrder) bool {
	for _, order := range orders {
		select {
		case <-order.empty:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// drain tells the residents of an order. [shard.evict] dismisses each when it comes to rest.
func (s *shard) drain(order *drainOrder) {
	for _, r := range s.residents {
		s.restart(r) // A drain does not wait for a back-off.
		switch {
		case r.order != nil:
		case order.abandon:
			s.dismiss(r, passivate{abandon: true})
		case r.rest == nil:
			s.nudge(r)
		}
	}
}

func (s *shard) finishDrains() {
	if len(s.residents) > 0 {
		return
	}
	for _, order := range s.drains {
		close(order.empty)
	}
	s.drains = nil
}
