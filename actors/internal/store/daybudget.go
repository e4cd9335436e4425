package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// BudgetStream names the rolling log of the host's budgets for a day. A copy of a damaged
// journal must look for it by name: without it, the copy would have no limit.
const BudgetStream = "budget"

// IsBudgetStream reports whether a change to a stream may be one to the day's budget.
func IsBudgetStream(stream string) bool {
	return strings.TrimSuffix(stream, spareSuffix) == BudgetStream
}

// DayBudget is the host's budget for a day. It is safe for concurrent use.
type DayBudget struct {
	log rolling
	// last is kept unparsed, so that a damaged record can be replaced.
	last []byte
}

// DayBudget returns the store's. Keep it: it caches what it has read.
func (s *Store) DayBudget() *DayBudget {
	b := &DayBudget{}
	b.log = rolling{journal: s.journal, name: BudgetStream, state: b}
	return b
}

func (b *DayBudget) reset() { b.last = nil }

func (b *DayBudget) apply(record []byte) error {
	b.last = bytes.Clone(record)
	return nil
}

func (b *DayBudget) records() ([][]byte, error) { return [][]byte{b.last}, nil }

// Get returns the day's budget, or nil if none has been set. If it is lost or damaged,
// the error wraps [persistence.ErrCorrupt].
func (b *DayBudget) Get() (*session.Budget, error) {
	var set session.BudgetSet
	var damaged bool
	err := b.log.read(func(lost bool) {
		damaged = lost
		if !lost && b.last != nil {
			err := json.Unmarshal(b.last, &set)
			damaged = err != nil
		}
	})
	if damaged {
		return nil, fmt.Errorf("%w: the day's budget is lost: run `troupe budget --reset`, and set any limits again", persistence.ErrCorrupt)
	}
	return set.Budget, err
}

// Set replaces the budget. Nil takes it away.
func (b *DayBudget) Set(budget *session.Budget) error {
	record, err := json.Marshal(session.BudgetSet{Budget: budget})
	if err != nil {
		return fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	return b.log.write(func() ([][]byte, error) { return [][]byte{record}, nil })
}
