package scripted

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/aws/smithy-go/eventstream"
)

// converseEvents writes the events of AWS's binary event stream.
type converseEvents struct {
	*typedEvents
	index int // of the open content block
}

func streamConverse(ctx context.Context, w http.ResponseWriter, req *Request, reply Reply) {
	c := converseEvents{typedEvents: newTypedEvents(ctx, w, reply)}
	w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
	c.frame("messageStart", `{"role":"assistant"}`)
	if reply.Redacted {
		c.delta(`{"reasoningContent":{"redactedContent":%q}}`, sign(req.Model, "redacted"))
		c.stopBlock()
	}
	for _, text := range reply.Reasoning {
		c.pause()
		c.delta(`{"reasoningContent":{"text":%s}}`, quote(text))
	}
	if len(reply.Reasoning) > 0 {
		c.delta(`{"reasoningContent":{"signature":%q}}`, sign(req.Model, strings.Join(reply.Reasoning, "")))
		c.stopBlock()
	}
	for _, text := range reply.Text {
		c.pause()
		c.delta(`{"text":%s}`, quote(text))
	}
	if len(reply.Text) > 0 {
		c.stopBlock()
	}
	reason := "end_turn"
	for _, call := range reply.Calls {
		reason = "tool_use"
		c.pause()
		c.frame("contentBlockStart", `{"contentBlockIndex":%d,"start":{"toolUse":{"toolUseId":%s,"name":%s}}}`,
			c.index, quote(cmp.Or(call.ID, newID("tooluse_"))), quote(call.Tool))
		c.delta(`{"toolUse":{"input":%s}}`, quote(call.Arguments))
		c.stopBlock()
	}
	c.hold(reply)
	if c.shouldFinish(reply) {
		in, out := tokens(req, reply)
		c.frame("messageStop", `{"stopReason":%q}`, reason)
		c.frame("metadata", `{"usage":{"inputTokens":%d,"outputTokens":%d,"totalTokens":%d},"metrics":{"latencyMs":1}}`,
			in, out, in+out)
	}
}

func (c *converseEvents) delta(format string, args ...any) {
	c.frame("contentBlockDelta", `{"contentBlockIndex":%d,"delta":%s}`, c.index, fmt.Sprintf(format, args...))
}

func (c *converseEvents) stopBlock() {
	c.frame("contentBlockStop", `{"contentBlockIndex":%d}`, c.index)
	c.index++
}

func (c *converseEvents) frame(kind, format string, args ...any) {
	m := eventstream.Message{Payload: fmt.Appendf(nil, format, args...)}
	m.Headers.Set(":event-type", eventstream.StringValue(kind))
	m.Headers.Set(":content-type", eventstream.StringValue("application/json"))
	m.Headers.Set(":message-type", eventstream.StringValue("event"))
	_ = eventstream.NewEncoder().Encode(c.w, m) // The client has gone.
}
