package httpapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/front/protocol"
)

// stride is how many durable protocol events one journal event may stand for. The
// last of them has seq stride*Seq, and those before it count down from there.
// Clients keep these numbers, so it can never change.
const stride = 4

// live is the version of an event that is not durable.
const live = 0

// apiEvent is an event of OpenCode's protocol, before it is encoded.
type apiEvent struct {
	kind    string
	data    any
	version int
	// unlocated events are sent without their session's directory, as OpenCode's are.
	unlocated bool
	id        string
	seq       uint64
}

func durable(kind string, data any) apiEvent { return apiEvent{kind: kind, data: data, version: 1} }

func (n apiEvent) v2() apiEvent {
	n.version = 2
	return n
}

func (n apiEvent) withoutLocation() apiEvent {
	n.unlocated = true
	return n
}

// forMessage derives the event's id from a message's id. Clients derive the id of the message
// that an event adds from the event's own.
func (n apiEvent) forMessage(message string) apiEvent {
	n.id = "evt_" + strings.TrimPrefix(message, "msg_")
	return n
}

// translate returns the protocol's events for e, with their ids and sequence numbers. There
// may be none. It needs no state, so the live feed and the log agree on every durable event.
func translate(e session.Event) []apiEvent {
	events := apiEventsOf(e)
	seq := stride * e.Seq
	for i := len(events) - 1; i >= 0; i-- {
		n := &events[i]
		if n.version == live {
			n.id = ids.New("evt_")
			continue
		}
		n.seq = seq
		seq--
		if n.id == "" {
			// Use another scope than the session's messages do: some events take their ids from those.
			n.id = ids.Derive("evt_", int64(e.Time), "event "+e.Session, n.seq)
		}
	}
	return events
}

func apiEventsOf(e session.Event) []apiEvent {
	ref := protocol.SessionRef{SessionID: e.Session}
	switch d := e.Data.(type) {
	case session.Delta:
		if d.Kind == session.SummaryPart {
			return []apiEvent{{
				kind: protocol.EventCompactionDelta,
				data: protocol.CompactionDeltaData{SessionRef: ref, Text: d.Text},
			}}
		}
		return []apiEvent{{kind: byKind(d.Kind, protocol.EventTextDelta, protocol.EventReasoningDelta), data: e.Data}}
	case session.Created:
		return []apiEvent{created(ref, d)}
	case session.Changed:
		return changed(ref, d)
	case session.Deleted:
		return []apiEvent{durable(protocol.EventDeleted, ref).v2().withoutLocation()}
	case session.Admitted, session.DeliveryChanged, session.Dropped, session.Delivered:
		return inboxEvents(ref, d)
	case session.ExecutionStarted:
		return []apiEvent{durable(protocol.EventExecutionStarted, ref).withoutLocation()}
	case session.ExecutionEnded:
		return []apiEvent{executionEnded(ref, d).forMessage(d.Message).withoutLocation()}
	case session.Paused:
		return []apiEvent{{kind: protocol.EventToast, data: pauseToast(e.Session, d)}}
	case session.Queued:
		return queuedToast(d)
	case session.Asked:
		if isForm(d.Request) {
			return []apiEvent{{kind: protocol.EventFormCreated, data: protocol.FormCreatedData{Form: formOf(d.Request)}}}
		}
		return []apiEvent{{kind: protocol.EventPermissionAsked, data: permissionOf(d.Request)}}
	case session.Answered:
		return []apiEvent{answered(ref, d)}
	}
	return stepEvents(e)
}

// pauseToast is the only way to tell OpenCode's clients of a pause. They show the
// session as busy.
func pauseToast(id string, p session.Paused) protocol.ToastData {
	reason := fmt.Sprintf("A budget has reached its limit on %s.", p.Limit)
	if p.Limit == session.DamageLimit {
		reason = "A budget cannot be read."
	}
	if p.Unpriced.ID != "" {
		reason = fmt.Sprintf("A budget limits cost, and the model %s has no price.", term.Clean(p.Unpriced.String()))
	}
	return protocol.ToastData{
		Title:   "Paused",
		Message: reason + " See `troupe session show " + id + "`.",
		Variant: "warning",
	}
}

// queuedToast tells why a new turn does not start. Work that has begun waits only briefly.
func queuedToast(q session.Queued) []apiEvent {
	if q.Midway {
		return nil
	}
	return []apiEvent{{kind: protocol.EventToast, data: protocol.ToastData{
		Title:   "Queued",
		Message: fmt.Sprintf("Your limit on running sessions is %d. This one starts when its turn comes.", q.Limit),
		Variant: "info",
	}}}
}

