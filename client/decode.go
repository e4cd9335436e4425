package client

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

// serverEvent is one of the protocol's events: received live, read from Troupe's log,
// or rebuilt from OpenCode's history.
type serverEvent struct {
	kind    string
	session string
	// message is the id of the step or the compaction that the event is about.
	message string
	at      session.Millis
	// next is the event's sequence number plus one, or 0 if it has none.
	next uint64
	// replayed is true if the event was not received live, so no deltas follow it.
	replayed bool
	// data has the type that decoders gives for kind, or else is [malformed].
	data any
}

// isLiveBefore reports whether e came from the live stream, and happened before t.
func (e serverEvent) isLiveBefore(t session.Millis) bool {
	return !e.replayed && e.at > 0 && e.at < t
}

// malformed is the data of an event that could not be decoded.
type malformed struct{ error }

var decoders = map[string]func([]byte) (any, error){
	protocol.EventCreated:              as[protocol.CreatedData],
	protocol.EventDeleted:              as[protocol.SessionRef],
	protocol.EventEnqueued:             as[protocol.InboxData],
	protocol.EventDelivered:            as[protocol.InboxData],
	protocol.EventItemCancelled:        as[protocol.InboxData],
	protocol.EventExecutionSucceeded:   as[protocol.ExecutionData],
	protocol.EventExecutionFailed:      as[protocol.ExecutionData],
	protocol.EventExecutionInterrupted: as[protocol.ExecutionData],
	protocol.EventStepStarted:          as[protocol.StepStartedData],
	protocol.EventStepStreamed:         as[protocol.StepRef],
	protocol.EventStepEnded:            as[protocol.StepEndedData],
	protocol.EventStepFailed:           as[protocol.StepEndedData],
	protocol.EventRetry:                as[protocol.RetryData],
	protocol.EventTextStarted:          as[protocol.PartData],
	protocol.EventTextDelta:            as[protocol.DeltaData],
	protocol.EventTextEnded:            as[protocol.PartData],
	protocol.EventReasoningStarted:     as[protocol.PartData],
	protocol.EventReasoningDelta:       as[protocol.DeltaData],
	protocol.EventReasoningEnded:       as[protocol.PartData],
	protocol.EventToolInputStarted:     as[protocol.ToolStartedData],
	protocol.EventToolCalled:           as[protocol.ToolData],
	protocol.EventToolProgress:         as[protocol.ToolProgressData],
	protocol.EventToolSuccess:          as[protocol.ToolData],
	protocol.EventToolFailed:           as[protocol.ToolData],
	protocol.EventCompactionStarted:    as[protocol.CompactionData],
	protocol.EventCompactionEnded:      as[protocol.CompactionData],
	protocol.EventCompactionFailed:     as[protocol.CompactionData],
	protocol.EventPermissionAsked:      as[protocol.Permission],
	protocol.EventPermissionReplied:    as[protocol.PermissionRepliedData],
	protocol.EventFormCreated:          as[protocol.FormCreatedData],
	protocol.EventFormReplied:          as[protocol.FormSettledData],
	protocol.EventFormCancelled:        as[protocol.FormSettledData],
}

// as decodes a T. After an error, it still returns the fields that it could decode.
func as[T any](text []byte) (any, error) {
	var data T
	err := json.Unmarshal(text, &data)
	return data, err
}

// decode returns false for a type of event that no turn needs.
func decode(frame []byte) (serverEvent, bool) {
	var raw protocol.Event
	err := json.Unmarshal(frame, &raw)
	if raw.Type == "" {
		if err == nil {
			err = errors.New("it has no type")
		}
		return serverEvent{data: malformed{fmt.Errorf("skipped an event: %w", err)}}, true
	}
	decoder := decoders[raw.Type]
	if decoder == nil {
		return serverEvent{kind: raw.Type}, false
	}
	var ref protocol.StepRef
	_ = json.Unmarshal(raw.Data, &ref) // The decoder reports what is wrong.
	data, dataErr := decoder(raw.Data)
	e := serverEvent{
		kind:    raw.Type,
		session: ref.SessionID,
		message: ref.AssistantMessageID,
		at:      raw.Created,
		data:    data,
	}
	if err == nil {
		if raw.Durable != nil {
			e.next = raw.Durable.Seq + 1
		}
		err = dataErr
	}
	switch d := data.(type) {
	case protocol.FormCreatedData:
		e.session = d.Form.SessionID
	case protocol.CompactionData:
		e.message = cmp.Or(d.InputID, "msg_"+strings.TrimPrefix(raw.ID, "evt_"))
	case protocol.ExecutionData:
		err = nil // Its type and its session are enough to end a turn.
	}
	if err == nil && e.session == "" {
		err = errors.New("it names no session")
	}
	if err != nil {
		e.data = malformed{fmt.Errorf("skipped the event %s: %w", raw.Type, err)}
	}
	return e, true
}

// failure converts the protocol's failure to an error. It returns nil for nil.
func failure(f *protocol.Failure) error {
	if f == nil {
		return nil
	}
	return f.ToSession()
}

// failureOrUnknown is like failure, but never returns nil.
func failureOrUnknown(f *protocol.Failure) error {
	if f == nil {
		return errNoCause
	}
	return failure(f)
}

// subagentOf returns the session that a call's metadata names, if any.
func subagentOf(metadata json.RawMessage) string {
	var ref protocol.SessionRef
	_ = json.Unmarshal(metadata, &ref) // Each tool has metadata of its own.
	return ref.SessionID
}
