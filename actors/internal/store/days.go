package store

import (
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

	// The caller that holds writing appends the charges of all who are in the queue.
	writing sync.Mutex
	mu      sync.Mutex
	queue   []*posting
}

// posting is a charge that waits to be appended. A runner waits for each, which bounds their number.
type posting struct {
	stream  string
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

// Spent returns a day's total. If that is lost, the error wraps [persistence.ErrCorrupt].
func (d *Days) Spent(day string) (session.Spend, error) {
	last, _, err := lastRecord[dayRecord](d.journal, dayPrefix+day)
	if errors.Is(err, persistence.ErrErased) {
		return session.Spend{}, errLost("the spend of " + day)
	}
	return last.Total, readError("", err)
}

// Restart resets a day's total to zero if it is lost.
func (d *Days) Restart(day string) error {
	return retryOnConflict(func() error {
		_, _, err := lastRecord[dayRecord](d.journal, dayPrefix+day)
		if !errors.Is(err, persistence.ErrErased) && !errors.Is(err, persistence.ErrCorrupt) {
			return err
		}
		head, err := d.journal.Head(dayPrefix + day)
		if err != nil {
			return err
		}
		return d.journal.Append(&persistence.Commit{
			Stream:  dayPrefix + day,
			Epoch:   head.Epoch + 1,
			Seq:     head.Next,
			Records: [][]byte{[]byte("{}")},
			Revive:  true,
		})
	})
}

// expire erases the days that are more than keptDays before today. It erases the oldest
// first, so that the search for them can stop at a day that is erased already.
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
			postings = append(postings, &posting{stream: dayPrefix + c.Day, session: id, charge: c})
		}
	}
	return d.post(postings)
}

func (d *Days) post(postings []*posting) error {
	if len(postings) == 0 {
		return nil
	}
	d.mu.Lock()
	d.queue = append(d.queue, postings...)
	d.mu.Unlock()

	d.writing.Lock()
	defer d.writing.Unlock()
	var firstErr error
	for _, p := range postings {
		for !p.done {
			batch := d.nextBatch()
			err := retryOnConflict(func() error { return d.append(batch) })
			for _, served := range batch {
				served.done = true
				served.err = err
			}
		}
		if firstErr == nil {
			firstErr = p.err
		}
	}
	return firstErr
}

// nextBatch takes the oldest postings that are for one stream.
func (d *Days) nextBatch() []*posting {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := 1
	for n < min(len(d.queue), maxPostings) && d.queue[n].stream == d.queue[0].stream {
		n++
	}
	batch := slices.Clone(d.queue[:n])
	d.queue = slices.Delete(d.queue, 0, n)
	return batch
}

// append reads the stream's end before it looks for the charges. So if another
// writer adds one of them unseen, this append is refused.
func (d *Days) append(batch []*posting) error {
	c := &persistence.Commit{Stream: batch[0].stream}
	last, next, err := lastRecord[dayRecord](d.journal, c.Stream)
	if errors.Is(err, persistence.ErrErased) || errors.Is(err, persistence.ErrCorrupt) {
		return nil // The day is long over or the batch deleted, or the total is lost and a read says so.
	}
	if err != nil {
		return err
	}
	if next == 0 && c.Stream == dayPrefix+batch[0].charge.Day {
		_ = d.expire(batch[0].charge.Day) // The next day's first charge tries again.
	}
	fresh, err := d.notYetPosted(c.Stream, batch)
	if err != nil || len(fresh) == 0 {
		return err
	}
	c.Seq = next
	total := last.Total
	for i, p := range fresh {
		total = total.Plus(p.charge.Spend)
		record, err := json.Marshal(dayRecord{Session: p.session, Spend: p.charge.Spend, Total: total})
		if err != nil {
			return err
		}
		c.Names = append(c.Names, persistence.Name{Name: chargeName + p.charge.ID, Seq: next + uint64(i)})
		c.Records = append(c.Records, record)
	}
	if err := d.journal.Append(c); !errors.Is(err, persistence.ErrFenced) {
		return err
	}
	// Restart has raised the stream's epoch. That is too rare to check before every append.
	head, err := d.journal.Head(c.Stream)
	if err != nil {
		return err
	}
	c.Epoch = head.Epoch
	return d.journal.Append(c)
}

// notYetPosted returns the postings whose charges the stream lacks, each charge once.
func (d *Days) notYetPosted(stream string, batch []*posting) ([]*posting, error) {
	// In a cluster each lookup costs a round trip to the log, which concurrent lookups share.
	known := make([]bool, len(batch))
	errs := make([]error, len(batch))
	var wg sync.WaitGroup
	for i, p := range batch {
		wg.Go(func() { _, known[i], errs[i] = d.journal.Lookup(stream, chargeName+p.charge.ID) })
	}
	wg.Wait()

	var fresh []*posting
	for i, p := range batch {
		if errs[i] != nil {
			return nil, errs[i]
		}
		duplicate := slices.ContainsFunc(fresh, func(other *posting) bool { return other.charge.ID == p.charge.ID })
		if !known[i] && !duplicate {
			fresh = append(fresh, p)
		}
	}
	return fresh, nil
}

// retryOnConflict repeats a write while other nodes' appends come first.
func retryOnConflict(write func() error) (err error) {
	for range maxConflicts {
		err = write()
		if !errors.Is(err, persistence.ErrSequence) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("%w: cannot write a shared account: %w", session.ErrUnavailable, err)
	}
	return nil
}

// lastRecord returns a stream's last record, if it has one, and the sequence number of the next.
func lastRecord[T any](j Journal, stream string) (record T, next uint64, err error) {
	var decodeErr error
	err = j.Rewind(stream, math.MaxUint64, func(seq uint64, text []byte) bool {
		next = seq + 1
		if err := json.Unmarshal(text, &record); err != nil {
			decodeErr = fmt.Errorf("%w: record %d of %s", persistence.ErrCorrupt, seq, stream)
		}
		return false
	})
	if err != nil {
		return record, next, err
	}
	return record, next, decodeErr
}

// Untaken returns those of a descendant's charges that the session has not counted yet.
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
