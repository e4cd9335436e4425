package store

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// overtaken lets another node write between a reading and the first append after it.
type overtaken struct {
	Journal
	once  sync.Once
	first func()
}

func (j *overtaken) Append(c *persistence.Commit) error {
	j.once.Do(j.first)
	return j.Journal.Append(c)
}

func TestALedgerTakesEachChargeOnceFromAnyNode(t *testing.T) {
	journal := journalInMemory(t)
	var charges []session.Charged
	for i := range maxPostings + 10 {
		charges = append(charges, session.Charged{ID: fmt.Sprint(i), Spend: session.Spend{Steps: 1}})
	}
	post := func(l *Ledgers, ledger string, charges []session.Charged) {
		if err := l.Post(ledger, "ses_1", charges); err != nil {
			t.Error(err)
		}
	}
	ledgers := New(&overtaken{Journal: journal, first: func() { post(New(journal).Ledgers(), "busy", charges[:5]) }}).Ledgers()
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() { post(ledgers, "busy", append(slices.Clip(charges), charges[len(charges)-1])) })
		wg.Go(func() { post(ledgers, "quiet", charges[:1]) })
	}
	wg.Wait()
	for ledger, want := range map[string]int{"quiet": 1, "busy": len(charges), "unused": 0} {
		if spent, err := ledgers.Total(ledger); err != nil || spent.Steps != int64(want) {
			t.Errorf("%s has %d steps, want %d: %v", ledger, spent.Steps, want, err)
		}
	}
}
