package httpapi

import (
	"crypto/sha256"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

// historyEvents translates the events that change a session's settings or
// rework its transcript. Any other is only in Troupe's own log.
func historyEvents(e session.Event) []apiEvent {
	ref := protocol.SessionRef{SessionID: e.Session}
	switch d := e.Data.(type) {
	case session.Titled:
		renamed := protocol.RenamedData{SessionRef: ref, Title: d.Title}
		return []apiEvent{usageUpdated(ref, d.Total), durable(protocol.EventRenamed, renamed)}
	case session.Wasted:
		return []apiEvent{usageUpdated(ref, d.Total)}
	case session.Switched:
		return []apiEvent{switched(ref, d).forMessage(d.Message)}
	case session.Noted:
		// Clients know a synthetic message as an input that is enqueued and delivered.
		admitted := session.Admitted{Item: d.Message, Kind: session.SyntheticItem, Input: d.Input(), Delivery: session.Steer}
		delivered := session.Delivered{Item: d.Message, Kind: session.SyntheticItem}
		return append(inboxEvents(ref, admitted), inboxEvents(ref, delivered)...)
	case session.Viewed:
		return []apiEvent{durable(protocol.EventViewed, protocol.ViewedData{SessionRef: ref, Idle: d.Idle}).withoutLocation()}
	case session.Instructed:
		return []apiEvent{instructed(ref, d)}
	case session.CompactionStarted:
		if d.Attempt == 1 {
			return []apiEvent{compactionStarted(ref, d)}
		}
	case session.CompactionEnded:
		return []apiEvent{compactionEnded(ref, d), usageUpdated(ref, d.Total)}
	case session.RevertEnded:
		switch {
		case d.Failure != nil:
			return nil
		case d.Revert == nil:
			return []apiEvent{durable(protocol.EventRevertCleared, ref)}
		default:
			payload := protocol.RevertData{
				SessionRef: ref,
				Revert:     revertOf(d.Revert),
			}
			return []apiEvent{durable(protocol.EventRevertStaged, payload)}
		}
	case session.RevertCommitted:
		payload := protocol.RevertData{
			SessionRef: ref,
			To:         d.Message,
		}
		return []apiEvent{durable(protocol.EventRevertCommitted, payload).withoutLocation()}
	}
	return nil
}

func switched(ref protocol.SessionRef, d session.Switched) apiEvent {
	switch {
	case d.To.Agent != "":
		payload := protocol.AgentSelectedData{
			SessionRef: ref,
			Agent:      d.To.Agent,
			Previous:   d.Previous.Agent,
		}
		return durable(protocol.EventAgentSelected, payload)
	case d.To.Location != nil:
		return durable(protocol.EventMoved, protocol.MovedData{SessionRef: ref, Place: placeOf(d.To.Location)})
	}
	selected := protocol.ModelSelectedData{SessionRef: ref, Model: modelOf(d.To.Model), Previous: modelOf(d.Previous.Model)}
	return durable(protocol.EventModelSelected, selected)
}

func instructed(ref protocol.SessionRef, d session.Instructed) apiEvent {
	state := "removed"
	if len(d.Value) > 0 {
		state = fmt.Sprintf("%x", sha256.Sum256(d.Value))
	}
	delta := map[string]string{"api/" + d.Key: state}
	return durable(protocol.EventInstructions, protocol.InstructionsData{SessionRef: ref, Delta: delta}).v2()
}

// compactionStarted names the message as clients expect: by its input if it has
// one, and otherwise by the event's own id.
func compactionStarted(ref protocol.SessionRef, d session.CompactionStarted) apiEvent {
	started := protocol.CompactionData{SessionRef: ref, Reason: reasonOf(d.Manual)}
	if !d.Manual {
		return durable(protocol.EventCompactionStarted, started).forMessage(d.Message)
	}
	started.InputID = d.Message
	return durable(protocol.EventCompactionStarted, started)
}

func compactionEnded(ref protocol.SessionRef, d session.CompactionEnded) apiEvent {
	ended := protocol.CompactionData{
		SessionRef: ref,
		Reason:     reasonOf(d.Manual),
		Tokens:     new(tokensOf(d.Usage)),
		Cost:       &d.Usage.Cost,
	}
	if d.Failure == nil {
		ended.Model = modelOf(d.Model)
		ended.Text = d.Summary
		return durable(protocol.EventCompactionEnded, ended)
	}
	ended.Error = failureOf(d.Failure)
	if d.Manual {
		ended.InputID = d.Message
	}
	return durable(protocol.EventCompactionFailed, ended)
}
