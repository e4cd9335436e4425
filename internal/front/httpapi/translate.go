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

// notice is one of the protocol's events.
type notice struct {
	kind    string
	data    any
	version int
	// unlocated events are sent without their session's directory, as OpenCode's are.
	unlocated bool
	id        string
	seq       uint64
}

func durable(kind string, data any) notice { return notice{kind: kind, data: data, version: 1} }

func (n notice) v2() notice {
	n.version = 2
	return n
}

func (n notice) anywhere() notice {
	n.unlocated = true
	return n
}

// as gives n the id that clients turn into that of the message it adds.
func (n notice) as(message string) notice {
	n.id = "evt_" + strings.TrimPrefix(message, "msg_")
	return n
}

// translate returns what e is in the protocol, which may be nothing. It needs no
// state, so the live feed and the log agree on every durable event.
func translate(e session.Event) []notice {
	notices := noticesOf(e)
	seq := stride * e.Seq
	for i := len(notices) - 1; i >= 0; i-- {
		n := &notices[i]
		if n.version == live {
			n.id = ids.New("evt_")
			continue
		}
		n.seq = seq
		seq--
		if n.id == "" {
			// The scope differs from that of the session's messages, whose ids events may take.
			n.id = ids.Derive("evt_", int64(e.Time), "event "+e.Session, n.seq)
		}
	}
	return notices
}

func noticesOf(e session.Event) []notice {
	ref := protocol.SessionRef{SessionID: e.Session}
	switch d := e.Data.(type) {
	case session.Delta:
		if d.Kind == session.SummaryPart {
			return []notice{{kind: protocol.EventCompactionDelta, data: protocol.CompactionDeltaData{SessionRef: ref, Text: d.Text}}}
		}
		return []notice{{kind: byKind(d.Kind, protocol.EventTextDelta, protocol.EventReasoningDelta), data: e.Data}}
	case session.Created:
		return []notice{created(ref, d)}
	case session.Changed:
		return changed(ref, d)
	case session.Deleted:
		return []notice{durable(protocol.EventDeleted, ref).v2().anywhere()}
	case session.Admitted, session.DeliveryChanged, session.Dropped, session.Delivered:
		return inboxNotices(ref, d)
	case session.ExecutionStarted:
		return []notice{durable(protocol.EventExecutionStarted, ref).anywhere()}
	case session.ExecutionEnded:
		return []notice{executionEnded(ref, d).as(d.Message).anywhere()}
	case session.Paused:
		return []notice{{kind: protocol.EventToast, data: pauseToast(e.Session, d)}}
	case session.Asked:
		if isForm(d.Request) {
			return []notice{{kind: protocol.EventFormCreated, data: protocol.FormCreatedData{Form: formOf(d.Request)}}}
		}
		return []notice{{kind: protocol.EventPermissionAsked, data: permissionOf(d.Request)}}
	case session.Answered:
		return []notice{answered(ref, d)}
	}
	return stepNotices(e)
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
	return protocol.ToastData{Title: "Paused", Message: reason + " See `troupe session show " + id + "`.", Variant: "warning"}
}

func inboxNotices(ref protocol.SessionRef, data session.Data) []notice {
	switch d := data.(type) {
	case session.Admitted:
		if !hidden(d.Kind) {
			item := entryOf(d.Kind, d.Input, d.Delivery)
			return []notice{durable(protocol.EventEnqueued, protocol.InboxData{SessionRef: ref, InboxID: d.Item, Item: &item})}
		}
	case session.DeliveryChanged:
		change := protocol.InboxData{SessionRef: ref, InboxID: d.Item, Delivery: d.Delivery}
		return []notice{durable(protocol.EventDeliveryChanged, change).anywhere()}
	case session.Dropped:
		return []notice{durable(protocol.EventItemCancelled, protocol.InboxData{SessionRef: ref, InboxID: d.Item}).anywhere()}
	case session.Delivered:
		if !hidden(d.Kind) {
			return []notice{durable(protocol.EventDelivered, protocol.InboxData{SessionRef: ref, InboxID: d.Item})}
		}
	}
	return nil
}

func stepNotices(e session.Event) []notice {
	step := func(message string) protocol.StepRef {
		return protocol.StepRef{SessionRef: protocol.SessionRef{SessionID: e.Session}, AssistantMessageID: message}
	}
	part := func(p session.PartRef, text *string, native json.RawMessage) protocol.PartData {
		return protocol.PartData{StepRef: step(p.Message), Ordinal: p.Ordinal, Text: text, Native: nativeOf(native, p.Field)}
	}
	switch d := e.Data.(type) {
	case session.StepStarted:
		started := protocol.StepStartedData{StepRef: step(d.Message), Agent: d.Agent, Model: modelOf(d.Model), Started: e.Time}
		return []notice{durable(protocol.EventStepStarted, started)}
	case session.PartStarted:
		return []notice{durable(byKind(d.Kind, protocol.EventTextStarted, protocol.EventReasoningStarted), part(d.PartRef, nil, nil))}
	case session.PartEnded:
		return []notice{durable(byKind(d.Kind, protocol.EventTextEnded, protocol.EventReasoningEnded), part(d.PartRef, &d.Text, d.Native))}
	case session.ToolCalled:
		return toolCalled(step(d.Message), d.Call)
	case session.StepStreamed:
		return []notice{durable(protocol.EventStepStreamed, step(d.Message))}
	case session.RetryScheduled:
		return []notice{durable(protocol.EventRetry, protocol.RetryData{StepRef: step(d.Message), Retry: retryOf(d)})}
	case session.ToolSettled:
		return []notice{toolSettled(step(d.Message), d)}
	case session.Delegated:
		progress := protocol.ToolProgressData{StepRef: step(d.Message), ID: d.Call, Metadata: runningMetadata(d.Child)}
		return []notice{{kind: protocol.EventToolProgress, data: progress}}
	case session.StepEnded:
		return stepEnded(step(d.Message), d)
	}
	return historyNotices(e)
}

