package supervise

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// emptyJournal has no session. A read of one activates it, is answered, and has it
// passivated at once, so each request races with the whole life of a coordinator.
type emptyJournal struct{ port.Journal }

func (emptyJournal) Head(string) (persistence.Head, error)          { return persistence.Head{}, nil }
func (emptyJournal) Snapshot(string) ([]byte, error)                { return nil, nil }
func (emptyJournal) Replay(string, uint64, persistence.Visit) error { return nil }

// faultyContext panics when a shard asks whether the host has closed, which it does for
// every message and before every activation.
type faultyContext struct {
	context.Context
	fails func(stack string) bool
}

func (c faultyContext) Err() error {
	if stack := string(debug.Stack()); strings.Contains(stack, "(*shard)") && c.fails(stack) {
		panic("boom")
	}
	return nil
}

// startOneShard needs a [synctest] bubble, in which back-offs take no time.
func startOneShard(t *testing.T, fails func(stack string) bool) (*Supervisor, *observer.ObservedLogs) {
	core, logs := observer.New(zap.ErrorLevel)
	cfg := &config.Config{}
	cfg.Limits.ResidentSessions = 1
	s := &Supervisor{}
	s.Start(Options{
		Gate:   upkeep.NewGate(0, nil, nil),
		Open:   faultyContext{t.Context(), fails},
		Config: cfg,
		Node:   port.Single(nil, nil),
		Store:  store.New(emptyJournal{}),
		Agent:  agent.New(agent.Options{}),
		Clock:  clock.System{},
		Log:    zap.New(core),
	})
	t.Cleanup(func() {
		time.Sleep(time.Hour) // The bubble's timers run out.
		if n := s.Resident(); n != 0 {
			t.Errorf("%d sessions are still in memory", n)
		}
		s.Shutdown()
	})
	return s, logs
}

func read(ctx context.Context, s *Supervisor, id string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	_, err := s.Deliver(ctx, op.Envelope{Session: id, Request: op.Read{}}, false)
	return err
}

func TestAShardsFailureLosesNoRequest(t *testing.T) {
	for _, place := range []string{"(*shard).route(", "(*shard).evict("} {
		t.Run(place, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var visits atomic.Int64
				s, logs := startOneShard(t, func(stack string) bool {
					return strings.Contains(stack, place) && visits.Add(1)%7 == 0
				})
				var senders sync.WaitGroup
				for sender := range 8 {
					senders.Go(func() {
						for i := range 100 {
							err := read(t.Context(), s, fmt.Sprint("ses_", (sender+i)%3))
							if !errors.Is(err, session.ErrNotFound) {
								t.Errorf("got %v, want the coordinator's answer", err)
								return
							}
						}
					})
				}
				senders.Wait()
				if n := logs.FilterMessage("resuming a shard").Len(); n < 10 {
					t.Errorf("the shard failed only %d times", n)
				}
			})
		})
	}
}

func TestARequestThatAlwaysFailsItsShardIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var poisoned atomic.Bool
		s, logs := startOneShard(t, func(stack string) bool {
			return poisoned.Load() && strings.Contains(stack, "(*shard).route(")
		})
		poisoned.Store(true)
		began := time.Now()
		if err := read(t.Context(), s, "ses_1"); !errors.Is(err, errUnroutable) {
			t.Fatalf("got %v", err)
		}
		// The first failure costs no wait, and the next two 100 and 200 ms.
		if took := time.Since(began); took != 300*time.Millisecond || logs.Len() != maxRouteAttempts {
			t.Errorf("it took %v and %d failures", took, logs.Len())
		}
		poisoned.Store(false)
		if err := read(t.Context(), s, "ses_1"); !errors.Is(err, session.ErrNotFound) {
			t.Fatalf("got %v", err)
		}
	})
}

// stalledJournal holds every coordinator up while it loads its session.
type stalledJournal struct {
	emptyJournal
	release chan struct{}
}

func (j stalledJournal) Head(string) (persistence.Head, error) {
	<-j.release
	return persistence.Head{}, nil
}

func TestRequestsInFlightAreBoundedAndInterruptsGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := startOneShard(t, func(string) bool { return false })
		journal := stalledJournal{release: make(chan struct{})}
		s.Store = store.New(journal)
		s.inFlight.Add(maxInFlight - 1)
		answers := make(chan error, 2)
		go func() { answers <- read(t.Context(), s, "ses_1") }()
		synctest.Wait()
		if err := read(t.Context(), s, "ses_2"); !errors.Is(err, session.ErrLimit) {
			t.Errorf("one request too many got %v", err)
		}
		go func() {
			_, err := s.Deliver(t.Context(), op.Envelope{Session: "ses_2", Request: op.Interrupt{}}, false)
			answers <- err
		}()
		synctest.Wait()
		close(journal.release)
		for range 2 {
			if err := <-answers; !errors.Is(err, session.ErrNotFound) {
				t.Errorf("got %v, want the coordinator's answer", err)
			}
		}
		if n := s.Requests(); n != maxInFlight-1 {
			t.Errorf("%d requests are counted after the answers", n)
		}
	})
}

// brokenJournal makes every coordinator fail while it loads its session.
type brokenJournal struct {
	emptyJournal
	fail func()
}

func (j brokenJournal) Head(string) (persistence.Head, error) {
	j.fail()
	return persistence.Head{}, nil
}

func TestRequestsDoNotPileUpAtASessionThatKeepsFailing(t *testing.T) {
	for name, fail := range map[string]func(){"panic": func() { panic("boom") }, "goroutine exit": runtime.Goexit} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, _ := startOneShard(t, func(string) bool { return false })
				s.Store = store.New(brokenJournal{fail: fail})
				var senders sync.WaitGroup
				for range 100 {
					senders.Go(func() {
						began := time.Now()
						err := read(t.Context(), s, "ses_1")
						if took := time.Since(began); !errors.Is(err, errRestarted) || took > 2*restartBackoff.Max {
							t.Errorf("got %v after %v", err, took)
						}
					})
					time.Sleep(300 * time.Millisecond)
				}
				senders.Wait()
			})
		})
	}
}
