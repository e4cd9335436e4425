package lag

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

// pausable returns a timer, and a function that makes its clock jump as a pause does.
func pausable(d time.Duration) (t *Timer, fired <-chan time.Time, pause func(time.Duration)) {
	var lost time.Duration
	calls := make(chan time.Time, 1)
	t = &Timer{f: func() { calls <- time.Now() }, now: func() time.Time { return time.Now().Add(lost) }}
	t.Reset(d)
	return t, calls, func(d time.Duration) {
		t.mu.Lock()
		defer t.mu.Unlock()
		lost += d
	}
}

func TestAPauseDoesNotCount(t *testing.T) {
	const timeout, slice = 32 * time.Second, 2 * time.Second
	for pauses, want := range map[int]time.Duration{0: timeout, 1: timeout + slice, maxPauses + 3: timeout + maxPauses*slice} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			_, fired, pause := pausable(timeout)
			time.Sleep(slice / 2)
			for range pauses {
				pause(65 * time.Second)
				time.Sleep(slice)
			}
			if got := (<-fired).Sub(began); got != want {
				t.Errorf("with %d pauses it fired after %v of running, want %v", pauses, got, want)
			}
		})
	}
}

func TestResetAndStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		timer, fired, _ := pausable(time.Minute)
		time.Sleep(59 * time.Second)
		timer.Reset(2500 * time.Millisecond)
		if got := (<-fired).Sub(began); got != 61500*time.Millisecond {
			t.Errorf("it fired after %v", got)
		}
		timer.Reset(time.Second)
		timer.Stop()
		time.Sleep(time.Hour)
		if len(fired) > 0 {
			t.Error("it fired after a Stop")
		}
	})
}

func TestATimeoutIsNoCancel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := errors.New("slow")
		late, cancelLate := WithTimeout(t.Context(), time.Second, slow)
		defer cancelLate()
		early, cancel := WithTimeout(t.Context(), time.Second, nil)
		cancel()
		<-late.Done()
		if !errors.Is(late.Err(), context.DeadlineExceeded) || !errors.Is(context.Cause(late), slow) || !errors.Is(early.Err(), context.Canceled) {
			t.Errorf("the timeout is %v because of %v, and the cancel %v", late.Err(), context.Cause(late), early.Err())
		}
	})
}
