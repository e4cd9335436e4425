package feed

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/port"
)

func TestADraftSendsOneNoticeUntilItsPartsAreRead(t *testing.T) {
	notices := 0
	d := NewDraft(lifecycle.Ticket{}, func() { notices++ })
	write := func(want int) {
		t.Helper()
		d.Write(model.Delta{Kind: session.TextPart, Text: "a"})
		if notices != want {
			t.Fatalf("got %d notices, want %d", notices, want)
		}
	}
	write(1)
	write(1)
	d.Text()
	write(1)
	d.Parts()
	write(2)
}

func TestADraftsDeltasComeBetweenThePartsStartAndEnd(t *testing.T) {
	var hub Hub
	var got []string
	hub.Listen("ses_x", Listener{Events: func(events []session.Event, _ bool) {
		for _, e := range events {
			switch data := e.Data.(type) {
			case session.PartStarted:
				got = append(got, fmt.Sprint(e.Seq, ":start"))
			case session.Delta:
				got = append(got, fmt.Sprint(e.Seq, ":", data.Text, "@", data.Offset))
			case session.PartEnded:
				got = append(got, fmt.Sprint(e.Seq, ":end"))
			}
		}
	}})
	p := Publisher{Broadcast: port.Single(nil, hub.Publish).Broadcast, Now: time.Now}
	d := NewDraft(lifecycle.Ticket{Message: textPart.Message}, func() {})
	state := &lifecycle.State{Info: session.Info{ID: "ses_x"}, Next: 5}
	write := func(text string) { d.Write(model.Delta{Kind: session.TextPart, Text: text}) }
	commit := func(all ...session.Data) {
		var events []session.Event
		for _, data := range all {
			events = append(events, session.Event{Session: "ses_x", Seq: state.Next, Data: data})
			state.Next++
		}
		p.Committed(events, true, d)
	}

	write("a")
	p.Deltas(state, d) // The part has not started.
	commit(session.PartStarted{PartRef: textPart})
	write("b")
	p.Deltas(state, d)
	p.Deltas(state, d) // Nothing is new.
	write("c")
	second := session.PartRef{Message: textPart.Message, Kind: session.TextPart, Ordinal: 1}
	commit(
		session.PartEnded{PartRef: textPart, Text: "abc"},
		session.PartStarted{PartRef: second},
		session.PartEnded{PartRef: second, Text: "d"})
	p.Deltas(state, d)

	const want = "5:start 5:ab@0 5:c@2 6:end 7:start 7:d@0 8:end"
	if strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
