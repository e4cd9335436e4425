package actors

import (
	"context"

	"github.com/troupe/troupe/actors/session"
)

// Budget returns a session's budget, and what it has spent with all its descendants.
func (h *Host) Budget(ctx context.Context, id string) (session.Account, error) {
	return h.parts.Budgets.Account(ctx, id)
}

// SetBudget limits what a session may spend with all its descendants, counting
// what they have spent so far. Work that reaches a limit is paused before its next
// step, and goes on when that is raised. Nil returns to the config's default.
func (h *Host) SetBudget(ctx context.Context, id string, b *session.Budget) error {
	return h.parts.Tasks.SetBudget(ctx, id, b)
}

// Usage reports what models have been used for, by day, user and model. It has deleted sessions too.
func (h *Host) Usage(ctx context.Context, q session.UsageQuery) (session.UsageReport, error) {
	return h.parts.Meter.Report(ctx, q)
}

// DayBudget returns the host's budget for a day, and what all sessions have spent
// today, in UTC. In a cluster both are the whole cluster's.
func (h *Host) DayBudget(ctx context.Context) (session.Account, error) {
	return h.parts.Meter.Today(ctx)
}

// SetDayBudget limits what the host may spend on each day from today on. Nil
// returns to the config's default.
func (h *Host) SetDayBudget(_ context.Context, b *session.Budget) error {
	return h.parts.Budgets.SetDay(b)
}
