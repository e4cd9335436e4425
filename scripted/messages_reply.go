package scripted

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
)

// A block is a content block of an Anthropic message.
type block struct {
	// start opens the block in a stream, and whole is the block in a reply that is not streamed.
	start, whole string
	deltas       []string
}

func blocksOf(req *Request, reply Reply) []block {
	var blocks []block
	if reply.Redacted {
		whole := fmt.Sprintf(`{"type":"redacted_thinking","data":%q}`, sign(req.Model, ""))
		blocks = append(blocks, block{start: whole, whole: whole})
	}
	if len(reply.Reasoning) > 0 {
		const form = `{"type":"thinking","thinking":%s,"signature":%q}`
		text := strings.Join(reply.Reasoning, "")
		signature := sign(req.Model, text)
		deltas := deltasOf("thinking_delta", "thinking", reply.Reasoning...)
		blocks = append(blocks, block{
			start:  fmt.Sprintf(form, `""`, ""),
			whole:  fmt.Sprintf(form, quote(text), signature),
			deltas: append(deltas, deltasOf("signature_delta", "signature", signature)...),
		})
	}
	if len(reply.Text) > 0 {
		const form = `{"type":"text","text":%s}`
		blocks = append(blocks, block{
			start:  fmt.Sprintf(form, `""`),
			whole:  fmt.Sprintf(form, quote(strings.Join(reply.Text, ""))),
			deltas: deltasOf("text_delta", "text", reply.Text...),
		})
	}
	for _, c := range reply.Calls {
		id := cmp.Or(c.ID, newID("toolu_"))
		head := fmt.Sprintf(`{"type":"tool_use","id":%s,"name":%s,"input":`, quote(id), quote(c.Tool))
		blocks = append(blocks, block{
			start:  head + "{}}",
			whole:  head + cmp.Or(c.Arguments, "{}") + "}",
			deltas: deltasOf("input_json_delta", "partial_json", c.Arguments),
		})
	}
	return blocks
}

func deltasOf(kind, key string, texts ...string) []string {
	deltas := make([]string, len(texts))
	for i, text := range texts {
		deltas[i] = fmt.Sprintf(`{"type":%q,%q:%s}`, kind, key, quote(text))
	}
	return deltas
}

func streamMessage(ctx context.Context, w http.ResponseWriter, req *Request, reply Reply) {
	t := newTypedEvents(ctx, w, reply)
	t.send("message_start", `,"message":%s`, message(req, Reply{}, "", "null"))
	t.send("ping", "")
	for i, b := range blocksOf(req, reply) {
		t.send("content_block_start", `,"index":%d,"content_block":%s`, i, b.start)
		for _, delta := range b.deltas {
			t.pause()
			t.send("content_block_delta", `,"index":%d,"delta":%s`, i, delta)
		}
		t.send("content_block_stop", `,"index":%d`, i)
	}
	t.hold(reply)
	if t.shouldFinish(reply) {
		t.send("message_delta", `,"delta":{"stop_reason":%s,"stop_sequence":null},"usage":%s`,
			reply.stopReason(), messageUsage(req, reply))
		t.send("message_stop", "")
	}
}

func completeMessage(ctx context.Context, w http.ResponseWriter, req *Request, reply Reply) {
	var content []string
	for _, b := range blocksOf(req, reply) {
		content = append(content, b.whole)
	}
	sendWhole(ctx, w, reply, message(req, reply, strings.Join(content, ","), reply.stopReason()))
}

func message(req *Request, reply Reply, content, stopReason string) string {
	return fmt.Sprintf(`{"id":%q,"type":"message","role":"assistant","model":%s,"content":[%s],`+
		`"stop_reason":%s,"stop_sequence":null,"usage":%s}`,
		newID("msg_"), quote(req.Model), content, stopReason, messageUsage(req, reply))
}

func (r Reply) stopReason() string {
	if r.OutputLimit {
		return `"max_tokens"`
	}
	if len(r.Calls) > 0 {
		return `"tool_use"`
	}
	return `"end_turn"`
}

func messageUsage(req *Request, reply Reply) string {
	in, out := tokens(req, reply)
	return fmt.Sprintf(`{"input_tokens":%d,"cache_creation_input_tokens":0,"cache_read_input_tokens":0,`+
		`"output_tokens":%d,"output_tokens_details":{"thinking_tokens":%d}}`, in, out, len(reply.Reasoning))
}
