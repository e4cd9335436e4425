package family

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/persistence"
)

// Bill adds a session's charges to the accounts of its ancestors and its batch,
// and returns those accounts. It retries until it succeeds, ctx ends or the host leaves.
// After an error the charges stay unbilled, which keeps the session in the recovery index.
func (b *Budgets) Bill(ctx context.Context, info session.Info, charges []session.Charged) (lifecycle.Billed, error) {
	// Closing ends the pauses between attempts, but not an attempt under way.
	retrying, cancel := withCancelOn(ctx, b.Closing)
	defer cancel()
	for attempt := 1; ; attempt++ {
		billed, err := b.post(ctx, info, charges)
		if err == nil {
			return billed, nil
		}
		if b.Leaving() {
			return lifecycle.Billed{}, err
		}
		if err := clock.Sleep(retrying, b.Clock, retryDelay); err != nil {
			return lifecycle.Billed{}, err
		}
		if attempt == 1 {
			b.Log.Warn("cannot reach a budget; trying again", zap.String("session", info.ID), zap.Error(err))
		}
	}
}

// post adds a session's charges to its ancestors and its batch, and returns their
// accounts. It can be repeated, since an account takes each charge only once.
func (b *Budgets) post(ctx context.Context, info session.Info, charges []session.Charged) (lifecycle.Billed, error) {
	billed := lifecycle.Billed{Charges: charges}
	ancestor := info.Parent
	for ancestor != "" && len(billed.Accounts) < info.Depth {
		charged, err := op.Ask(ctx, b.Sessions, ancestor, op.Charge{From: info.ID, Charges: charges})
		switch {
		case errors.Is(err, persistence.ErrCorrupt):
			billed.Damaged = &session.Account{Session: ancestor}
			return billed, nil
		case errors.Is(err, session.ErrNotFound):
			return billed, nil // A deleted ancestor takes no charges, and its budget limits nothing.
		case err != nil:
			return billed, err
		}
		billed.Accounts = append(billed.Accounts, charged.Account)
		ancestor = charged.Parent
	}
	if info.Task.Batch == "" {
		return billed, nil
	}
	account, err := b.postToBatch(info, charges)
	if errors.Is(err, persistence.ErrCorrupt) {
		billed.Damaged = &session.Account{Batch: info.Task.Batch}
		return billed, nil
	}
	billed.Accounts = append(billed.Accounts, account)
	return billed, err
}

func (b *Budgets) postToBatch(info session.Info, charges []session.Charged) (session.Account, error) {
	account := session.Account{Batch: info.Task.Batch}
	ledger, budget, err := b.Batch(info.Task)
	if err != nil || ledger == "" {
		return account, err
	}
	if err := b.Ledgers.Post(ledger, info.ID, charges); err != nil {
		return account, err
	}
	account.Budget = budget
	account.Spent, err = b.Ledgers.Total(ledger)
	return account, err
}
