package uplink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/relay/wire"
)

// compact is the slash command that every session has.
const compact = "compact"

func (u *uplink) sendMessage(ctx context.Context, c *command) error {
	m, text, err := readMessage(c)
	if err != nil {
		return err
	}
	c.awaitPrevious()
	info, _, err := u.owned(ctx, m.SessionID)
	if err != nil {
		return err
	}
	if err := u.switchTo(ctx, info, m.Agent, m.Model, m.Variant); err != nil {
		return fmt.Errorf("failed to send message: %w", err)
	}
	if _, err := u.host.Prompt(ctx, info.ID, session.Prompt{Text: text}); err != nil {
		return fmt.Errorf("failed to send message: %w", err)
	}
	return nil
}

// readMessage decodes and checks the data of send_message. text is its parts, one to a line.
func readMessage(c *command) (m wire.Message, text string, err error) {
	if err := c.decode(&m); err != nil {
		return m, "", err
	}
	var texts []string
	for _, part := range m.Parts {
		if part.Type != "text" {
			return m, "", c.invalidData("this host takes only parts of the type text")
		}
		texts = append(texts, part.Text)
	}
	switch {
	case m.SessionID == "":
		return m, "", c.invalidData("sessionID is missing")
	case strings.Join(texts, "") == "":
		return m, "", c.invalidData("parts has no text")
	case isIncomplete(m.Model):
		return m, "", c.invalidData("model needs a providerID and a modelID")
	}
	return m, strings.Join(texts, "\n"), nil
}

// isIncomplete reports whether a model is given without its provider or its id.
func isIncomplete(m *wire.Model) bool { return m != nil && (m.ProviderID == "" || m.ModelID == "") }

// switchTo switches a session to the agent and model that a prompt names. A variant without a
// model applies to the session's current model.
func (u *uplink) switchTo(ctx context.Context, info session.Info, agent string, model *wire.Model, variant string) error {
	var ref session.ModelRef
	switch {
	case model != nil:
		ref = session.ModelRef{Provider: model.ProviderID, ID: model.ModelID}
	case variant != "":
		ref = cmp.Or(u.modelOf(ctx, info), u.offer.Config.Model())
	case agent == "":
		return nil
	}
	ref.Variant = variant
	return u.host.Switch(ctx, info.ID, agent, ref)
}

// modelOf returns the model that a session has chosen, or else last ran with.
func (u *uplink) modelOf(ctx context.Context, info session.Info) session.ModelRef {
	if info.Model == (session.ModelRef{}) {
		last, _ := u.host.Messages(ctx, info.ID, session.MessageQuery{Limit: 1, Kind: session.AssistantMessage})
		if len(last) > 0 {
			return last[0].Model
		}
	}
	return info.Model
}

func (u *uplink) sendCommand(ctx context.Context, c *command) error {
	const failed = "failed to send command"
	in, ok := decodeStrict[wire.Invocation](c.Data, "command", "arguments", "messageID", "model", "variant")
	if !ok || c.SessionID == "" || in.Command == "" || isIncomplete(in.Model) {
		return errors.New("invalid send_command request")
	}
	c.awaitPrevious()
	info, offered, err := u.profileOf(ctx, c.SessionID)
	if err != nil {
		return u.failure(failed, err)
	}
	prompt := session.Prompt{ID: in.MessageID, Command: in.Command, Text: in.Arguments}
	if offered.Command(in.Command) == nil {
		if in.Command != compact {
			return errors.New("unknown slash command")
		}
		prompt = session.Prompt{ID: in.MessageID, Kind: session.CompactionItem}
	}
	if err := u.switchTo(ctx, info, "", in.Model, in.Variant); err != nil {
		return u.failure(failed, err)
	}
	if _, err := u.host.Prompt(ctx, info.ID, prompt); err != nil {
		return u.failure(failed, err)
	}
	return nil
}
