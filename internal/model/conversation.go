package model

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

const (
	// maxToolName is the longest name that providers take in a history.
	maxToolName = 64

	// Providers refuse empty messages and unanswered calls. These stand in.
	noText   = "(empty message)"
	noOutput = "(no output)"
	noResult = "The call has no result. It may not have run."
)

// Conversation is a session's history, encoded for one endpoint.
type Conversation struct {
	client   *Client
	endpoint *Endpoint
	// history holds each message after a comma. It is only ever appended to.
	history []byte
}

// NewConversation returns an empty Conversation with e.
func (c *Client) NewConversation(e *Endpoint) *Conversation {
	return &Conversation{client: c, endpoint: e}
}

// Add appends a finished message. It leaves out what a model should not see,
// and repairs what a provider would refuse.
func (c *Conversation) Add(m session.Message) {
	switch m.Kind {
	case session.UserMessage, session.SyntheticMessage:
		c.history = appendChatUser(c.history, m.Input)
	case session.AssistantMessage:
		if s := c.stepOf(m); !m.Discarded && (s.text != "" || len(s.calls) > 0) {
			c.history = appendChatStep(c.history, s)
		}
	}
}

// Stream makes one attempt at the next reply, and calls onDelta on the
// caller's goroutine as text arrives. It does not add the reply to c.
//
// The error is an *Error, or ctx's error if ctx has ended. The deltas before
// an error are then part of no reply.
func (c *Conversation) Stream(ctx context.Context, p *Prompt, onDelta func(Delta)) (Reply, error) {
	req, err := chatRequest(c.endpoint, p, c.history)
	if err != nil {
		return Reply{}, err
	}
	var reply Reply
	err = c.client.post(ctx, c.endpoint, req, func(body io.Reader, progress func()) (err error) {
		reply, err = decodeChat(c.endpoint, body, progress, onDelta)
		return err
	})
	if err != nil {
		return Reply{}, err
	}
	return reply, nil
}

// step is an assistant message as any wire format may send it.
type step struct {
	text                      string
	reasoning, reasoningField string
	calls                     []answeredCall
}

type answeredCall struct{ id, tool, arguments, result string }

func (c *Conversation) stepOf(m session.Message) step {
	s := step{reasoningField: c.endpoint.ReasoningField}
	// One provider's field for reasoning is an error to another.
	foreign := m.Model.Provider != "" && m.Model.Provider != c.endpoint.Ref.Provider
	sendReasoning := !foreign || s.reasoningField != ""
	for _, part := range m.Parts {
		switch part.Kind {
		case session.TextPart:
			s.text += part.Text
		case session.ReasoningPart:
			if sendReasoning {
				s.reasoning += part.Text
				s.reasoningField = cmp.Or(s.reasoningField, part.Field)
			}
		case session.ToolPart:
			arguments, _ := part.Call.Input()
			s.calls = append(s.calls, answeredCall{
				id:        part.Call.ID,
				tool:      toolName(part.Call.Tool),
				arguments: string(arguments),
				result:    resultText(part.Result),
			})
		}
	}
	if blank(s.text) {
		s.text = ""
	}
	return s
}

// toolName repairs a name that a model made up, which would otherwise fail
// every later request.
func toolName(name string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, clip(cmp.Or(name, "unnamed"), maxToolName))
}

func resultText(r *session.Result) string {
	if r == nil {
		return noResult
	}
	blocks := r.Output
	if r.Failure != nil {
		blocks = append([]string{cmp.Or(r.Failure.Message, r.Failure.Type)}, blocks...)
	}
	if text := strings.Join(blocks, "\n"); !blank(text) {
		return text
	}
	return noOutput
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }
