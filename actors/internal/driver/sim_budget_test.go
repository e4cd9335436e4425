package driver_test

import (
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// budgets is the world's side of budgets: one account outside the session, which
// stands for its ancestors and for its batch.
type budgets struct {
	budgeted  bool
	setup     session.Setup
	fallbacks []session.ModelRef

	outside session.Account
	taken   []string
	// userSteps is the budget of the session's user.
	userSteps int64
}

// meter is the ledger's side.
type meter struct {
	metered, paused bool
	budget          *session.Budget
	// replies counts what models have given, and charged the steps that were charged.
	replies, charged int64
	unbilled         []string
	// owedSteps counts the steps that the outside account must get.
	owedSteps int64

	fellBack     session.FellBack
	fellBackFrom session.ModelRef
}

func (s *sim) chooseBudgets() {
	s.setup = session.Setup{Directory: "/project"}
	if s.chance(30) {
		s.fallbacks = []session.ModelRef{{ID: "second"}, {ID: "third"}}
	}
	s.budgeted = s.chance(25)
	if !s.budgeted {
		return
	}
	s.setup.Parent = pick(s, "", "ses_parent")
	if s.chance(50) {
		s.userSteps = 1 + s.rng.Int64N(4)
		s.env.Standing = s.standing
	}
	s.env.Budget.Steps = pick[int64](s, 0, 0, 3)
	s.outside = session.Account{Session: "ses_outside", Budget: session.Budget{Steps: 2}}
}

func (s *sim) chooseBatch() {
	if s.budgeted && s.chance(60) {
		s.setup.Task.Batch = "batch"
	}
}

func (s *sim) inBatch() bool { return s.setup.Task.Batch != "" }
func (s *sim) shared() bool  { return s.setup.Parent != "" || s.inBatch() }

func (s *sim) standing(state *lifecycle.State) lifecycle.Standing {
	account := session.Account{User: "user", Budget: session.Budget{Steps: s.userSteps}, Spent: tallied(state)}
	return lifecycle.Standing{Accounts: []session.Account{account}}
}

func tallied(state *lifecycle.State) (sum session.Spend) {
	for _, t := range state.Tallies {
		sum = sum.Plus(t.Spend())
	}
	return sum
}

func (s *sim) userReached() bool { return s.userSteps > 0 && s.ledger.replies >= s.userSteps }

func (s *sim) raiseUser(steps int64) {
	if s.userSteps > 0 {
		s.userSteps = steps
	}
	if s.note.Paused != nil {
		s.wake()
	}
}

func (s *sim) changeBudget() {
	if !s.budgeted {
		return
	}
	switch s.rng.IntN(6) {
	case 0:
		_ = s.command(lifecycle.SetBudget{Budget: pick(s, nil, &session.Budget{Steps: s.ledger.replies + s.rng.Int64N(3)})})
	case 1:
		_ = s.command(lifecycle.StartMeter{})
	case 2:
		_ = s.command(lifecycle.TakeCharges{From: "ses_child", Charges: []session.Charged{{Spend: session.Spend{Tokens: 1}}}})
	case 3:
		s.raiseUser(s.userSteps + 2)
	default:
		s.raiseOutside(s.outside.Spent.Steps + 1 + s.rng.Int64N(2))
	}
}

// raiseOutside wakes the session only if the recovery index calls it paused.
func (s *sim) raiseOutside(steps int64) {
	if steps != 0 && steps < s.outside.Budget.Steps {
		return
	}
	s.outside.Budget.Steps = steps
	if s.running(func(r *runner) bool { return r.bill.Accounts != nil }) {
		s.reach("raise during a reading")
	}
	if s.note.Paused != nil {
		s.wake()
	}
}

func (s *sim) liftBudgets() {
	s.raiseOutside(0)
	s.raiseUser(0)
	_ = s.command(lifecycle.SetBudget{Budget: &session.Budget{}})
}

// readAccounts is the first half of a bill, so that anything can come between a reading and its report.
func (s *sim) readAccounts(r *runner) {
	s.post(r.bill.Charges)
	r.bill.Accounts = []session.Account{s.outside}
}

func (s *sim) post(charges []session.Charged) {
	for _, c := range charges {
		if slices.Contains(s.taken, c.ID) {
			s.reach("charge sent again")
			continue
		}
		s.taken, s.outside.Spent = append(s.taken, c.ID), s.outside.Spent.Plus(c.Spend)
	}
}

func (s *sim) billLast() {
	if len(s.state.Meter.Unbilled) > 0 {
		s.reach("charge sent by an erasure")
	}
	s.post(s.state.Meter.Unbilled)
	s.checkAllBilled()
}

// enterBudget also looks at events that others enter.
func (s *sim) enterBudget(e session.Event) bool {
	l := &s.ledger
	switch d := e.Data.(type) {
	case session.Metered:
		s.must(!l.metered && s.budgeted, ruleBudget, "the meter starts twice, or with budgets off")
		l.metered = true
	case session.BudgetSet:
		l.budget = d.Budget
	case session.Charged:
		l.charged += d.Spend.Steps
		s.must(l.metered && l.charged == l.replies && d.Spend.TimeMs >= 0, ruleSpend, "the charge is not what has been spent since the last")
		if d.Spend != (session.Spend{}) && s.shared() {
			l.unbilled, l.owedSteps = append(l.unbilled, d.ID), l.owedSteps+d.Spend.Steps
		}
	case session.Wasted:
		l.spent += d.Usage.Output
		s.must(d.Total.Output == l.spent, ruleSpend, "the usage does not add up")
	case session.ChildCharged:
	case session.Billed:
		for _, id := range d.Charges {
			s.must(slices.Contains(s.taken, id) && slices.Contains(l.unbilled, id), ruleSpend, "the charge has not arrived, or was billed before")
			l.unbilled = slices.DeleteFunc(l.unbilled, func(other string) bool { return other == id })
		}
	case session.Paused:
		s.must(l.execution != "" && (l.open == nil || l.retryAt() != 0), ruleBudget, "the pause is not between two attempts")
		l.paused = true
		if d.Session == sessionID {
			s.must(s.ownReached(), ruleBudget, "the session's budget has room")
			s.reach("paused by its own budget")
		} else {
			s.reach("paused by another's budget")
		}
	case session.Unpaused:
		s.must(l.paused, ruleBudget, "there is no pause")
		l.paused = false
	case session.FellBack:
		s.must(d.From == l.open.Model && l.tries(d.Message, d.Attempt) >= s.env.MaxAttempts, ruleFallback, "the model has attempts left")
		s.must(d.To == s.fallbacks[slices.Index(s.fallbacks, d.From)+1], ruleFallback, "it is not the next in the list")
		l.fellBack, l.fellBackFrom, l.trial = d, l.selected.Model, session.Trial{}
	default:
		l.meterEvent(e)
		return false
	}
	return true
}

func (l *ledger) meterEvent(e session.Event) {
	switch d := e.Data.(type) {
	case session.StepStreamed:
		if !l.open.Manual {
			l.replies++
		}
	case session.CompactionEnded:
		if d.Failure == nil {
			l.replies++
		}
	case session.ExecutionEnded:
		l.paused, l.fellBack = false, session.FellBack{}
	}
}

func (l *ledger) model() session.ModelRef {
	if l.fellBack.Attempt > 0 && l.fellBackFrom == l.selected.Model {
		return l.fellBack.To
	}
	return l.selected.Model
}

func (l *ledger) tries(message string, attempt int) int {
	attempt -= l.trial.Number
	if l.fellBack.Message == message {
		return attempt - l.fellBack.Attempt
	}
	return attempt
}

func (s *sim) ownReached() bool {
	var limit int64
	if l := &s.ledger; l.budget != nil {
		limit = l.budget.Steps
	} else if s.setup.Parent == "" {
		limit = s.env.Budget.Steps
	}
	return limit > 0 && s.ledger.replies >= limit
}

func (s *sim) checkAffords() {
	s.checkSeated()
	l := &s.ledger
	s.must(!l.paused && !s.ownReached(), ruleBudget, "the session is paused, or its own budget is spent")
	s.must(!s.userReached(), ruleBudget, "the user's budget is spent")
	if s.inBatch() {
		s.must(l.metered, ruleBudget, "the batch does not count this step")
		s.reach("step of a batch")
	}
	if l.metered && s.shared() {
		s.must(len(l.unbilled) == 0 && s.outside.Reached() == "", ruleBudget, "another's budget is spent, or lacks this session's spend")
	}
}

// checkBilling holds for a session that is in memory, with nothing left to write.
func (s *sim) checkBilling() {
	l := &s.ledger
	s.must(!l.metered || l.charged == l.replies, ruleSpend, "a reply is not charged")
	s.must(tallied(s.state).Steps == l.replies, ruleSpend, "the tallies do not have each reply once")
	s.must((s.note.Paused != nil) == l.paused, ruleStatus, "the index is wrong about the pause")
	if !s.running(ofKind(billing)) && !s.running((*runner).findsRoute) && !l.deleting {
		s.must(len(l.unbilled) == 0, ruleSpend, "nothing will send the charge")
		s.must(!l.paused || s.ownReached() || s.userReached() || s.shared() && s.outside.Reached() != "", ruleBudget, "every budget has room, and nothing will notice")
	}
}

func (s *sim) checkAllBilled() {
	s.must(s.outside.Spent.Steps == s.ledger.owedSteps, ruleSpend, "the outside account is not the sum of the charges")
}
