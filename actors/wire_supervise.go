package actors

import (
	"context"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/supervise"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

// startSupervisor starts the actors.
func (h *Host) startSupervisor(journal port.Journal) {
	o := supervise.Options{
		Open:      h.life,
		Config:    h.config,
		Policy:    h.policy,
		Passive:   h.passive,
		Node:      h.cluster,
		Store:     h.store,
		Publisher: h.publisher,
		Sessions:  h.sessions,
		Gate:      h.gate,
		Agent:     h.agent,
		Family:    h.family,
		Budgets:   h.budgets,
		Undo:      h.undo,
		Observers: h.services.Observers,
		Clock:     h.clock,
		Log:       h.log,
	}
	if announce := h.services.Announce; announce != nil {
		o.Announce = func(info *session.Info, events []session.Event) error { return announce(journal, info, events) }
	}
	h.supervisor = supervise.Start(o)
}

// localSessions is the sessions of this node, behind its admission gate.
type localSessions struct{ host *Host }

func (s localSessions) Deliver(ctx context.Context, e op.Envelope, anywhere bool) (op.Reply, error) {
	return s.host.gate.Send(ctx, e, func(ctx context.Context, e op.Envelope) (op.Reply, error) {
		return s.host.supervisor.Deliver(ctx, e, anywhere)
	})
}

func (s localSessions) Enqueue(e op.Envelope) { s.host.supervisor.Enqueue(e) }
