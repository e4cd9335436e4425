package store

import (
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
	// ledgerPrefix and an id name the stream of a batch's charges.
	ledgerPrefix = "ledger_"
	// maxPostings bounds the charges that share one append.
	maxPostings = 256
)

// Ledgers hold what each batch has cost. They are streams of their own, so no session's
// deletion touches them. A ledger takes each charge once, whichever nodes send it and
// however often. They are safe for concurrent use.
type Ledgers struct {
	journal  Journal
	postings groupCommit[posting]
}

// posting is a charge that waits to be appended.
type posting struct {
	stream  string
	session string
	charge  session.Charged
}

// ledgerRecord is one charge. Total includes it, so a reader needs only the last.
type ledgerRecord struct {
	Session string        `json:"session"`
	Spend   session.Spend `json:"spend"`
	Total   session.Spend `json:"total"`
}

// Ledgers returns the ledgers of the store's batches.
func (s *Store) Ledgers() *Ledgers { return &Ledgers{journal: s.journal} }

// Total returns the sum of a ledger's charges. If that is lost, the error wraps
// [persistence.ErrCorrupt].
func (l *Ledgers) Total(ledger string) (session.Spend, error) {
	last, _, err := lastRecord[ledgerRecord](l.journal, ledgerPrefix+ledger)
	if errors.Is(err, persistence.ErrErased) {
		return session.Spend{}, fmt.Errorf("%w: the batch's spend is lost", persistence.ErrCorrupt)
	}
	return last.Total, readError("", err)
}

// Erase frees a ledger. It can be repeated, and the id is never used again.
func (l *Ledgers) Erase(ledger string) error {
	head, err := l.journal.Head(ledgerPrefix + ledger)
	if err != nil || head.Next == 0 {
		return err
	}
	return l.journal.Erase(ledgerPrefix+ledger, head.Epoch)
}

// Post adds those of a session's charges that are new to a ledger.
func (l *Ledgers) Post(ledger, id string, charges []session.Charged) error {
	postings := make([]posting, len(charges))
	for i, c := range charges {
		postings[i] = posting{stream: ledgerPrefix + ledger, session: id, charge: c}
	}
	fits := func(batch []posting, next posting) bool {
		return len(batch) < maxPostings && next.stream == batch[0].stream
	}
	return l.postings.commit(postings, fits, func(batch []posting) error {
		return retryOnConflict(func() error { return l.append(batch) })
	})
}

// append reads the stream's end before it looks for the charges. So if another
// writer adds one of them unseen, this append is refused.
func (l *Ledgers) append(batch []posting) error {
	c := &persistence.Commit{Stream: batch[0].stream}
	last, next, err := lastRecord[ledgerRecord](l.journal, c.Stream)
	if errors.Is(err, persistence.ErrErased) || errors.Is(err, persistence.ErrCorrupt) {
		return nil // The batch is deleted, or the total is lost and a read says so.
	}
	if err != nil {
		return err
	}
	fresh, err := l.notYetPosted(c.Stream, batch)
	if err != nil || len(fresh) == 0 {
		return err
	}
	c.Seq = next
	total := last.Total
	for i, p := range fresh {
		total = total.Plus(p.charge.Spend)
		record, err := json.Marshal(ledgerRecord{Session: p.session, Spend: p.charge.Spend, Total: total})
		if err != nil {
			return err
		}
		c.Names = append(c.Names, persistence.Name{Name: chargeName + p.charge.ID, Seq: next + uint64(i)})
		c.Records = append(c.Records, record)
	}
	return l.journal.Append(c)
}

// notYetPosted returns the postings whose charges the stream lacks, each charge once.
func (l *Ledgers) notYetPosted(stream string, batch []posting) ([]posting, error) {
	// In a cluster each lookup costs a round trip to the log, which concurrent lookups share.
	known := make([]bool, len(batch))
	errs := make([]error, len(batch))
	var wg sync.WaitGroup
	for i, p := range batch {
		wg.Go(func() { _, known[i], errs[i] = l.journal.Lookup(stream, chargeName+p.charge.ID) })
	}
	wg.Wait()

	var fresh []posting
	for i, p := range batch {
		if errs[i] != nil {
			return nil, errs[i]
		}
		duplicate := slices.ContainsFunc(fresh, func(other posting) bool { return other.charge.ID == p.charge.ID })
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