func inboxEvents(ref protocol.SessionRef, data session.Data) []apiEvent {
	switch d := data.(type) {
	case session.Admitted:
		if !isHiddenItem(d.Kind) {
			item := entryOf(d.Kind, d.Input, d.Delivery)
			payload := protocol.InboxData{
				SessionRef: ref,
				InboxID:    d.Item,
				Item:       &item,
			}
			return []apiEvent{durable(protocol.EventEnqueued, payload)}
		}
	case session.DeliveryChanged:
		change := protocol.InboxData{SessionRef: ref, InboxID: d.Item, Delivery: d.Delivery}
		return []apiEvent{durable(protocol.EventDeliveryChanged, change).withoutLocation()}
	case session.Dropped:
		payload := protocol.InboxData{
			SessionRef: ref,
			InboxID:    d.Item,
		}
		return []apiEvent{durable(protocol.EventItemCancelled, payload).withoutLocation()}
	case session.Delivered:
		if !isHiddenItem(d.Kind) {
			return []apiEvent{durable(protocol.EventDelivered, protocol.InboxData{SessionRef: ref, InboxID: d.Item})}
		}
	}
	return nil
}

func stepEvents(e session.Event) []apiEvent {
	step := func(message string) protocol.StepRef {
		return protocol.StepRef{SessionRef: protocol.SessionRef{SessionID: e.Session}, AssistantMessageID: message}
	}
	part := func(p session.PartRef, text *string, native json.RawMessage) protocol.PartData {
		return protocol.PartData{StepRef: step(p.Message), Ordinal: p.Ordinal, Text: text, Native: nativeOf(native, p.Field)}
	}
	switch d := e.Data.(type) {
	case session.StepStarted:
		started := protocol.StepStartedData{
			StepRef: step(d.Message),
			Agent:   d.Agent,
			Model:   modelOf(d.Model),
			Started: e.Time,
		}
		return []apiEvent{durable(protocol.EventStepStarted, started)}
	case session.PartStarted:
		kind := byKind(d.Kind, protocol.EventTextStarted, protocol.EventReasoningStarted)
		return []apiEvent{durable(kind, part(d.PartRef, nil, nil))}
	case session.PartEnded:
		kind := byKind(d.Kind, protocol.EventTextEnded, protocol.EventReasoningEnded)
		return []apiEvent{durable(kind, part(d.PartRef, &d.Text, d.Native))}
	case session.ToolCalled:
		return toolCalled(step(d.Message), d.Call)
	case session.StepStreamed:
		return []apiEvent{durable(protocol.EventStepStreamed, step(d.Message))}
	case session.RetryScheduled:
		return []apiEvent{durable(protocol.EventRetry, protocol.RetryData{StepRef: step(d.Message), Retry: retryOf(d)})}
	case session.ToolSettled:
		return []apiEvent{toolSettled(step(d.Message), d)}
	case session.Output:
		return outputEvents(step(d.Message), e.Directory, d)
	case session.Delegated:
		progress := protocol.ToolProgressData{StepRef: step(d.Message), ID: d.Call, Metadata: runningMetadata(d.Child)}
		return []apiEvent{{kind: protocol.EventToolProgress, data: progress}}
	case session.StepEnded:
		return stepEnded(step(d.Message), d)
	}
	return historyEvents(e)
}

func byKind(kind session.PartKind, text, reasoning string) string {
	if kind == session.ReasoningPart {
		return reasoning
	}
	return text
}

func created(ref protocol.SessionRef, d session.Created) apiEvent {
	if fork := forkOf(d.Fork); fork != nil {
		forked := protocol.ForkedData{SessionRef: ref, ParentID: fork.SessionID, Boundary: fork.Boundary}
		return durable(protocol.EventForked, forked).v2().withoutLocation()
	}
	payload := protocol.CreatedData{
		SessionRef:  ref,
		Slug:        ref.SessionID,
		Version:     protocol.Version,
		ProjectID:   d.Project,
		Location:    protocol.Location{Directory: d.Directory},
		Subpath:     d.Subpath,
		ParentID:    d.Parent,
		Title:       d.Title,
		Agent:       d.Agent,
		Model:       modelOf(d.Model),
		Metadata:    d.Metadata,
		Permissions: d.Rules,
	}
	return durable(protocol.EventCreated, payload)
}

