package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

const (
	// geminiSkipSignature stands in for the signature of a call that Gemini did not make.
	geminiSkipSignature = `{"google":{"thought_signature":` + noSignature + `}}`

	// These stand between messages of roles that a model does not take in a row.
	assistantBridge = `,{"role":"assistant","content":"Done."}`
	userBridge      = `,{"role":"user","content":"Continue."}`
)

// addChatUser sends the content as a list only if it must, since some servers accept only a string.
func addChatUser(h *history, e *Endpoint, c content) {
	isPlain := c.media == nil && !e.Quirks.Breakpoints
	if e.Quirks.StrictOrder && h.role == "user" && isPlain && h.endsInString() {
		// The bytes are copied, because a request may still be reading the old ones.
		h.bytes = append(slices.Clip(h.bytes[:len(h.bytes)-len(`"}`)]), appendString(nil, "", "\n\n"+c.text)[1:]...)
		h.bytes = append(h.bytes, '}')
		return
	}
	if e.Quirks.StrictOrder && h.role == "tool" {
		h.bytes = append(h.bytes, assistantBridge...)
	}
	h.role = "user"
	h.bytes = append(h.bytes, `,{"role":"user","content":`...)
	if isPlain {
		h.bytes = append(appendString(h.bytes, "", c.text), '}')
		return
	}
	h.bytes = append(h.bytes, '[')
	if c.text != "" {
		h.addTextBlock(c.text)
		h.bytes = append(h.bytes, ',')
	}
	for _, m := range c.media {
		h.bytes = append(appendChatMedia(h.bytes, e, m), ',')
	}
	h.bytes = append(closeList(h.bytes), '}')
}

func (h *history) endsInString() bool { return h.bytes[len(h.bytes)-len(`"}`)] == '"' }

// addTextBlock appends a block that can take a breakpoint.
func (h *history) addTextBlock(text string) {
	h.bytes = append(appendString(h.bytes, `{"type":"text","text":`, text), '}')
	h.textEnd = len(h.bytes)
}

func appendChatMedia(b []byte, e *Endpoint, m media) []byte {
	switch {
	case m.kind != pdfType:
		return append(m.appendURI(b, `{"type":"image_url","image_url":{"url":`), "}}"...)
	case e.Quirks.MistralChunks:
		return append(m.appendURI(b, `{"type":"document_url","document_url":`), '}')
	default:
		return append(m.appendURI(appendString(b, `{"type":"file","file":{"filename":`, m.name), `,"file_data":`), "}}"...)
	}
}

// addChatStep appends an assistant message, and then one tool message for each call's result.
func addChatStep(h *history, e *Endpoint, s step) {
	if e.Quirks.StrictOrder && (h.role == "" || h.role == "assistant") {
		h.bytes = append(h.bytes, userBridge...)
	}
	h.previousEnd = h.textEnd
	h.role = "assistant"
	h.bytes = appendChatContent(append(h.bytes, `,{"role":"assistant","content":`...), s)
	if !e.Quirks.MistralChunks {
		addChatReasoning(h, e, s)
	}
	h.bytes = append(appendChatCalls(h.bytes, e, s.calls), '}')
	for _, call := range s.calls {
		h.role = "tool"
		h.bytes = append(appendString(h.bytes, `,{"role":"tool","tool_call_id":`, call.id), `,"content":`...)
		if e.Quirks.Breakpoints {
			h.bytes = append(h.bytes, '[')
			h.addTextBlock(call.result)
			h.bytes = append(h.bytes, "]}"...)
		} else {
			h.bytes = append(appendString(h.bytes, "", call.result), '}')
		}
	}
	if files := s.resultMedia(); files.media != nil {
		addChatUser(h, e, files)
	}
}

// appendChatContent appends a step's text, after its reasoning if that came as a chunk of the content.
func appendChatContent(b []byte, s step) []byte {
	text := textOf(s.parts, session.TextPart)
	switch {
	case s.sameModel && slices.ContainsFunc(s.parts, isThinkingChunk):
		b = append(b, `[{"type":"thinking","thinking":[{"type":"text"`...)
		b = append(appendString(b, `,"text":`, textOf(s.parts, session.ReasoningPart)), "}]},"...)
		if !blank(text) {
			b = append(appendString(b, `{"type":"text","text":`, text), "},"...)
		}
		return closeList(b)
	case blank(text):
		return append(b, "null"...)
	default:
		return appendString(b, "", text)
	}
}

func isThinkingChunk(p session.Part) bool { return p.Field == chunkField }

func appendChatCalls(b []byte, e *Endpoint, calls []answeredCall) []byte {
	if len(calls) == 0 {
		return b
	}
	b = append(b, `,"tool_calls":[`...)
	for i, call := range calls {
		b = appendString(b, `{"id":`, call.id)
		if extra := nativeField(call.native, "extraContent"); extra.IsObject() {
			b = append(b, `,"extra_content":`+extra.Raw...)
		} else if i == 0 && e.Quirks.SignedCalls {
			b = append(b, `,"extra_content":`+geminiSkipSignature...)
		}
		b = appendString(b, `,"type":"function","function":{"name":`, call.tool)
		b = append(appendString(b, `,"arguments":`, call.arguments), "}},"...)
	}
	return closeList(b)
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

// addChatReasoning adds a step's reasoning to its message, by default in the field that it arrived in.
func addChatReasoning(h *history, e *Endpoint, s step) {
	parts := s.parts
	// Another provider's reasoning is sent only if the config names a field for it. Another
	// model's needs a known field too, since a gateway passes it on to a server that may refuse it.
	hasNoField := s.foreign || (s.otherModel && e.Quirks.ReasoningField == "" && !e.Quirks.NeedsReasoning)
	if (hasNoField && e.ReasoningField == "") || slices.ContainsFunc(parts, isThinkingChunk) {
		parts = nil
	}
	field := cmp.Or(e.ReasoningField, e.Quirks.ReasoningField)
	var details []string
	for _, part := range parts {
		if part.Kind != session.ReasoningPart {
			continue
		}
		field = cmp.Or(field, part.Field, nativeField(string(part.Native), "reasoningField").Str)
		for _, detail := range nativeField(string(part.Native), "reasoningDetails").Array() {
			details = append(details, replayedDetail(e, detail))
		}
	}
	if text := textOf(parts, session.ReasoningPart); text != "" || e.Quirks.NeedsReasoning {
		h.bytes = appendString(appendString(h.bytes, ",", cmp.Or(field, ReasoningContent)), ":", text)
	}
	if len(details) > 0 {
		h.appendSigned(fmt.Appendf(nil, `,"reasoning_details":[%s]`, strings.Join(details, ",")))
	}
}
