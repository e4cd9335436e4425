// Package codec turns events into journal records and back.
//
// A record is the event's type, its time and its JSON, with a space between
// them. Decode returns what Encode was given, and refuses a record that it does
// not understand: no event is ever skipped.
package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/troupe/troupe/actors/session"
)

type kind struct {
	zero   session.Data
	decode func([]byte) (session.Data, error)
}

func kindOf[T session.Data]() kind {
	var zero T
	return kind{zero, func(text []byte) (session.Data, error) {
		var data T
		err := json.Unmarshal(text, &data)
		return data, err
	}}
}

var kinds = []kind{
	kindOf[session.Created](),
	kindOf[session.Changed](),
	kindOf[session.DeleteRequested](),
	kindOf[session.Deleted](),
	kindOf[session.Admitted](),
	kindOf[session.ExecutionRequested](),
	kindOf[session.DeliveryChanged](),
	kindOf[session.Dropped](),
	kindOf[session.Delivered](),
	kindOf[session.ExecutionStarted](),
	kindOf[session.ExecutionEnded](),
	kindOf[session.StepStarted](),
	kindOf[session.PartStarted](),
	kindOf[session.Delta](),
	kindOf[session.Output](),
	kindOf[session.PartEnded](),
	kindOf[session.ToolCalled](),
	kindOf[session.StepStreamed](),
	kindOf[session.RetryScheduled](),
	kindOf[session.ToolHooked](),
	kindOf[session.ToolStarted](),
	kindOf[session.ToolSettled](),
	kindOf[session.StepEnded](),
	kindOf[session.Asked](),
	kindOf[session.Answered](),
	kindOf[session.JobStarted](),
	kindOf[session.JobEnded](),
	kindOf[session.CancelRequested](),
	kindOf[session.Cancelled](),
	kindOf[session.Suspended](),
	kindOf[session.Recovered](),
	kindOf[session.Held](),
	kindOf[session.Resumed](),
	kindOf[session.Copied](),
	kindOf[session.Seeded](),
	kindOf[session.Titled](),
	kindOf[session.Switched](),
	kindOf[session.Instructed](),
	kindOf[session.Viewed](),
	kindOf[session.Snapshotted](),
	kindOf[session.CompactionStarted](),
	kindOf[session.CompactionEnded](),
	kindOf[session.Delegated](),
	kindOf[session.DelegationEnded](),
	kindOf[session.RevertBegan](),
	kindOf[session.RevertEnded](),
	kindOf[session.RevertCommitted](),
	kindOf[session.Registered](),
	kindOf[session.TitleSynced](),
	kindOf[session.Detached](),
	kindOf[session.BudgetSet](),
	kindOf[session.Metered](),
	kindOf[session.Wasted](),
	kindOf[session.Charged](),
	kindOf[session.ChildCharged](),
	kindOf[session.Billed](),
	kindOf[session.Paused](),
	kindOf[session.Unpaused](),
	kindOf[session.Queued](),
	kindOf[session.Seated](),
	kindOf[session.FellBack](),
	kindOf[session.CommandStarted](),
	kindOf[session.CommandEnded](),
	kindOf[session.TreeUsed](),
	kindOf[session.Noted](),
	kindOf[session.Withheld](),
}

var kindByType = func() map[string]kind {
	byType := make(map[string]kind, len(kinds))
	for _, k := range kinds {
		byType[k.zero.EventType()] = k
	}
	return byType
}()

// Types returns the zero value of every event type.
func Types() []session.Data {
	types := make([]session.Data, len(kinds))
	for i, k := range kinds {
		types[i] = k.zero
	}
	return types
}

// Encode returns the record of e. Its session and sequence number are not in
// it: the journal's key has those.
func Encode(e session.Event) ([]byte, error) {
	record := append(make([]byte, 0, 256), e.Data.EventType()...)
	record = strconv.AppendInt(append(record, ' '), int64(e.Time), 10)
	buf := bytes.NewBuffer(append(record, ' '))
	enc := json.NewEncoder(buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(e.Data); err != nil {
		return nil, fmt.Errorf("encode %s: %w", e.Data.EventType(), err)
	}
	return buf.Bytes()[:buf.Len()-1], nil // without the encoder's newline
}

// Decode returns the time and the data of a record. It keeps no part of record.
func Decode(record []byte) (session.Event, error) {
	eventType, rest, _ := bytes.Cut(record, []byte{' '})
	stamp, text, _ := bytes.Cut(rest, []byte{' '})
	millis, err := strconv.ParseInt(string(stamp), 10, 64)
	if err != nil {
		return session.Event{}, fmt.Errorf("record %.40q has no time", record)
	}
	data, err := DecodeData(string(eventType), text)
	return session.Event{Time: session.Millis(millis), Data: data}, err
}

// DecodeData returns the event data of the given type from its JSON.
func DecodeData(eventType string, text []byte) (session.Data, error) {
	k, ok := kindByType[eventType]
	if !ok {
		return nil, fmt.Errorf("unknown event type %.40q", eventType)
	}
	data, err := k.decode(text)
	if err != nil {
		return nil, fmt.Errorf("decode %s: %w", eventType, err)
	}
	return data, nil
}

// Marshal is [json.Marshal] that respells nothing in a client's metadata, so
// that a listing, a state cache or a request between nodes holds the same bytes as the events.
func Marshal(v any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(text.Bytes()), err
}

// Is reports whether a record holds an event of data's type, without decoding it.
func Is(record []byte, data session.Data) bool {
	eventType, _, _ := bytes.Cut(record, []byte{' '})
	return string(eventType) == data.EventType()
}
