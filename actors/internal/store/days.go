package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

const (
	// BudgetStream holds the host's budgets for a day. The last one counts.
	BudgetStream = "budget"
	// dayPrefix and a date name the stream of that day's charges.
	dayPrefix = "spend-"

	// maxPostings bounds the charges that share one append.
	maxPostings = 256
)

// Days holds the host's budget for a day, and what each day has cost. These are
// streams of their own, so no session's deletion touches them. Days takes each
// charge once, whichever nodes send it and however often. It is safe for
// concurrent use.
type Days struct {
	journal Journal

	// Whoever holds writing serves the queue, so that callers share an append.
	writing sync.Mutex
	mu      sync.Mutex
	queue   []*posting
}

// posting is a charge on its way to its day. Each waits for a runner, which bounds them.
type posting struct {
	session string
	charge  session.Charged

	done bool
	err  error
}

// dayRecord is one charge. Total includes it, so a reader needs only the last.
type dayRecord struct {
	Session string        `json:"session"`
	Spend   session.Spend `json:"spend"`
	Total   session.Spend `json:"total"`
}

// NewDays returns the days in j.
func NewDays(j Journal) *Days { return &Days{journal: j} }

// Budget returns the one that has been set, or nil.
func (d *Days) Budget() (*session.Budget, error) {
	set, _, err := lastRecord[session.BudgetSet](d.journal, BudgetStream)
	return set.Budget, err
}

// SetBudget replaces the budget. Nil takes it away.
func (d *Days) SetBudget(b *session.Budget) error {
	record, err := json.Marshal(session.BudgetSet{Budget: b})
	if err != nil {
		return fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	d.writing.Lock()
	defer d.writing.Unlock()
	return contend(func() error {
		head, err := d.journal.Head(BudgetStream)
		if err != nil {
			return err
		}
		return d.journal.Append(&persistence.Commit{Stream: BudgetStream, Seq: head.Next, Records: [][]byte{record}})
	})
}

// Spent returns a day's total.
func (d *Days) Spent(day string) (session.Spend, error) {
	last, _, err := lastRecord[dayRecord](d.journal, dayPrefix+day)
	return last.Total, err
}

// Post adds those of a session's charges that name a day and are new to it.
func (d *Days) Post(id string, charges []session.Charged) error {
	var postings []*posting
	for _, c := range charges {
		if c.Day != "" {
			postings = append(postings, &posting{session: id, charge: c})
		}
	}
	if len(postings) == 0 {
		return nil
	}
	d.mu.Lock()
	d.queue = append(d.queue, postings...)
	d.mu.Unlock()

	d.writing.Lock()
	defer d.writing.Unlock()
	var failed error
	for _, p := range postings {
		for !p.done {
			batch := d.nextBatch()
			err := contend(func() error { return d.append(batch) })
			for _, served := range batch {
				served.done, served.err = true, err
			}
		}
		failed = cmp.Or(failed, p.err)
	}
	return failed
}

// nextBatch takes the oldest postings that are for one day.
func (d *Days) nextBatch() []*posting {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := 1
	for n < min(len(d.queue), maxPostings) && d.queue[n].charge.Day == d.queue[0].charge.Day {
		n++
	}
	batch := slices.Clone(d.queue[:n])
	d.queue = slices.Delete(d.queue, 0, n)
	return batch
}

// append reads the stream's end before it looks for the charges. So if another
// writer adds one of them unseen, this append is refused.
func (d *Days) append(batch []*posting) error {
	c := &persistence.Commit{Stream: dayPrefix + batch[0].charge.Day}
	last, next, err := lastRecord[dayRecord](d.journal, c.Stream)
	if err != nil {
		return err
	}
	// In a cluster each look costs a round of the log, which those side by side share.
	known, errs := make([]bool, len(batch)), make([]error, len(batch))
	var wg sync.WaitGroup
	for i, p := range batch {
		wg.Go(func() { _, known[i], errs[i] = d.journal.Lookup(c.Stream, chargeName+p.charge.ID) })
	}
	wg.Wait()
	c.Seq = next
	for i, p := range batch {
		name := chargeName + p.charge.ID
		if known[i] || slices.ContainsFunc(c.Names, func(n persistence.Name) bool { return n.Name == name }) {
			continue
		}
		last = dayRecord{p.session, p.charge.Spend, last.Total.Plus(p.charge.Spend)}
		record, err := json.Marshal(last)
		errs[i] = cmp.Or(errs[i], err)
		c.Names = append(c.Names, persistence.Name{Name: name, Seq: next + uint64(len(c.Records))})
		c.Records = append(c.Records, record)
	}
	if err := cmp.Or(errs...); err != nil || len(c.Records) == 0 {
		return err
	}
	return d.journal.Append(c)
}

// contend repeats a write while other nodes' appends come first.
func contend(write func() error) (err error) {
	for range maxConflicts {
		if err = write(); !errors.Is(err, persistence.ErrSequence) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("%w: cannot write the day's account: %w", session.ErrUnavailable, err)
	}
	return nil
}

// lastRecord returns a stream's last record, if it has one, and the number of the next.
func lastRecord[T any](j Journal, stream string) (record T, next uint64, err error) {
	var failed error
	err = j.Rewind(stream, math.MaxUint64, func(seq uint64, text []byte) bool {
		if next = seq + 1; json.Unmarshal(text, &record) != nil {
			failed = fmt.Errorf("%w: record %d of %s", persistence.ErrCorrupt, seq, stream)
		}
		return false
	})
	return record, next, readError("", cmp.Or(err, failed))
}

// Untaken returns those of a descendant's charges that a session's journal lacks.
func (s *Store) Untaken(id string, charges []session.Charged) (fresh []session.Charged, err error) {
	for _, c := range charges {
		_, taken, err := s.journal.Lookup(id, chargeName+c.ID)
		if err != nil {
			return nil, readError(id, err)
		}
		if !taken {
			fresh = append(fresh, c)
		}
	}
	return fresh, nil
}
