package actors

import (
	"cmp"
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

// Budget returns a session's budget, and what it has spent with all its descendants.
func (h *Host) Budget(ctx context.Context, id string) (session.Account, error) {
	v, err := h.view(ctx, id)
	if err != nil {
		return session.Account{}, err
	}
	account := v.State.Account(&h.policy)
	if v.State.Meter.Budget != nil {
		return account, nil // It was set after every meter in the tree had been started.
	}
	return account, h.visitDescendants(v.State.Info, func(id string) error {
		v, err := h.view(ctx, id)
		if err == nil && !v.State.Meter.On {
			account.Spent = account.Spent.Plus(v.State.Meter.Accrued)
		}
		return err
	})
}

// SetBudget limits what a session may spend with all its descendants, counting
// what they have spent so far. Work that reaches a limit is paused before its next
// step, and goes on when that is raised. Nil returns to the config's default.
func (h *Host) SetBudget(ctx context.Context, id string, b *session.Budget) error {
	if err := checkBudget(b); err != nil {
		return err
	}
	info, err := h.living(ctx, id)
	if err != nil {
		return err
	}
	// A caller that leaves must not leave the paused sessions unaware.
	ctx = context.WithoutCancel(ctx)
	if err := h.meterTree(ctx, info); err != nil {
		return err
	}
	if b != nil {
		b = new(*b)
	}
	if err := h.command(ctx, id, lifecycle.SetBudget{Budget: b}); err != nil {
		return err
	}
	notes, err := h.store.Notes()
	for paused, note := range notes {
		if note.Paused != nil && note.Paused.Session == id {
			h.wake(paused)
		}
	}
	return err
}

func checkBudget(b *session.Budget) error {
	const most = 1e15
	if b != nil && !(b.Cost >= 0 && b.Cost <= most && min(b.Tokens, b.Steps, b.TimeMs) >= 0 && max(b.Tokens, b.Steps, b.TimeMs) <= most) {
		return fmt.Errorf("%w: a budget's limits are numbers from 0, which is no limit, to %.0f", session.ErrInvalid, most)
	}
	return nil
}

// meterTree starts every meter in a session's tree. A parent's is started before
// its children are listed, and a new child looks at its parent's once it is listed,
// so none is missed.
func (h *Host) meterTree(ctx context.Context, info session.Info) (err error) {
	for depth := info.Depth; depth > 0 && err == nil; depth-- {
		info, err = h.Info(ctx, info.Parent)
	}
	start := func(id string) error { return h.command(ctx, id, lifecycle.StartMeter{}) }
	if err == nil {
		err = start(info.ID)
	}
	if err != nil {
		return err
	}
	return h.visitDescendants(info, start)
}

// inheritMeter starts a new child's meter if its parent's runs.
func (h *Host) inheritMeter(ctx context.Context, parent, child string) error {
	v, err := h.view(ctx, parent)
	if err != nil || !v.State.Meter.On {
		return err
	}
	return h.command(ctx, child, lifecycle.StartMeter{})
}

// visitDescendants visits each before it lists that one's children. It skips those
// that are deleted meanwhile.
func (h *Host) visitDescendants(of session.Info, visit func(id string) error) error {
	var children []session.Info
	err := h.store.List(persistence.ListQuery{Scope: store.ChildrenOf(of.ID)}, func(child session.Info) bool {
		if child.Depth > of.Depth { // This bounds the recursion.
			children = append(children, child)
		}
		return true
	})
	for ; err == nil && len(children) > 0; children = children[1:] {
		if err = visit(children[0].ID); err == nil {
			err = h.visitDescendants(children[0], visit)
		} else if errors.Is(err, session.ErrNotFound) {
			err = nil
		}
	}
	return err
}

// notePause names the budget that keeps a session waiting, or else one of the
// subagents that it waits for.
func (h *Host) notePause(ctx context.Context, state *lifecycle.State, status *session.Status) (err error) {
	if status.State != session.Waiting {
		return nil
	}
	if status.Paused, err = h.pauseUnder(ctx, state); status.Paused != nil && len(status.Requests) == 0 {
		status.Reason, status.Next = lifecycle.ExplainPause(status.Paused)
	}
	return err
}

// pauseUnder's recursion is bounded by the limit on the depth of subagents.
func (h *Host) pauseUnder(ctx context.Context, state *lifecycle.State) (*session.Paused, error) {
	paused := state.Paused()
	for children := state.Dependents(false); paused == nil && len(children) > 0; children = children[1:] {
		v, err := h.view(ctx, children[0])
		if err == nil {
			paused, err = h.pauseUnder(ctx, v.State)
		}
		if err != nil && !errors.Is(err, session.ErrNotFound) {
			return nil, err
		}
	}
	if paused == nil {
		return nil, nil
	}
	return new(*paused), nil
}

// DayBudget returns the host's budget for a day, and what all sessions have spent
// today, in UTC, while there was one. In a cluster both are the whole cluster's.
func (h *Host) DayBudget(context.Context) (session.Account, error) {
	day := lifecycle.Day(h.now())
	budget, err := h.readDayBudget()
	if err != nil {
		return session.Account{}, err
	}
	spent, err := h.days.Spent(day)
	return session.Account{Day: day, Budget: budget, Spent: spent}, err
}

// SetDayBudget limits what the host may spend on each day from today on. Nil
// returns to the config's default.
func (h *Host) SetDayBudget(_ context.Context, b *session.Budget) error {
	if err := checkBudget(b); err != nil {
		return err
	}
	if h.closed() {
		return op.ErrClosing
	}
	defer h.dayBudgetChanged() // An append that has failed may have landed.
	if err := h.days.Restart(lifecycle.Day(h.now())); err != nil {
		return err
	}
	return h.days.SetBudget(b)
}

func (h *Host) readDayBudget() (session.Budget, error) {
	set, err := h.days.Budget()
	return *cmp.Or(set, &h.config.Budgets.Day), err
}

func (h *Host) dayBudgetChanged() {
	h.daily.forget()
	h.resweep.Raise()
}

// dailyCache remembers whether the host has a budget for the day, so that a host
// without one reads nothing for its decisions.
type dailyCache struct{ atomic.Pointer[dailyAnswer] }

type dailyAnswer struct{ known, on bool }

// forget stores a new pointer, so that a reading from before it is not kept.
func (c *dailyCache) forget() { c.Store(&dailyAnswer{}) }

func (h *Host) hasDayBudget() bool {
	cached := h.daily.Load()
	if cached != nil && cached.known {
		return cached.on
	}
	budget, err := h.readDayBudget()
	if err != nil {
		return true // No step starts until it can be read.
	}
	on := budget != session.Budget{}
	h.daily.CompareAndSwap(cached, &dailyAnswer{true, on})
	return on
}
