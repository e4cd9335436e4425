package actors

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/plugin"
)

const lastStepNote = "\n\nYou have reached this agent's limit on steps, and can call no more tools. " +
	"Say what you have done and what remains."

// step is a streaming runner's work.
type step struct {
	lifecycle.AskModel
	scene
	history *history
	recent  recent
	draft   *draft
	notify  func()

	plugins *plugins.Location
	tools   toolset
}

func (c *coordinator) askModel(e lifecycle.AskModel) {
	if c.history == nil {
		c.history = &history{}
	}
	c.draft = &draft{ticket: e.Ticket}
	root, self, notice := c.host.system.Root, c.actor.Self(), drafted{c.draft}
	s := &step{AskModel: e, scene: c.scene(), history: c.history, recent: c.recent, draft: c.draft, notify: func() { root.Send(self, notice) }}
	c.recent = c.recent.from(c.state.Step().Seq)
	c.spawn(&runner{kind: streaming}, s.run)
}

func (s *step) run(ctx context.Context) any {
	if report := s.awaitPlugins(ctx); report != nil {
		return report
	}
	if err := s.useStep(ctx); err != nil {
		return streamFailure(s.Ticket, nil, err)
	}
	conversation, prompt, err := s.prepare(ctx)
	var reply model.Reply
	if err == nil {
		reply, err = s.stream(ctx, s.Model.Provider, conversation, prompt, func(delta model.Delta) {
			if s.draft.write(delta) {
				s.notify()
			}
		})
	}
	if err != nil {
		return s.reportFailure(ctx, plugin.Request{Agent: s.Agent, Model: plugins.ModelOf(s.Model), Kind: primaryRequest}, s.Ticket, s.draft.parts(), err)
	}
	ended := lifecycle.StreamEnded{
		Ticket: s.Ticket, Parts: s.draft.parts(), Finish: reply.Finish, RawFinish: reply.RawFinish, Usage: reply.Usage,
	}
	if failure := s.useless(reply, ended.Parts); failure != nil {
		return lifecycle.StreamFailed{Ticket: s.Ticket, Parts: ended.Parts, Failure: *failure, Usage: reply.Usage}
	}
	for _, call := range reply.Calls {
		ended.Calls = append(ended.Calls, lifecycle.Call{Call: call, Repeatable: s.repeatable(call.Tool)})
	}
	return ended
}

// useless says why a reply that did arrive must not pass for a success, if so.
func (s *step) useless(reply model.Reply, parts []lifecycle.Part) *session.Failure {
	silent := len(reply.Calls) == 0 &&
		!slices.ContainsFunc(parts, func(p lifecycle.Part) bool { return p.Kind == session.TextPart && p.Text != "" })
	switch {
	case s.Last && len(reply.Calls) > 0:
		return &session.Failure{Type: session.FailureStepLimit, Message: fmt.Sprintf("The agent %s reached its limit on steps.", s.Agent)}
	case reply.Finish == session.FinishContentFilter:
		return &session.Failure{Type: model.FailureContentFilter, Message: fmt.Sprintf("The provider stopped the reply (%s).", reply.RawFinish)}
	case reply.Finish == session.FinishLength && silent:
		return &session.Failure{Type: model.FailureOutputLimit, Message: "The model used up its output limit before it answered."}
	}
	return nil
}

// streamFailure is the report on an attempt that err has ended.
func streamFailure(t lifecycle.Ticket, parts []lifecycle.Part, err error) any {
	if failed, ok := errors.AsType[*model.Error](err); ok {
		return lifecycle.StreamFailed{Ticket: t, Parts: parts, Failure: failed.Failure, Passing: failed.Passing}
	}
	if failure, ok := errors.AsType[*session.Failure](err); ok {
		return lifecycle.StreamFailed{Ticket: t, Parts: parts, Failure: *failure}
	}
	return lost(err.Error())
}

// failing gives err a type, or returns nil for nil.
func failing(kind string, err error) error {
	if err == nil {
		return nil
	}
	return &session.Failure{Type: kind, Message: err.Error()}
}

// prepare returns the step's request.
func (s *step) prepare(ctx context.Context) (*model.Conversation, *model.Prompt, error) {
	info, h := &s.state.Info, s.history
	catalog, agent, err := s.host.catalog(info.Directory, s.Agent)
	if err != nil {
		return nil, nil, err
	}
	offered := catalog.Profile
	endpoint, err := s.endpoint(offered, agent, s.Model)
	if err != nil {
		return nil, nil, err
	}
	rules, err := s.host.awaitLayers(ctx, offered, agent, info)
	if err != nil {
		return nil, nil, failing(session.FailureNoAgent, err)
	}
	if h.execution != s.Execution || h.agent != agent {
		now := s.host.clock.Now()
		h.system, err = workspace.Read(ctx, info.Directory, func() (string, error) {
			// The profile is cached, and may outlast its directory.
			if _, err := workspace.ResolveUnbounded(info.Directory); err != nil {
				return "", err
			}
			return offered.SystemPrompt(agent, rules[0], now)
		})
		if err != nil {
			return nil, nil, failing(session.FailureWorkspace, err)
		}
		h.execution, h.agent = s.Execution, agent
	}
	key := promptKey{system: h.system + instructionsText(s.state.Instructions), agent: agent, last: s.Last}
	if s.Last {
		key.system += lastStepNote
	}
	s.tools = s.host.tools.in(ctx, catalog)
	prompt := s.host.tools.prompt(key, s.tools, func(t *tool.Tool) bool {
		return rules.Offered(t.Action) && (t.Name != "skill" || len(offered.Skills) > 0)
	})
	return s.compose(ctx, endpoint, prompt)
}

func instructionsText(entries []session.Instruction) string {
	var text strings.Builder
	for _, entry := range entries {
		var value string
		if json.Unmarshal(entry.Value, &value) != nil {
			value = string(entry.Value)
		}
		fmt.Fprintf(&text, "\n\n<instructions key=%q>\n%s\n</instructions>", entry.Key, value)
	}
	return text.String()
}
