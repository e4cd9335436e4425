package uplink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/relay/wire"
)

// compact is the slash command that every session has.
const compact = "compact"

// read decodes the data of a command that is not strict. check names what it lacks.
func (c *command) read(into any, check func() string) error {
	var detail string
	err := json.Unmarshal(c.Data, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		detail = wrong.Field + " has the wrong type"
	} else if err != nil {
		detail = "it is not of the expected form"
	} else {
		detail = check()
	}
	if detail == "" {
		return nil
	}
	return fmt.Errorf("invalid %s data: %s", c.Command, detail)
}

func (u *uplink) sendMessage(ctx context.Context, c *command) (any, error) {
	var m wire.Message
	var texts []string
	if err := c.read(&m, func() string {
		for _, part := range m.Parts {
			texts = append(texts, part.Text)
			if part.Type != "text" {
				return "this host takes only parts of the type text"
			}
		}
		switch {
		case m.SessionID == "":
			return "sessionID is missing"
		case strings.Join(texts, "") == "":
			return "parts has no text"
		case !whole(m.Model):
			return "model needs a providerID and a modelID"
		}
		return ""
	}); err != nil {
		return nil, err
	}
	c.awaitTurn()
	info, _, err := u.owned(ctx, m.SessionID)
	if err != nil {
		return nil, err
	}
	if err = u.choose(ctx, info, m.Agent, m.Model, m.Variant); err == nil {
		_, err = u.host.Prompt(ctx, info.ID, session.Prompt{Text: strings.Join(texts, "\n")})
	}
	if err != nil {
		return nil, fmt.Errorf("failed to send message: %w", err)
	}
	return done, nil
}

func whole(m *wire.Model) bool { return m == nil || m.ProviderID != "" && m.ModelID != "" }

// choose switches a session to what a prompt names. A variant alone is one of the
// model that the session has.
func (u *uplink) choose(ctx context.Context, info session.Info, agent string, model *wire.Model, variant string) error {
	var ref session.ModelRef
	switch {
	case model != nil:
		ref = session.ModelRef{Provider: model.ProviderID, ID: model.ModelID}
	case variant != "":
		ref = cmp.Or(u.modelOf(ctx, info), u.offer.Config.Model)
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

func (u *uplink) sendCommand(ctx context.Context, c *command) (any, error) {
	const failed = "failed to send command"
	var in wire.Invocation
	if !strict(c.Data, &in, "command", "arguments", "messageID", "model", "variant") ||
		c.SessionID == "" || in.Command == "" || !whole(in.Model) {
		return nil, errors.New("invalid send_command request")
	}
	c.awaitTurn()
	info, offered, err := u.profileOf(ctx, c.SessionID)
	if err != nil {
		return nil, u.failure(failed, err)
	}
	prompt := session.Prompt{ID: in.MessageID, Command: in.Command, Text: in.Arguments}
	if offered.Command(in.Command) == nil {
		if in.Command != compact {
			return nil, errors.New("unknown slash command")
		}
		prompt = session.Prompt{ID: in.MessageID, Kind: session.CompactionItem}
	}
	if err = u.choose(ctx, info, "", in.Model, in.Variant); err == nil {
		_, err = u.host.Prompt(ctx, info.ID, prompt)
	}
	if err != nil {
		return nil, u.failure(failed, err)
	}
	return done, nil
}

func (u *uplink) respondToPermission(ctx context.Context, c *command) (any, error) {
	var in wire.PermissionReply
	if err := c.read(&in, func() string {
		if !slices.Contains([]session.Decision{session.Once, session.Always, session.Reject}, session.Decision(in.Reply)) {
			return "reply must be once, always or reject"
		}
		return lacksID(in.RequestID)
	}); err != nil {
		return nil, err
	}
	return u.answer(ctx, c, in.RequestID, session.Answer{Decision: session.Decision(in.Reply), Feedback: in.Message})
}

func (u *uplink) replyToQuestion(ctx context.Context, c *command) (any, error) {
	var in wire.Answers
	if err := c.read(&in, func() string {
		if in.Answers == nil {
			return "answers is missing"
		}
		return lacksID(in.RequestID)
	}); err != nil {
		return nil, err
	}
	return u.answer(ctx, c, in.RequestID, session.Answer{Decision: session.Once, Choices: in.Answers})
}

func (u *uplink) rejectQuestion(ctx context.Context, c *command) (any, error) {
	var in wire.Answers
	if err := c.read(&in, func() string { return lacksID(in.RequestID) }); err != nil {
		return nil, err
	}
	return u.answer(ctx, c, in.RequestID, session.Answer{Decision: session.Reject})
}

func lacksID(request string) string {
	if request == "" {
		return "requestID is missing"
	}
	return ""
}

// answer settles a request. The frame need not name its session.
func (u *uplink) answer(ctx context.Context, c *command, request string, a session.Answer) (any, error) {
	r, _, err := u.host.Request(ctx, c.SessionID, request)
	if err != nil {
		open, err := u.host.Requests(ctx, "")
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(open, func(r session.Request) bool { return r.ID == request })
		if i < 0 {
			return nil, fmt.Errorf("request %.200s is not pending", request)
		}
		r = open[i]
	}
	if _, _, err := u.owned(ctx, r.Session); err != nil {
		return nil, err
	}
	if isQuestion := len(r.Questions) > 0; isQuestion == (c.Command == wire.PermissionRespond) {
		return nil, fmt.Errorf("invalid %s data: the request is of another kind", c.Command)
	}
	return done, u.host.Answer(ctx, r.Session, request, a)
}
