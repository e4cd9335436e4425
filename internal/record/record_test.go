package record

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

type job struct {
	State string
	Due   session.Millis
	Count int
	Text  string
}

var jobs = Kind[job]{
	Name:  "job",
	Index: func(j *job) Index { return Index{Scopes: []string{j.State}, Due: j.Due} },
	Restored: func(j *job) {
		if j.State == "running" {
			j.State, j.Due = "paused", 0
		}
	},
}

// node is one of the hosts that share a journal.
type node struct {
	*Table[job]
	*faults
}

type faults struct {
	// next, if set, takes the next write over.
	next func(write func() error) error
}

func (f *faults) intercept(write func() error) error {
	next := f.next
	if next == nil {
		return write()
	}
	f.next = nil
	return next(write)
}

type faultyJournal struct {
	port.Journal
	*faults
}

func (j faultyJournal) Append(c *persistence.Commit) error {
	return j.intercept(func() error { return j.Journal.Append(c) })
}

func (j faultyJournal) Erase(stream string, epoch uint64) error {
	return j.intercept(func() error { return j.Journal.Erase(stream, epoch) })
}

func newJournal(t *testing.T) *persistence.Journal {
	j, err := persistence.Open("data", persistence.Options{FS: vfs.NewMem()})
	must(t, err)
	t.Cleanup(func() { must(t, j.Close()) })
	return j
}

