package actors

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/plugin"
)

// The kinds of request to a model. The last two are also their agents' ids.
const (
	primaryRequest    = "primary"
	titleRequest      = "title"
	compactionRequest = "compaction"
)

// exchange is one request to a model, with the plugins that may change it.
type exchange struct {
	scene
	plugins  *plugins.Location
	header   plugin.Request
	endpoint *model.Endpoint
}

func (s scene) exchange(at *plugins.Location, kind, agent string, endpoint *model.Endpoint) exchange {
	return exchange{s, at, plugin.Request{SessionID: s.owner.Session, Agent: agent, Model: plugins.ModelOf(endpoint.Ref), Kind: kind}, endpoint}
}

func (x exchange) run(ctx context.Context, e plugin.Event) error {
	return x.plugins.Run(ctx, x.header.Model.ProviderID, e)
}

func (x exchange) conversation(messages []session.Message) *model.Conversation {
	c := x.host.models.NewConversation(x.endpoint)
	for _, m := range messages {
		c.Add(m)
	}
	return c
}

// awaitPlugins returns a report if the attempt cannot go on. A coordinator waits for
// neither plugins nor files, so it may have chosen the agent and the model without
// them. The next attempt chooses again.
func (s *step) awaitPlugins(ctx context.Context) (report any) {
	var err error
	if s.plugins, err = s.scene.plugins(ctx); err != nil {
		return streamFailure(s.Ticket, nil, err)
	}
	catalog, err := s.host.offer.Plugins.Catalog(s.state.Info.Directory)
	if err != nil {
		return streamFailure(s.Ticket, nil, failing(session.FailureWorkspace, err))
	}
	route := s.host.route(catalog, &s.state.Info)
	if route.Agent == s.Agent && (route.Model == s.Model || slices.Contains(route.Fallbacks, s.Model)) {
		return nil
	}
	return lifecycle.StreamFailed{Ticket: s.Ticket, Verdict: &lifecycle.Verdict{Retry: true}, Failure: session.Failure{
		Type: session.FailureAborted, Message: "The plugins or the config have changed this step's agent or model.",
	}}
}

// compose returns a step's conversation and prompt. With a context hook they are
// made anew for each request, and the session's history is left alone.
func (s *step) compose(ctx context.Context, endpoint *model.Endpoint, prompt *model.Prompt) (*model.Conversation, *model.Prompt, error) {
	x := s.exchange(s.plugins, primaryRequest, s.Agent, endpoint)
	if !s.plugins.Has((*plugin.SessionContext)(nil)) {
		err := s.history.catchUp(s.scene, endpoint, s.recent)
		return s.history.conversation, x.detoured(prompt, nil), failing(session.FailureStorage, err)
	}
	messages, err := s.contextMessages()
	if err != nil {
		return nil, nil, failing(session.FailureStorage, err)
	}
	loaded, err := s.host.loadContext(ctx, messages)
	if err != nil {
		return nil, nil, err
	}
	defer loaded.claim.Release()
	e := contextOf(x.header, prompt, loaded.messages)
	if err := x.run(ctx, &e); err != nil {
		return nil, nil, err
	}
	return x.conversation(loaded.unload(messagesFrom(e.Messages, messages))), x.detoured(promptFrom(&e, prompt), e.Options), nil
}

// contextMessages returns all that a model is to see of the session.
func (s scene) contextMessages() (messages []session.Message, err error) {
	summary, from, err := s.host.store.ContextStart(s.state)
	if err != nil {
		return nil, err
	}
	if summary != "" {
		messages = append(messages, summaryNote(summary))
	}
	err = s.host.store.Transcript(s.state, from, func(m session.Message) bool {
		if seen, ok := forModel(m); ok && !m.Open() {
			messages = append(messages, seen)
		}
		return !m.Open()
	})
	return messages, err
}

// compose returns the request for a title or a summary, or a plugin's own answer.
func (a *aside) compose(ctx context.Context, question string) (c *model.Conversation, p *model.Prompt, result string, err error) {
	messages := []session.Message{note(question)}
	if a.plugins == nil {
		return a.conversation(messages), a.prompt, "", nil
	}
	e := contextOf(a.header, a.prompt, messages)
	if a.header.Kind == titleRequest {
		title := &plugin.SessionTitle{SessionContext: e}
		err = a.run(ctx, title)
		e, result = title.SessionContext, title.Result
	} else {
		compaction := &plugin.SessionCompaction{SessionContext: e}
		err = a.run(ctx, compaction)
		e, result = compaction.SessionContext, cmp.Or(compaction.Result, &plugin.Summary{}).Summary
	}
	return a.conversation(messagesFrom(e.Messages, nil)), a.detoured(promptFrom(&e, a.prompt), e.Options), result, err
}

