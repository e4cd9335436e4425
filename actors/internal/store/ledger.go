package store

import (
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// ledgerPrefix and an id name the stream of a batch's charges. It is kept as a day's is.
const ledgerPrefix = "ledger_"

// PostToLedger adds those of a session's charges that are new to a ledger.
func (d *Days) PostToLedger(ledger, id string, charges []session.Charged) error {
	postings := make([]*posting, len(charges))
	for i, c := range charges {
		postings[i] = &posting{stream: ledgerPrefix + ledger, session: id, charge: c}
	}
	return d.post(postings)
}

// LedgerTotal returns the sum of a ledger's charges. If that is lost, the error wraps
// [persistence.ErrCorrupt].
func (d *Days) LedgerTotal(ledger string) (session.Spend, error) {
	last, _, err := lastRecord[dayRecord](d.journal, ledgerPrefix+ledger)
	if errors.Is(err, persistence.ErrErased) {
		return session.Spend{}, fmt.Errorf("%w: the batch's spend is lost", persistence.ErrCorrupt)
	}
	return last.Total, readError("", err)
}

// EraseLedger frees a ledger. It can be repeated, and the id is never used again.
func (d *Days) EraseLedger(ledger string) error {
	head, err := d.journal.Head(ledgerPrefix + ledger)
	if err != nil || head.Next == 0 {
		return err
	}
	return d.journal.Erase(ledgerPrefix+ledger, head.Epoch)
}
