package scripted

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const maxCachePoints = 4

var documentName = regexp.MustCompile(`^[A-Za-z0-9()\[\]-]+( [A-Za-z0-9()\[\]-]+)*$`)

// parseConverse reads a request to Amazon Bedrock's ConverseStream.
func parseConverse(from *http.Request, body []byte) (*Request, error) {
	if !gjson.ValidBytes(body) {
		return nil, errors.New("the body is not JSON")
	}
	root := gjson.ParseBytes(body)
	_, model, _ := strings.Cut(strings.TrimSuffix(from.URL.Path, "/converse-stream"), "/model/")
	r := &Request{Header: from.Header, Body: body, Model: model, stream: true}
	for _, name := range root.Get("toolConfig.tools.#.toolSpec.name").Array() {
		r.Tools = append(r.Tools, name.Str)
	}
	if system := root.Get("system.0.text").Str; system != "" {
		r.Messages = append(r.Messages, Message{Role: "system", Text: system})
	}
	role := "assistant"
	for i, message := range root.Get("messages").Array() {
		if message.Get("role").Str == role {
			return nil, fmt.Errorf("messages.%d: the roles must alternate, starting with the user's", i)
		}
		role = message.Get("role").Str
		if err := r.converseMessage(role, message.Get("content").Array()); err != nil {
			return nil, fmt.Errorf("messages.%d: %w", i, err)
		}
	}
	hasCalls := slices.ContainsFunc(r.Messages, func(m Message) bool { return m.Calls != nil })
	switch {
	case role != "user":
		return nil, errors.New("the last message must be the user's")
	case hasCalls && r.Tools == nil:
		return nil, errors.New("toolConfig must be defined when the history has toolUse blocks")
	case len(root.Get("@dig:cachePoint").Array()) > maxCachePoints:
		return nil, fmt.Errorf("a request may have at most %d cache points", maxCachePoints)
	}
	return r, errors.Join(checkDocuments(root), checkHistory(r.Messages))
}

func (r *Request) converseMessage(role string, blocks []gjson.Result) error {
	m := Message{Role: role}
	hasResults := false
	for _, block := range blocks {
		use, result, reasoning := block.Get("toolUse"), block.Get("toolResult"), block.Get("reasoningContent.reasoningText")
		switch {
		case block.Get("text").Exists() && strings.TrimSpace(block.Get("text").Str) == "":
			return errors.New("a text block is blank")
		case block.Get("text").Exists():
			m.Text = joinLines(m.Text, block.Get("text").Str)
		case block.Get("image").Exists(), block.Get("document").Exists():
			m.attached = true
		case reasoning.Exists() && reasoning.Get("signature").Str != sign(r.Model, reasoning.Get("text").Str):
			return errors.New("invalid signature in thinking block")
		case reasoning.Exists():
			m.Reasoning += reasoning.Get("text").Str
		case use.Exists():
			m.Calls = append(m.Calls, Call{ID: use.Get("toolUseId").Str, Tool: use.Get("name").Str, Arguments: use.Get("input").Raw})
		case result.Exists() && (m.Text != "" || m.attached):
			return errors.New("tool results must come first")
		case result.Exists():
			hasResults = true
			r.Messages = append(r.Messages, Message{
				Role: "tool", CallID: result.Get("toolUseId").Str, Text: result.Get("content.0.text").Str,
			})
		}
	}
	if !hasResults || m.Text != "" || m.attached {
		r.Messages = append(r.Messages, m)
	}
	return nil
}

func checkDocuments(root gjson.Result) error {
	seen := map[string]bool{}
	for _, name := range root.Get("messages|@dig:document.name").Array() {
		if seen[name.Str] || !documentName.MatchString(name.Str) {
			return fmt.Errorf("the document name %q is malformed or used twice", name.Str)
		}
		seen[name.Str] = true
	}
	return nil
}
