package slots

import (
	"context"
	"time"

	"github.com/troupe/troupe/internal/base/fair"
)

// Request describes a model call.
type Request struct {
	Provider string
	// Concurrency bounds the provider's calls at once. Zero is no limit.
	Concurrency int
	// Account says whose key the call uses. It is empty for the host's.
	Account string
	// Claim is called only if the call may have to wait.
	Claim func() fair.Claim
}

// Slot is the right to make one model call. Its holder must release it once, and wait for
// nothing but the provider until then.
type Slot struct {
	service *Service
	account account
	// round is that of the latest pause before the call.
	round uint64
	// ticket is zero if the provider has no limit.
	ticket Ticket
}

// Acquire waits until the call's account is not paused and its provider has a slot, or ctx ends.
func (s *Service) Acquire(ctx context.Context, r Request) (Slot, error) {
	slot := Slot{service: s, account: account{Provider: r.Provider, Owner: r.Account}, round: s.round.Load()}
	if r.Concurrency == 0 && !s.anyPause.Load() {
		return slot, nil
	}
	claim := r.Claim()
	for {
		if err := slot.awaitPause(ctx, claim); err != nil || r.Concurrency == 0 {
			return slot, err
		}
		granted := make(chan struct{})
		slot.ticket = s.Ask("provider "+r.Provider, r.Concurrency, claim, closeWhenHolding(granted))
		if err := slot.ticket.await(ctx, granted); err != nil {
			return Slot{}, err
		}
		if !slot.pausedMeanwhile() {
			return slot, nil
		}
		slot.ticket.Drop() // Another account may use the slot during the pause.
	}
}

func closeWhenHolding(granted chan<- struct{}) func(Standing) {
	return func(standing Standing) {
		if standing == Holding {
			close(granted)
		}
	}
}

// await drops the ticket if ctx ends before it is granted.
func (t Ticket) await(ctx context.Context, granted <-chan struct{}) error {
	select {
	case <-granted:
		return nil
	case <-ctx.Done():
		t.Drop()
		return ctx.Err()
	}
}

func (slot *Slot) awaitPause(ctx context.Context, claim fair.Claim) error {
	s := slot.service
	if !s.anyPause.Load() {
		return nil
	}
	passed := make(chan struct{})
	pass := func(Standing) {
		slot.round = s.round.Load()
		close(passed)
	}
	t := s.newTicket(pass, func(n *node, id uint64) { n.pauses.wait(id, slot.account, claim) })
	if err := t.await(ctx, passed); err != nil {
		return err
	}
	t.Drop()
	return nil
}

func (slot Slot) pausedMeanwhile() bool {
	s := slot.service
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.node.pauses.since(slot.account, slot.round)
}

// Release frees the slot. A pause above zero means that the provider has refused the call for
// its rate limit. Nobody then calls with that account for so long, unless another refusal has
// caused a pause since this call began.
func (slot Slot) Release(pause time.Duration) {
	limited := slot.ticket != Ticket{}
	if !limited && pause == 0 && !slot.service.anyPause.Load() {
		return
	}
	// One step does both, so the node that gets the slot has heard of the pause.
	slot.service.step(func(n *node) {
		n.callEnded(slot.account, slot.round, pause)
		if limited {
			slot.ticket.drop(n)
		}
	})
}
