package model

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/troupe/troupe/actors/session"
)

// minResponsesOutput is the lowest limit that OpenAI takes.
const minResponsesOutput = 16

// responsesRequest asks the provider to store nothing: the journal is the only
// history, so reasoning comes back encrypted.
func responsesRequest(e *Endpoint, p *Prompt, h *history) (request, error) {
	prompt, err := p.encode(e, responsesSystem, appendResponsesTool)
	if err != nil {
		return request{}, err
	}
	head := newHead(e, "instructions", "input")
	head.addDefault("store", "false")
	if !e.NoReasoning {
		head.addDefault("include", `["reasoning.encrypted_content"]`)
	}
	if e.MaxOutput > 0 {
		head.addDefault("max_output_tokens", strconv.Itoa(max(e.MaxOutput, minResponsesOutput)))
	}
	if p.NoCalls && len(p.Tools) > 0 {
		head.addFixed("tool_choice", `"none"`)
	}
	start, err := head.finish()
	input := bytes.TrimPrefix(h.bytes, []byte(","))
	return request{
		path:   "/responses",
		header: bearer(e),
		body:   [][]byte{start, prompt.tools, prompt.system, []byte(`,"input":[`), input, []byte("]}")},
	}, err
}

func responsesSystem(text string) []byte { return appendString(nil, `,"instructions":`, text) }

// appendResponsesTool turns "strict" off, because it would make every parameter required.
func appendResponsesTool(b []byte, t Tool) []byte {
	b = appendString(appendString(b, `{"type":"function","name":`, t.Name), `,"description":`, t.Description)
	return fmt.Appendf(b, `,"parameters":%s,"strict":false}`, t.Parameters)
}

func addResponsesUser(h *history, _ *Endpoint, c content) {
	h.bytes = append(h.bytes, `,{"type":"message","role":"user","content":`...)
	h.bytes = append(appendResponsesContent(h.bytes, c), '}')
}

func appendResponsesContent(b []byte, c content) []byte {
	b = append(b, '[')
	if c.text != "" {
		b = append(appendString(b, `{"type":"input_text","text":`, c.text), "},"...)
	}
	for _, m := range c.media {
		if m.kind == pdfType {
			b = m.appendURI(appendString(b, `{"type":"input_file","filename":`, m.name), `,"file_data":`)
		} else {
			b = m.appendURI(b, `{"type":"input_image","detail":"auto","image_url":`)
		}
		b = append(b, "},"...)
	}
	return closeList(b)
}

// addResponsesStep sends items' ids only after their reasoning. The provider
// pairs the two by id, and refuses an id whose reasoning is missing.
func addResponsesStep(h *history, _ *Endpoint, s step) {
	reasoned := false
	addID := func(object string) {
		if id := nativeField(object, "itemId").Str; reasoned && id != "" {
			h.appendSigned(appendString(nil, `,"id":`, id))
		}
	}
	for rest := s.parts; len(rest) > 0; {
		part := rest[0]
		n := sameItem(rest)
		if hasText(part) {
			h.bytes = append(h.bytes, `,{"type":"message","role":"assistant"`...)
			addID(string(part.Native))
			if phase := nativeField(string(part.Native), "phase").Str; phase != "" {
				h.bytes = appendString(h.bytes, `,"phase":`, phase)
			}
			h.bytes = append(h.bytes, `,"status":"completed","content":[{"type":"output_text","annotations":[]`...)
			h.bytes = appendString(h.bytes, `,"text":`, part.Text)
			h.bytes = append(h.bytes, "}]}"...)
		} else if part.Kind == session.ReasoningPart {
			item := reasoningItem(rest[:n])
			reasoned = item != nil
			if reasoned {
				h.appendSigned(item)
			}
		}
		rest = rest[n:]
	}
	for _, call := range s.calls {
		h.bytes = append(h.bytes, `,{"type":"function_call"`...)
		addID(call.native)
		h.bytes = appendString(appendString(h.bytes, `,"call_id":`, call.id), `,"name":`, call.tool)
		h.bytes = append(appendString(h.bytes, `,"arguments":`, call.arguments), '}')
	}
	for _, call := range s.calls {
		h.bytes = appendString(h.bytes, `,{"type":"function_call_output","call_id":`, call.id)
		h.bytes = append(h.bytes, `,"output":`...)
		if call.media == nil {
			h.bytes = appendString(h.bytes, "", call.result)
		} else {
			h.bytes = appendResponsesContent(h.bytes, content{text: call.result, media: call.media})
		}
		h.bytes = append(h.bytes, '}')
	}
}

// sameItem counts the leading parts that make one item. OpenCode keeps each
// summary of a reasoning item as a part.
func sameItem(parts []session.Part) int {
	id := nativeField(string(parts[0].Native), "itemId").Str
	n := slices.IndexFunc(parts, func(p session.Part) bool {
		return p.Kind != session.ReasoningPart || id == "" || nativeField(string(p.Native), "itemId").Str != id
	})
	if n < 0 {
		return len(parts)
	}
	return max(n, 1)
}

// reasoningItem returns nil for mere summaries without encrypted content, since the
// provider has stored nothing under the id.
func reasoningItem(parts []session.Part) []byte {
	b := []byte(`,{"type":"reasoning"`)
	if id := nativeField(string(parts[0].Native), "itemId").Str; id != "" {
		b = appendString(b, `,"id":`, id)
	}
	if nativeField(string(parts[0].Native), "reasoningField").Str == plainReasoning {
		b = appendString(b, `,"summary":[],"content":[{"type":`, plainReasoning)
		return append(appendString(b, `,"text":`, textOf(parts, session.ReasoningPart)), "}]}"...)
	}

	var encrypted string
	var summary []byte
	for _, part := range parts {
		encrypted = cmp.Or(nativeField(string(part.Native), "reasoningEncryptedContent").Str, encrypted)
		if part.Text != "" {
			summary = append(appendString(summary, `,{"type":"summary_text","text":`, part.Text), '}')
		}
	}
	if encrypted == "" {
		return nil
	}
	b = appendString(b, `,"encrypted_content":`, encrypted)
	return fmt.Appendf(b, `,"summary":[%s]}`, bytes.TrimPrefix(summary, []byte(",")))
}
