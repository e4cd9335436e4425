package actors

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/splice"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/model"
)

// history is what a resident session keeps between steps, so that each message
// is read and encoded once. One streaming runner has it at a time.
type history struct {
	endpoint     *model.Endpoint
	edition      uint64
	conversation *model.Conversation
	next         uint64 // the first event that the conversation lacks

	// The system text is read once for an execution and an agent, which keeps a
	// request's prefix stable.
	execution string
	agent     *profile.Agent
	system    string
}

// catchUp brings the conversation to the open step. It starts afresh after a
// change of model, a compaction or a revert.
func (h *history) catchUp(s scene, endpoint *model.Endpoint, tail recent) error {
	if h.endpoint != endpoint || h.edition != s.state.Context.Edition {
		summary, from, err := s.host.store.ContextStart(s.state)
		if err != nil {
			return err
		}
		h.endpoint, h.edition, h.next = endpoint, s.state.Context.Edition, from
		h.conversation = s.host.models.NewConversation(endpoint)
		if summary != "" {
			h.conversation.Add(summaryNote(summary))
		}
	}
	return s.host.store.WithTail(tail).Transcript(s.state, h.next, func(m session.Message) bool {
		if h.next = m.Seq; m.Open() {
			return false
		}
		if m, ok := forModel(m); ok {
			h.conversation.Add(m)
		}
		h.next++
		return true
	})
}

func summaryNote(summary string) session.Message {
	return note("The earlier part of this conversation was replaced by the summary below. " +
		"Go on from it, and do not redo what it says is done.\n\n<summary>\n" + summary + "\n</summary>")
}

// forModel returns a message as a model is to see it, if it is to see it at all.
// Its text may hold a placeholder for a blob.
func forModel(m session.Message) (session.Message, bool) {
	if more := m.Input.MoreText; more != nil {
		m.Input.Text += splice.Text(*more)
		m.Input.MoreText = nil
	}
	switch {
	case m.Discarded:
	case m.Kind == session.UserMessage:
		for _, skill := range m.Input.Skills {
			m.Input.Text += fmt.Sprintf("\n\n<skill name=%q>\n%s\n</skill>", skill.Name, skill.Text)
		}
		for _, agent := range m.Input.Agents {
			m.Input.Text += fmt.Sprintf("\n\nHand this to the agent %q with the subagent tool.", agent.ID)
		}
		return m, true
	case m.Kind == session.SyntheticMessage || m.Kind == session.SystemMessage:
		return note(m.Input.Text), true
	case m.Kind == session.AssistantMessage && m.Manual && len(m.Parts) > 0 && m.Parts[0].Call.Tool == "subagent":
		return note("A subagent has been given that request. Report on its result, and do not redo its work:\n" + resultText(m.Parts[0].Result)), true
	case m.Kind == session.AssistantMessage && m.Manual && len(m.Parts) > 0:
		var call struct{ Command string }
		_ = json.Unmarshal([]byte(m.Parts[0].Call.Arguments), &call) // The host wrote them.
		return note(fmt.Sprintf("The user ran a command themselves:\n$ %s\n%s", call.Command, resultText(m.Parts[0].Result))), true
	case m.Kind == session.AssistantMessage:
		return m, true
	}
	return m, false
}

func note(text string) session.Message {
	return session.Message{Kind: session.SyntheticMessage, Input: session.Input{Text: text}}
}

func resultText(r *session.Result) string {
	switch {
	case r == nil:
		return ""
	case r.Failure != nil:
		return strings.Join(append([]string{r.Failure.Message}, r.Output...), "\n")
	}
	return strings.Join(r.Output, "\n")
}

// textOf returns what the model said in a message.
func textOf(m *session.Message) string {
	var blocks []string
	for _, p := range m.Parts {
		if p.Kind == session.TextPart {
			blocks = append(blocks, p.Text)
		}
	}
	return strings.Join(blocks, "\n\n")
}

// clip cuts the middle out of a text that is longer than limit bytes.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit/2]+"\n[…]\n"+text[len(text)-limit/2:], "")
}
