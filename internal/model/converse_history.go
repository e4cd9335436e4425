package model

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

const (
	// converseContinue is the user's message where the protocol needs one and the history has none.
	converseContinue = `{"text":"Continue."}`
	// maxDocumentName leaves room for a number within the 200 bytes that Bedrock takes.
	maxDocumentName = 150
)

func addConverseUser(h *history, _ *Endpoint, c content) {
	if h.closedToText {
		h.startBlock("assistant")
		h.bytes = appendConverseText(h.bytes, "Done.")
		h.closedToText = false
	}
	for _, m := range c.media {
		h.startBlock("user")
		h.addConverseMedia(m)
	}
	// A document is refused in a message that has no text.
	h.startBlock("user")
	h.bytes = appendConverseText(h.bytes, cmp.Or(c.text, noText))
}

// addConverseStep appends an assistant message, and opens a user message with its calls' results.
func addConverseStep(h *history, e *Endpoint, s step) {
	if h.role != "user" {
		h.startBlock("user")
		h.bytes = append(h.bytes, converseContinue...)
	}
	h.previousEnd = len(h.bytes)
	h.closedToText = e.Quirks.ToolBlocksAlone && len(s.calls) > 0
	h.startBlock("assistant")
	for _, part := range s.parts {
		if hasText(part) && !h.closedToText {
			h.bytes = append(appendConverseText(h.bytes, part.Text), ',')
		} else if block := converseReasoning(part); block != nil {
			h.appendSigned(append(block, ','))
		}
	}
	for _, call := range s.calls {
		h.bytes = appendString(appendString(h.bytes, `{"toolUse":{"toolUseId":`, call.id), `,"name":`, call.tool)
		h.bytes = append(h.bytes, `,"input":`+withoutEmptyKeys(call.arguments)+"}},"...)
		h.hasCalls = true
	}
	// Drop the last comma. It is never in a signed span, since a step ends in text or a call.
	h.bytes = h.bytes[:len(h.bytes)-1]
	for _, call := range s.calls {
		h.startBlock("user")
		h.addConverseResult(call, e.Quirks.RichResults)
	}
	if files := s.resultMedia(); files.media != nil && !e.Quirks.RichResults {
		addConverseUser(h, e, files)
	}
}

// addConverseResult appends a call's result. Only a rich one has a status or media.
func (h *history) addConverseResult(call answeredCall, rich bool) {
	h.bytes = appendString(h.bytes, `{"toolResult":{"toolUseId":`, call.id)
	// Claude refuses media in a result whose status is an error.
	if rich && call.failed && call.media == nil {
		h.bytes = append(h.bytes, `,"status":"error"`...)
	}
	h.bytes = appendConverseText(append(h.bytes, `,"content":[`...), call.result)
	if rich {
		for _, m := range call.media {
			h.bytes = append(h.bytes, ',')
			h.addConverseMedia(m)
		}
	}
	h.bytes = append(h.bytes, "]}}"...)
}

func appendConverseText(b []byte, text string) []byte {
	return append(appendString(b, `{"text":`, text), '}')
}

func (h *history) addConverseMedia(m media) {
	if m.kind == pdfType {
		h.documents++
		h.bytes = appendString(h.bytes, `{"document":{"format":"pdf","name":`, documentName(m.name, h.documents))
	} else {
		h.bytes = appendString(h.bytes, `{"image":{"format":`, strings.TrimPrefix(m.kind, "image/"))
	}
	h.bytes = append(h.bytes, `,"source":{"bytes":"`...)
	h.bytes = append(base64.StdEncoding.AppendEncode(h.bytes, m.data), `"}}}`...)
}

// documentName names a history's nth document. Bedrock refuses most punctuation, two blanks in
// a row, and a name that the request has already.
func documentName(file string, n int) string {
	words := strings.FieldsFunc(clip(path.Base(file), maxDocumentName), func(r rune) bool { return !isAlphanumeric(r) })
	return strings.Join(append(words, fmt.Sprintf("(%d)", n)), " ")
}

// converseReasoning returns a block, or nil for a part that the provider has not signed.
// Models that sign nothing refuse their own reasoning.
func converseReasoning(part session.Part) []byte {
	if part.Kind != session.ReasoningPart {
		return nil
	}
	if signature := nativeField(string(part.Native), "signature").Str; !blank(signature) {
		b := appendString(nil, `{"reasoningContent":{"reasoningText":{"text":`, part.Text)
		return append(appendString(b, `,"signature":`, signature), "}}}"...)
	}
	if data := nativeField(string(part.Native), "redactedData").Str; data != "" {
		return append(appendString(nil, `{"reasoningContent":{"redactedContent":`, data), "}}"...)
	}
	return nil
}

// withoutEmptyKeys drops the members named "" from a call's arguments. Models write them
// now and then, and Bedrock then refuses every later request.
func withoutEmptyKeys(arguments string) string {
	if !strings.Contains(arguments, `""`) {
		return arguments
	}
	var value any
	decoder := json.NewDecoder(strings.NewReader(arguments))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return arguments
	}
	dropEmptyKeys(value)
	kept, _ := json.Marshal(value) // It was decoded just now.
	return string(kept)
}

func dropEmptyKeys(value any) {
	switch v := value.(type) {
	case map[string]any:
		delete(v, "")
		for _, member := range v {
			dropEmptyKeys(member)
		}
	case []any:
		for _, item := range v {
			dropEmptyKeys(item)
		}
	}
}
