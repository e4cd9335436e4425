package fair

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

// claimOf reads a key such as "ax1": a user, a group and an order.
func claimOf(key string) Claim { return Claim{User: key[:1], Group: key[1:2], Order: int64(key[2])} }

func TestTheOrderOfTurns(t *testing.T) {
	// +key adds a claim, -key removes one, and a bare key must have the next turn.
	for name, script := range map[string]string{
		"users come before their groups":      "+ax1 +ay1 +az1 +bx1 +bx2 ax1 bx1 ay1 bx2 az1",
		"the user who holds the fewest":       "+ax1 +ax2 +ax3 ax1 ax2 +bx1 +bx2 bx1 -bx1 bx2 ax3",
		"the group that holds the fewest":     "+ax1 +ax2 +ax3 ax1 ax2 +ay1 +ay2 ay1 -ay1 ay2 ax3",
		"a newcomer waits for one turn only":  "+ax1 +ax2 ax1 +bx1 -ax1 bx1 -bx1 ax2",
		"newcomers do not starve who waits":   "+ax1 +ax2 ax1 +bx1 -ax1 bx1 +cx1 -bx1 ax2",
		"a group goes by order":               "+ax3 +ax1 +ax2b +ax2a ax1 ax2b ax2a ax3",
		"a claim that has left takes no turn": "+ax1 +ax2 +bx1 -ax1 -bx1 -bx1 ax2",
	} {
		t.Run(name, func(t *testing.T) {
			var q Queue[string]
			for word := range strings.FieldsSeq(script) {
				switch word[0] {
				case '+':
					q.Add(word[1:], claimOf(word[1:]))
				case '-':
					q.Remove(word[1:])
				default:
					if got := q.Next(); got != word {
						t.Fatalf("the turn went to %s, want %s", got, word)
					}
				}
			}
			for key := range q.entries {
				q.Remove(key)
			}
			if q.Held() != 0 || q.Waiting() != 0 || len(q.all.members) != 0 {
				t.Errorf("an empty queue has %+v", q.all)
			}
		})
	}
}

func TestASpareIsForAUserWhoHoldsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Semaphore{Size: 2, Spare: 1}
		var served []string
		releases := map[string]func(){}
		for _, user := range []string{"flood", "flood", "flood", "b", "b", "c"} {
			go func() {
				if release, err := s.Acquire(t.Context(), user); err == nil {
					served = append(served, user)
					releases[user] = release
				}
			}()
			synctest.Wait()
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := s.Acquire(ended, "gone"); !errors.Is(err, context.Canceled) {
			t.Errorf("a wait that was given up: %v", err)
		}
		releases["flood"]()
		synctest.Wait()
		if want := []string{"flood", "flood", "b", "c"}; !slices.Equal(served, want) {
			t.Errorf("served %q, want %q", served, want)
		}
	})
}

func TestANamedUserHoldsNoMoreThanTheirShare(t *testing.T) {
	for user, want := range map[string]int{"": 3, "flood": 2} {
		synctest.Test(t, func(t *testing.T) {
			s := &Semaphore{Size: 3, Each: 2}
			for range 4 {
				go func() { _, _ = s.Acquire(t.Context(), user) }()
			}
			synctest.Wait()
			if held := s.queue.Held(); held != want {
				t.Errorf("%q holds %d places, want %d", user, held, want)
			}
		})
	}
}
