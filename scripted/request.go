package scripted

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Request is one model call, in the same form for every protocol. A [Script] may keep it.
type Request struct {
	// Model is the model's name, without its provider.
	Model string
	// Header and Body are the HTTP request as it arrived.
	Header http.Header
	Body   []byte
	// Messages is the history, oldest first, starting with the system prompt.
	Messages []Message
	// Tools holds the names of the tools on offer.
	Tools []string

	stream bool
}

// Message is one entry of a request's history.
type Message struct {
	// Role is "system", "developer", "user", "assistant" or "tool".
	Role string
	// Text is the content, or its text parts joined by newlines.
	Text      string
	Reasoning string
	// CallID names the call that a tool message answers.
	CallID string
	// Calls holds the tool calls of an assistant message.
	Calls []Call

	attached bool // the content has parts other than text
}

// Prompt returns the text of the last user message.
func (r *Request) Prompt() string {
	if i := r.last("user"); i >= 0 {
		return r.Messages[i].Text
	}
	return ""
}

// Step returns how often the model has replied since the last user message.
// It is 0 for the first call of a turn.
func (r *Request) Step() int {
	n := 0
	for _, m := range r.Messages[r.last("user")+1:] {
		if m.Role == "assistant" {
			n++
		}
	}
	return n
}

// Results returns the output of the tools that the previous reply called.
func (r *Request) Results() []string {
	var results []string
	for _, m := range r.Messages[r.last("assistant")+1:] {
		if m.Role == "tool" {
			results = append(results, m.Text)
		}
	}
	return results
}

// last returns the index of the last message in role, or -1.
func (r *Request) last(role string) int {
	for i, m := range slices.Backward(r.Messages) {
		if m.Role == role {
			return i
		}
	}
	return -1
}

func parseRequest(from *http.Request, body []byte) (*Request, error) {
	if !gjson.ValidBytes(body) {
		return nil, errors.New("the body is not JSON")
	}
	r := &Request{Header: from.Header, Body: body}
	for key, value := range gjson.ParseBytes(body).ForEach {
		switch key.Str {
		case "model":
			r.Model = value.Str
		case "stream":
			r.stream = value.Bool()
		case "messages":
			for _, m := range value.ForEach {
				r.Messages = append(r.Messages, parseMessage(m))
			}
		case "tools":
			for _, tool := range value.ForEach {
				r.Tools = append(r.Tools, tool.Get("function.name").Str)
			}
		}
	}
	if r.Model == "" || len(r.Messages) == 0 {
		return nil, errors.New("model and messages are required")
	}
	return r, checkHistory(r.Messages)
}

func parseMessage(raw gjson.Result) Message {
	var m Message
	for key, value := range raw.ForEach {
		switch key.Str {
		case "role":
			m.Role = value.Str
		case "content":
			m.Text, m.attached = parseContent(value)
		case "reasoning_content", "reasoning":
			m.Reasoning = cmp.Or(m.Reasoning, value.Str)
		case "tool_call_id":
			m.CallID = value.Str
		case "tool_calls":
			for _, c := range value.Array() {
				m.Calls = append(m.Calls, Call{
					ID:        c.Get("id").Str,
					Tool:      c.Get("function.name").Str,
					Arguments: c.Get("function.arguments").Str,
				})
			}
		}
	}
	return m
}

func parseContent(content gjson.Result) (text string, attached bool) {
	if !content.IsArray() {
		return content.Str, false
	}
	var texts []string
	for _, part := range content.ForEach {
		if part.Get("type").Str == "text" {
			texts = append(texts, part.Get("text").Str)
		} else {
			attached = true
		}
	}
	return strings.Join(texts, "\n"), attached
}

// checkHistory is as strict as the strictest providers.
func checkHistory(messages []Message) error {
	var open []string // the calls that still need a result
	for i, m := range messages {
		if m.Role == "tool" {
			at := slices.Index(open, m.CallID)
			if at < 0 {
				return fmt.Errorf("messages[%d]: no open call has the id %q", i, m.CallID)
			}
			open = slices.Delete(open, at, at+1)
			continue
		}
		if len(open) > 0 {
			break
		}
		if err := checkMessage(m); err != nil {
			return fmt.Errorf("messages[%d]: %w", i, err)
		}
		for _, c := range m.Calls {
			if slices.Contains(open, c.ID) {
				return fmt.Errorf("messages[%d]: two calls have the id %q", i, c.ID)
			}
			open = append(open, c.ID)
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("call %q has no result right after it", open[0])
	}
	return nil
}

func checkMessage(m Message) error {
	switch m.Role {
	case "system", "developer", "user", "assistant":
	default:
		return fmt.Errorf("unknown role %q", m.Role)
	}
	if strings.TrimSpace(m.Text) == "" && !m.attached && len(m.Calls) == 0 {
		return fmt.Errorf("the %s message is empty", m.Role)
	}
	for _, c := range m.Calls {
		if c.ID == "" || c.Tool == "" {
			return errors.New("a call needs an id and a name")
		}
		if !gjson.Valid(c.Arguments) || !gjson.Parse(c.Arguments).IsObject() {
			return fmt.Errorf("the arguments of call %q are not a JSON object", c.ID)
		}
	}
	return nil
}
