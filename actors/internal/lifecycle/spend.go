package lifecycle

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// Meter counts what a session and its descendants have spent.
//
// No write spans two sessions, so a charge takes three steps:
//
//  1. It is journaled here, in the same append as the work that it is for.
//  2. Each ancestor and the batch add it to their accounts, once.
//  3. It is journaled here as billed.
//
// Between 1 and 3 it is in Unbilled, and every new owner sends it again.
type Meter struct {
	// On is set once a budget may cover the session. Until then nothing is charged.
	On bool `json:",omitempty"`
	// Budget is the session's own, if it has been given one.
	Budget *session.Budget `json:",omitempty"`
	// Capped says that the limits of the default budget hold beside it.
	Capped bool `json:",omitempty"`
	// Charged is the sum of the session's and its descendants' charges.
	Charged session.Spend `json:",omitzero"`
	// Accrued is what the session has spent since its last charge.
	Accrued session.Spend `json:",omitzero"`
	// Unbilled stays short, since no step starts until it is empty.
	Unbilled []session.Charged `json:",omitempty"`
}

func spendOf(u session.Usage, steps int64) session.Spend {
	return session.Spend{Cost: u.Cost, Tokens: tokensOf(u), Steps: steps}
}

func tokensOf(u session.Usage) int64 {
	return u.Input + u.Output + u.Reasoning + u.CacheRead + u.CacheWrite
}

// clocked reports whether the time that passes now counts as spent.
func (s *State) clocked() bool { return s.Meter.On && s.hasWork() }

// accrue notes what e says has been spent. It needs the state before e.
func (s *State) accrue(e session.Event) {
	m := &s.Meter
	s.Bytes += StoredBytes(e.Data)
	if c, charged := e.Data.(session.Charged); charged {
		if c.Spend.TimeMs > 0 {
			s.tally(e.Time, session.ModelRef{}, Used{TimeMs: c.Spend.TimeMs})
		}
		return // The time before a charge is not added. Recovery uses that to leave the downtime out.
	}
	if used, model := s.usedBy(e.Data); used != (Used{}) {
		m.Accrued = m.Accrued.Plus(used.Spend())
		s.tally(e.Time, model, used)
	}
	if s.clocked() {
		m.Accrued.TimeMs += int64(max(e.Time-s.Last, 0))
	}
}

func (s *State) applyBudget(e session.Event) bool {
	m := &s.Meter
	switch d := e.Data.(type) {
	case session.Wasted:
		s.Info.Usage = d.Total
	case session.Metered:
		m.On = true
	case session.BudgetSet:
		m.Budget = d.Budget
		m.Capped = d.Capped
	case session.Charged:
		m.Charged = m.Charged.Plus(d.Spend)
		m.Accrued = session.Spend{}
		shared := d.Day != "" || s.billsOthers()
		if shared && d.Spend != (session.Spend{}) {
			m.Unbilled = append(slices.Clip(m.Unbilled), d)
		}
	case session.ChildCharged:
		m.Charged = m.Charged.Plus(d.Spend)
		s.Info.ErasedUsage = s.Info.ErasedUsage.Plus(d.Erased)
	case session.Billed:
		m.Unbilled = without(m.Unbilled, func(c session.Charged) bool { return slices.Contains(d.Charges, c.ID) })
	case session.Paused:
		s.Exec.Paused = &d
	case session.Unpaused:
		s.Exec.Paused = nil
	default:
		return false
	}
	return true
}

// StartMeter makes the session charge its spending, including what it has spent so far.
type StartMeter struct{}

func (StartMeter) decide(d *decision) error {
	d.startMeter()
	return nil
}

func (d *decision) startMeter() {
	if d.Meter.On || d.Deleting { // An erasure may have sent its last bill already.
		return
	}
	d.emit(session.Metered{})
	if past := d.Meter.Accrued; past != (session.Spend{}) {
		d.emit(session.Charged{ID: d.newID("chg_"), Spend: past})
	}
}

// chargeAccrued charges what has accrued. If that is only time, it waits for the end of the step.
func (d *decision) chargeAccrued() {
	due := d.Meter.Accrued
	if d.Step() != nil {
		due.TimeMs = 0
	}
	if d.Meter.On && due != (session.Spend{}) {
		d.charge()
	}
}

// chargeUnused adds a reply that was paid for and is not used to the session's usage and its budgets.
func (d *decision) chargeUnused(u session.Usage) { d.chargeUnusedOf(session.ModelRef{}, u) }

// chargeUnusedOf is chargeUnused for a call that is not the open step's.
func (d *decision) chargeUnusedOf(model session.ModelRef, u session.Usage) {
	if u == (session.Usage{}) {
		return
	}
	d.emit(session.Wasted{Usage: u, Model: model, Total: d.Info.Usage.Plus(u)})
	if d.Meter.On {
		d.charge()
	}
}

// charge journals what has accrued.
func (d *decision) charge() {
	d.emit(session.Charged{ID: d.newID("chg_"), Spend: d.Meter.Accrued})
}

// LastCharges returns what a session must bill before it is erased, since a deletion refunds
// nothing. Its ancestors keep its usage, and also its spending if no meter has charged that.
func (s *State) LastCharges() []session.Charged {
	if s.Info.Parent == "" || s.Info.Usage == (session.Usage{}) {
		return s.Meter.Unbilled
	}
	// An import may take a deleted session's id, so the id alone is not unique.
	last := session.Charged{ID: fmt.Sprintf("chg_%s_%d", s.Info.ID, s.Info.Created), Erased: s.Info.Usage}
	if !s.Meter.On {
		last.Spend = s.Meter.Accrued
	}
	return append(slices.Clip(s.Meter.Unbilled), last)
}

// TakeCharges adds a descendant's charges. The caller leaves out those that the
// journal holds already.
type TakeCharges struct {
	From    string
	Charges []session.Charged
}

func (c TakeCharges) decide(d *decision) error {
	for _, charge := range c.Charges {
		d.emit(session.ChildCharged{ID: charge.ID, Session: c.From, Spend: charge.Spend, Erased: charge.Erased})
	}
	return nil
}

// Bill adds the charges, if any, to the accounts of the session's ancestors and of its
// batch, and then reads those accounts. It reports [Billed].
//
// The caller skips a Bill while another is under way. If it has skipped one, and the session
// is paused after the other's report, it must send a [Wake].
type Bill struct{ Charges []session.Charged }

func (Bill) effect() {}

// Billed reports the end of a [Bill].
type Billed struct {
	Charges []session.Charged
	// Accounts are the ancestors', nearest first, and then the batch's.
	Accounts []session.Account
	// Damaged names an account that cannot be read, which pauses the session.
	Damaged *session.Account
}

func (c Billed) decide(d *decision) error {
	var billed session.Billed
	for _, charge := range c.Charges {
		if slices.Contains(d.Meter.Unbilled, charge) {
			billed.Charges = append(billed.Charges, charge.ID)
		}
	}
	if billed.Charges != nil {
		d.emit(billed)
	}
	d.accounts = &c
	return nil
}
