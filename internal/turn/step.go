package turn

import (
	"maps"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/protocol"
)

// callKey names a call. Two sessions may use the same id.
type callKey struct{ session, id string }

// step shows the model's text, its calls, and what the host does between steps.
func (f *follower) step(e protocol.Event) {
	switch e.Type {
	case protocol.EventStepStarted:
		f.discard()
		f.answered = false
		f.draft.Reset()
	case protocol.EventTextStarted:
		if f.draft.Len() > 0 {
			f.delta("\n")
		}
	case protocol.EventTextDelta:
		f.delta(data[protocol.DeltaData](e).Delta)
	case protocol.EventRetry:
		d := data[protocol.RetryData](e)
		f.draft.Reset()
		f.setback = ""
		f.print(entry{Type: retryEntry, Attempt: d.Attempt, At: d.At, Error: message(d.Error)})
	case protocol.EventStepStreamed:
		f.flush()
	case protocol.EventStepEnded:
		f.flush()
		f.answered = f.forgetCalls() == 0
	case protocol.EventStepFailed:
		f.forgetCalls()
		f.setback = cause(e)
	case protocol.EventCompactionStarted:
		f.discard()
	case protocol.EventCompactionEnded, protocol.EventCompactionFailed:
		f.print(entry{Type: compactionEntry, Error: cause(e)})
	default:
		f.call(f.session, e)
	}
}

// call shows the calls of the session, or of one of its subagents.
func (f *follower) call(id string, e protocol.Event) {
	switch e.Type {
	case protocol.EventToolInputStarted:
		d := data[protocol.ToolStartedData](e)
		f.calls[callKey{id, d.ID}] = entry{Type: callEntry, Session: id, Call: d.ID, Tool: d.Name}
	case protocol.EventToolCalled:
		d := data[protocol.ToolData](e)
		call := f.calls[callKey{id, d.ID}]
		call.Type, call.Input = callEntry, d.Input
		f.calls[callKey{id, d.ID}] = call
		if id == f.session {
			f.flush()
		}
		f.print(call)
	case protocol.EventToolProgress: // A subagent that goes on from an earlier turn is not created again.
		if child := gjson.GetBytes(e.Data, "metadata.sessionID").Str; child != "" {
			f.family[child] = true
		}
	case protocol.EventToolSuccess, protocol.EventToolFailed:
		d := data[protocol.ToolData](e)
		result, seen := f.calls[callKey{id, d.ID}]
		if !seen { // A subagent made the call before this turn.
			return
		}
		if id != f.session {
			delete(f.calls, callKey{id, d.ID})
		}
		result.Type, result.Metadata, result.Error = resultEntry, d.Metadata, message(d.Error)
		var blocks []string
		for _, block := range d.Content {
			if block.Text != nil {
				blocks = append(blocks, *block.Text)
			}
		}
		result.Output = strings.Join(blocks, "\n")
		f.print(result)
	}
}

// forgetCalls drops the calls of the step that has ended, and counts them.
func (f *follower) forgetCalls() int {
	before := len(f.calls)
	maps.DeleteFunc(f.calls, func(key callKey, _ entry) bool { return key.session == f.session })
	return before - len(f.calls)
}

// discard takes back a step that failed, now that the turn goes on without it.
func (f *follower) discard() {
	if f.setback != "" {
		f.print(entry{Type: discardedEntry, Error: f.setback})
		f.draft.Reset()
		f.setback = ""
	}
}

func (f *follower) delta(text string) {
	f.draft.WriteString(text)
	f.print(entry{Type: deltaEntry, Text: text})
}

// flush makes the draft final.
func (f *follower) flush() {
	if f.draft.Len() > 0 {
		f.print(entry{Type: textEntry, Text: f.draft.String()})
		f.draft.Reset()
	}
}

func cause(e protocol.Event) string { return gjson.GetBytes(e.Data, "error.message").Str }

func message(f *protocol.Failure) string {
	if f == nil {
		return ""
	}
	return f.Message
}
