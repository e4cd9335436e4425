package keeper

import (
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// maxLeaseSleep bounds one wait for the deadline. A timer does not advance while the
// machine is suspended, but the lease does.
const maxLeaseSleep = 250 * time.Millisecond

// A deadline is a reading of sharedClock. Zero means no deadline.
type deadline time.Duration

// sharedClock reads the same in every process, cannot be set, and runs on while
// the machine sleeps.
func sharedClock() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(sharedClockID, &now); err != nil {
		panic(fmt.Errorf("read the clock: %w", err))
	}
	return time.Duration(now.Nano())
}

func deadlineAt(t time.Time) deadline {
	now := sharedClock() // First, so that a stall after it can only shorten the lease.
	return deadline(max(1, now+min(time.Until(t), math.MaxInt64-now)))
}

func (d deadline) left() time.Duration { return time.Duration(d) - sharedClock() }

func (d deadline) passed() bool { return d != 0 && d.left() <= 0 }

// renew puts every tree under a new lease. It saves none whose lease has already run out.
func (k *keeper) renew(next deadline) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.killIfLapsed()
	k.lease = next
	k.host.leased = true
	for t := range k.live {
		t.leased = true
	}
	k.renewed.Raise()
}

// enforceLease runs for as long as the keeper does.
func (k *keeper) enforceLease() {
	for {
		k.mu.Lock()
		lease := k.lease
		lapsed := k.killIfLapsed()
		k.mu.Unlock()
		var due <-chan time.Time
		if lease != 0 && !lapsed {
			due = time.After(min(lease.left(), maxLeaseSleep))
		}
		select {
		case <-due:
		case <-k.renewed:
		}
	}
}

// killIfLapsed spares the trees of a later host that has no lease. The caller holds k.mu.
func (k *keeper) killIfLapsed() (lapsed bool) {
	if !k.lease.passed() {
		return false
	}
	for t := range k.live {
		if t.leased {
			k.kill(t)
		}
	}
	return true
}
