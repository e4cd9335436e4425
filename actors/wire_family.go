package actors

import (
	"context"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/family"
	"github.com/troupe/troupe/actors/internal/seed"
	"github.com/troupe/troupe/actors/internal/undo"
	"github.com/troupe/troupe/actors/session"
)

// wireFamily builds the services that work on more than one session.
func (h *Host) wireFamily() {
	env := family.Env{
		Sessions: h.sessions,
		Store:    h.store,
		Reader:   h.read,
		Clock:    h.clock,
		Log:      h.log,
		Closing:  h.life,
		Leaving:  h.leaving,
	}
	h.undo = &undo.Service{
		Sessions:  h.sessions,
		Store:     h.store,
		Reader:    env.Reader,
		Snapshots: h.snapshots,
		Log:       h.log,
		Ready:     h.Ready,
		Redact:    h.secrets.Redact,
	}
	h.budgets = family.NewBudgets(family.BudgetOptions{
		Env:        env,
		Days:       h.days,
		Policy:     &h.policy,
		DefaultDay: h.config.Budgets.Day,
		LacksPrice: func(ref session.ModelRef) bool { return agent.LacksPrice(h.models, ref) },
		Sweep:      h.resweep.Raise,
	})
	h.family = family.New(family.Options{
		Env:             env,
		Budgets:         h.budgets,
		Approvals:       h.approvals,
		Hub:             &h.hub,
		Router:          h.cluster.Router,
		Ownership:       h.cluster.Ownership,
		Membership:      h.cluster.Membership,
		Drained:         h.afterlife,
		Ready:           h.Ready,
		ForgetSnapshots: h.undo.ForgetSnapshots,
		MaxTaskBytes:    h.config.Limits.RequestBytes,
		MaxResultBytes:  h.config.Limits.ToolOutputBytes,
	})
	h.seeder = &seed.Seeder{
		Sessions: h.sessions,
		Store:    h.store,
		Reader:   env.Reader,
		InFlight: h.bytesInFlight,
		Ready:    h.Ready,
		BeforeFork: func(ctx context.Context, info *session.Info) error {
			return h.offer.At(info.Directory).BeforeFork(ctx, info.ID)
		},
		Attach: h.family.Attach,
	}
}
