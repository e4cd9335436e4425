package scripted

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	maxBreakpoints = 4
	minBudget      = 1024
)

var toolUseID = regexp.MustCompile(`^[\w-]+$`)

// messagesParser reads a request to Anthropic's Messages.
type messagesParser struct {
	*Request
	callIDs     map[string]bool
	breakpoints int
}

func parseMessages(from *http.Request, body []byte) (*Request, error) {
	if from.Header.Get("Anthropic-Version") == "" {
		return nil, errors.New("the anthropic-version header is required")
	}
	return parseMessagesBody(from.Header, body, "")
}

// parseRawPredict reads Vertex AI's form, which has the model in the path and the version in the body.
func parseRawPredict(from *http.Request, body []byte) (*Request, error) {
	if gjson.GetBytes(body, "model").Exists() || !gjson.GetBytes(body, "anthropic_version").Exists() {
		return nil, errors.New("anthropic_version is required, and model is not permitted")
	}
	return parseMessagesBody(from.Header, body, modelInPath(from))
}

func parseMessagesBody(header http.Header, body []byte, model string) (*Request, error) {
	r, root, err := parseHead(header, body, model)
	if err != nil {
		return nil, err
	}
	p := messagesParser{Request: r, callIDs: map[string]bool{}}
	p.breakpoints += len(root.Get("tools.#.cache_control").Array())
	p.breakpoints += len(root.Get("system.#.cache_control").Array())
	if system, _ := parseContent(root.Get("system")); system != "" {
		r.Messages = append(r.Messages, Message{Role: "system", Text: system})
	}
	messages := root.Get("messages").Array()
	for i, m := range messages {
		if err := p.message([]string{"user", "assistant"}[i%2], m); err != nil {
			return nil, fmt.Errorf("messages.%d: %w", i, err)
		}
	}
	limit := root.Get("max_tokens").Int()
	budget := root.Get("thinking.budget_tokens").Int()
	switch {
	case limit <= 0:
		return nil, errors.New("max_tokens is required")
	case root.Get("thinking.type").Str == "enabled" && (budget < minBudget || budget >= limit):
		return nil, fmt.Errorf("thinking.budget_tokens must be at least %d, and less than max_tokens", minBudget)
	case len(messages)%2 == 0:
		return nil, errors.New("the last message must be the user's")
	case p.breakpoints > maxBreakpoints:
		return nil, fmt.Errorf("at most %d blocks may have cache_control", maxBreakpoints)
	case len(r.Tools) == 0 && (len(p.callIDs) > 0 || root.Get("tool_choice").Exists()):
		return nil, errors.New("tool_use blocks and tool_choice need tools")
	}
	return r, checkHistory(r.Messages)
}

func (p *messagesParser) message(role string, m gjson.Result) error {
	content := m.Get("content")
	switch {
	case m.Get("role").Str != role:
		return errors.New("roles must alternate, beginning with the user")
	case !content.IsArray():
		p.Messages = append(p.Messages, Message{Role: role, Text: content.Str})
		return nil
	case !content.Get("0").Exists():
		return errors.New("the content is empty")
	case role == "assistant":
		p.Messages = append(p.Messages, Message{Role: role})
	}
	for i, block := range content.Array() {
		if block.Get("cache_control").IsObject() {
			p.breakpoints++
		}
		kind := block.Get("type").Str
		read := p.userBlock
		if role == "assistant" {
			read = p.assistantBlock
		}
		if kind == "text" && strings.TrimSpace(block.Get("text").Str) == "" {
			return fmt.Errorf("content.%d: a text block must not be blank", i)
		}
		if err := read(kind, block); err != nil {
			return fmt.Errorf("content.%d: %w", i, err)
		}
	}
	return nil
}

// userBlock gives each text a message of its own, so that a Script sees the
// inputs that the protocol made the client merge.
func (p *messagesParser) userBlock(kind string, block gjson.Result) error {
	m := Message{Role: "user"}
	switch kind {
	case "text":
		m.Text = block.Get("text").Str
	case "image", "document":
		m.attached = true
		if !block.Get("source").IsObject() {
			return errors.New("source is required")
		}
	case "tool_result":
		m.Role = "tool"
		m.CallID = block.Get("tool_use_id").Str
		m.Text, m.attached = parseContent(block.Get("content"))
	default:
		return fmt.Errorf("a user message cannot hold a block of type %q", kind)
	}
	if m.Role == "user" && p.endsWithBareAttachment() {
		p.Messages[len(p.Messages)-1].Text = m.Text // This text belongs to the attachment before it.
		return nil
	}
	p.Messages = append(p.Messages, m)
	return nil
}

// endsWithBareAttachment reports whether the last message is a user's attachment with no text yet.
func (p *messagesParser) endsWithBareAttachment() bool {
	if len(p.Messages) == 0 {
		return false
	}
	last := p.Messages[len(p.Messages)-1]
	return last.Role == "user" && last.attached && last.Text == ""
}

func (p *messagesParser) assistantBlock(kind string, block gjson.Result) error {
	m := &p.Messages[len(p.Messages)-1]
	switch kind {
	case "text":
		m.Text = joinLines(m.Text, block.Get("text").Str)
	case "thinking", "redacted_thinking":
		text := block.Get("thinking").Str
		if block.Get("signature").Str+block.Get("data").Str != sign(p.Model, text) {
			return errors.New("invalid `signature` in `thinking` block")
		}
		if block.Get("cache_control").Exists() {
			return errors.New("thinking cannot have cache_control")
		}
		m.Reasoning += text
	case "tool_use":
		c := Call{ID: block.Get("id").Str, Tool: block.Get("name").Str, Arguments: block.Get("input").Raw}
		if !toolUseID.MatchString(c.ID) || p.callIDs[c.ID] {
			return fmt.Errorf("the tool_use id %q must be unique and match %s", c.ID, toolUseID)
		}
		p.callIDs[c.ID] = true
		m.Calls = append(m.Calls, c)
	default:
		return fmt.Errorf("an assistant message cannot hold a block of type %q", kind)
	}
	return nil
}
