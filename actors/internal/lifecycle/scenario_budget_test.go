package lifecycle_test

import (
	"fmt"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// The verbs and the printing for budgets and fallbacks.

// budget [tokens=N] [steps=N] [time=DURATION], or budget default
func (s *scenario) budget(a args) lifecycle.Command {
	if a.has("default") {
		return lifecycle.SetBudget{}
	}
	return lifecycle.SetBudget{Budget: &session.Budget{
		Tokens: int64(a.number("tokens", 0)), Steps: int64(a.number("steps", 0)), TimeMs: int64(a.millis("time")),
	}}
}

// billed [full=SESSION|day] ends the latest bill.
func (s *scenario) billed(a args) lifecycle.Command {
	cmd := lifecycle.Billed{Charges: s.bill.Charges}
	full := session.Account{Session: a.text("full"), Budget: session.Budget{Cost: 5}, Spent: session.Spend{Cost: 5.25}}
	if full.Session == "day" {
		full.Session, full.Day = "", lifecycle.Day(s.env.Now)
	}
	if a.has("full") {
		cmd.Accounts = []session.Account{full}
	}
	return cmd
}

// charge tokens=N is a descendant's.
func (s *scenario) charge(a args) lifecycle.Command {
	charge := session.Charged{ID: "child's", Spend: session.Spend{Tokens: int64(a.number("tokens", 0))}}
	return lifecycle.TakeCharges{From: "ses_child", Charges: []session.Charged{charge}}
}

func (s *scenario) spent(args) lifecycle.Command {
	s.say("spent:   %s", showSpend(s.state.Account(s.env.Policy).Spent))
	return nil
}

func (p *printer) budgetDetail(e session.Event) string {
	switch d := e.Data.(type) {
	case session.BudgetSet:
		if d.Budget == nil {
			return "default"
		}
		return showSpend(session.Spend(*d.Budget))
	case session.Charged:
		return words(p.name("charge", d.ID), showSpend(d.Spend), d.Day)
	case session.ChildCharged:
		return showSpend(d.Spend)
	case session.Billed:
		var names []string
		for _, id := range d.Charges {
			names = append(names, p.name("charge", id))
		}
		return words(names...)
	case session.Paused:
		return words(string(d.Limit), d.Session, d.Day)
	case session.FellBack:
		return "to " + d.To.ID
	}
	return ""
}

func (p *printer) charges(charges []session.Charged) (names string) {
	for _, c := range charges {
		names = words(names, p.name("charge", c.ID))
	}
	return names
}

func showSpend(s session.Spend) string {
	return words(when(s.Tokens != 0, fmt.Sprint("tokens=", s.Tokens)), when(s.Steps != 0, fmt.Sprint("steps=", s.Steps)),
		when(s.TimeMs != 0, fmt.Sprint("time=", time.Duration(s.TimeMs)*time.Millisecond)))
}
