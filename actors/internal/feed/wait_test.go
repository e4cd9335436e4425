package feed

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
)

func TestWaitReadsAgainAfterAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hub Hub
		busy := &lifecycle.State{Next: 5, Exec: &lifecycle.Execution{}}
		states := []*lifecycle.State{busy, busy, {Next: 9}}
		read := func() (*lifecycle.State, error) {
			state := states[0]
			states = states[1:]
			if state == busy {
				hub.publishGap("", "ses_1")
			}
			return state, nil
		}
		if err := hub.WaitForTurn(t.Context(), nil, "ses_1", read); err != nil || len(states) > 0 {
			t.Fatalf("got %v, with %d states unread", err, len(states))
		}
	})
}

func TestALogWhoseDeletionIsNotAnnouncedEndsWithTheHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closing := make(chan struct{})
		close(closing)
		err := logChanges{}.yieldDeleted(context.Background(), closing, func(session.Event, error) bool { return true })
		if !errors.Is(err, op.ErrClosing) {
			t.Fatalf("got %v", err)
		}
	})
}
