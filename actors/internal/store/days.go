package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

const (
	// dayPrefix and a date name the stream of that day's charges.
	dayPrefix = "spend-"

	// maxPostings bounds the charges that share one append.
	maxPostings = 256
	// Only today's charges are read. Those of keptDays more are kept, for clocks that jump.
	keptDays = 7
	// maxExpiredDays bounds how far back the first charge of a day looks for old days.
	maxExpiredDays = 400
)

// Days holds the host's budget for a day, and what each day has cost. These are
// streams of their own, so no session's deletion touches them. Days takes each
// charge once, whichever nodes send it and however often. It is safe for
// concurrent use.
type Days struct {
	journal Journal
	budget  *dayBudget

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
func NewDays(j Journal) *Days { return &Days{journal: j, budget: newDayBudget(j)} }

// Spent returns a day's total. One that is lost gives [persistence.ErrCorrupt].
func (d *Days) Spent(day string) (session.Spend, error) {
	last, _, err := lastRecord[dayRecord](d.journal, dayPrefix+day)
	if errors.Is(err, persistence.ErrErased) {
		return session.Spend{}, errLost("the spend of " + day)
	}
	return last.Total, readError("", err)
}

// Restart counts a day from nothing if its total is lost.
func (d *Days) Restart(day string) error {
	return contend(func() error {
		_, _, err := lastRecord[dayRecord](d.journal, dayPrefix+day)
		if !errors.Is(err, persistence.ErrErased) && !errors.Is(err, persistence.ErrCorrupt) {
			return err
		}
		head, err := d.journal.Head(dayPrefix + day)
		if err != nil {
			return err
		}
		return d.journal.Append(&persistence.Commit{
			Stream: dayPrefix + day, Epoch: head.Epoch + 1, Seq: head.Next, Records: [][]byte{[]byte("{}")}, Revive: true,
		})
	})
}

// expire erases the days that are over keptDays before today, oldest first. So the
// search for them can stop at a day that is erased already.
func (d *Days) expire(today string) error {
	date, err := time.Parse(time.DateOnly, today)
	if err != nil {
		return err
	}
	var old []persistence.Commit
	for back := range maxExpiredDays {
		stream := dayPrefix + date.AddDate(0, 0, -keptDays-1-back).Format(time.DateOnly)
		head, err := d.journal.Head(stream)
		if err != nil {
			return err
		}
		if head.Erased {
			break
		}
		if head.Next > 0 {
			old = append(old, persistence.Commit{Stream: stream, Epoch: head.Epoch})
		}
	}
	for _, day := range slices.Backward(old) {
		if err := d.journal.Erase(day.Stream, day.Epoch); err != nil {
			return err
		}
	}
	return nil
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
	if errors.Is(err, persistence.ErrErased) || errors.Is(err, persistence.ErrCorrupt) {
		return nil // The day is long over, or its total is lost and Spent says so.
	}
	if err != nil {
		return err
	}
	if next == 0 {
		_ = d.expire(batch[0].charge.Day) // The next day's first charge tries again.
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
	if err := d.journal.Append(c); !errors.Is(err, persistence.ErrFenced) {
		return err
	}
	head, err := d.journal.Head(c.Stream) // The day was restarted, which is too rare to ask first.
	if err != nil {
		return err
	}
	c.Epoch = head.Epoch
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
	return record, next, cmp.Or(err, failed)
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
