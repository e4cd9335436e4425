package actors

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
)

// aside is a hidden agent that answers one question outside the conversation.
type aside struct {
	exchange
	prompt *model.Prompt
}

// aside returns the agent, on its own model or else on fallback.
func (s scene) aside(ctx context.Context, id string, fallback session.ModelRef) (*aside, error) {
	at, err := s.plugins(ctx)
	if err != nil {
		return nil, err
	}
	info := &s.state.Info
	offered, primary, err := s.host.agent(info.Directory, info.Agent)
	if err != nil {
		return nil, err
	}
	if id == titleRequest && offered.NoTitles {
		return nil, errors.New("the title agent is disabled")
	}
	// What the session's own agent may not send, no other sends for it.
	if err := offered.CheckModel(primary, fallback, info.Parent == ""); err != nil {
		return nil, failing(session.FailureConfig, err)
	}
	agent := offered.Agent(id)
	endpoint, err := s.endpoint(offered, agent, cmp.Or(agent.Model, fallback))
	if err != nil {
		return nil, err
	}
	prompt := &model.Prompt{System: agent.System, Headers: agent.Headers, Body: agent.Body}
	return &aside{s.exchange(at, id, id, endpoint), prompt}, nil
}

// ask makes one attempt. It passes the answer's pieces to onText as they come.
func (a *aside) ask(ctx context.Context, question string, onText func(string)) (string, session.Usage, error) {
	conversation, prompt, result, err := a.compose(ctx, question)
	if err != nil || result != "" {
		return result, session.Usage{}, err
	}
	var answer strings.Builder
	reply, err := a.stream(ctx, a.endpoint.Ref.Provider, conversation, prompt, func(delta model.Delta) {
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
