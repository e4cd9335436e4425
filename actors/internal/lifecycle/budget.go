package lifecycle

import (
	"fmt"
	"time"

	"github.com/troupe/troupe/actors/session"
)

// SetBudget replaces the session's budget. The caller has started the meters of
// all the sessions in its tree.
type SetBudget session.BudgetSet

func (c SetBudget) decide(d *decision) error {
	d.startMeter()
	if old := d.Meter.Budget; old != c.Budget && (old == nil || c.Budget == nil || *old != *c.Budget) {
		d.emit(session.BudgetSet(c))
	}
	return nil
}

// Account returns the session's budget and spend. The default is for roots.
func (s *State) Account(p *Policy) session.Account {
	a := session.Account{Session: s.Info.ID, Spent: s.Meter.Charged.Plus(s.Meter.Accrued)}
	if s.Meter.Budget != nil {
		a.Budget = *s.Meter.Budget
	} else if s.Info.Parent == "" {
		a.Budget = p.Budget
	}
	return a
}

// Paused returns why the session's next step may not start, or nil.
func (s *State) Paused() *session.Paused {
	if s.Exec == nil {
		return nil
	}
	return s.Exec.Paused
}

// affords reports whether every budget has room for the next step. The accounts
// of others count only in the decision on their reading, and only if that has all
// of this session's spend in it.
func (d *decision) affords() bool {
	if d.env.Daily || d.env.Budget != (session.Budget{}) {
		d.startMeter()
	}
	if !d.Meter.On {
		return true
	}
	shared := d.env.Daily || d.Info.Parent != ""
	if len(d.Meter.Unbilled) > 0 || shared && d.reading == nil {
		d.wantsReading = true
		return false
	}
	if shared && d.reading.Damaged != nil {
		d.wantsReading = d.pauseFor(session.Paused{Limit: session.DamageLimit, Account: *d.reading.Damaged})
		return false
	}
	accounts := []session.Account{d.Account(d.env.Policy)}
	if shared {
		accounts = append(accounts, d.reading.Accounts...)
	}
	for _, a := range accounts {
		pause := session.Paused{Limit: a.Reached(), Account: a}
		if pause.Limit == "" && a.Budget.Cost > 0 && d.env.Route.Unpriced.ID != "" {
			pause.Limit, pause.Unpriced = session.CostLimit, d.env.Route.Unpriced
		}
		if pause.Limit != "" {
			// Whoever raises a budget wakes the sessions that are paused by then. One
			// more reading finds a raise that came between this one and the append.
			d.wantsReading = d.pauseFor(pause) && shared
			return false
		}
	}
	if d.Exec.Paused != nil {
		d.emit(session.Unpaused{})
	}
	return true
}

// pauseFor journals p unless only its spend is news, and reports whether it did.
func (d *decision) pauseFor(p session.Paused) bool {
	if d.Exec.Paused != nil {
		old := *d.Exec.Paused
		old.Spent = p.Spent
		if old == p {
			return false
		}
	}
	d.emit(p)
	return true
}

// ExplainPause says why a session is paused, and what lets it go on.
func ExplainPause(p *session.Paused) (reason, next string) {
	if p.Limit == session.DamageLimit {
		return explainDamage(p)
	}
	if p.Unpriced.ID != "" {
		return explainMissingPrice(p)
	}
	show := func(s session.Spend) string {
		switch p.Limit {
		case session.CostLimit:
			return fmt.Sprintf("$%.4f", s.Cost)
		case session.TokenLimit:
			return fmt.Sprint(s.Tokens)
		case session.StepLimit:
			return fmt.Sprint(s.Steps)
		}
		return (time.Duration(s.TimeMs) * time.Millisecond).String()
	}
	figures := fmt.Sprintf("has reached its limit on %s (%s of %s).", p.Limit, show(p.Spent), show(session.Spend(p.Budget)))
	if p.Day != "" {
		return "Paused: the host's budget for " + p.Day + " " + figures,
			fmt.Sprintf("Raise it with `troupe budget --%s LIMIT`, or wait for the next day in UTC.", p.Limit)
	}
	return "Paused: the budget of " + p.Session + " " + figures,
		fmt.Sprintf("Raise it with `troupe session budget %s --%s LIMIT`, or interrupt the session.", p.Session, p.Limit)
}

func explainDamage(p *session.Paused) (reason, next string) {
	if p.Day != "" {
		return "Paused: the day's budget or its spend is damaged, so nobody can tell whether there is room.",
			"Run `troupe budget --reset`, and set any limits again. If that fails, stop the host and run `troupe repair`."
	}
	return fmt.Sprintf("Paused: %s is damaged, so nobody can tell whether its budget has room.", p.Session),
		"Interrupt this session, or stop the host and run `troupe repair`."
}

func explainMissingPrice(p *session.Paused) (reason, next string) {
	budget, lift := "the budget of "+p.Session, "troupe session budget "+p.Session
	if p.Day != "" {
		budget, lift = "the host's budget for "+p.Day, "troupe budget"
	}
	ref := p.Unpriced
	return fmt.Sprintf("Paused: %s limits cost, and the model %s/%s has no price.", budget, ref.Provider, ref.ID),
		fmt.Sprintf(`Set providers.%s.models.%q.cost to {"input": DOLLARS, "output": DOLLARS} for a million tokens, 0 if it is free, and restart the host. `+
			"Or use another model, or lift the limit with `%s --cost 0`.", ref.Provider, ref.ID, lift)
}
