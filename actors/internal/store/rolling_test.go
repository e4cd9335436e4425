package store

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func journalInMemory(t *testing.T) Journal { return port.SingleJournal(pebbleInMemory(t)) }

func pebbleInMemory(t *testing.T) *persistence.Journal {
	j, err := persistence.Open("data", persistence.Options{FS: vfs.NewMem()})
	succeed(t, err)
	t.Cleanup(func() { succeed(t, j.Close()) })
	return j
}

// storedBytes weighs all the records of a journal.
func storedBytes(t *testing.T, j Journal) (size int) {
	succeed(t, j.Streams(func(stream string, _ bool) bool {
		succeed(t, j.Export(stream, func(u *persistence.Update) error {
			for _, record := range u.Records {
				size += len(record) + recordOverhead
			}
			return nil
		}))
		return true
	}))
	return size
}

func bulky(i int) []byte { return fmt.Appendf(nil, `"%d%s"`, i, strings.Repeat("x", 100<<10)) }

func wantValue(t *testing.T, v *Values, key string, want []byte) {
	t.Helper()
	if got, err := v.Get(key); err != nil || string(got) != string(want) {
		t.Errorf("%s is %.12s, want %.12s: %v", key, got, want, err)
	}
}

func TestRewrittenStateDoesNotGrow(t *testing.T) {
	j := journalInMemory(t)
	values, approvals, days := New(j).Values("", "p"), NewApprovals(j), New(j).DayBudget()
	kept := session.Approval{ID: "kept", Resource: "git *"}
	succeed(t, errors.Join(values.Set("kept", []byte("1")), approvals.Add([]session.Approval{kept})))
	const rounds = 2200
	for i := range rounds {
		succeed(t, values.Set("key", fmt.Append(nil, i)))
		succeed(t, approvals.Add([]session.Approval{{ID: "passing"}}))
		succeed(t, approvals.Remove(identity.Caller{}, "passing"))
		succeed(t, days.Set(&session.Budget{Steps: int64(i)}))
	}
	for _, name := range []string{values.log.name, approvalsStream, BudgetStream} {
		at, err := locate(j, name)
		succeed(t, err)
		if head, _ := j.Head(at.stream); head.Next > compactSlackBytes/recordOverhead {
			t.Errorf("%s has %d records", at.stream, head.Next)
		}
	}
	if size := storedBytes(t, j); size > 3*(compactSlackBytes+1<<10) {
		t.Errorf("%d bytes are stored", size)
	}
	wantValue(t, New(j).Values("", "p"), "kept", []byte("1"))
	wantValue(t, New(j).Values("", "p"), "key", fmt.Append(nil, rounds-1))
	if saved, err := NewApprovals(j).List("", ""); err != nil || len(saved) != 1 || saved[0] != kept {
		t.Errorf("the approvals are %v: %v", saved, err)
	}
	if budget, err := New(j).DayBudget().Get(); err != nil || budget.Steps != rounds-1 {
		t.Errorf("the budget is %v: %v", budget, err)
	}
}

// crashingJournal is the journal of a node that stops after some writes.
type crashingJournal struct {
	Journal
	left int
}

var errDead = errors.New("the node has stopped")

func (j *crashingJournal) Append(c *persistence.Commit) error {
	j.left--
	if j.left < 0 {
		return errDead
	}
	return j.Journal.Append(c)
}

func (j *crashingJournal) Erase(stream string, epoch uint64) error {
	j.left--
	if j.left < 0 {
		return errDead
	}
	return j.Journal.Erase(stream, epoch)
}

func TestACompactionCanStopAtAnyWrite(t *testing.T) {
	for writes := range 18 {
		j := journalInMemory(t)
		early := New(j).Values("", "p")
		wantValue(t, early, "0", nil)
		want, doomed := map[string][]byte{}, New(&crashingJournal{j, writes}).Values("", "p")
		for i := 0; doomed.Set(fmt.Sprint(i%4), bulky(i)) == nil; i++ {
			want[fmt.Sprint(i%4)] = bulky(i)
		}
		backup := pebbleInMemory(t)
		succeed(t, j.Streams(func(stream string, _ bool) bool {
			_, err := New(j).Audit(stream, func(u *persistence.Update) error { return backup.Mirror(u, nil) })
			succeed(t, err)
			return true
		}))
		for _, v := range []*Values{early, New(port.SingleJournal(backup)).Values("", "p")} {
			for range 2 { // before and after the write that finishes the compaction
				for key, value := range want {
					wantValue(t, v, key, value)
				}
				succeed(t, v.Set("other", []byte("1")))
			}
			wantValue(t, v, "other", []byte("1"))
		}
	}
}

func TestNodesCompactSideBySide(t *testing.T) {
	j := journalInMemory(t)
	var wg sync.WaitGroup
	for node := range 3 {
		wg.Go(func() {
			v, key := New(j).Values("", "p"), fmt.Sprint(node)
			for i := range 12 {
				if err := v.Set(key, bulky(i)); err != nil {
					t.Error(err)
				}
				wantValue(t, New(j).Values("", "p"), key, bulky(i))
			}
		})
	}
	wg.Wait()
	for node := range 3 {
		wantValue(t, New(j).Values("", "p"), fmt.Sprint(node), bulky(11))
	}
}
