package feed

import (
	"errors"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func TestASlowSubscriberGetsAnErrorWhereItsGapBegins(t *testing.T) {
	var hub Hub
	closing := make(chan struct{})
	close(closing) // Next must not wait.
	s := hub.Subscribe(closing, "ses_x", nil)
	publish := func(seq uint64) { hub.Publish([]session.Event{{Session: "ses_x", Seq: seq}}, true) }
	for seq := range uint64(MaxBacklog + 1) {
		publish(seq)
	}
	for seq := range uint64(MaxBacklog) {
		if e, err := s.Next(t.Context()); err != nil || e.Seq != seq {
			t.Fatalf("got event %d and %v, want event %d", e.Seq, err, seq)
		}
	}
	publish(MaxBacklog + 1) // There is room again, but this comes after the gap.
	if e, err := s.Next(t.Context()); !errors.Is(err, session.ErrLimit) {
		t.Errorf("got event %d and %v", e.Seq, err)
	}

	s.Close()
	if hub.hasListeners("", "ses_x") {
		t.Error("a closed subscription still listens")
	}
}
