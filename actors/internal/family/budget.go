package family

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/internal/usage"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/persistence"
)

const (
	// maxLimit bounds each limit of a budget, so that it is exact as a JSON number.
	maxLimit = 1e15
	// fullSweepInterval is the number of sweeps between two that wake every paused session.
	// That covers a host which has raised a budget and stopped before it could wake them.
	fullSweepInterval = 20
)

// BudgetOptions are the dependencies of [Budgets].
type BudgetOptions struct {
	Env
	Ledgers *store.Ledgers
	// Meter has the accounts of users and of the host's day.
	Meter *usage.Meter
	// IsMember reports whether a user is no admin.
	IsMember func(user string) bool
	// Policy holds the default budget of a session.
	Policy *lifecycle.Policy
	// LacksPrice reports whether a model is known and has no price.
	LacksPrice func(session.ModelRef) bool
	// Batch returns the ledger and the budget of a task's batch. The ledger is empty if the batch is gone.
	Batch func(session.TaskRef) (ledger string, budget session.Budget, err error)
}

// Budgets keeps the budgets of sessions, and bills spending to them.
// It is safe for concurrent use.
type Budgets struct {
	BudgetOptions
}

// NewBudgets returns a host's budgets. Every field of o is required.
func NewBudgets(o BudgetOptions) *Budgets { return &Budgets{BudgetOptions: o} }

// Account returns a session's budget, and what it has spent with all its descendants.
func (b *Budgets) Account(ctx context.Context, id string) (session.Account, error) {
	view, err := b.Reader.View(ctx, id)
	if err != nil {
		return session.Account{}, err
	}
	account := view.State.Account(b.Policy)
	if view.State.Meter.Budget != nil {
		return account, nil // Setting it has started every meter in the tree, so all spending is billed.
	}
	// A descendant whose meter is off has billed nobody, so its spending is added here.
	err = b.visitDescendants(view.State.Info, func(id string) error {
		descendant, err := b.Reader.View(ctx, id)
		if err != nil {
			return err
		}
		if meter := descendant.State.Meter; !meter.On {
			account.Spent = account.Spent.Plus(meter.Accrued)
		}
		return nil
	})
	return account, err
}

// Set changes a session's budget, and wakes the sessions that it has paused. Nil returns
// to the default. A member can set one only within the config's, and cannot change an admin's.
func (b *Budgets) Set(ctx context.Context, id string, budget *session.Budget) error {
	if !identity.From(ctx).Member() {
		return b.set(ctx, id, budget, func(session.Info) bool { return false })
	}
	view, err := b.Reader.View(ctx, id)
	if err != nil {
		return err
	}
	if meter := view.State.Meter; meter.Budget != nil && !meter.Capped {
		return fmt.Errorf("%w: an admin has set this session's budget, and only an admin can change it", session.ErrForbidden)
	}
	if budget != nil && view.State.Info.Parent == "" && exceeds(*budget, b.Policy.Budget) {
		return fmt.Errorf("%w: only an admin can raise a session's budget above the host's budget.session", session.ErrForbidden)
	}
	return b.set(ctx, id, budget, func(session.Info) bool { return true })
}

// SetForTask is Set for the budget that a task asks for. The config's limits go on holding for a member's.
func (b *Budgets) SetForTask(ctx context.Context, id string, budget *session.Budget) error {
	return b.set(ctx, id, budget, func(info session.Info) bool { return b.IsMember(info.User) })
}

// exceeds reports whether a budget has a limit that is higher than outer's.
func exceeds(b, outer session.Budget) bool {
	within := b.Within(outer)
	return b.Cost > within.Cost || b.Tokens > within.Tokens || b.Steps > within.Steps || b.TimeMs > within.TimeMs
}

