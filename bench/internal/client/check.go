package client

import (
	"fmt"
	"strings"
)

const (
	inboxEnqueued        = "session.inbox.enqueued"
	inboxDelivered       = "session.inbox.delivered"
	executionStarted     = "session.execution.started"
	executionSucceeded   = "session.execution.succeeded"
	executionInterrupted = "session.execution.interrupted"
	executionFailed      = "session.execution.failed"
	stepStarted          = "session.step.started"
	stepStreamed         = "session.step.streamed"
	stepEnded            = "session.step.ended"
	stepFailed           = "session.step.failed"
	inputStarted         = "session.tool.input.started"
	inputEnded           = "session.tool.input.ended"
	toolCalled           = "session.tool.called"
	toolSuccess          = "session.tool.success"
	toolFailed           = "session.tool.failed"
	textStarted          = "session.text.started"
	textDelta            = "session.text.delta"
	textEnded            = "session.text.ended"
)

// eventOrder lists the events of a turn that succeeds. It leaves out
// step.streamed, which races with the tool's result and so is only counted.
func eventOrder(calls int) []string {
	order := append(make([]string, 0, 8+6*calls), inboxEnqueued, executionStarted, inboxDelivered)
	for range calls {
		order = append(order, stepStarted, inputStarted, inputEnded, toolCalled, toolSuccess, stepEnded)
	}
	return append(order, stepStarted, textStarted, textEnded, stepEnded, executionSucceeded)
}

// view is how far one subscriber has seen a turn.
type view struct {
	next     int // the index in Turn.order of the event that must come next
	results  int // tool results seen
	streamed int // step.streamed events seen
	text     []byte
}

func (t *Turn) observe(subscriber int, e event) error {
	v := &t.views[subscriber]
	switch e.kind {
	case stepStreamed:
		v.streamed++
	case textDelta:
		if v.next == len(t.order) || t.order[v.next] != textEnded {
			return fmt.Errorf("%s came outside a text", textDelta)
		}
		v.text = append(v.text, e.data.Get("delta").Str...)
		if !t.began {
			t.began = true
			close(t.streaming)
		}
	case inboxEnqueued, inboxDelivered, executionStarted, executionSucceeded, executionInterrupted, executionFailed,
		stepStarted, stepEnded, stepFailed, inputStarted, inputEnded, toolCalled, toolSuccess, toolFailed,
		textStarted, textEnded:
		return t.advance(v, e)
	}
	return nil
}

func (t *Turn) advance(v *view, e event) error {
	if v.next == len(t.order) {
		return fmt.Errorf("%s came after the turn's end", e.kind)
	}
	if want := t.order[v.next]; e.kind != want {
		return fmt.Errorf("got %s where %s was due: %.500s", e.kind, want, e.data.Raw)
	}
	v.next++
	switch e.kind {
	case toolSuccess:
		call := t.Script.Calls[v.results]
		if content := e.data.Get("content").Raw; !strings.Contains(content, call.Want) {
			return fmt.Errorf("the result of %s lacks %q: %.300s", call.Tool, call.Want, content)
		}
		v.results++
	case textEnded:
		return t.checkText(string(v.text), e.data.Get("text").Str)
	case executionSucceeded, executionInterrupted:
		if steps := len(t.Script.Calls) + 1; v.streamed != steps && !t.interrupted {
			return fmt.Errorf("got %d of %s for %d steps", v.streamed, stepStreamed, steps)
		}
		t.unfinished--
		if t.unfinished == 0 {
			close(t.done)
		}
	}
	return nil
}

// checkText compares the streamed and the final text with what the model sent. A server
// may merge deltas. After an interrupt, each text may be only a prefix of its source.
func (t *Turn) checkText(deltas, text string) error {
	matches := func(whole, part string) bool {
		if t.interrupted {
			return strings.HasPrefix(whole, part)
		}
		return whole == part
	}
	if said := t.Script.Said(); !matches(said, text) {
		return fmt.Errorf("the answer (%d bytes) is not what the model said (%d bytes): %.100q",
			len(text), len(said), text)
	}
	if !matches(text, deltas) {
		return fmt.Errorf("the deltas (%d bytes) do not add up to the answer (%d bytes)", len(deltas), len(text))
	}
	return nil
}
