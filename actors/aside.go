package actors

import (
	"cmp"
	"context"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
)

// aside is a hidden agent that answers one question outside the conversation.
type aside struct {
	scene
	endpoint *model.Endpoint
	prompt   *model.Prompt
}

// aside returns the agent, on its own model or else on fallback.
func (s scene) aside(id string, fallback session.ModelRef) (*aside, error) {
	_, agent, err := s.host.agent(s.state.Info.Directory, id)
	if err != nil {
		return nil, err
	}
	endpoint, err := s.host.config.Endpoint(cmp.Or(agent.Model, fallback))
	prompt := &model.Prompt{System: agent.System, Headers: agent.Headers, Body: agent.Body}
	return &aside{s, endpoint, prompt}, failing(session.FailureNoModel, err)
}

// ask makes one attempt. It passes the answer's pieces to onText as they come.
func (a *aside) ask(ctx context.Context, question string, onText func(string)) (string, session.Usage, error) {
	if err := a.host.store.Check(a.owner); err != nil {
		return "", session.Usage{}, err
	}
	conversation := a.host.models.NewConversation(a.endpoint)
	conversation.Add(note(question))
	var answer strings.Builder
	reply, err := conversation.Stream(ctx, a.prompt, func(delta model.Delta) {
		if delta.Kind == session.TextPart && delta.Text != "" {
			answer.WriteString(delta.Text)
			onText(delta.Text)
		}
	})
	if err == nil && (reply.Finish == session.FinishLength || reply.Finish == session.FinishContentFilter) {
		err = &session.Failure{Type: model.FailureOutputLimit, Message: "The model's answer was cut off (" + reply.RawFinish + "), so it is not used."}
	}
	text := answer.String()
	if _, after, thought := strings.Cut(text, "</think>"); thought && strings.HasPrefix(strings.TrimSpace(text), "<think>") {
		text = after // Some local models think aloud in their text.
	}
	return strings.TrimSpace(text), reply.Usage, err
}