func changed(ref protocol.SessionRef, d session.Changed) (events []apiEvent) {
	add := func(kind string, data any) { events = append(events, durable(kind, data).withoutLocation()) }
	if d.Title != nil {
		add(protocol.EventRenamed, protocol.RenamedData{SessionRef: ref, Title: *d.Title})
	}
	if d.Metadata != nil {
		add(protocol.EventMetadata, protocol.MetadataData{SessionRef: ref, Metadata: d.Metadata})
	}
	if d.Rules != nil {
		add(protocol.EventPermissions, protocol.PermissionsData{SessionRef: ref, Permissions: orEmpty(*d.Rules)})
	}
	if d.Archived != nil {
		if *d.Archived {
			add(protocol.EventArchived, ref)
		} else {
			add(protocol.EventUnarchived, ref)
		}
	}
	return events
}

func executionEnded(ref protocol.SessionRef, d session.ExecutionEnded) apiEvent {
	switch d.Outcome {
	case session.Succeeded:
		return durable(protocol.EventExecutionSucceeded, ref)
	case session.Interrupted:
		return durable(protocol.EventExecutionInterrupted, protocol.ExecutionData{SessionRef: ref, Reason: "user"})
	}
	return durable(protocol.EventExecutionFailed, protocol.ExecutionData{SessionRef: ref, Error: failureOf(d.Failure)})
}

func answered(ref protocol.SessionRef, d session.Answered) apiEvent {
	form := protocol.FormSettledData{SessionRef: ref, ID: d.Request}
	decision := d.Answer.Decision
	if decision == session.Withdrawn {
		decision = session.Reject
	}
	switch {
	case !d.Question:
		reply := protocol.PermissionRepliedData{SessionRef: ref, RequestID: d.Request, Reply: decision}
		return apiEvent{kind: protocol.EventPermissionReplied, data: reply}
	case decision == session.Reject:
		return apiEvent{kind: protocol.EventFormCancelled, data: form}
	}
	form.Answer = answerOf(d.Answer.Choices, nil)
	return apiEvent{kind: protocol.EventFormReplied, data: form}
}

func toolCalled(step protocol.StepRef, c session.Call) []apiEvent {
	events := []apiEvent{
		durable(protocol.EventToolInputStarted, protocol.ToolStartedData{StepRef: step, ID: c.ID, Name: c.Tool}),
		durable(protocol.EventToolInputEnded, protocol.ToolInputData{StepRef: step, ID: c.ID, Text: c.Arguments}),
	}
	if input, ok := c.Input(); ok {
		called := protocol.ToolData{StepRef: step, ID: c.ID, Input: input, Native: nativeOf([]byte(c.Native), "")}
		events = append(events, durable(protocol.EventToolCalled, called))
	}
	return events
}

func toolSettled(step protocol.StepRef, d session.ToolSettled) apiEvent {
	r := d.Result
	result := protocol.ToolData{
		StepRef:  step,
		ID:       d.Call,
		Content:  contentOf(r),
		Error:    failureOf(r.Failure),
		Metadata: r.Metadata,
	}
	if r.Failure != nil {
		return durable(protocol.EventToolFailed, result).v2()
	}
	return durable(protocol.EventToolSuccess, result).v2()
}

func stepEnded(step protocol.StepRef, d session.StepEnded) []apiEvent {
	kind := protocol.EventStepEnded
	end := protocol.StepEndedData{
		StepRef:   step,
		Finish:    cmp.Or(d.Finish, session.FinishUnknown),
		Error:     failureOf(d.Failure),
		RawFinish: d.RawFinish,
		Tokens:    tokensOf(d.Usage),
		Cost:      d.Usage.Cost,
	}
	if d.Failure != nil {
		kind = protocol.EventStepFailed
		// The protocol allows a failed step no other finish than this one.
		if d.Finish != session.FinishContentFilter {
			end.Finish = ""
		}
	}
	if d.Snapshot != nil {
		end.Snapshot = d.Snapshot.End
		end.Files = d.Snapshot.Files
	}
	return []apiEvent{durable(kind, end), usageUpdated(step.SessionRef, d.Total)}
}

func usageUpdated(ref protocol.SessionRef, total session.Usage) apiEvent {
	usage := protocol.UsageData{SessionRef: ref, Cost: total.Cost, Tokens: tokensOf(total)}
	return apiEvent{kind: protocol.EventUsage, data: usage, unlocated: true}
}