func (b *Budgets) set(ctx context.Context, id string, budget *session.Budget, capped func(session.Info) bool) error {
	if err := CheckBudget(budget); err != nil {
		return err
	}
	info, err := b.liveInfo(ctx, id)
	if err != nil {
		return err
	}
	// The paused sessions must be woken even if the caller gives up.
	ctx = context.WithoutCancel(ctx)
	if err := b.startMeters(ctx, info); err != nil {
		return err
	}
	if budget != nil {
		budget = new(*budget) // The session's state keeps it, so the caller must not share it.
	}
	if err := b.command(ctx, id, lifecycle.SetBudget{Budget: budget, Capped: budget != nil && capped(info)}); err != nil {
		return err
	}
	notes, err := b.Store.Notes()
	for paused, note := range notes {
		if note.Paused != nil && note.Paused.Session == id {
			b.Sessions.Wake(paused, op.Wake{})
		}
	}
	return err
}

// SetDay changes the host's budget of each day from today on. Nil returns to the default.
func (b *Budgets) SetDay(budget *session.Budget) error {
	if err := CheckBudget(budget); err != nil {
		return err
	}
	if err := b.checkOpen(); err != nil {
		return err
	}
	return b.Meter.SetDay(budget)
}

// BeginSweep is called at the start of each sweep, with the sweep's number. It returns the
// test of whether a paused session is worth waking, which reads no session.
func (b *Budgets) BeginSweep(number int) (worthWaking func(*session.Paused) bool) {
	b.Meter.Refresh() // This node may have missed a change.
	fullSweep := number%fullSweepInterval == 0
	return func(p *session.Paused) bool {
		switch {
		case p == nil:
			return false
		case p.Unpriced.ID != "" && (fullSweep || !b.LacksPrice(p.Unpriced)):
			return true // The config, the catalogue or the workspace's choice of model may have changed.
		case p.Session != "" || p.Batch != "":
			return fullSweep
		}
		return !b.Meter.Holds(p)
	}
}

// CheckBudget refuses limits that are out of range. b may be nil.
func CheckBudget(b *session.Budget) error {
	if b == nil {
		return nil
	}
	for _, limit := range []float64{b.Cost, float64(b.Tokens), float64(b.Steps), float64(b.TimeMs)} {
		inRange := limit >= 0 && limit <= maxLimit // false for NaN
		if !inRange {
			return fmt.Errorf("%w: a budget's limits are numbers from 0, which is no limit, to %.0f",
				session.ErrInvalid, maxLimit)
		}
	}
	return nil
}

// startMeters starts the meter of every session in the tree that info is part of.
//
// None is missed: a parent's meter is started before its children are listed, and a new
// child looks at its parent's meter after it is listed.
func (b *Budgets) startMeters(ctx context.Context, info session.Info) error {
	root := info
	for range info.Depth {
		parent, err := b.Reader.View(ctx, root.Parent)
		if err != nil {
			return err
		}
		root = parent.State.Info
	}
	start := func(id string) error { return b.command(ctx, id, lifecycle.StartMeter{}) }
	if err := start(root.ID); err != nil {
		return err
	}
	return b.visitDescendants(root, start)
}

// inheritMeter starts a new child's meter if its parent's is on.
func (b *Budgets) inheritMeter(ctx context.Context, parent, child string) error {
	view, err := b.Reader.View(ctx, parent)
	if err != nil || !view.State.Meter.On {
		return err
	}
	return b.command(ctx, child, lifecycle.StartMeter{})
}

// visitDescendants visits each descendant before it lists that one's children. It skips
// those that are deleted meanwhile.
func (b *Budgets) visitDescendants(parent session.Info, visit func(id string) error) error {
	var children []session.Info
	err := b.Store.List(persistence.ListQuery{Scope: store.ChildrenOf(parent.ID)}, func(child session.Info) bool {
		if child.Depth > parent.Depth { // This bounds the recursion.
			children = append(children, child)
		}
		return true
	})
	if err != nil {
		return err
	}
	for _, child := range children {
		err := visit(child.ID)
		if errors.Is(err, session.ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		if err := b.visitDescendants(child, visit); err != nil {
			return err
		}
	}
	return nil
}
