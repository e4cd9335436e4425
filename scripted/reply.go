package scripted

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// bytesPerToken turns sizes into plausible token counts.
const bytesPerToken = 4

// chunker writes a reply's events. It flushes only before it waits, so that a
// reply with no pauses costs few system calls.
type chunker struct {
	ctx  context.Context
	w    http.ResponseWriter
	pace time.Duration
	head string // what every event begins with
	buf  []byte
	sent int
}

func stream(ctx context.Context, w http.ResponseWriter, req *Request, reply Reply) {
	w.Header().Set("Content-Type", "text/event-stream")
	c := chunker{ctx: ctx, w: w, pace: reply.Pace, head: "data: " + envelope(req, "chat.completion.chunk")}
	c.event(`[{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}]`)
	for _, text := range reply.Reasoning {
		c.delta("reasoning_content", quote(text))
	}
	for _, text := range reply.Text {
		c.delta("content", quote(text))
	}
	for i, call := range reply.Calls {
		c.delta("tool_calls", "["+call.encode(i)+"]")
	}
	if reply.Hold != nil {
		flushAndWait(&c, reply.Hold)
	}
	if reply.Cut || ctx.Err() != nil {
		return
	}
	c.event(`[{"index":0,"delta":{},"finish_reason":"`, reply.finish(), `"}]`)
	c.event(`[],"usage":`, usage(req, reply))
	fmt.Fprint(w, "data: [DONE]\n\n")
}

func (c *chunker) delta(field, value string) {
	if c.pace > 0 && c.sent > 0 {
		flushAndWait(c, time.After(c.pace))
	}
	c.sent++
	c.event(`[{"index":0,"delta":{"`, field, `":`, value, `},"finish_reason":null}]`)
}

func (c *chunker) event(choices ...string) {
	c.buf = append(c.buf[:0], c.head...)
	for _, s := range choices {
		c.buf = append(c.buf, s...)
	}
	c.buf = append(c.buf, "}\n\n"...)
	_, _ = c.w.Write(c.buf) // A client that left also ends ctx.
}

func flushAndWait[T any](c *chunker, ready <-chan T) {
	_ = http.NewResponseController(c.w).Flush()
	select {
	case <-ready:
	case <-c.ctx.Done():
	}
}

// awaitRelease waits for reply.Hold, if there is one. It returns false if the client leaves first.
func awaitRelease(ctx context.Context, reply Reply) bool {
	if reply.Hold == nil {
		return true
	}
	select {
	case <-reply.Hold:
		return true
	case <-ctx.Done():
		return false
	}
}

// complete answers a request that did not ask for a stream.
func complete(ctx context.Context, w http.ResponseWriter, req *Request, reply Reply) {
	if !awaitRelease(ctx, reply) {
		return
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `%s[{"index":0,"message":{"role":"assistant","content":%s`,
		envelope(req, "chat.completion"), quote(strings.Join(reply.Text, "")))
	if len(reply.Reasoning) > 0 {
		fmt.Fprintf(w, `,"reasoning_content":%s`, quote(strings.Join(reply.Reasoning, "")))
	}
	if len(reply.Calls) > 0 {
		calls := make([]string, len(reply.Calls))
		for i, call := range reply.Calls {
			calls[i] = call.encode(i)
		}
		fmt.Fprintf(w, `,"tool_calls":[%s]`, strings.Join(calls, ","))
	}
	if !reply.Cut {
		fmt.Fprintf(w, `},"finish_reason":"%s"}],"usage":%s}`, reply.finish(), usage(req, reply))
	}
}

// envelope returns a completion or a chunk, up to the value of its choices.
func envelope(req *Request, object string) string {
	return fmt.Sprintf(`{"id":"chatcmpl-scripted","object":"%s","created":%d,"model":%s,"choices":`,
		object, time.Now().Unix(), quote(req.Model))
}

func (c Call) encode(index int) string {
	if c.ID == "" {
		c.ID = newID("call_")
	}
	return fmt.Sprintf(`{"index":%d,"id":%s,"type":"function","function":{"name":%s,"arguments":%s}}`,
		index, quote(c.ID), quote(c.Tool), quote(c.Arguments))
}

func (r Reply) finish() string {
	if r.OutputLimit {
		return "length"
	}
	if len(r.Calls) > 0 {
		return "tool_calls"
	}
	return "stop"
}

func usage(req *Request, reply Reply) string {
	in, out := tokens(req, reply)
	return fmt.Sprintf(`{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,`+
		`"completion_tokens_details":{"reasoning_tokens":%d}}`, in, out, in+out, len(reply.Reasoning))
}

func quote(s string) string { return string(gjson.AppendJSONString(nil, s)) }
