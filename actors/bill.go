package actors

import (
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// thoroughSweeps is how many sweeps pass until one wakes every paused session, in
// case the host that raised its budget stopped before it could.
const thoroughSweeps = 20

// bill sends charges until they arrive or the host leaves. A cancel does not stop
// it: it has no effect that a person could want stopped.
func (c *coordinator) bill(e lifecycle.Bill) {
	if c.rebill = c.running(func(r *runner) bool { return r.kind == billing }); c.rebill {
		return
	}
	h, info, log := c.host, c.state.Info, c.log()
	c.spawn(&runner{kind: billing}, func(ctx context.Context) any {
		patience, giveUp := context.WithCancel(ctx)
		defer giveUp()
		defer context.AfterFunc(h.life, giveUp)()
		for first := true; ; first = false {
			billed, err := h.post(ctx, &info, e.Charges)
			if err == nil {
				err = h.readToday(ctx, &billed)
			}
			switch {
			case err == nil:
				return billed
			case h.leaving() || !h.sleep(patience, appendRetryDelay):
				return nil // The session is in the recovery index for this.
			case first:
				log.Warn("cannot reach a budget; trying again", zap.Error(err))
			}
		}
	})
}

func (c *coordinator) billed(report any) {
	again := c.rebill
	c.rebill = false
	if billed, ok := report.(lifecycle.Billed); ok {
		c.report(billed)
	}
	if again && c.state.Paused() != nil {
		c.report(lifecycle.Wake{})
	}
}

// post gives a session's charges to their days and to its ancestors, and returns the
// ancestors' accounts. It can be repeated, since each takes a charge only once.
func (h *Host) post(ctx context.Context, info *session.Info, charges []session.Charged) (lifecycle.Billed, error) {
	billed := lifecycle.Billed{Charges: charges}
	if err := h.days.Post(info.ID, charges); err != nil {
		return billed, err
	}
	for ancestor := info.Parent; len(billed.Accounts) < info.Depth && ancestor != ""; {
		taken, err := op.Ask(ctx, h.sessions, ancestor, op.Charge{From: info.ID, Charges: charges})
		if errors.Is(err, persistence.ErrCorrupt) {
			billed.Damaged = &session.Account{Session: ancestor}
			break
		}
		if errors.Is(err, session.ErrNotFound) {
			break // Nobody could raise its budget, or will ever take the charges.
		}
		if err != nil {
			return billed, err
		}
		billed.Accounts, ancestor = append(billed.Accounts, taken.Account), taken.Parent
	}
	return billed, nil
}

// readToday adds the day's account, if the host has a budget for it.
func (h *Host) readToday(ctx context.Context, billed *lifecycle.Billed) error {
	if !h.hasDayBudget() {
		return nil
	}
	today, err := h.DayBudget(ctx)
	if errors.Is(err, persistence.ErrCorrupt) {
		billed.Damaged = &session.Account{Day: lifecycle.Day(h.now())}
		return nil
	}
	billed.Accounts = append(billed.Accounts, today)
	return err
}

type chargeOp lifecycle.TakeCharges

func (o chargeOp) perform(c *coordinator, r *request) {
	err := c.flush() // An earlier try may be in doubt.
	if err == nil {
		o.Charges, err = c.host.store.Untaken(c.owner.Session, o.Charges)
	}
	if err == nil && len(o.Charges) > 0 {
		err = c.command(lifecycle.TakeCharges(o))
	}
	r.finish(op.Charged{Account: c.state.Account(&c.host.policy), Parent: c.state.Info.Parent}, err)
}

// mayGoOn returns a sweep's test of whether a paused session is worth waking. It
// reads the day's account at most once, and no session.
func (h *Host) mayGoOn(sweep int) func(*session.Paused) bool {
	today := sync.OnceValues(func() (session.Account, error) { return h.DayBudget(h.life) })
	return func(p *session.Paused) bool {
		if p != nil && p.Unpriced.ID != "" && (sweep%thoroughSweeps == 0 || !h.lacksPrice(p.Unpriced)) {
			return true // The config, the catalogue or the workspace's choice of model may have changed.
		}
		if p == nil || p.Day == "" {
			return p != nil && sweep%thoroughSweeps == 0
		}
		account, err := today()
		return err == nil && (p.Limit == session.DamageLimit || account.Day != p.Day || account.Budget != p.Budget)
	}
}
