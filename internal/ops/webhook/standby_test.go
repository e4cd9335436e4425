package webhook

import (
	"context"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// keepsNotice reports whether s makes a notice for the end of a new session's turn.
func (w *world) keepsNotice(s *Standby, id string) bool {
	must(w.t, s.Announce(w.journal, &session.Info{ID: id}, []session.Event{{Data: session.ExecutionEnded{}}}))
	head, err := w.journal.Head(streamPrefix + id)
	must(w.t, err)
	return head.Next > 0
}

func TestAHostWithoutAReceiverKeepsNoticesOnlyAfterARecentSender(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var node Standby
		go node.Follow(ctx, w.journal)
		if w.keepsNotice(&node, "ses_never") {
			t.Error("a journal that has had no sender got a notice")
		}
		w.run(2 * standbyPoll)
		if !w.keepsNotice(&node, "ses_node") {
			t.Error("a node has not learnt of another's sender")
		}
	})
	for age, want := range map[time.Duration]bool{maxAge: true, markerLife + time.Second: false} {
		inWorld(t, func(t *testing.T, w *world) {
			_, err := mark(w.journal, time.Now().Add(-age))
			must(t, err)
			if got := w.keepsNotice(&Standby{}, "ses_a"); got != want {
				t.Errorf("%v after the last sender, a notice is kept: %t", age, got)
			}
		})
	}
}

func TestMarkersDoNotPileUp(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for i := range time.Duration(100) {
			_, err := mark(w.journal, time.Now().Add(i*markerInterval/4))
			must(t, err)
		}
		markers := 0
		must(t, w.journal.List(persistence.ListQuery{Scope: markerList}, func(persistence.Position, []byte) bool {
			markers++
			return true
		}))
		if want := int(markerLife/markerInterval) + 1; markers != want {
			t.Errorf("there are %d markers, want %d", markers, want)
		}
	})
}
