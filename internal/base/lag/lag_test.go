package lag

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const idle, busy, late = 0, 20 * time.Millisecond, time.Second
		g := Gate{Limit: 50 * time.Millisecond, Ration: 3}
		var entered, refused atomic.Int32
		for _, step := range []struct {
			after, lag       time.Duration
			offered          int
			entered, refused int32
			why              string
		}{
			{0, busy, 5, 5, 0, "there is no overload"},
			{1, late, MaxWaiting + 2, 0, 2, "work waits, up to a limit"},
			{1, busy, 0, 3, 0, "a timely measurement lets a ration through"},
			{1, late, 0, 0, 0, "a late one lets nothing through"},
			{cooldown, busy, 0, 3, 0, "the rationing lasts while busy cores have a queue"},
			{cooldown, idle, 1, MaxWaiting - 6 + 1, 0, "there are cores to spare"},
			{1, late, MaxWaiting, 0, 0, "the overload is back"},
			{maxWait + 1, late, 4, 0, MaxWaiting, "those who waited too long have left their places"},
		} {
			time.Sleep(step.after)
			g.Observe(time.Now(), step.lag)
			for range step.offered {
				go func() {
					if err := g.Enter(t.Context(), ""); err == nil {
						entered.Add(1)
					} else if errors.Is(err, ErrFull) {
						refused.Add(1)
					}
				}()
			}
			synctest.Wait()
			if in, out := entered.Swap(0), refused.Swap(0); in != step.entered || out != step.refused {
				t.Fatalf("%d entered and %d were refused, though %s", in, out, step.why)
			}
		}
		g.Open()
		synctest.Wait()
		if entered.Load() != 4 {
			t.Errorf("Open let %d in", entered.Load())
		}
	})
}

func TestAFullGateShedsTheFloodAndLetsUsersTakeTurns(t *testing.T) {
	g := Gate{Limit: time.Millisecond, Ration: 2}
	g.Observe(time.Now(), time.Second)
	var last chan error
	for range MaxWaiting {
		last = g.enqueue("flood")
	}
	other := g.enqueue("other")
	if len(last) == 0 || !errors.Is(<-last, ErrFull) {
		t.Error("the flood's newest work was not refused")
	}
	g.Observe(time.Now(), time.Millisecond)
	if len(other) == 0 || <-other != nil {
		t.Error("the other user's work is not in the first ration")
	}
}

func TestProbeGetsItsByteAndLeavesNothing(t *testing.T) {
	defer goleak.VerifyNone(t)
	p, err := NewProbe()
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for range 3 {
		g := Gate{Limit: time.Hour, rationing: true}
		p.Measure(ctx, &g)
		if g.Rationing() {
			t.Fatal("the byte never arrived")
		}
	}
}
