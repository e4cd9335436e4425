package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/agent/history"
	"github.com/troupe/troupe/actors/internal/agent/hooks"
	"github.com/troupe/troupe/actors/internal/agent/toolbox"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/tool/permission"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/plugin"
)

const lastStepNote = "\n\nYou have reached this agent's limit on steps, and can call no more tools. " +
	"Say what you have done and what remains."

// History is what a coordinator keeps for its steps, so that each message is read and
// encoded once. The zero value is empty. One runner has it at a time, and after a runner
// is lost it must be dropped, since it may be half updated.
type History struct {
	conversation history.Cache

	// The system text is read once for an execution and an agent. That keeps the start
	// of each model call the same, so the provider's prompt cache hits.
	execution string
	agent     *profile.Agent
	system    string

	// toolsNote is the last note on missing tools that the transcript is known to have.
	toolsNote string
}

// Draft collects a model's reply while it streams.
type Draft interface {
	// Write adds a piece of the reply. It must not block.
	Write(model.Delta)
	// Parts returns the reply so far.
	Parts() []lifecycle.Part
}

// StepInput is what a coordinator lends to a step.
type StepInput struct {
	History *History
	// Recent holds the session's last events, or none. It saves reading them from the journal.
	Recent []session.Event
	Draft  Draft
}

// step is one attempt at a model step.
type step struct {
	runner
	lifecycle.AskModel
	StepInput
	prompts *toolbox.Prompts

	plugins *plugins.Location
	offered *profile.Profile
	tools   toolbox.Set
	// toolsNote says which of the tools the provider has no room for, if any.
	toolsNote string
}

// AskModel makes one attempt at a step. It returns a [lifecycle.StreamEnded] or a
// [lifecycle.StreamFailed], or an error if the runner is lost.
func (rt *Runtime) AskModel(ctx context.Context, scope Scope, e lifecycle.AskModel, in StepInput) (lifecycle.Command, error) {
	s := &step{runner: rt.newRunner(scope), AskModel: e, StepInput: in, prompts: &rt.prompts}
	reply, err := s.run(ctx)
	if errors.Is(err, errRouteChanged) {
		return lifecycle.StreamFailed{
			Ticket:  s.Ticket,
			Failure: *errRouteChanged,
			Verdict: &lifecycle.Verdict{Retry: true},
		}, nil
	}
	if err != nil {
		return s.reportFailure(ctx, reply, err)
	}
	report := s.reportReply(reply)
	if ended, ok := report.(lifecycle.StreamEnded); ok && s.checkout != nil && len(ended.Calls) == 0 {
		s.saveTurn(ctx, &ended)
		report = ended
	}
	return report, nil
}

func (s *step) run(ctx context.Context) (model.Reply, error) {
	// Were the workspace opened now, the model would not have been told what has become of it.
	err := s.Shared.swapFailure(nil)
	if err != nil {
		return model.Reply{}, asFailure(session.FailureWorkspace, err)
	}
	s.plugins, err = s.awaitPlugins(ctx)
	if err != nil {
		return model.Reply{}, err
	}
	if s.Model == (session.ModelRef{}) {
		s.Models.Config().AwaitDefault(ctx) // If that gives a model, the route has changed.
	}
	if err := s.checkRoute(); err != nil {
		return model.Reply{}, err
	}
	// A root's own steps are counted as they are journaled.
	if s.State.Tree.Root != "" && s.Attempt <= 1 {
		if err := s.countInTree(ctx, session.TreeSteps); err != nil {
			return model.Reply{}, err
		}
	}
	return s.ask(ctx)
}

// ask builds the prompt, and sends it.
func (s *step) ask(ctx context.Context) (model.Reply, error) {
	catalog, agent, err := s.Place.Agent(s.Agent)
	if err != nil {
		return model.Reply{}, err
	}
	endpoint, err := s.endpoint(ctx, catalog.Profile, agent, s.Model)
	if err != nil {
		return model.Reply{}, err
	}
	return s.Models.Config().Call(endpoint, func(endpoint *model.Endpoint) (model.Reply, error) {
		prompt, err := s.buildPrompt(ctx, catalog, agent, endpoint.Quirks.MaxTools)
		if err != nil {
			return model.Reply{}, err
		}
		return s.send(ctx, endpoint, prompt)
	})
}

// send makes one model call, and returns its reply as the model has meant it.
func (s *step) send(ctx context.Context, endpoint *model.Endpoint, prompt *model.Prompt) (model.Reply, error) {
	conversation, prompt, err := s.buildConversation(ctx, endpoint, prompt)
	if err != nil {
		return model.Reply{}, err
	}
	reply, err := s.callModel(ctx, endpoint, conversation, prompt, s.Draft.Write)
	if reply.Finish == session.FinishToolCalls && reply.HidesCut(endpoint) {
		reply.Finish = session.FinishLength
	}
	s.repairCalls(reply, prompt.Tools)
	return reply, err
}

var errRouteChanged = &session.Failure{
	Type:    session.FailureAborted,
	Message: "The plugins or the config have changed this step's agent or model.",
}

