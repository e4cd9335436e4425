package lifecycle

import (
	"errors"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// ErrNoBudget refuses a model call whose step has started, because other sessions have
// used up a budget since. The session pauses, and tries the step again afterwards.
var ErrNoBudget = errors.New("a budget has been reached")

// Standing is how a session's user and the host stand against their limits.
type Standing struct {
	// Accounts are those of the user's month and day and of the host's day, if they have budgets.
	Accounts []session.Account
	// Barred pauses the session, whatever the accounts say.
	Barred *session.Paused
}

// SetBudget replaces the session's budget. The caller has started the meters of
// all the sessions in its tree.
type SetBudget session.BudgetSet

func (c SetBudget) decide(d *decision) error {
	d.startMeter()
	if !sameBudget(d.Meter.Budget, c.Budget) || d.Meter.Capped != c.Capped {
		d.emit(session.BudgetSet(c))
	}
	return nil
}

func sameBudget(a, b *session.Budget) bool {
	if a == nil || b == nil {
		return a == b
	}
	return *a == *b
}

// Account returns the session's budget and spending. The default budget applies only to
// a session with no parent.
func (s *State) Account(p *Policy) session.Account {
	a := session.Account{Session: s.Info.ID, Spent: s.Meter.Charged.Plus(s.Meter.Accrued)}
	if s.Meter.Budget != nil {
		a.Budget = *s.Meter.Budget
	}
	if s.Info.Parent == "" && (s.Meter.Budget == nil || s.Meter.Capped) {
		a.Budget = a.Budget.Within(p.Budget)
	}
	return a
}

// billsOthers reports whether the session's spending counts for an ancestor or a batch.
func (s *State) billsOthers() bool { return s.Info.Parent != "" || s.Info.Task.Batch != "" }

// Paused returns why the session's next step or retry may not start, or nil.
func (s *State) Paused() *session.Paused {
	if s.Exec == nil {
		return nil
	}
	return s.Exec.Paused
}

// enforceBudgets pauses or unpauses the execution, and reports whether every budget has
// room for the next step or retry.
//
// The accounts of the ancestors and the batch are shared with other sessions, so they
// are never stored. They count only in the decision on the [Billed] that brings them, and only
// once all of this session's spending is billed.
func (d *decision) enforceBudgets() (hasRoom bool) {
	var standing Standing
	if d.env.Standing != nil {
		standing = d.env.Standing(d.State)
	}
	timed := slices.ContainsFunc(standing.Accounts, func(a session.Account) bool { return a.Budget.TimeMs > 0 })
	if timed || d.env.Budget != (session.Budget{}) || d.Info.Task.Batch != "" {
		d.startMeter()
	}
	shared := d.Meter.On && d.billsOthers()
	if len(d.Meter.Unbilled) > 0 || (shared && d.accounts == nil) {
		d.wantsAccounts = true
		return false
	}
	if pause, found := d.findPause(shared, standing); found {
		// Whoever raises a budget wakes the sessions that are paused by then. A raise that
		// comes before this pause is appended would be missed, so the accounts are read again.
		journaled := d.pauseFor(pause)
		d.wantsAccounts = journaled && shared
		return false
	}
	if d.Exec.Paused != nil {
		d.emit(session.Unpaused{})
	}
	return true
}

// findPause returns the first account that has no room: the session's own, the shared ones,
// and then the user's and the host's.
func (d *decision) findPause(shared bool, standing Standing) (session.Paused, bool) {
	if standing.Barred != nil {
		return *standing.Barred, true
	}
	accounts := []session.Account{d.Account(d.env.Policy)}
	if shared {
		if damaged := d.accounts.Damaged; damaged != nil {
			return session.Paused{Limit: session.DamageLimit, Account: *damaged}, true
		}
		accounts = append(accounts, d.accounts.Accounts...)
	}
	unpriced := d.env.Route.Unpriced
	for _, a := range append(accounts, standing.Accounts...) {
		if limit := a.Reached(); limit != "" {
			return session.Paused{Limit: limit, Account: d.shown(a)}, true
		}
		if a.Budget.Cost > 0 && unpriced.ID != "" {
			return session.Paused{Limit: session.CostLimit, Unpriced: unpriced, Account: d.shown(a)}, true
		}
	}
	return session.Paused{}, false
}

// shown returns an account as the session's user may know it. The host's figures sum up
// everybody's work, so only the built-in admin's journals have them.
func (d *decision) shown(a session.Account) session.Account {
	if a.Day != "" && a.User == "" && d.Info.User != "" {
		return session.Account{Day: a.Day}
	}
	return a
}

// pauseFor journals p, and reports whether it did. It does not if the session is paused for
// the same reason already, and only the figures differ.
func (d *decision) pauseFor(p session.Paused) bool {
	if d.Exec.Paused != nil {
		old := *d.Exec.Paused
		old.Spent = p.Spent
		if old.Disk.Limit == p.Disk.Limit {
			old.Disk = p.Disk
		}
		if old == p {
			return false
		}
	}
	d.emit(p)
	return true
}
