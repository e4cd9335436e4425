package token

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestNew(t *testing.T) {
	info, secret, err := New("Ada's laptop", time.Time{})
	if err != nil || !Is(secret) || info.ID != ID(secret) || info.ID != ID(info.ID) || !strings.HasPrefix(Hash(secret), info.ID) {
		t.Errorf("got %+v, %q, %v", info, secret, err)
	}
	for _, label := range []string{"two\nlines", "\x1b[2J", "\u202eflipped", strings.Repeat("é", maxLabelRunes+1)} {
		if _, _, err := New(label, time.Time{}); err == nil {
			t.Errorf("the label %q was taken", label)
		}
	}
	for _, expires := range []time.Time{time.Now(), time.Now().AddDate(9000, 0, 0)} {
		if _, _, err := New("", expires); err == nil {
			t.Errorf("the expiry %v was taken", expires)
		}
	}
}

const guesser = "192.0.2.1:1000"

func TestParallelGuessesAreNoFaster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var throttle Throttle
		var answered atomic.Int64
		var wg sync.WaitGroup
		start := time.Now()
		for port := range 1000 {
			wg.Go(func() {
				if throttle.Wait(t.Context(), fmt.Sprintf("[2001:db8::%x]:%d", port, port), false) == nil {
					answered.Add(1)
				}
			})
		}
		synctest.Wait()
		if err := throttle.Wait(t.Context(), "[2001:db8::1]:1", true); !errors.Is(err, ErrTooManyGuesses) {
			t.Errorf("a right guess among them got %v, which gives it away", err)
		}
		wg.Wait()
		if want := freeGuesses + int64(maxDelay/guessInterval); answered.Load() != want || time.Since(start) != maxDelay {
			t.Errorf("%d were answered in %v, want %d in %v", answered.Load(), time.Since(start), want, maxDelay)
		}
	})
}

func TestHangingUpGainsNothingAndRightGuessesCostNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var throttle Throttle
		timed := func(count int) time.Duration {
			start := time.Now()
			for range count {
				if err := throttle.Wait(t.Context(), guesser, true); err != nil {
					t.Fatal(err)
				}
			}
			return time.Since(start)
		}
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		for range freeGuesses + 4 {
			_ = throttle.Wait(gone, guesser, false)
		}
		if first, rest := timed(1), timed(100); first != 5*guessInterval || rest != 0 {
			t.Errorf("the first right guess waited %v, and the next hundred %v", first, rest)
		}
	})
}

func TestTheGuessesThatWaitAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var throttle Throttle
		for range freeGuesses {
			_ = throttle.Wait(t.Context(), guesser, false)
		}
		var refused atomic.Int64
		var wg sync.WaitGroup
		for range maxWaiting + 3 {
			wg.Go(func() {
				if throttle.Wait(t.Context(), guesser, true) != nil {
					refused.Add(1)
				}
			})
		}
		wg.Wait()
		if refused.Load() != 3 {
			t.Errorf("%d were refused, want 3", refused.Load())
		}
	})
}
