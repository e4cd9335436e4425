package demo

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
)

// journal is all of one session's events.
type journal []client.LogEntry

// finalJournal waits until a session is not busy, and returns its journal.
func (d *demo) finalJournal(ctx context.Context, id string) (journal, error) {
	if err := d.host.Wait(ctx, id); err != nil {
		return nil, err
	}
	var j journal
	for entry, err := range d.host.Log(ctx, id, 0, false) {
		if err != nil {
			return nil, err
		}
		j = append(j, entry)
	}
	return j, nil
}

// eventsOf returns the events of one type.
func eventsOf[T session.Data](j journal) []T {
	var events []T
	for _, entry := range j {
		var data T
		if entry.Type == data.EventType() && json.Unmarshal(entry.Data, &data) == nil {
			events = append(events, data)
		}
	}
	return events
}

// ended reports whether the session's executions had exactly these outcomes.
func (j journal) ended(outcomes ...session.Outcome) bool {
	ends := eventsOf[session.ExecutionEnded](j)
	return slices.EqualFunc(ends, outcomes, func(e session.ExecutionEnded, o session.Outcome) bool {
		return e.Outcome == o
	})
}

// said reports whether the model's finished texts are exactly these. A part that a
// crash cut short ends with no text.
func (j journal) said(texts ...string) bool {
	parts := slices.DeleteFunc(eventsOf[session.PartEnded](j), func(p session.PartEnded) bool { return p.Text == "" })
	return slices.EqualFunc(parts, texts, func(p session.PartEnded, text string) bool { return p.Text == text })
}
