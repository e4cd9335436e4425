package family

import (
	"sync"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// fullSweepInterval is the number of sweeps between two that wake every paused session.
// That covers a host which has raised a budget and stopped before it could wake them.
const fullSweepInterval = 20

// dayCache remembers whether there is a budget for the day, so that a host without one
// reads nothing for its decisions.
type dayCache struct{ known, hasBudget bool }

// Today returns the day's budget, and what all sessions have spent today while there was one.
func (b *Budgets) Today() (session.Account, error) {
	day := lifecycle.Day(b.now())
	budget, err := b.dayBudget()
	if err != nil {
		return session.Account{}, err
	}
	spent, err := b.Days.Spent(day)
	return session.Account{Day: day, Budget: budget, Spent: spent}, err
}

// SetDay changes the budget of each day from today on. Nil returns to the default.
func (b *Budgets) SetDay(budget *session.Budget) error {
	if err := CheckBudget(budget); err != nil {
		return err
	}
	if err := b.checkOpen(); err != nil {
		return err
	}
	defer b.DayBudgetChanged() // Also after an error, since a failed append may have landed.
	if err := b.Days.Restart(lifecycle.Day(b.now())); err != nil {
		return err
	}
	return b.Days.SetBudget(budget)
}

func (b *Budgets) dayBudget() (session.Budget, error) {
	set, err := b.Days.Budget()
	if set == nil {
		return b.DefaultDay, err
	}
	return *set, err
}

// HasDayBudget reports whether the day has a budget. It answers from memory, except for
// the first call after a change or a sweep.
func (b *Budgets) HasDayBudget() bool {
	cached := b.dayCache.Load()
	if cached != nil && cached.known {
		return cached.hasBudget
	}
	budget, err := b.dayBudget()
	if err != nil {
		return true // No step may start until the budget can be read.
	}
	hasBudget := budget != session.Budget{}
	b.dayCache.CompareAndSwap(cached, &dayCache{known: true, hasBudget: hasBudget})
	return hasBudget
}

// DayBudgetChanged must be called when any node may have changed the day's budget.
func (b *Budgets) DayBudgetChanged() {
	b.clearDayCache()
	b.Sweep()
}

// clearDayCache stores a new pointer each time. That fails the CompareAndSwap of a reader
// who began before the change, so its stale answer is not kept.
func (b *Budgets) clearDayCache() { b.dayCache.Store(&dayCache{}) }

// BeginSweep is called at the start of each sweep, with the sweep's number. It clears the
// cache, in case this node has missed a change. It returns the test of whether a paused
// session is worth waking, which reads the day's account at most once, and no session.
func (b *Budgets) BeginSweep(number int) (worthWaking func(*session.Paused) bool) {
	b.clearDayCache()
	today := sync.OnceValues(b.Today)
	fullSweep := number%fullSweepInterval == 0
	return func(p *session.Paused) bool {
		if p == nil {
			return false
		}
		if p.Unpriced.ID != "" && (fullSweep || !b.LacksPrice(p.Unpriced)) {
			return true // The config, the catalogue or the workspace's choice of model may have changed.
		}
		if p.Day == "" {
			return fullSweep
		}
		account, err := today()
		if err != nil {
			return false
		}
		mended := p.Limit == session.DamageLimit // The account could not be read, and now it can.
		return mended || account.Day != p.Day || account.Budget != p.Budget
	}
}