// detoured returns p, or if plugins have a say in the request, a copy that asks them.
func (x exchange) detoured(p *model.Prompt, options map[string]json.RawMessage) *model.Prompt {
	if x.plugins == nil || len(options) == 0 && !x.plugins.Has(
		(*plugin.ModelRequest)(nil), (*plugin.HTTPRequest)(nil), (*plugin.HTTPResponse)(nil), (*plugin.ProviderClient)(nil), (*plugin.ModelClient)(nil)) {
		return p
	}
	return &model.Prompt{
		System: p.System, Tools: p.Tools, NoCalls: p.NoCalls, Headers: p.Headers, Body: p.Body,
		Detour: &model.Detour{Options: options, Endpoint: x.prepare},
	}
}

func (x exchange) prepare(ctx context.Context, e *model.Endpoint, transport http.RoundTripper) (http.RoundTripper, error) {
	request := &plugin.ModelRequest{Request: x.header, BaseURL: e.BaseURL, Headers: e.Headers, HeaderTimeout: e.HeaderTimeout}
	client := &plugin.ProviderClient{Request: x.header, Transport: transport}
	for _, event := range []plugin.Event{request, client, (*plugin.ModelClient)(client)} {
		if err := x.run(ctx, event); err != nil {
			return nil, err
		}
		client.Transport = cmp.Or(client.Transport, transport)
	}
	e.BaseURL, e.Headers, e.HeaderTimeout = cmp.Or(request.BaseURL, e.BaseURL), request.Headers, request.HeaderTimeout
	return hookedTransport{x, client.Transport}, nil
}

// hookedTransport runs the hooks on a request and on its response.
type hookedTransport struct {
	exchange
	next http.RoundTripper
}

func (t hookedTransport) RoundTrip(original *http.Request) (resp *http.Response, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			resp, err = nil, fmt.Errorf("a plugin's client panicked: %.500v", fmt.Sprint(cause))
		}
	}()
	ctx := original.Context()
	sending := &plugin.HTTPRequest{Request: t.header, HTTP: original.Clone(ctx)}
	if err := t.run(ctx, sending); err != nil {
		return nil, err
	}
	// Hooks take time, in which the session may have passed to another owner.
	if err := t.host.store.Check(t.owner); err != nil {
		return nil, err
	}
	req := cmp.Or(sending.HTTP, original).WithContext(ctx)
	if req.Host == original.URL.Host {
		req.Host = "" // It follows a changed URL.
	}
	if resp, err = t.next.RoundTrip(req); err != nil {
		return nil, err
	}
	received := &plugin.HTTPResponse{Request: t.header, HTTP: req, Response: resp}
	err = t.run(ctx, received)
	if resp = cmp.Or(received.Response, resp); err != nil {
		return nil, errors.Join(err, resp.Body.Close())
	}
	return resp, nil
}

// reportFailure is the report on an attempt that err has ended, with the plugins'
// say on another.
func (s scene) reportFailure(ctx context.Context, header plugin.Request, t lifecycle.Ticket, parts []lifecycle.Part, err error) any {
	report := streamFailure(t, parts, err)
	if _, asked := errors.AsType[*model.Error](err); !asked {
		return report
	}
	at, _ := s.plugins(ctx)
	if !at.Has((*plugin.SessionRetry)(nil)) {
		return report
	}
	failed, policy := report.(lifecycle.StreamFailed), &s.host.policy
	tries := s.state.Tries(t)
	var planned plugin.RetryDecision
	if planned.Retry = failed.Passing && tries < policy.MaxAttempts; planned.Retry {
		backoff := math.Ldexp(float64(policy.MinRetryDelay.Milliseconds()), tries-1)
		planned.Delay = min(max(backoff, float64(failed.Failure.RetryAfterMs)), float64(policy.MaxRetryDelay.Milliseconds()))
	}
	header.SessionID = s.owner.Session
	e := &plugin.SessionRetry{Request: header, Error: failed.Failure, Attempt: t.Attempt + 1, Decision: planned}
	if at.Run(ctx, header.Model.ProviderID, e) == nil && e.Decision != planned {
		failed.Verdict = &lifecycle.Verdict{Retry: e.Decision.Retry, Delay: time.Duration(min(e.Decision.Delay, math.MaxInt32)) * time.Millisecond}
	}
	return failed
}
