package family

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// maxLimit bounds each limit of a budget, so that it is exact as a JSON number.
const maxLimit = 1e15

// BudgetOptions are the dependencies of [Budgets].
type BudgetOptions struct {
	Env
	Days *store.Days
	// Policy holds the default budget of a session.
	Policy *lifecycle.Policy
	// DefaultDay is the day's budget until one is set.
	DefaultDay session.Budget
	// LacksPrice reports whether a model is known and has no price.
	LacksPrice func(session.ModelRef) bool
	// Batch returns the ledger and the budget of a task's batch. The ledger is empty if the batch is gone.
	Batch func(session.TaskRef) (ledger string, budget session.Budget, err error)
	// Sweep asks for a sweep soon, which wakes the sessions that the day's budget has paused.
	Sweep func()
}

// Budgets keeps the budgets of sessions and of the day, and bills spending to them.
// It is safe for concurrent use.
type Budgets struct {
	BudgetOptions
	dayCache atomic.Pointer[dayCache]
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
// to the default.
func (b *Budgets) Set(ctx context.Context, id string, budget *session.Budget) error {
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
	if err := b.command(ctx, id, lifecycle.SetBudget{Budget: budget}); err != nil {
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
