package model

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

const (
	// skipSignature is what Google's manual says to send with a call that has no signature.
	skipSignature = `,"thoughtSignature":"skip_thought_signature_validator"`
	// geminiContinue is the user's turn where the protocol needs one and the history has none.
	geminiContinue = `,{"role":"user","parts":[{"text":"Continue."}]}`
)

// generationFields maps the settings that other protocols take at the top of a request to their
// names in generationConfig. Agents and plugins set them for whichever model is in use.
var generationFields = map[string]string{
	"temperature":       "temperature",
	"top_p":             "topP",
	"top_k":             "topK",
	"frequency_penalty": "frequencyPenalty",
	"presence_penalty":  "presencePenalty",
	"seed":              "seed",
	"stop":              "stopSequences",
	"max_tokens":        "maxOutputTokens",
	"thinkingConfig":    "thinkingConfig",
}

func geminiRequest(e *Endpoint, p *Prompt, h *history) (request, error) {
	prompt, err := p.encode(e, geminiSystem, appendGeminiTool)
	if err != nil {
		return request{}, err
	}
	head, err := geminiHead(e)
	if err != nil {
		return request{}, err
	}
	if len(p.Tools) > 0 && p.NoCalls {
		head.addFixed("toolConfig", `{"functionCallingConfig":{"mode":"NONE"}}`)
	}
	start, err := head.finish()

	body := [][]byte{start, prompt.system}
	if len(p.Tools) > 0 {
		declarations := prompt.tools[len(`,"tools":`):]
		body = append(body, []byte(`,"tools":[{"functionDeclarations":`), declarations, []byte("}]"))
	}
	contents := [][]byte{h.bytes, nil}
	if h.role != "user" {
		contents[1] = []byte(geminiContinue)
	}
	contents = slices.DeleteFunc(contents, func(piece []byte) bool { return len(piece) == 0 })
	contents[0] = contents[0][len(","):]
	body = append(append(body, []byte(`,"contents":[`)), contents...)

	header := http.Header{"Accept": {"text/event-stream"}}
	if e.APIKey != "" {
		header.Set("X-Goog-Api-Key", e.APIKey)
	}
	path := geminiResource(e.Name) + ":streamGenerateContent"
	return request{path: path, query: "alt=sse", header: header, body: append(body, []byte("]}"))}, err
}

// geminiResource returns the path of a model. The name of a tuned one begins with its collection.
func geminiResource(name string) string {
	for _, collection := range []string{"models/", "tunedModels/", "endpoints/"} {
		if id, ok := strings.CutPrefix(name, collection); ok {
			return "/" + collection + url.PathEscape(id)
		}
	}
	return "/models/" + url.PathEscape(name)
}

// geminiHead begins a request with its generationConfig.
func geminiHead(e *Endpoint) (head, error) {
	config := map[string]json.RawMessage{}
	if e.MaxOutput > 0 {
		config["maxOutputTokens"] = strconv.AppendInt(nil, int64(e.MaxOutput), 10)
	}
	for key, value := range gjson.ParseBytes(e.Body["generationConfig"]).Map() {
		config[key] = []byte(value.Raw)
	}
	for field, name := range generationFields {
		if value, set := e.Body[field]; set {
			config[name] = value
		}
	}
	encoded, err := json.Marshal(config)
	if err != nil {
		return head{}, permanent(FailureInvalidRequest, "A generation setting of %s is not JSON: %v", e.Ref, err)
	}
	fixed := slices.AppendSeq([]string{"generationConfig", "systemInstruction", "contents"}, maps.Keys(generationFields))
	return head{e: e, bytes: append([]byte(`{"generationConfig":`), encoded...), fixed: fixed}, nil
}

func geminiSystem(text string) []byte {
	return append(appendString(nil, `,"systemInstruction":{"parts":[{"text":`, text), "}]}"...)
}

func appendGeminiTool(b []byte, t Tool) []byte {
	b = appendString(appendString(b, `{"name":`, geminiName(t.Name)), `,"description":`, t.Description)
	// The older field "parameters" takes only a subset of OpenAPI's schemas.
	return fmt.Appendf(b, `,"parametersJsonSchema":%s}`, t.Parameters)
}

// geminiName returns a tool's name on the wire, where it must begin with a letter or an underscore.
// One that differs from such a name only by underscores also gets one more, so that no two meet.
func geminiName(tool string) string {
	if startsOddly(tool) {
		return "_" + tool
	}
	return tool
}

// toolOfGeminiName is the inverse of geminiName.
func toolOfGeminiName(name string) string {
	if startsOddly(name) {
		return strings.TrimPrefix(name, "_")
	}
	return name
}

func startsOddly(name string) bool {
	return strings.IndexAny(strings.TrimLeft(name, "_"), "0123456789-") == 0
}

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
	b = appendString(append(b, raw...), `{"name":`, geminiName(call.tool))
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
