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

const maxCallID = 64

// parseResponses reads a request to OpenAI's Responses. Nothing is stored here,
// so reasoning must come with its encrypted content.
func parseResponses(from *http.Request, body []byte) (*Request, error) {
	r, root, err := parseHead(from.Header, body, "")
	if err != nil {
		return nil, err
	}
	if system := root.Get("instructions").Str; system != "" {
		r.Messages = append(r.Messages, Message{Role: "system", Text: system})
	}
	input := root.Get("input")
	if input.Type == gjson.String {
		r.Messages = append(r.Messages, Message{Role: "user", Text: input.Str})
		return r, checkHistory(r.Messages)
	}
	items := input.Array()
	if len(items) == 0 {
		return nil, errors.New("input is required")
	}
	for i, item := range items {
		if err := r.addItem(item); err != nil {
			return nil, fmt.Errorf("input[%d]: %w", i, err)
		}
		followed := i+1 < len(items) && fromModel(items[i+1])
		if item.Get("type").Str == "reasoning" && !followed {
			return nil, fmt.Errorf("input[%d]: an item of type 'reasoning' needs the item that followed it", i)
		}
	}
	return r, checkHistory(r.Messages)
}

func fromModel(item gjson.Result) bool {
	kind := item.Get("type").Str
	return kind == "reasoning" || kind == "function_call" || item.Get("role").Str == "assistant"
}

func (r *Request) addItem(item gjson.Result) error {
	switch kind := cmp.Or(item.Get("type").Str, "message"); kind {
	case "message":
		role := item.Get("role").Str
		text, attached, err := itemContent(role, item.Get("content"))
		if role == "assistant" {
			r.assistantMessage(true).Text = text
		} else {
			r.Messages = append(r.Messages, Message{Role: role, Text: text, attached: attached})
		}
		return err
	case "reasoning":
		var summaries strings.Builder
		for _, summary := range item.Get("summary").Array() {
			summaries.WriteString(summary.Get("text").Str)
		}
		text := summaries.String()
		if !item.Get("summary").IsArray() || item.Get("encrypted_content").Str != sign(r.Model, text) {
			return errors.New("the encrypted content could not be verified")
		}
		r.assistantMessage(true).Reasoning += text
	case "function_call":
		c := Call{ID: item.Get("call_id").Str, Tool: item.Get("name").Str, Arguments: item.Get("arguments").Str}
		if len(c.ID) > maxCallID {
			return fmt.Errorf("call_id is longer than %d bytes", maxCallID)
		}
		m := r.assistantMessage(false)
		m.Calls = append(m.Calls, c)
	case "function_call_output":
		text, attached, err := itemContent("tool", item.Get("output"))
		id := item.Get("call_id").Str
		r.Messages = append(r.Messages, Message{Role: "tool", CallID: id, Text: text, attached: attached})
		return err
	default:
		return fmt.Errorf("unknown type %q", kind)
	}
	return nil
}

// assistantMessage returns the message that the next output item belongs to, and adds
// one if needed. With needsNoText, a message that already has text will not do.
func (r *Request) assistantMessage(needsNoText bool) *Message {
	n := len(r.Messages)
	reusable := n > 0 && r.Messages[n-1].Role == "assistant"
	if reusable && needsNoText {
		reusable = r.Messages[n-1].Text == ""
	}
	if !reusable {
		r.Messages = append(r.Messages, Message{Role: "assistant"})
	}
	return &r.Messages[len(r.Messages)-1]
}

func itemContent(role string, content gjson.Result) (text string, attached bool, err error) {
	if !content.IsArray() {
		return content.Str, false, nil
	}
	allowed := []string{"input_text", "input_image", "input_file"}
	if role == "assistant" {
		allowed = []string{"output_text"}
	}
	for _, part := range content.Array() {
		switch at := slices.Index(allowed, part.Get("type").Str); {
		case at < 0:
			return "", false, fmt.Errorf("the role %q takes content of the types %q", role, allowed)
		case at == 0:
			text = joinLines(text, part.Get("text").Str)
		default:
			attached = true
		}
	}
	return text, attached, nil
}