func byKind(kind session.PartKind, text, reasoning string) string {
	if kind == session.ReasoningPart {
		return reasoning
	}
	return text
}

func created(ref protocol.SessionRef, d session.Created) notice {
	if fork := forkOf(d.Fork); fork != nil {
		return durable(protocol.EventForked, protocol.ForkedData{SessionRef: ref, ParentID: fork.SessionID, Boundary: fork.Boundary}).v2().anywhere()
	}
	return durable(protocol.EventCreated, protocol.CreatedData{
		SessionRef: ref, Slug: ref.SessionID, Version: protocol.Version,
		ProjectID: d.Project, Location: protocol.Location{Directory: d.Directory}, Subpath: d.Subpath, ParentID: d.Parent,
		Title: d.Title, Agent: d.Agent, Model: modelOf(d.Model), Metadata: d.Metadata, Permissions: d.Rules,
	})
}

func changed(ref protocol.SessionRef, d session.Changed) (notices []notice) {
	add := func(kind string, data any) { notices = append(notices, durable(kind, data).anywhere()) }
	if d.Title != nil {
		add(protocol.EventRenamed, protocol.RenamedData{SessionRef: ref, Title: *d.Title})
	}
	if d.Metadata != nil {
		add(protocol.EventMetadata, protocol.MetadataData{SessionRef: ref, Metadata: d.Metadata})
	}
	if d.Rules != nil {
		add(protocol.EventPermissions, protocol.PermissionsData{SessionRef: ref, Permissions: orEmpty(*d.Rules)})
	}
	if d.Archived != nil && *d.Archived {
		add(protocol.EventArchived, ref)
	} else if d.Archived != nil {
		add(protocol.EventUnarchived, ref)
	}
	return notices
}

func executionEnded(ref protocol.SessionRef, d session.ExecutionEnded) notice {
	switch d.Outcome {
	case session.Succeeded:
		return durable(protocol.EventExecutionSucceeded, ref)
	case session.Interrupted:
		return durable(protocol.EventExecutionInterrupted, protocol.ExecutionData{SessionRef: ref, Reason: "user"})
	}
	return durable(protocol.EventExecutionFailed, protocol.ExecutionData{SessionRef: ref, Error: failureOf(d.Failure)})
}

func answered(ref protocol.SessionRef, d session.Answered) notice {
	decision, form := d.Answer.Decision, protocol.FormSettledData{SessionRef: ref, ID: d.Request}
	if decision == session.Withdrawn {
		decision = session.Reject
	}
	switch {
	case !d.Question:
		reply := protocol.PermissionRepliedData{SessionRef: ref, RequestID: d.Request, Reply: decision}
		return notice{kind: protocol.EventPermissionReplied, data: reply}
	case decision == session.Reject:
		return notice{kind: protocol.EventFormCancelled, data: form}
	}
	form.Answer = answerOf(d.Answer.Choices, nil)
	return notice{kind: protocol.EventFormReplied, data: form}
}

func toolCalled(step protocol.StepRef, c session.Call) []notice {
	notices := []notice{
		durable(protocol.EventToolInputStarted, protocol.ToolStartedData{StepRef: step, ID: c.ID, Name: c.Tool}),
		durable(protocol.EventToolInputEnded, protocol.ToolInputData{StepRef: step, ID: c.ID, Text: c.Arguments}),
	}
	if input, ok := c.Input(); ok {
		called := protocol.ToolData{StepRef: step, ID: c.ID, Input: input, Native: nativeOf([]byte(c.Native), "")}
		notices = append(notices, durable(protocol.EventToolCalled, called))
	}
	return notices
}

func toolSettled(step protocol.StepRef, d session.ToolSettled) notice {
	r := d.Result
	result := protocol.ToolData{StepRef: step, ID: d.Call, Content: contentOf(r), Error: failureOf(r.Failure), Metadata: r.Metadata}
	if r.Failure != nil {
		return durable(protocol.EventToolFailed, result).v2()
	}
	return durable(protocol.EventToolSuccess, result).v2()
}

func stepEnded(step protocol.StepRef, d session.StepEnded) []notice {
	kind, end := protocol.EventStepEnded, protocol.StepEndedData{
		StepRef: step, Finish: cmp.Or(d.Finish, session.FinishUnknown), Error: failureOf(d.Failure),
		RawFinish: d.RawFinish, Tokens: tokensOf(d.Usage), Cost: d.Usage.Cost,
	}
	if d.Failure != nil {
		// This is the only finish that the protocol lets a failed step have.
		kind = protocol.EventStepFailed
		if d.Finish != session.FinishContentFilter {
			end.Finish = ""
		}
	}
	if d.Snapshot != nil {
		end.Snapshot = d.Snapshot.End
		end.Files = d.Snapshot.Files
	}
	return []notice{durable(kind, end), usageUpdated(step.SessionRef, d.Total)}
}

func usageUpdated(ref protocol.SessionRef, total session.Usage) notice {
	usage := protocol.UsageData{SessionRef: ref, Cost: total.Cost, Tokens: tokensOf(total)}
	return notice{kind: protocol.EventUsage, data: usage, unlocated: true}
}
