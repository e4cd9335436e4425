package upkeep

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/persistence"
)

// steps notes which steps of removals have run, and fails those that it is told to.
type steps struct {
	mu      sync.Mutex
	ran     []string
	failing string
}

func (s *steps) named(name string) UserStep {
	return func(_ context.Context, user string) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.ran = append(s.ran, name+" "+user)
		if s.failing == name+" "+user {
			return errors.New("the step has failed")
		}
		return nil
	}
}

// expect checks the steps that have run by the time that all are at rest, and forgets them.
func (s *steps) expect(t *testing.T, failing string, want ...string) {
	t.Helper()
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := slices.Compact(slices.Sorted(slices.Values(s.ran))); !slices.Equal(got, want) {
		t.Errorf("the steps %q have run, want %q", got, want)
	}
	s.ran, s.failing = nil, failing
}

func TestARemovalIsFinishedThroughFailuresAndARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(_ users.User, err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		journal, err := persistence.Open("data", persistence.Options{FS: vfs.NewMem()})
		must(users.User{}, err)
		defer journal.Close()
		node := port.Single(journal, nil)
		s := &steps{failing: "pause ann"}
		start := func() (_ Removals, stop func()) {
			r := Removals{
				Users:  users.New(users.Options{Records: record.NewStore(node.Journal)}),
				Stop:   []UserStep{s.named("pause"), s.named("stop")},
				Erase:  []UserStep{s.named("erase")},
				Leader: node.Leader,
				Clock:  clock.System{},
				Log:    zap.NewNop(),
			}
			ctx, cancel := context.WithCancel(t.Context())
			go r.Run(ctx)
			return r, func() {
				cancel()
				synctest.Wait()
			}
		}

		r, stop := start()
		for _, name := range []string{"ann", "bob", "kept"} {
			must(r.Users.Add(t.Context(), users.User{Name: name}))
		}
		must(r.Users.Remove(t.Context(), "ann", true))
		s.expect(t, "pause ann", "pause ann", "stop ann") // Nothing is erased while work may run.
		must(r.Users.Remove(t.Context(), "bob", false))
		s.expect(t, "pause ann", "pause bob", "stop bob") // One that is stuck delays no other.
		time.Sleep(lateRequests)
		s.expect(t, "", "pause ann", "pause bob", "stop ann", "stop bob")
		stop()

		r, stop = start()
		defer stop()
		s.expect(t, "", "erase ann", "pause ann", "stop ann")
		ann, err := r.Await(t.Context(), "ann")
		if err != nil || !ann.Removed.Erased {
			t.Errorf("the removal has come to %+v: %v", ann.Removed, err)
		}
	})
}
