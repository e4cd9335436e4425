package agent

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/troupe/troupe/actors/internal/agent/history"
	"github.com/troupe/troupe/actors/internal/agent/hooks"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/plugin"
)

// hiddenAgent writes a title or a summary. It answers one message, outside the conversation.
type hiddenAgent struct {
	*runner
	call     hooks.ModelCall
	endpoint *model.Endpoint
	prompt   *model.Prompt
}

// hiddenAgent returns the agent of a kind of model call. It uses sessionModel unless it
// has a model of its own.
func (r *runner) hiddenAgent(ctx context.Context, kind string, sessionModel session.ModelRef) (*hiddenAgent, error) {
	loaded, err := r.awaitPlugins(ctx)
	if err != nil {
		return nil, err
	}
	info := &r.State.Info
	catalog, primary, err := r.Place.Agent(info.Agent)
	if err != nil {
		return nil, err
	}
	offered := catalog.Profile
	if kind == titleKind && offered.NoTitles {
		return nil, errors.New("the title agent is disabled")
	}
	// If the session's own agent may not call its model, no hidden agent sends the conversation anywhere.
	if err := offered.CheckModel(primary, sessionModel, info.Parent == ""); err != nil {
		return nil, asFailure(session.FailureConfig, err)
	}
	agent := offered.Agent(kind)
	ref := cmp.Or(agent.Model, sessionModel)
	if r.Models.Config().UserLacksKey(ref) {
		ref = sessionModel // The host has chosen a provider that this user cannot call.
	}
	endpoint, err := r.endpoint(ctx, offered, agent, ref)
	if err != nil {
		return nil, err
	}
	return &hiddenAgent{
		runner:   r,
		call:     hooks.ModelCall{Plugins: loaded, Header: r.header(kind, kind, endpoint.Ref), Owner: r},
		endpoint: endpoint,
		prompt:   &model.Prompt{System: agent.System, Headers: agent.Headers, Body: agent.Body},
	}, nil
}

// ask makes one attempt. It passes the pieces of the answer to onText as they come.
func (a *hiddenAgent) ask(ctx context.Context, message string, onText func(string)) (string, session.Usage, error) {
	messages := []session.Message{history.Note(message)}
	prompt := a.prompt
	if a.call.Plugins != nil {
		e, pluginAnswer, err := a.runHooks(ctx, hooks.ContextOf(a.call.Header, prompt, messages))
		if err != nil || pluginAnswer != "" {
			return pluginAnswer, session.Usage{}, err
		}
		messages = hooks.MessagesFrom(e.Messages, nil)
		prompt = a.call.Intercept(hooks.PromptFrom(&e, prompt), e.Options)
	}
	var answer strings.Builder
	reply, err := a.Models.Config().Call(a.endpoint, func(endpoint *model.Endpoint) (model.Reply, error) {
		conversation := a.newConversation(endpoint, messages)
		return a.callModel(ctx, endpoint, conversation, prompt, func(delta model.Delta) {
			if delta.Kind == session.TextPart && delta.Text != "" {
				answer.WriteString(delta.Text)
				onText(delta.Text)
			}
		})
	})
	if err == nil {
		err = checkAnswer(reply)
	}
	return strings.TrimSpace(answer.String()), reply.Usage, err
}

var errCutOff = &session.Failure{
	Type:    session.FailureOutputLimit,
	Message: "The model's answer was cut off at its output limit, so it is not used.",
}

// checkAnswer returns why a hidden agent's answer is not whole, or nil.
func checkAnswer(reply model.Reply) error {
	if failure := checkFinish(reply); failure != nil {
		return failure
	}
	if reply.Finish == session.FinishLength {
		return errCutOff
	}
	return nil
}

// runHooks returns the model call as plugins have changed it, and the answer if one of
// them has written that itself.
func (a *hiddenAgent) runHooks(ctx context.Context, e plugin.SessionContext) (plugin.SessionContext, string, error) {
	if a.call.Header.Kind == titleKind {
		title := &plugin.SessionTitle{SessionContext: e}
		err := a.call.Run(ctx, title)
		return title.SessionContext, title.Result, err
	}
	compaction := &plugin.SessionCompaction{SessionContext: e}
	err := a.call.Run(ctx, compaction)
	if compaction.Result == nil {
		return compaction.SessionContext, "", err
	}
	return compaction.SessionContext, compaction.Result.Summary, err
}
