package slots

import (
	"time"

	"github.com/troupe/troupe/internal/base/fair"
)

const (
	// After a pause one call goes, and twice as many in each rampStep that follows. Each call that
	// the provider has served lets two more go. After rampSteps nothing is held back.
	rampStep  = 250 * time.Millisecond
	rampSteps = 12
	// echoSlack is how much later a pause may seem to end because its notice has travelled.
	echoSlack = 200 * time.Millisecond
)

// account is what a provider limits the rate of. Its Owner is empty for the host's key.
type account struct {
	Provider string `json:"provider"`
	Owner    string `json:"owner,omitempty"`
}

// pauses are the accounts that a rate limit holds back on one node.
type pauses struct {
	// round counts the pauses that have begun.
	round     uint64
	byAccount map[account]*pause
	// unhindered has the waits that have met no pause, until [pauses.pass].
	unhindered []uint64
}

// pause lasts until its ramp is over.
type pause struct {
	until time.Time
	round uint64
	// passed counts the calls since until, less the credit for those that were served.
	passed  int
	waiting fair.Queue[uint64]
}

// begin pauses an account until a time, or for longer if it is paused already.
func (ps *pauses) begin(a account, until time.Time) {
	p := ps.byAccount[a]
	if p == nil {
		p = &pause{}
		ps.byAccount[a] = p
	}
	ps.round++
	p.round = ps.round
	p.passed = 0
	if until.After(p.until) {
		p.until = until
	}
}

// since reports whether an account was paused after a round.
func (ps *pauses) since(a account, round uint64) bool {
	p := ps.byAccount[a]
	return p != nil && p.round > round
}

// served takes the end of a call that the provider has not refused.
func (ps *pauses) served(a account) {
	if p := ps.byAccount[a]; p != nil {
		p.passed -= 2
	}
}

// hear takes another node's notice, which may be an echo of this one's.
func (ps *pauses) hear(now time.Time, n notice) {
	until := now.Add(n.Left)
	if p := ps.byAccount[n.Account]; p == nil || until.Sub(p.until) > echoSlack {
		ps.begin(n.Account, until)
	}
}

func (ps *pauses) notices(now time.Time) (notices []notice) {
	for a, p := range ps.byAccount {
		if now.Before(p.until) {
			notices = append(notices, notice{Account: a, Left: p.until.Sub(now)})
		}
	}
	return notices
}

func (ps *pauses) wait(id uint64, a account, claim fair.Claim) {
	if p := ps.byAccount[a]; p != nil {
		p.waiting.Add(id, claim)
		return
	}
	ps.unhindered = append(ps.unhindered, id)
}

func (ps *pauses) drop(id uint64) {
	for _, p := range ps.byAccount {
		p.waiting.Remove(id)
	}
}

// pass returns the waits that are over, and when the next may be. That is zero if none is left.
func (ps *pauses) pass(now time.Time) (over []uint64, next time.Time) {
	over, ps.unhindered = ps.unhindered, nil
	for a, p := range ps.byAccount {
		steps := 0 // that have begun
		if !now.Before(p.until) {
			steps = int(min(now.Sub(p.until)/rampStep, rampSteps)) + 1
		}
		ended := steps > rampSteps
		for p.waiting.Waiting() > 0 && (ended || p.passed < 1<<steps-1) {
			id := p.waiting.Next()
			p.waiting.Remove(id)
			p.passed++
			over = append(over, id)
		}
		if ended {
			delete(ps.byAccount, a)
		}
		if p.waiting.Waiting() > 0 {
			next = earlier(next, p.until.Add(time.Duration(steps)*rampStep))
		}
	}
	return over, next
}

// earlier returns the earlier of two times, of which a may be zero for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}
