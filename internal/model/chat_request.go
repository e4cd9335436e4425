package model

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

const (
	// Gemini refuses a tool call that it has not signed, unless the call carries geminiSkipSignature.
	geminiURL           = "https://generativelanguage.googleapis.com/"
	geminiSkipSignature = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`
)

// chatRequest puts a chat completions request together around the encoded
// prompt and history, without copying either.
func chatRequest(e *Endpoint, p *Prompt, h *history) (request, error) {
	prompt, err := p.encode(Chat, chatSystem, appendChatTool)
	if err != nil {
		return request{}, err
	}
	head := newHead(e, "messages")
	if !e.NoStreamUsage {
		head.addDefault("stream_options", `{"include_usage":true}`)
	}
	if e.MaxOutput > 0 {
		head.addDefault(cmp.Or(e.MaxTokensField, "max_completion_tokens"), strconv.Itoa(e.MaxOutput))
	}
	if p.NoCalls && len(p.Tools) > 0 {
		head.addFixed("tool_choice", `"none"`)
	}
	start, err := head.finish()
	messages := h.bytes
	if len(prompt.system) == 0 {
		messages = bytes.TrimPrefix(messages, []byte(","))
	}
	return request{
		path:   "/chat/completions",
		header: bearer(e),
		body:   [][]byte{start, prompt.tools, []byte(`,"messages":[`), prompt.system, messages, []byte("]}")},
	}, err
}

func chatSystem(text string) []byte {
	return append(appendString(nil, `{"role":"system","content":`, text), '}')
}

func appendChatTool(b []byte, t Tool) []byte {
	b = appendString(b, `{"type":"function","function":{"name":`, t.Name)
	return fmt.Appendf(appendString(b, `,"description":`, t.Description), `,"parameters":%s}}`, t.Parameters)
}

// addChatStep appends an assistant message, and then one tool message for each call's result.
func addChatStep(h *history, e *Endpoint, s step) {
	text := textOf(s.parts, session.TextPart)
	h.bytes = append(h.bytes, `,{"role":"assistant","content":`...)
	if blank(text) {
		h.bytes = append(h.bytes, "null"...)
	} else {
		h.bytes = appendString(h.bytes, "", text)
	}
	// A provider may refuse another provider's field for reasoning.
	if !s.foreign || e.ReasoningField != "" {
		addChatReasoning(h, e.ReasoningField, s.parts)
	}
	b := h.bytes
	if len(s.calls) > 0 {
		b = append(b, `,"tool_calls":[`...)
		for i, call := range s.calls {
			b = appendString(b, `{"id":`, call.id)
			if extra := nativeField(call.native, "extraContent"); extra.IsObject() {
				b = append(b, `,"extra_content":`+extra.Raw...)
			} else if i == 0 && strings.HasPrefix(e.BaseURL, geminiURL) {
				b = append(b, `,"extra_content":`+geminiSkipSignature...)
			}
			b = appendString(b, `,"type":"function","function":{"name":`, call.tool)
			b = append(appendString(b, `,"arguments":`, call.arguments), "}},"...)
		}
		b = closeList(b)
	}
	b = append(b, '}')
	for _, call := range s.calls {
		b = appendString(b, `,{"role":"tool","tool_call_id":`, call.id)
		b = append(appendString(b, `,"content":`, call.result), '}')
	}
	h.bytes = b
	if files := s.resultMedia(); files.media != nil {
		addChatUser(h, files)
	}
}

func textOf(parts []session.Part, kind session.PartKind) string {
	var text strings.Builder
	for _, part := range parts {
		if part.Kind == kind {
			text.WriteString(part.Text)
		}
	}
	return text.String()
}

// addChatReasoning adds a step's reasoning to its message. An empty field means the one that it arrived in.
func addChatReasoning(h *history, field string, parts []session.Part) {
	var details []string
	for _, part := range parts {
		if part.Kind != session.ReasoningPart {
			continue
		}
		field = cmp.Or(field, part.Field, nativeField(string(part.Native), "reasoningField").Str)
		for _, detail := range nativeField(string(part.Native), "reasoningDetails").Array() {
			details = append(details, detail.Raw)
		}
	}
	if text := textOf(parts, session.ReasoningPart); text != "" {
		h.bytes = appendString(appendString(h.bytes, ",", cmp.Or(field, "reasoning_content")), ":", text)
	}
	if len(details) > 0 {
		h.appendSigned(fmt.Appendf(nil, `,"reasoning_details":[%s]`, strings.Join(details, ",")))
	}
}

// addChatUser sends the content as a list only if it has images or PDFs, since some
// servers accept only a string.
func addChatUser(h *history, c content) {
	b := h.bytes
	b = append(b, `,{"role":"user","content":`...)
	if c.media == nil {
		h.bytes = append(appendString(b, "", c.text), '}')
		return
	}
	b = append(b, '[')
	if c.text != "" {
		b = append(appendString(b, `{"type":"text","text":`, c.text), "},"...)
	}
	for _, m := range c.media {
		if m.kind == pdfType {
			b = m.appendURI(appendString(b, `{"type":"file","file":{"filename":`, m.name), `,"file_data":`)
		} else {
			b = m.appendURI(b, `{"type":"image_url","image_url":{"url":`)
		}
		b = append(b, "}},"...)
	}
	h.bytes = append(closeList(b), '}')
}
