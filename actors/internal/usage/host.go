package usage

import (
	"context"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
)

// cachedBudget remembers the host's budget for a day, so that a step reads nothing for it.
type cachedBudget struct {
	known  bool
	budget session.Budget
}

// Today returns the host's budget for a day, and what all sessions have spent today.
func (m *Meter) Today(ctx context.Context) (session.Account, error) {
	if err := m.o.CatchUp(); err != nil {
		return session.Account{}, err
	}
	m.Refresh()
	return m.hostAccount(ctx, nil)
}

func (m *Meter) hostAccount(ctx context.Context, state *lifecycle.State) (session.Account, error) {
	s, today, err := m.sums(ctx, store.Whose{Everyone: true}, state)
	account := session.Account{Day: today.Format(time.DateOnly), Spent: s.day}
	if err == nil {
		account.Budget, err = m.hostBudget()
	}
	return account, err
}

// SetDay changes the host's budget of each day from today on. Nil returns to the default.
func (m *Meter) SetDay(budget *session.Budget) error {
	defer m.dayBudgetChanged() // Also after an error, since a failed append may have landed.
	return m.o.DayBudget.Set(budget)
}

// hostBudget answers from memory, except for the first call after a change or a sweep.
func (m *Meter) hostBudget() (session.Budget, error) {
	cached := m.dayBudget.Load()
	if cached != nil && cached.known {
		return cached.budget, nil
	}
	set, err := m.o.DayBudget.Get()
	if err != nil {
		return session.Budget{}, err
	}
	if set == nil {
		set = &m.o.DefaultDay
	}
	m.dayBudget.CompareAndSwap(cached, &cachedBudget{known: true, budget: *set})
	return *set, nil
}

// hasDayBudget is true if the budget cannot be read, so that no model is called until it can.
func (m *Meter) hasDayBudget() bool {
	budget, err := m.hostBudget()
	return err != nil || budget != session.Budget{}
}

func (m *Meter) dayBudgetChanged() {
	m.Refresh()
	m.o.Sweep()
}

// Refresh has the host's budget read again. It stores a new pointer each time, which fails
// the CompareAndSwap of a reader who began before, so that a stale answer is not kept.
func (m *Meter) Refresh() { m.dayBudget.Store(&cachedBudget{}) }
