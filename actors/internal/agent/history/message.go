package history

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/splice"
)

// forModel returns a message as a model is to see it, or false if it is not to see it.
// The text may hold a placeholder for a blob.
func forModel(m session.Message) (session.Message, bool) {
	if m.Discarded {
		return m, false
	}
	if more := m.Input.MoreText; more != nil {
		m.Input.Text += splice.Text(*more)
		m.Input.MoreText = nil
	}
	switch m.Kind {
	case session.UserMessage:
		for _, skill := range m.Input.Skills {
			m.Input.Text += fmt.Sprintf("\n\n<skill name=%q>\n%s\n</skill>", skill.Name, skill.Text)
		}
		for _, agent := range m.Input.Agents {
			m.Input.Text += fmt.Sprintf("\n\nHand this to the agent %q with the subagent tool.", agent.ID)
		}
		return m, true
	case session.SyntheticMessage, session.SystemMessage:
		cause := session.CauseOf(m.Input.Metadata)
		return Note(m.Input.Text), cause == "" || cause.ReachesModel()
	case session.AssistantMessage:
		if m.Manual && len(m.Parts) > 0 {
			return manualCallNote(m.Parts[0]), true
		}
		m.Parts = withFolderInstructions(m.Parts)
		return m, true
	default:
		return m, false
	}
}

// manualCallNote tells the model of a tool call that the user has made.
func manualCallNote(part session.Part) session.Message {
	result := ResultText(part.Result)
	if part.Call.Tool == "subagent" {
		return Note("A subagent has been given that request. Report on its result, and do not redo its work:\n" + result)
	}
	var arguments struct{ Command string }
	_ = json.Unmarshal([]byte(part.Call.Arguments), &arguments) // The host wrote them, so they are valid.
	return Note(fmt.Sprintf("The user ran a command themselves:\n$ %s\n%s", arguments.Command, result))
}

func summaryNote(summary string, promptsFollow bool) session.Message {
	text := "The earlier part of this conversation was replaced by the summary below. " +
		"Go on from it, and do not redo what it says is done."
	if promptsFollow {
		text += " After it, the user's messages for the task under way are repeated as they were written."
	}
	return Note(text + "\n\n<summary>\n" + summary + "\n</summary>")
}

// Note returns a message from the host to the model.
func Note(text string) session.Message {
	return session.Message{Kind: session.SyntheticMessage, Input: session.Input{Text: text}}
}

// ResultText returns a tool call's failure and output as one text.
func ResultText(r *session.Result) string {
	switch {
	case r == nil:
		return ""
	case r.Failure != nil:
		return strings.Join(append([]string{r.Failure.Message}, r.Output...), "\n")
	}
	return strings.Join(r.Output, "\n")
}

// TextOf returns what the model said in a message.
func TextOf(m *session.Message) string {
	var blocks []string
	for _, p := range m.Parts {
		if p.Kind == session.TextPart {
			blocks = append(blocks, p.Text)
		}
	}
	return strings.Join(blocks, "\n\n")
}

// Clip cuts the middle out of a text that is longer than limit bytes.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit/2]+"\n[…]\n"+text[len(text)-limit/2:], "")
}
