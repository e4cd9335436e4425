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

// fact is one of the protocol's events: heard live, read from a log, or made from a history.
type fact struct {
	kind, session string
	// message names the step or the compaction that the fact is about.
	message string
	at      session.Millis
	// next is one more than the fact's place in its session's log, or 0 if it has none.
	next uint64
	// replayed says that the fact was not heard live, so that no deltas follow it.
	replayed bool
	// data is of the type that decoders gives for kind, or else a [flaw].
	data any
}

// flaw stands for an event that could not be read.
type flaw struct{ error }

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

// as decodes as much as it can.
func as[T any](text []byte) (any, error) {
	var data T
	err := json.Unmarshal(text, &data)
	return data, err
}

// decode returns false for a type of event that no turn needs.
func decode(frame []byte) (fact, bool) {
	var e protocol.Event
	err := json.Unmarshal(frame, &e)
	if e.Type == "" {
		return fact{data: flaw{fmt.Errorf("skipped an event: %w", cmp.Or(err, errors.New("it has no type")))}}, true
	}
	decoder := decoders[e.Type]
	if decoder == nil {
		return fact{kind: e.Type}, false
	}
	var ref protocol.StepRef
	_ = json.Unmarshal(e.Data, &ref) // The decoder reports what is wrong.
	data, dataErr := decoder(e.Data)
	f := fact{kind: e.Type, session: ref.SessionID, message: ref.AssistantMessageID, at: e.Created, data: data}
	if e.Durable != nil && err == nil {
		f.next = e.Durable.Seq + 1
	}
	switch d := data.(type) {
	case protocol.FormCreatedData:
		f.session = d.Form.SessionID
	case protocol.CompactionData:
		f.message = cmp.Or(d.InputID, "msg_"+strings.TrimPrefix(e.ID, "evt_"))
	case protocol.ExecutionData: // Its type and its session are enough to end a turn.
		err, dataErr = nil, nil
	}
	if err = cmp.Or(err, dataErr); err == nil && f.session == "" {
		err = errors.New("it names no session")
	}
	if err != nil {
		f.data = flaw{fmt.Errorf("skipped the event %s: %w", e.Type, err)}
	}
	return f, true
}

// failure returns nil for nil.
func failure(f *protocol.Failure) error {
	if f == nil {
		return nil
	}
	return &session.Failure{Type: f.Type, Message: f.Message, Status: f.Status, Body: f.Response.Body, RetryAfterMs: f.RetryAfterMs}
}

// subagentOf returns the session that a call's metadata names, if any.
func subagentOf(metadata json.RawMessage) string {
	var ref protocol.SessionRef
	_ = json.Unmarshal(metadata, &ref) // Each tool has metadata of its own.
	return ref.SessionID
}