func newNode(j *persistence.Journal) *node {
	f := &faults{}
	return &node{NewTable(NewStore(faultyJournal{port.SingleJournal(j), f}), jobs), f}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func (n *node) create(t *testing.T, id string, j job) {
	t.Helper()
	_, _, err := n.Create(t.Context(), id, j)
	must(t, err)
}

func (n *node) count(ctx context.Context, id string) error {
	_, err := n.Update(ctx, id, func(j *job) error {
		j.Count++
		return nil
	})
	return err
}

// first returns the job "a".
func (n *node) first(t *testing.T) job {
	t.Helper()
	r, err := n.Get("a")
	must(t, err)
	return r.Value
}

func (n *node) list(t *testing.T, q Query) []string {
	t.Helper()
	records, err := n.List(q)
	must(t, err)
	return idsOf(records)
}

func idsOf(records []Record[job]) (ids []string) {
	for _, r := range records {
		ids = append(ids, r.ID)
	}
	return ids
}

func TestRacingNodesCreateOnceAndLoseNoUpdate(t *testing.T) {
	j := newJournal(t)
	nodes := []*node{newNode(j), newNode(j), newNode(j)}
	var created atomic.Int32
	var all sync.WaitGroup
	for i := range 60 {
		all.Go(func() {
			n := nodes[i%len(nodes)]
			_, mine, err := n.Create(t.Context(), "a", job{})
			if mine {
				created.Add(1)
			}
			if err = errors.Join(err, n.count(t.Context(), "a")); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	equal(t, created.Load(), 1)
	equal(t, nodes[0].first(t).Count, 60)
	if head, _ := j.Head("record/job/a"); head.Next > maxVersions {
		t.Errorf("the stream has grown to %d versions", head.Next)
	}
}

func TestAWriteInDoubtIsMadeOnce(t *testing.T) {
	for _, lands := range []bool{true, false} {
		j := newJournal(t)
		a, b := newNode(j), newNode(j)
		doubt := func(meanwhile func() error) {
			a.next = func(write func() error) error {
				if lands {
					must(t, write())
				}
				must(t, meanwhile())
				return session.ErrUnavailable
			}
		}
		doubt(func() error {
			b.create(t, "a", job{Text: "b's"})
			return nil
		})
		r, created, err := a.Create(t.Context(), "a", job{Text: "a's"})
		must(t, err)
		equal(t, []bool{created, r.Value.Text == "a's"}, []bool{lands, lands})

		doubt(func() error { return b.count(t.Context(), "a") })
		must(t, a.count(t.Context(), "a"))
		equal(t, a.first(t).Count, 2)
	}
}

func TestAWriteNeverHitsAVersionThatItHasNotSeen(t *testing.T) {
	j := newJournal(t)
	a, b := newNode(j), newNode(j)
	a.create(t, "a", job{Text: "first"})
	a.next = func(write func() error) error {
		must(t, b.Delete(t.Context(), "a", nil))
		b.create(t, "a", job{Text: "second"})
		return write()
	}
	must(t, a.count(t.Context(), "a"))
	equal(t, a.first(t), job{Text: "second", Count: 1})

	errChanged := errors.New("changed")
	a.next = func(write func() error) error { return errors.Join(b.count(t.Context(), "a"), write()) }
	err := a.Delete(t.Context(), "a", func(r Record[job]) error {
		if r.Value.Count > 1 {
			return errChanged
		}
		return nil
	})
	equal(t, err, errChanged)
}

func TestLists(t *testing.T) {
	n := newNode(newJournal(t))
	for i, id := range []string{"e", "b", "d", "a", "c", "gone"} {
		n.create(t, id, job{State: []string{"even", "odd\x00"}[i%2], Due: session.Millis(i * 10)})
	}
	must(t, n.Delete(t.Context(), "gone", nil))
	n.create(t, "large", job{State: "even", Text: strings.Repeat("x", maxListedBytes)})

	equal(t, n.list(t, Query{}), "[a b c d e large]")
	equal(t, n.list(t, Query{Scope: "even"}), "[c d e large]")
	equal(t, n.list(t, Query{Scope: "odd\x00"}), "[a b]")
	equal(t, n.list(t, Query{Limit: 2, After: "a"}), "[b c]")
	equal(t, n.list(t, Query{Limit: 2, After: "e", Descending: true}), "[d c]")
	due, next, err := n.Due(30, 10, nil)
	equal(t, []any{idsOf(due), next, err}, "[[b d a] 40 <nil>]")
	due, next, err = n.Due(30, 1, nil)
	equal(t, []any{idsOf(due), next, err}, "[[b] 20 <nil>]")
}

func TestRefusals(t *testing.T) {
	n := newNode(newJournal(t))
	for id, value := range map[string]job{"": {}, "a\x00": {}, "large": {Text: strings.Repeat("x", MaxBytes)}} {
		_, _, err := n.Create(t.Context(), id, value)
		equal(t, errors.Is(err, session.ErrInvalid), true)
		equal(t, errors.Is(n.count(t.Context(), id), session.ErrNotFound), true)
	}
	n.create(t, "largest", job{Text: strings.Repeat("x", MaxBytes-100)})
	must(t, n.count(t.Context(), "largest"))
}

func TestNothingIsDueInACopyUnlessItsKindSaysSo(t *testing.T) {
	from, to := newJournal(t), newJournal(t)
	silent := Kind[job]{Name: "silent", Index: jobs.Index}
	n := newNode(from)
	n.create(t, "a", job{State: "running", Due: 1})
	n.create(t, "b", job{State: "deleting", Due: 1})
	_, _, err := NewTable(n.store, silent).Create(t.Context(), "c", job{Due: 1})
	must(t, err)
	for _, stream := range []string{"record/job/a", "record/job/b", "record/silent/c"} {
		copied, err := CopyStream(from, stream)
		equal(t, []any{copied.Misfiled, err}, "[false <nil>]")
		must(t, to.Mirror(copied.Update, nil))
	}

	n = newNode(to)
	equal(t, n.first(t).State, "paused")
	equal(t, n.list(t, Query{Scope: "paused"}), "[a]")
	due, _, _ := n.Due(2, 10, nil)
	equal(t, idsOf(due), "[b]")
	due, _, _ = NewTable(n.store, silent).Due(2, 10, nil)
	equal(t, len(due), 0)
}

func TestACopyOfADamagedRecordIsItsLastSoundVersion(t *testing.T) {
	j := newJournal(t)
	n := newNode(j)
	n.create(t, "a", job{Text: "sound"})
	must(t, j.Append(&persistence.Commit{
		Stream: "record/job/a", Epoch: 2, Seq: 1, Records: [][]byte{[]byte("{")},
		Listing: &persistence.Listing{Scopes: j.Scopes("record/job/a")},
	}))
	_, err := n.Get("a")
	equal(t, errors.Is(err, persistence.ErrCorrupt), true)
	copied, err := CopyStream(j, "record/job/a")
	equal(t, errors.Is(err, persistence.ErrCorrupt), true)
	equal(t, strings.Contains(string(copied.Update.Records[0]), "sound"), true)
}
