package feed

import (
	"errors"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

var textPart = session.PartRef{Message: "msg_1", Kind: session.TextPart}

// fakeJournal knows only where a session ends, and can fetch no blob.
type fakeJournal struct {
	port.Journal
	next uint64
}

func (j *fakeJournal) Head(string) (persistence.Head, error) {
	return persistence.Head{Next: j.next}, nil
}

func (*fakeJournal) Blob(string, string) ([]byte, error) { return nil, session.ErrUnavailable }

// node is a node of a cluster that does not own the session ses_x.
type node struct {
	Mirror
	t       *testing.T
	journal fakeJournal
}

func newNode(t *testing.T) *node {
	n := &node{t: t}
	n.Mirror = Mirror{Hub: &Hub{}, Store: store.New(&n.journal), Now: time.Now, Log: zap.NewNop()}
	return n
}

func (n *node) commit(data session.Data) {
	n.commitRecords("ses_x", encode(n.t, data))
}

func (n *node) commitRecords(id string, records ...[]byte) {
	commit := persistence.Commit{Stream: id, Seq: n.journal.next, Records: records}
	n.journal.next += uint64(len(records))
	n.Committed(port.Change{Commit: commit})
}

func encode(t *testing.T, data session.Data) []byte {
	t.Helper()
	record, err := codec.Encode(session.Event{Data: data})
	if err != nil {
		t.Fatal(err)
	}
	return record
}

// collectDeltas appends the text of each delta that the hub publishes to texts.
func collectDeltas(h *Hub, texts *[]string) {
	h.Listen(AllSessions, Listener{Events: func(events []session.Event, _ bool) {
		for _, e := range events {
			if delta, ok := e.Data.(session.Delta); ok {
				*texts = append(*texts, delta.Text)
			}
		}
	}})
}

// A script's words are what reaches a node: the start and the end of the part "abcd", a retry of
// its step, a delta from the first attempt with one of its letters, and a listener.
func TestAMirrorsDeltasAddUpToTheText(t *testing.T) {
	for script, want := range map[string]string{
		"listen start a b c d end":       "a b c d",
		"listen start a c d end":         "a bcd",
		"listen start a a end":           "a bcd",
		"listen start a end b":           "a bcd",
		"listen start end a":             "abcd",
		"start a listen b c end d":       "b c d",
		"listen start retry start a end": "abcd",
	} {
		n := newNode(t)
		var got []string
		for word := range strings.FieldsSeq(script) {
			switch word {
			case "listen":
				collectDeltas(n.Hub, &got)
			case "start":
				n.commit(session.PartStarted{PartRef: textPart})
			case "retry":
				n.commit(session.RetryScheduled{Message: textPart.Message})
			case "end":
				n.commit(session.PartEnded{PartRef: textPart, Text: "abcd"})
			default:
				delta := session.Delta{PartRef: textPart, Text: word, Offset: strings.Index("abcd", word)}
				n.Deltas([]session.Event{{Session: "ses_x", Data: delta}})
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %s", script, got, want)
		}
	}
}

// toMirror is a cluster's broadcast: it carries deltas, and leaves commits to the log.
type toMirror struct{ *Mirror }

func (toMirror) Committed([]session.Event, bool) {}

func TestASummarysDeltasReachOtherNodes(t *testing.T) {
	n := newNode(t)
	var got []string
	collectDeltas(n.Hub, &got)
	n.commit(session.CompactionStarted{Message: "msg_1"})
	n.commit(session.Viewed{})

	owner := Publisher{Broadcast: toMirror{&n.Mirror}, Now: time.Now}
	publish := owner.Summary(&lifecycle.State{Info: session.Info{ID: "ses_x"}, Next: 1}, "msg_1")
	publish("the ")
	publish("gist")
	if strings.Join(got, "|") != "the |gist" {
		t.Errorf("got %q", got)
	}
}

func TestAnEventThatANodeCannotReadIsNotSkippedSilently(t *testing.T) {
	n := newNode(t)
	own := n.Hub.Subscribe(nil, "ses_x", nil)
	other := n.Hub.Subscribe(nil, "ses_y", nil)
	gaps := 0
	n.Hub.Listen(AllSessions, Listener{Gap: func(string) { gaps++ }})
	small := encode(t, session.Viewed{})
	n.commitRecords("ses_x", []byte("@large"), small)
	n.commitRecords("ses_y", small)

	if e, err := own.Next(t.Context()); !errors.Is(err, session.ErrLimit) {
		t.Errorf("the subscriber got %+v and %v", e, err)
	}
	if _, err := other.Next(t.Context()); err != nil {
		t.Errorf("another session's subscriber got %v", err)
	}
	if gaps != 1 {
		t.Errorf("got %d gaps, want 1", gaps)
	}
}
