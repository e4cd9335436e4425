package model

import (
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

const (
	// noSignature is what Google's manual says to send with a call that has no signature.
	noSignature = `"skip_thought_signature_validator"`
	// skipSignature is that as a member of a part.
	skipSignature = `,"thoughtSignature":` + noSignature
	// geminiContinue is the user's turn where the protocol needs one and the history has none.
	geminiContinue = `,{"role":"user","parts":[{"text":"Continue."}]}`
)

// startTurn opens a turn of role. Each of its parts ends in a comma, until endTurn.
func (h *history) startTurn(role string) {
	h.bytes = fmt.Appendf(h.bytes, `,{"role":%q,"parts":[`, role)
	h.role = role
}

func (h *history) endTurn() { h.bytes = append(closeList(h.bytes), '}') }

// addGeminiUser never joins the turn before it, since a turn of results may hold nothing else.
func addGeminiUser(h *history, _ *Endpoint, c content) {
	h.startTurn("user")
	h.bytes = appendInlineData(h.bytes, c.media)
	if c.text != "" {
		h.bytes = append(appendString(h.bytes, `{"text":`, c.text), "},"...)
	}
	h.endTurn()
}

func appendInlineData(b []byte, files []media) []byte {
	for _, m := range files {
		b = fmt.Appendf(b, `{"inlineData":{"mimeType":%q,"data":"`, m.kind)
		b = append(base64.StdEncoding.AppendEncode(b, m.data), `"}},`...)
	}
	return b
}

// addGeminiStep appends a turn of the model, and one with the results of all its calls.
func addGeminiStep(h *history, e *Endpoint, s step) {
	if h.role != "user" {
		h.bytes = append(h.bytes, geminiContinue...)
	}
	h.startTurn("model")
	for _, part := range s.parts {
		signature := signatureMember(string(part.Native))
		switch {
		case hasText(part):
			h.bytes = appendString(h.bytes, `{"text":`, part.Text)
			h.appendSigned(signature)
			h.bytes = append(h.bytes, "},"...)
		case part.Kind == session.ReasoningPart && s.sameModel && (part.Text != "" || signature != nil):
			h.appendSigned(slices.Concat(appendString(nil, `{"thought":true,"text":`, part.Text), signature, []byte("},")))
		}
	}
	signed := false // Of calls that it makes together, the model signs only the first.
	for _, call := range s.calls {
		h.bytes = appendCallLabels(h.bytes, `{"functionCall":`, e, call)
		h.bytes = append(h.bytes, `,"args":`+call.arguments+"}"...)
		if signature := signatureMember(call.native); signature != nil {
			h.appendSignedOr(signature, skipSignature)
			signed = true
		} else if !signed {
			h.bytes = append(h.bytes, skipSignature...)
		}
		h.bytes = append(h.bytes, "},"...)
	}
	h.endTurn()
	if len(s.calls) > 0 {
		addGeminiResults(h, e, s)
	}
}

func addGeminiResults(h *history, e *Endpoint, s step) {
	h.startTurn("user")
	for _, call := range s.calls {
		h.bytes = appendCallLabels(h.bytes, `{"functionResponse":`, e, call)
		key := `,"response":{"output":`
		if call.failed {
			key = `,"response":{"error":`
		}
		h.bytes = append(appendString(h.bytes, key, call.result), '}')
		if call.media != nil && !e.Quirks.PlainResults {
			h.bytes = closeList(appendInlineData(append(h.bytes, `,"parts":[`...), call.media))
		}
		h.bytes = append(h.bytes, "}},"...)
	}
	h.endTurn()
	if files := s.resultMedia(); files.media != nil && e.Quirks.PlainResults {
		addGeminiUser(h, e, files)
	}
}

// appendCallLabels appends raw as it is, then opens an object with the call's name and id.
// The model's own call gets the id that it came with, or none: a model that gives ids answers
// with nothing unless it gets them back, and a server that gives none may refuse them.
func appendCallLabels(b []byte, raw string, e *Endpoint, call answeredCall) []byte {
	b = appendString(append(b, raw...), `{"name":`, call.tool)
	id := call.id
	if given := nativeField(call.native, "functionCallId"); given.Type == gjson.String {
		id = given.Str
	} else if e.Quirks.PlainResults {
		id = ""
	}
	if id == "" {
		return b
	}
	return appendString(b, `,"id":`, id)
}

// signatureMember returns the signature in native as a member of a part, after a comma, or nil.
func signatureMember(native string) []byte {
	signature := nativeField(native, "thoughtSignature").Str
	if signature == "" {
		return nil
	}
	return appendString(nil, `,"thoughtSignature":`, signature)
}
