package actors

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// endsAt is a journal that knows only where a session ends.
type endsAt struct {
	store.Journal
	next *uint64
}

func (j endsAt) Head(string) (persistence.Head, error) { return persistence.Head{Next: *j.next}, nil }

// The script's words are what reaches a node: the start and the end of the part
// "abcd", a delta with one of its letters, and a subscriber.
func TestAMirrorsDeltasAddUpToTheText(t *testing.T) {
	for script, want := range map[string]string{
		"listen start a b c d end": "a b c d",
		"listen start a c d end":   "a bcd",
		"listen start a end b":     "a bcd",
		"listen start end a":       "abcd",
		"start a listen b c end d": "b c d",
	} {
		var next uint64
		h := &Host{store: store.New(endsAt{next: &next}), clock: clock.System{}, log: zap.NewNop()}
		m, ref := &mirror{host: h}, session.PartRef{Message: "msg_1", Kind: session.TextPart}
		commit := func(data session.Data) {
			record, err := codec.Encode(session.Event{Data: data})
			must(t, err)
			next++
			m.Committed(port.Change{Commit: persistence.Commit{Stream: "ses_x", Seq: next - 1, Records: [][]byte{record}}})
		}
		var got []string
		for word := range strings.FieldsSeq(script) {
			switch word {
			case "listen":
				h.Watch("", func(events []session.Event) {
					for _, e := range events {
						if delta, ok := e.Data.(session.Delta); ok {
							got = append(got, delta.Text)
						}
					}
				})
			case "start":
				commit(session.PartStarted{PartRef: ref})
			case "end":
				commit(session.PartEnded{PartRef: ref, Text: "abcd"})
			default:
				delta := session.Delta{PartRef: ref, Text: word, Offset: strings.Index("abcd", word)}
				m.Deltas([]session.Event{{Session: "ses_x", Data: delta}})
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %s", script, got, want)
		}
	}
}

// toMirror is a broadcast that gives deltas to another node's mirror.
type toMirror struct {
	port.Broadcast
	other *mirror
}

func (b toMirror) Deltas(events []session.Event) { b.other.Deltas(events) }

func TestASummarysDeltasReachOtherNodes(t *testing.T) {
	next := uint64(3) // Other commits have followed the compaction's start.
	other := &mirror{host: &Host{store: store.New(endsAt{next: &next}), clock: clock.System{}, log: zap.NewNop()}}
	var got []string
	other.host.Watch("", func(events []session.Event) {
		for _, delta := range only[session.Delta](events) {
			got = append(got, delta.Text)
		}
	})
	record, err := codec.Encode(session.Event{Data: session.CompactionStarted{Message: "msg_1"}})
	must(t, err)
	other.Committed(port.Change{Commit: persistence.Commit{Stream: "ses_x", Records: [][]byte{record}}})

	owner := &Host{cluster: port.Node{Broadcast: toMirror{other: other}}, clock: clock.System{}}
	show := scene{host: owner, owner: store.Owner{Session: "ses_x"}, state: &lifecycle.State{Next: 1}}.summaryPublisher("msg_1")
	show("the ")
	show("gist")
	equal(t, got, []string{"the ", "gist"})
}

// noBlobs is the journal of a node that cannot reach the log.
type noBlobs struct{ store.Journal }

func (noBlobs) Blob(string, string) ([]byte, error) { return nil, session.ErrUnavailable }

func TestAnEventThatANodeCannotReadIsNotSkippedSilently(t *testing.T) {
	h := &Host{store: store.New(noBlobs{}), clock: clock.System{}, log: zap.NewNop(), life: t.Context()}
	own, other, gaps := h.Subscribe("ses_x"), h.Subscribe("ses_y"), 0
	streams{h}.OnGap(func() { gaps++ })
	small, err := codec.Encode(session.Event{Data: session.Viewed{}})
	must(t, err)
	m := &mirror{host: h}
	m.Committed(port.Change{Commit: persistence.Commit{Stream: "ses_x", Records: [][]byte{[]byte("@large"), small}}})
	m.Committed(port.Change{Commit: persistence.Commit{Stream: "ses_y", Records: [][]byte{small}}})

	if e, err := own.Next(t.Context()); !errors.Is(err, session.ErrLimit) {
		t.Errorf("the subscriber got %+v and %v", e, err)
	}
	must(t, errOf(other.Next(t.Context())))
	equal(t, gaps, 1)
}
