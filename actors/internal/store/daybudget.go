package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// budgetStream names the rolling log of the host's budgets for a day.
const budgetStream = "budget"

// IsBudgetStream reports whether a change to a stream may be one to the day's budget.
func IsBudgetStream(stream string) bool {
	return strings.TrimSuffix(stream, spareSuffix) == budgetStream
}

// BudgetStreams returns the streams that limit today's work. A copy of a damaged
// journal must look for them by name: without them it would have no limit.
func BudgetStreams(now session.Millis) []string {
	return []string{budgetStream, dayPrefix + lifecycle.Day(now)}
}

// dayBudget keeps the last record unparsed, so that a damaged one can be replaced.
type dayBudget struct {
	log  rolling
	last []byte
}

func newDayBudget(j Journal) *dayBudget {
	b := &dayBudget{}
	b.log = rolling{journal: j, name: budgetStream, state: b}
	return b
}

func (b *dayBudget) reset() { b.last = nil }

func (b *dayBudget) apply(record []byte) error {
	b.last = bytes.Clone(record)
	return nil
}

func (b *dayBudget) records() ([][]byte, error) { return [][]byte{b.last}, nil }

// Budget returns the day's budget, or nil if none has been set. If it is lost or damaged,
// the error wraps [persistence.ErrCorrupt].
func (d *Days) Budget() (*session.Budget, error) {
	var set session.BudgetSet
	var damaged bool
	err := d.budget.log.read(func(lost bool) {
		damaged = lost
		if !lost && d.budget.last != nil {
			err := json.Unmarshal(d.budget.last, &set)
			damaged = err != nil
		}
	})
	if damaged {
		return nil, errLost("the day's budget")
	}
	return set.Budget, err
}

// SetBudget replaces the budget. Nil takes it away.
func (d *Days) SetBudget(b *session.Budget) error {
	record, err := json.Marshal(session.BudgetSet{Budget: b})
	if err != nil {
		return fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	return d.budget.log.write(func() ([][]byte, error) { return [][]byte{record}, nil })
}

func errLost(what string) error {
	return fmt.Errorf("%w: %s is lost: run `troupe budget --reset`, and set any limits again", persistence.ErrCorrupt, what)
}
