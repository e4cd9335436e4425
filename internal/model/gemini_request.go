package model

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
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
	body = append(body, []byte(`,"contents":[`))
	switch h.role {
	case "":
		body = append(body, []byte(geminiContinue[len(","):]))
	case "user":
		body = append(body, h.bytes[len(","):])
	default:
		body = append(body, h.bytes[len(","):], []byte(geminiContinue))
	}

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
	b = appendString(appendString(b, `{"name":`, t.Name), `,"description":`, t.Description)
	// The older field "parameters" takes only a subset of OpenAPI's schemas.
	return fmt.Appendf(b, `,"parametersJsonSchema":%s}`, t.Parameters)
}
