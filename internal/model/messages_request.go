package model

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

const (
	messagesVersion = "2023-06-01"
	vertexVersion   = `"vertex-2023-10-16"`
	// DefaultMaxOutput is the limit of a Messages endpoint that has none, since
	// the protocol demands one.
	DefaultMaxOutput = 32000

	// breakpoint asks the provider to cache the request up to the block that it is in.
	breakpoint = `,"cache_control":{"type":"ephemeral"}`
	// continueBlock is the user's message where the protocol needs one and the history
	// has none: at its start, between two replies, and at its end.
	continueBlock = `{"type":"text","text":"Continue."}`
	// noTools declares a dummy tool, for servers that refuse tool calls in a history
	// unless the request has tools.
	noTools = `,"tools":[{"name":"none","description":"No tool can be called.",` +
		`"input_schema":` + noParameters + `}]`
)

func messagesRequest(e *Endpoint, p *Prompt, h *history) (request, error) {
	prompt, err := p.encode(e, messagesSystem, appendMessagesTool)
	if err != nil {
		return request{}, err
	}
	head := newHead(e, "system", "messages")
	if e.Quirks.RawPredict { // The path names the model.
		head.bytes = []byte(`{"stream":true`)
		head.addDefault("anthropic_version", vertexVersion)
	}
	head.addDefault("max_tokens", strconv.Itoa(cmp.Or(e.MaxOutput, DefaultMaxOutput)))
	tools := prompt.tools
	if len(tools) == 0 && h.hasCalls {
		tools = []byte(noTools)
	}
	if len(tools) > 0 && (p.NoCalls || len(p.Tools) == 0) {
		head.addFixed("tool_choice", `{"type":"none"}`)
	}
	start, err := head.finish()

	header := http.Header{"Accept": {"text/event-stream"}, "Anthropic-Version": {messagesVersion}}
	setKey(header, e, "X-Api-Key")
	body := append([][]byte{start, tools, prompt.system, []byte(`,"messages":[`)}, h.withBreakpoints()...)
	return request{path: "/messages", header: header, body: append(body, []byte("]}]}"))}, err
}

// withBreakpoints returns the messages, the last still open, with a breakpoint
// at their end and one where the last request ended. The provider looks only 20
// blocks back from a breakpoint, which a step with many calls exceeds.
func (h *history) withBreakpoints() [][]byte {
	const user = `{"role":"user","content":[`
	if h.role == "" {
		return [][]byte{[]byte(user + continueBlock)}
	}
	var pieces [][]byte
	from := len(",")
	mark := func(end int) { // A block's members go before its closing brace.
		pieces = append(pieces, h.bytes[from:end-1], []byte(breakpoint))
		from = end - 1
	}
	if h.previousEnd > 0 {
		mark(h.previousEnd)
	}
	mark(len(h.bytes))
	pieces = append(pieces, h.bytes[from:])
	if h.role != "user" {
		pieces = append(pieces, []byte("]},"+user+continueBlock))
	}
	return pieces
}

// messagesSystem ends in a breakpoint, which covers the tools before it too.
func messagesSystem(text string) []byte {
	return append(appendString(nil, `,"system":[{"type":"text","text":`, text), breakpoint+"}]"...)
}

func appendMessagesTool(b []byte, t Tool) []byte {
	b = appendString(appendString(b, `{"name":`, t.Name), `,"description":`, t.Description)
	return fmt.Appendf(b, `,"input_schema":%s}`, t.Parameters)
}

// startBlock prepares for a block of role. Consecutive blocks of one role share a message.
func (h *history) startBlock(role string) {
	if h.role == role {
		h.bytes = append(h.bytes, ',')
		return
	}
	if h.role != "" {
		h.bytes = append(h.bytes, "]}"...)
	}
	h.bytes = fmt.Appendf(h.bytes, `,{"role":%q,"content":[`, role)
	h.role = role
}

func addMessagesUser(h *history, _ *Endpoint, c content) {
	for _, m := range c.media {
		h.startBlock("user")
		h.bytes = appendMessagesMedia(h.bytes, m)
	}
	if c.text != "" {
		h.startBlock("user")
		h.bytes = append(appendString(h.bytes, `{"type":"text","text":`, c.text), '}')
	}
}

func appendMessagesMedia(b []byte, m media) []byte {
	if m.kind == pdfType {
		b = appendString(b, `{"type":"document","title":`, clip(m.name, maxLabel))
	} else {
		b = append(b, `{"type":"image"`...)
	}
	b = fmt.Appendf(b, `,"source":{"type":"base64","media_type":%q,"data":"`, m.kind)
	return append(base64.StdEncoding.AppendEncode(b, m.data), `"}}`...)
}

// addMessagesStep appends an assistant message, and opens a user message with its calls' results.
func addMessagesStep(h *history, _ *Endpoint, s step) {
	if h.role != "user" {
		h.startBlock("user")
		h.bytes = append(h.bytes, continueBlock...)
	}
	h.previousEnd = len(h.bytes)
	h.startBlock("assistant")
	for _, part := range s.parts {
		if hasText(part) {
			h.bytes = append(appendString(h.bytes, `{"type":"text","text":`, part.Text), "},"...)
		} else if block := thinkingBlock(part); block != nil {
			h.appendSigned(append(block, "},"...))
		}
	}
	for _, call := range s.calls {
		h.bytes = appendString(appendString(h.bytes, `{"type":"tool_use","id":`, call.id), `,"name":`, call.tool)
		h.bytes = append(h.bytes, `,"input":`+call.arguments+"},"...)
		h.hasCalls = true
	}
	// Drop the last comma. It is never in a signed span, since a step ends in text or a call.
	h.bytes = h.bytes[:len(h.bytes)-1]
	for _, call := range s.calls {
		h.startBlock("user")
		h.bytes = appendMessagesResult(h.bytes, call)
	}
}

func appendMessagesResult(b []byte, call answeredCall) []byte {
	b = appendString(b, `{"type":"tool_result","tool_use_id":`, call.id)
	if call.media == nil {
		if call.failed {
			b = append(b, `,"is_error":true`...)
		}
		return append(appendString(b, `,"content":`, call.result), '}')
	}
	// The protocol refuses media beside is_error, so only the text tells of a failure.
	b = append(appendString(b, `,"content":[{"type":"text","text":`, call.result), "},"...)
	for _, m := range call.media {
		b = append(appendMessagesMedia(b, m), ',')
	}
	return append(closeList(b), '}')
}

// thinkingBlock returns a block without its closing brace, or nil for a part
// that the provider has not signed.
func thinkingBlock(part session.Part) []byte {
	if part.Kind != session.ReasoningPart {
		return nil
	}
	if data := nativeField(string(part.Native), "redactedData").Str; data != "" {
		return appendString(nil, `{"type":"redacted_thinking","data":`, data)
	}
	// Other servers of this protocol send an empty signature, and want it back.
	if signature := nativeField(string(part.Native), "signature"); signature.Type == gjson.String {
		b := appendString(nil, `{"type":"thinking","thinking":`, part.Text)
		return appendString(b, `,"signature":`, signature.Str)
	}
	return nil
}
