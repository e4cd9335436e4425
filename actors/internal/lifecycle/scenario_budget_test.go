package lifecycle_test

import (
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/lifecycle/lifecycletest"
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

// billed [full=SESSION] ends the latest bill.
func (s *scenario) billed(a args) lifecycle.Command {
	cmd := lifecycle.Billed{Charges: s.bill.Charges}
	full := session.Account{Session: a.text("full"), Budget: session.Budget{Cost: 5}, Spent: session.Spend{Cost: 5.25}}
	if a.has("full") {
		cmd.Accounts = []session.Account{full}
	}
	return cmd
}

// full [user=NAME] [month] uses up the budget of the host's day, or of a user's day or month.
// full disk fills a user's disk, and full none makes room. Each wakes the session.
func (s *scenario) full(a args) lifecycle.Command {
	account := session.Account{User: a.text("user"), Budget: session.Budget{Cost: 5}, Spent: session.Spend{Cost: 5.25}}
	switch {
	case a.has("none"):
		s.standing = lifecycle.Standing{}
		return lifecycle.Wake{}
	case a.has("disk"):
		disk := session.Disk{Limit: 1 << 30, Checkouts: 3 << 29, Sessions: 2048}
		s.standing.Barred = &session.Paused{Limit: session.DiskLimit, Disk: disk, Account: session.Account{User: account.User}}
		return lifecycle.Wake{}
	case a.has("month"):
		account.Month = "2023-11"
	default:
		account.Day = lifecycle.Day(s.env.Now)
	}
	s.standing.Accounts = []session.Account{account}
	return lifecycle.Wake{}
}

// charge tokens=N is a descendant's.
func (s *scenario) charge(a args) lifecycle.Command {
	charge := session.Charged{ID: "child's", Spend: session.Spend{Tokens: int64(a.number("tokens", 0))}}
	return lifecycle.TakeCharges{From: "ses_child", Charges: []session.Charged{charge}}
}

func (s *scenario) spent(args) lifecycle.Command {
	s.say("spent:   %s", lifecycletest.Spend(s.state.Account(s.env.Policy).Spent))
	return nil
}
