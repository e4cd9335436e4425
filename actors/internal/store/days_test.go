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

func TestADayTakesEachChargeOnceFromAnyNode(t *testing.T) {
	journal := journalInMemory(t)
	charges := []session.Charged{{ID: "no day", Spend: session.Spend{Steps: 1}}, {ID: "late", Day: "monday", Spend: session.Spend{Steps: 1}}}
	const tuesdays = maxPostings + 10
	for i := range tuesdays {
		charges = append(charges, session.Charged{ID: fmt.Sprint(i), Day: "tuesday", Spend: session.Spend{Steps: 1}})
	}
	post := func(d *Days, charges []session.Charged) {
		if err := d.Post("ses_1", charges); err != nil {
			t.Error(err)
		}
	}
	days := NewDays(&overtaken{Journal: journal, first: func() { post(NewDays(journal), charges[:5]) }})
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() { post(days, append(slices.Clip(charges), charges[len(charges)-1])) })
	}
	wg.Wait()
	for day, want := range map[string]int64{"monday": 1, "tuesday": tuesdays, "wednesday": 0} {
		if spent, err := days.Spent(day); err != nil || spent.Steps != want {
			t.Errorf("%s has %d steps, want %d: %v", day, spent.Steps, want, err)
		}
	}
}
