package scripted

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// skipSignature stands for the signature of a call that another model made.
const skipSignature = "skip_thought_signature_validator"

var geminiFields = []string{
	"contents", "systemInstruction", "tools", "toolConfig", "generationConfig",
	"safetySettings", "cachedContent", "labels", "serviceTier",
}

// parseGemini reads a request to Google's generateContent.
func parseGemini(from *http.Request, body []byte) (*Request, error) {
	if !gjson.ValidBytes(body) {
		return nil, errors.New("the body is not JSON")
	}
	root := gjson.ParseBytes(body)
	r := &Request{Header: from.Header, Body: body, Model: modelInPath(from)}
	r.stream = from.URL.Query().Get("alt") == "sse"
	for key := range root.ForEach {
		if !slices.Contains(geminiFields, key.Str) {
			return nil, fmt.Errorf("unknown name %q", key.Str)
		}
	}
	for _, name := range root.Get("tools.#.functionDeclarations.#.name|@flatten").Array() {
		r.Tools = append(r.Tools, name.Str)
	}
	if system := root.Get("systemInstruction.parts.0.text").Str; system != "" {
		r.Messages = append(r.Messages, Message{Role: "system", Text: system})
	}
	role := "model"
	for i, turn := range root.Get("contents").Array() {
		if err := r.geminiTurn(role, turn); err != nil {
			return nil, fmt.Errorf("contents[%d]: %w", i, err)
		}
		role = turn.Get("role").Str
	}
	if role != "user" {
		return nil, errors.New("the last turn must be the user's")
	}
	return r, checkHistory(r.Messages)
}

// modelInPath returns the model of a path that ends in /MODEL:METHOD.
func modelInPath(from *http.Request) string {
	path := from.URL.Path
	return path[strings.LastIndexByte(path, '/')+1 : strings.LastIndexByte(path, ':')]
}

func (r *Request) geminiTurn(previousRole string, turn gjson.Result) error {
	role := turn.Get("role").Str
	parts := turn.Get("parts").Array()
	switch {
	case len(parts) == 0:
		return errors.New("parts must not be empty")
	case role == "model" && previousRole == "user":
		return r.geminiModelTurn(parts)
	case role != "user":
		return errors.New("a turn must be the user's, or the model's after one")
	case turn.Get("parts.#(functionResponse)").Exists():
		return r.geminiResults(parts)
	}
	m := Message{Role: "user"}
	for _, p := range parts {
		if p.Get("inlineData").IsObject() {
			m.attached = true
		} else {
			m.Text = joinLines(m.Text, p.Get("text").Str)
		}
	}
	r.Messages = append(r.Messages, m)
	return nil
}

func (r *Request) geminiModelTurn(parts []gjson.Result) error {
	m := Message{Role: "assistant"}
	for _, p := range parts {
		signature := p.Get("thoughtSignature").Str
		call := p.Get("functionCall")
		switch {
		case signature != "" && signature != skipSignature && signature != sign(r.Model, ""):
			return errors.New("corrupted thought signature")
		case call.Exists() && signature == "" && len(m.Calls) == 0:
			return errors.New("the first function call is missing a thought_signature")
		case call.Exists():
			c := Call{ID: call.Get("id").Str, Tool: call.Get("name").Str, Arguments: "{}"}
			if c.ID == "" {
				c.ID = positionID(len(m.Calls))
			}
			if args := call.Get("args"); args.Exists() {
				c.Arguments = args.Raw
			}
			m.Calls = append(m.Calls, c)
		case p.Get("thought").Bool():
			m.Reasoning += p.Get("text").Str
		default:
			m.Text += p.Get("text").Str
		}
	}
	r.Messages = append(r.Messages, m)
	return nil
}

// geminiResults reads a turn that answers all the calls of the turn before it, and holds nothing else.
func (r *Request) geminiResults(parts []gjson.Result) error {
	if len(r.Messages) == 0 || len(r.Messages[len(r.Messages)-1].Calls) != len(parts) {
		return errors.New("the number of function response parts must equal the number of function call parts")
	}
	for i, p := range parts {
		result := p.Get("functionResponse")
		response := result.Get("response")
		if result.Get("name").Str == "" || !response.IsObject() {
			return errors.New("a function response needs a name and a response")
		}
		m := Message{Role: "tool", CallID: result.Get("id").Str, attached: result.Get("parts").Exists()}
		if m.CallID == "" {
			m.CallID = positionID(i)
		}
		m.Text = response.Get("output").String() + response.Get("error").String()
		r.Messages = append(r.Messages, m)
	}
	return nil
}

// positionID names a call that has no id, and that its result finds by their order.
func positionID(index int) string { return fmt.Sprint("#", index) }
