package slots

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// line is a pool with callers that say when they get their slots.
type line struct {
	*Pool
	t       *testing.T
	granted chan Slot
}

func run(t *testing.T, size int, test func(line)) {
	synctest.Test(t, func(t *testing.T) {
		after := func(d time.Duration, f func()) func() bool { return time.AfterFunc(d, f).Stop }
		test(line{New(size, after), t, make(chan Slot, 16)})
	})
}

func (l line) join(groups ...string) {
	for _, name := range groups {
		go func() {
			if slot, err := l.Acquire(l.t.Context(), name); err == nil {
				l.granted <- slot
			}
		}()
		synctest.Wait()
	}
}

// want returns the slots given since the last call, which must have gone to these groups.
func (l line) want(groups ...string) (slots []Slot) {
	l.t.Helper()
	synctest.Wait()
	var got []string
	for len(l.granted) > 0 {
		slots = append(slots, <-l.granted)
		got = append(got, slots[len(slots)-1].group.name)
	}
	if !slices.Equal(got, groups) {
		l.t.Fatalf("slots went to %q, want %q", got, groups)
	}
	return slots
}

func TestAFreeSlotGoesToTheGroupThatHoldsTheFewest(t *testing.T) {
	run(t, 3, func(l line) {
		l.join("wide", "wide", "wide", "wide", "wide", "narrow", "narrow")
		wide := l.want("wide", "wide", "wide")
		wide[0].Release(0)
		narrow := l.want("narrow")
		narrow[0].Release(0)
		l.want("narrow")
		wide[1].Release(0)
		l.want("wide")
	})
}

func TestEqualGroupsTakeTurns(t *testing.T) {
	run(t, 1, func(l line) {
		l.join("a", "a", "a", "b", "b", "c")
		for _, name := range []string{"a", "a", "b", "c", "a", "b"} {
			slot := <-l.granted
			if slot.group.name != name {
				t.Fatalf("a slot went to %s, want %s", slot.group.name, name)
			}
			slot.Release(0)
		}
		if len(l.groups) != 0 || l.free != 1 {
			t.Errorf("an idle pool has %d groups and %d free slots", len(l.groups), l.free)
		}
	})
}

func TestACallerThatLeavesTakesNoSlot(t *testing.T) {
	run(t, 1, func(l line) {
		ctx, cancel := context.WithCancel(l.t.Context())
		cancel()
		for range 100 { // With a free slot, it may get it or give it back.
			if slot, err := l.Acquire(ctx, "gone"); err == nil {
				slot.Release(0)
			}
		}
		l.join("a")
		held := l.want("a")
		if _, err := l.Acquire(ctx, "gone"); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		l.join("b")
		held[0].Release(0)
		l.want("b")
	})
}

func TestRefusalsOfRequestsSideBySideCauseOnePause(t *testing.T) {
	run(t, 3, func(l line) {
		l.join("a", "b", "c")
		held := l.want("a", "b", "c")
		held[0].Release(time.Minute)
		l.join("d")
		time.Sleep(time.Minute - time.Second)
		held[1].Release(time.Minute)
		l.want()
		time.Sleep(time.Second)
		later := l.want("d")

		held[2].Release(time.Minute) // This one too was sent before the pause.
		l.join("e")
		l.want("e")

		later[0].Release(time.Minute)
		l.join("f")
		l.want()
		time.Sleep(time.Minute)
		l.want("f")
	})
}
