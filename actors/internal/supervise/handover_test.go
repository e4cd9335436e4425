package supervise

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/base/await"
)

// keepCalling has a session make one call of the given length after another, until ctx ends.
func keepCalling(ctx context.Context, s *Supervisor, session string, length time.Duration, calls *atomic.Int64) {
	for s.AwaitStart(ctx, session) == nil && await.Sleep(ctx, length) {
		calls.Add(1)
	}
}

func settle(t *testing.T, s *Supervisor) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	if _, err := s.Settle(ctx); err != nil {
		t.Fatal(err)
	}
	s.starts.mu.Lock()
	defer s.starts.mu.Unlock()
	if len(s.starts.calls) > 0 {
		t.Errorf("%d calls are under way", len(s.starts.calls))
	}
}

func TestASlowCallDoesNotHoldUpOtherSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Supervisor{}
		s.starts.pass("slow")
		time.AfterFunc(5*time.Minute, func() { s.starts.done("slow") })
		var edits atomic.Int64
		go keepCalling(t.Context(), s, "editor", time.Second, &edits)
		settle(t, s)
		if edits.Load() < 299 {
			t.Errorf("the other session has made %d calls in five minutes", edits.Load())
		}
	})
}

func TestAHostThatIsNeverQuietStillSettles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Supervisor{}
		for i := range 6 {
			go keepCalling(t.Context(), s, fmt.Sprint(i), time.Minute, new(atomic.Int64))
			time.Sleep(10 * time.Second)
		}
		settle(t, s)
	})
}
