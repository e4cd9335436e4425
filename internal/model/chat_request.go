package model

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
)

// chatRequest puts a chat completions request together around the encoded
// prompt and history, without copying either.
func chatRequest(e *Endpoint, p *Prompt, h *history) (request, error) {
	prompt, err := p.encode(e, chatSystem, appendChatTool)
	if err != nil {
		return request{}, err
	}
	head := newHead(e, "messages")
	if !e.NoStreamUsage && !e.Quirks.NoStreamOptions {
		head.addDefault("stream_options", `{"include_usage":true}`)
	}
	if e.MaxOutput > 0 {
		head.addDefault(cmp.Or(e.MaxTokensField, "max_completion_tokens"), strconv.Itoa(e.MaxOutput))
	}
	if p.NoCalls && len(p.Tools) > 0 {
		head.addFixed("tool_choice", `"none"`)
	}
	start, err := head.finish()
	body := append([][]byte{start, prompt.tools, []byte(`,"messages":[`)}, chatMessages(e, prompt.system, h)...)
	return request{path: "/chat/completions", header: bearer(e), body: append(body, []byte("]}"))}, err
}

// chatMessages returns the system message and the history. Where caching must be asked
// for, there is a breakpoint after the system message, where the last request ended,
// and at the end.
func chatMessages(e *Endpoint, system []byte, h *history) [][]byte {
	var pieces [][]byte
	switch {
	case len(system) == 0:
	case e.Quirks.Breakpoints:
		pieces = append(pieces, []byte(`{"role":"system","content":[{"type":"text","text":`), system, []byte(breakpoint+"}]}"))
	default:
		pieces = append(pieces, []byte(`{"role":"system","content":`), system, []byte("}"))
	}
	from := 0
	for _, end := range []int{h.previousEnd, h.textEnd} {
		if brace := end - 1; e.Quirks.Breakpoints && brace > from {
			pieces = append(pieces, h.bytes[from:brace], []byte(breakpoint))
			from = brace
		}
	}
	pieces = append(pieces, h.bytes[from:])
	if e.Quirks.StrictOrder && h.role == "assistant" {
		pieces = append(pieces, []byte(userBridge))
	}
	pieces[0] = bytes.TrimPrefix(pieces[0], []byte(","))
	return pieces
}

func chatSystem(text string) []byte { return appendString(nil, "", text) }

func appendChatTool(b []byte, t Tool) []byte {
	b = appendString(b, `{"type":"function","function":{"name":`, t.Name)
	return fmt.Appendf(appendString(b, `,"description":`, t.Description), `,"parameters":%s}}`, t.Parameters)
}
