package model

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// cachePoint asks the provider to cache the request up to the block before it.
	cachePoint = `,{"cachePoint":{"type":"default"}}`
	// noConverseTools declares a dummy tool. Bedrock refuses calls in a history unless the request has tools.
	noConverseTools = `"tools":[{"toolSpec":{"name":"none","description":"No tool can be called.",` +
		`"inputSchema":{"json":` + noParameters + `}}}]`
)

// converseRequest puts a request for Bedrock's ConverseStream together. The protocol cannot forbid
// calls, so a prompt's NoCalls is left to its words.
func converseRequest(e *Endpoint, p *Prompt, h *history) (request, error) {
	prompt, err := p.encode(e, converseSystem, appendConverseTool)
	if err != nil {
		return request{}, err
	}
	start, err := converseHead(e)
	body := [][]byte{start}
	switch {
	case len(prompt.tools) > 0:
		body = append(body, []byte(`"toolConfig":{`), prompt.tools[len(","):], []byte("},"))
	case h.hasCalls:
		body = append(body, []byte(`"toolConfig":{`+noConverseTools+"},"))
	}
	var mark []byte
	if e.Quirks.Breakpoints {
		mark = []byte(cachePoint)
	}
	if len(prompt.system) > 0 {
		body = append(body, []byte(`"system":[`), prompt.system, mark, []byte("],"))
	}
	body = append(append(body, []byte(`"messages":[`)), h.withCachePoints(mark)...)

	header := bearer(e)
	header.Set("Accept", "application/vnd.amazon.eventstream")
	// AWS's SDKs also escape the colons of a model's version and of an ARN.
	name := strings.ReplaceAll(url.PathEscape(e.Name), ":", "%3A")
	return request{path: "/model/" + name + "/converse-stream", header: header, body: append(body, []byte("]}]}"))}, err
}

// withCachePoints returns the messages, the last still open, with mark in the places
// where [history.withBreakpoints] has a breakpoint.
func (h *history) withCachePoints(mark []byte) [][]byte {
	const user = `{"role":"user","content":[` + converseContinue
	if h.role == "" {
		return [][]byte{[]byte(user)}
	}
	pieces := [][]byte{h.bytes[len(","):], mark}
	if h.previousEnd > 0 {
		pieces = [][]byte{h.bytes[len(","):h.previousEnd], mark, h.bytes[h.previousEnd:], mark}
	}
	if h.role != "user" {
		pieces = append(pieces, []byte("]},"+user))
	}
	return pieces
}

// inferenceFields maps the usual names of generation settings to their names in inferenceConfig.
var inferenceFields = map[string]string{
	"max_tokens": "maxTokens", "temperature": "temperature", "top_p": "topP",
	"stop": "stopSequences", "stop_sequences": "stopSequences",
}

// isModelField reports whether a field of a request is the model's own. Bedrock's are in camel case.
func isModelField(key string) bool {
	return key == strings.ToLower(key) || key == "reasoningConfig"
}

// converseHead returns a request's opening brace and its settings, each followed by a comma. Fields
// that are spelled as in other protocols go to the objects in which Bedrock expects them.
func converseHead(e *Endpoint) ([]byte, error) {
	type object = map[string]json.RawMessage
	fields, inference, own := object{}, object{}, object{}
	if e.MaxOutput > 0 {
		inference["maxTokens"] = []byte(strconv.Itoa(e.MaxOutput))
	}
	for key, value := range e.Body {
		switch {
		case !json.Valid(value):
			return nil, fieldNotJSON(e, key)
		case slices.Contains([]string{"model", "modelId", "stream", "system", "messages", "tools", "toolConfig"}, key):
		case inferenceFields[key] != "":
			inference[inferenceFields[key]] = value
		case isModelField(key):
			own[key] = value
		default:
			fields[key] = value
		}
	}
	// What is given in Bedrock's own spelling wins.
	maps.Copy(inference, membersOf(fields["inferenceConfig"]))
	maps.Copy(own, membersOf(fields["additionalModelRequestFields"]))
	if betas := e.Headers["Anthropic-Beta"]; betas != "" {
		own["anthropic_beta"] = withBetas(own["anthropic_beta"], betas)
	}
	if e.Quirks.UnboundedHighEffort && gjson.GetBytes(own["reasoningConfig"], "maxReasoningEffort").Str == "high" {
		clear(inference)
	}
	for key, members := range map[string]object{"inferenceConfig": inference, "additionalModelRequestFields": own} {
		delete(fields, key)
		if len(members) > 0 {
			fields[key], _ = json.Marshal(members) // They are valid.
		}
	}
	b := []byte("{")
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		b = fmt.Appendf(appendString(b, "", key), ":%s,", fields[key])
	}
	return b, nil
}

// membersOf returns the members of an object, and none for any other value.
func membersOf(value json.RawMessage) (members map[string]json.RawMessage) {
	_ = json.Unmarshal(value, &members)
	return members
}

// withBetas adds the betas of Anthropic's header to a list, since Bedrock reads them from the body.
func withBetas(list json.RawMessage, header string) json.RawMessage {
	var betas []string
	_ = json.Unmarshal(list, &betas) // There may be none.
	betas = append(betas, strings.Fields(strings.ReplaceAll(header, ",", " "))...)
	slices.Sort(betas)
	list, _ = json.Marshal(slices.Compact(betas))
	return list
}

func converseSystem(text string) []byte { return appendConverseText(nil, text) }

func appendConverseTool(b []byte, t Tool) []byte {
	b = appendString(b, `{"toolSpec":{"name":`, t.Name)
	if !blank(t.Description) {
		b = appendString(b, `,"description":`, t.Description)
	}
	return fmt.Appendf(b, `,"inputSchema":{"json":%s}}}`, t.Parameters)
}