// checkRoute returns errRouteChanged if the step should have another agent or model. A
// coordinator waits for neither plugins nor files, so it may have chosen without them.
// The next attempt chooses again.
func (s *step) checkRoute() error {
	catalog, err := s.Place.Catalog()
	if err != nil {
		return asFailure(session.FailureWorkspace, err)
	}
	route := routeOf(s.Models.Config(), catalog, &s.State.Info)
	sameModel := route.Model == s.Model || slices.Contains(route.Fallbacks, s.Model)
	if route.Agent != s.Agent || !sameModel {
		return errRouteChanged
	}
	return nil
}

// buildPrompt returns the system text, with the tools that the rules and maxTools leave.
func (s *step) buildPrompt(ctx context.Context, catalog plugins.Catalog, agent *profile.Agent, maxTools int) (*model.Prompt, error) {
	offered := catalog.Profile
	rules, err := s.awaitRules(ctx, offered, agent)
	if err != nil {
		return nil, asFailure(session.FailureNoAgent, err)
	}
	system, err := s.systemText(ctx, offered, agent, rules[0])
	if err != nil {
		return nil, asFailure(session.FailureWorkspace, err)
	}
	spec := toolbox.PromptSpec{
		System:   system + instructionsText(s.State.Instructions),
		Agent:    agent,
		NoCalls:  s.Last,
		MaxTools: maxTools,
	}
	if s.Last {
		spec.System += lastStepNote
	}
	s.offered = offered
	s.tools = s.allTools(ctx, catalog)
	prompt := s.prompts.Get(spec, s.tools, func(t *tool.Tool) bool { return isOffered(t, offered, rules) })
	s.toolsNote = prompt.LeftOut
	return prompt.Prompt, nil
}

// isOffered reports whether a model that is bound by rules is told of t.
func isOffered(t *tool.Tool, offered *profile.Profile, rules permission.Layers) bool {
	if t.Name == "skill" && len(offered.Skills) == 0 {
		return false
	}
	return rules.Offered(t.Action)
}

// allTools returns a catalog's tools, and those of the directory's MCP servers.
func (r *runner) allTools(ctx context.Context, catalog plugins.Catalog) toolbox.Set {
	return toolbox.Set{Tools: catalog.Tools}.WithMCP(r.Place.MCPTools(ctx, catalog.Profile))
}

func (s *step) systemText(
	ctx context.Context, offered *profile.Profile, agent *profile.Agent, rules []session.Rule,
) (string, error) {
	h := s.History
	if h.execution == s.Execution && h.agent == agent {
		return h.system, nil
	}
	dir := s.Workspace.Directory
	now := s.Clock.Now()
	system, err := workspace.Read(ctx, dir, func() (string, error) {
		// The profile is cached, and may outlast its directory.
		if err := workspace.CheckExists(dir); err != nil {
			return "", err
		}
		return offered.SystemPrompt(agent, rules, now)
	})
	if err != nil {
		return "", err
	}
	h.execution = s.Execution
	h.agent = agent
	h.system = system
	return system, nil
}

func instructionsText(entries []session.Instruction) string {
	var text strings.Builder
	for _, entry := range entries {
		var value string
		if err := json.Unmarshal(entry.Value, &value); err != nil {
			value = string(entry.Value)
		}
		fmt.Fprintf(&text, "\n\n<instructions key=%q>\n%s\n</instructions>", entry.Key, value)
	}
	return text.String()
}

// buildConversation returns the messages and the prompt to send. If a plugin hooks the
// context, both are made anew for each model call, and the cached history is left alone.
func (s *step) buildConversation(
	ctx context.Context, endpoint *model.Endpoint, prompt *model.Prompt,
) (*model.Conversation, *model.Prompt, error) {
	call := hooks.ModelCall{Plugins: s.plugins, Header: s.header(primaryKind, s.Agent, endpoint.Ref), Owner: &s.runner}
	reader := s.reader()
	reader.LeftOut = s.State.LeftOut()
	if !s.plugins.Has((*plugin.SessionContext)(nil)) {
		conversation, err := s.History.conversation.Update(reader, s.Recent, s.Models, endpoint)
		if err != nil {
			return nil, nil, asFailure(session.FailureStorage, err)
		}
		return conversation, call.Intercept(prompt, nil), nil
	}
	messages, err := reader.Messages()
	if err != nil {
		return nil, nil, asFailure(session.FailureStorage, err)
	}
	loaded, err := reader.Load(ctx, messages)
	if err != nil {
		return nil, nil, err
	}
	defer loaded.Release()
	e := hooks.ContextOf(call.Header, prompt, loaded.Messages)
	if err := call.Run(ctx, &e); err != nil {
		return nil, nil, err
	}
	conversation := s.newConversation(endpoint, loaded.Unload(hooks.MessagesFrom(e.Messages, messages)))
	return conversation, call.Intercept(hooks.PromptFrom(&e, prompt), e.Options), nil
}

// repeatable reports whether a call of the named tool may run again after a crash.
func (s *step) repeatable(name string) bool {
	if t := s.tools.Find(name); t != nil {
		return toolbox.Repeatable(t)
	}
	// A call of an unknown tool only fails, unless a plugin turns it into another.
	return !s.plugins.Has((*plugin.ToolBefore)(nil))
}
