package agent

import (
	"cmp"
	"context"
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/tool"
)

// The modes of an agent that restrict who may use it.
const (
	primaryMode  = "primary"
	subagentMode = "subagent"
)

// delegate checks what a call of the subagent tool asks for, and returns it to be journaled.
func (c *call) delegate(ctx context.Context, d *tool.Delegation) CallOutcome {
	work, err := c.delegatedWork(ctx, d)
	if err != nil {
		return c.failed(ctx, err)
	}
	if err := c.countInTree(ctx, session.TreeSubagents); err != nil || ctx.Err() != nil {
		return c.failed(ctx, err)
	}
	return CallOutcome{Command: lifecycle.CallDelegates{Ticket: c.Ticket, Work: work}}
}

func (c *call) delegatedWork(ctx context.Context, d *tool.Delegation) (session.Delegated, error) {
	info := &c.State.Info
	if limit := c.offered.Ceilings.SubagentDepth; info.Depth >= limit {
		const format = "subagents may be nested %d deep, and this session is at that limit; do the work yourself"
		return session.Delegated{}, fmt.Errorf(format, limit)
	}
	agent := c.offered.Agent(d.Agent)
	if agent == nil || (agent.Mode == primaryMode && !c.manual()) {
		return session.Delegated{}, fmt.Errorf("there is no subagent named %.100q", d.Agent)
	}
	ref, err := c.delegatedModel(agent, d.Model)
	if err != nil {
		return session.Delegated{}, err
	}
	if d.Session != "" {
		if child, err := c.sessionInfo(ctx, d.Session); err != nil || child.Parent != info.ID {
			const format = "%.100q is not a subagent of this session; leave sessionID out to start a new one"
			return session.Delegated{}, fmt.Errorf(format, d.Session)
		}
	}
	if err := op.CheckModel(ctx, c.Models.Config(), ref); err != nil {
		return session.Delegated{}, err
	}
	return session.Delegated{
		Child:      d.Session,
		Text:       d.Prompt,
		Title:      cmp.Or(cleanTitle(d.Description), agent.ID),
		Agent:      agent.ID,
		Model:      ref,
		Rules:      info.Rules,
		Background: d.Background,
	}, nil
}

// delegatedModel returns the model for a subagent. A model may not move an agent away from
// the provider that the config has given it.
func (c *call) delegatedModel(agent *profile.Agent, requested string) (session.ModelRef, error) {
	if requested == "" {
		return cmp.Or(agent.Model, c.State.Step().Model), nil
	}
	ref, err := config.ParseModel(requested)
	if err != nil {
		return ref, err
	}
	configured := agent.Model.Provider
	if configured != "" && configured != ref.Provider && !c.manual() {
		return ref, fmt.Errorf("the config gives the agent %s a model of the provider %s; leave model out", agent.ID, configured)
	}
	return ref, nil
}
