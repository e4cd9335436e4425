package actors

import (
	"cmp"
	"context"
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/tool"
)

// delegate checks what a subagent call asks for, and reports it to be journaled.
func (c *call) delegate(ctx context.Context, d *tool.Delegation) any {
	work, err := c.delegation(ctx, d)
	if err == nil {
		err = c.useTree(ctx, session.TreeSubagents)
	}
	if ctx.Err() != nil {
		return cut{Ticket: c.Ticket}
	}
	if err != nil {
		return c.finish(session.Result{}, err)
	}
	return lifecycle.CallDelegates{Ticket: c.Ticket, Work: work}
}

func (c *call) delegation(ctx context.Context, d *tool.Delegation) (work session.Delegated, err error) {
	info, agent := &c.state.Info, c.offered.Agent(d.Agent)
	switch limit := c.offered.Ceilings.SubagentDepth; {
	case info.Depth >= limit:
		return work, fmt.Errorf("subagents may be nested %d deep, and this session is at that limit; do the work yourself", limit)
	case agent == nil || agent.Mode == primaryMode && !c.state.Step().Manual:
		return work, fmt.Errorf("there is no subagent named %.100q", d.Agent)
	}
	work = session.Delegated{
		Child: d.Session, Text: d.Prompt, Title: cmp.Or(cleanTitle(d.Description), agent.ID), Agent: agent.ID,
		Model: cmp.Or(agent.Model, c.state.Step().Model), Rules: info.Rules, Background: d.Background,
	}
	if d.Model != "" {
		if work.Model, err = config.ParseModel(d.Model); err != nil {
			return work, err
		}
		if own := agent.Model.Provider; own != "" && own != work.Model.Provider && !c.state.Step().Manual {
			return work, fmt.Errorf("the config gives the agent %s a model of the provider %s; leave model out", agent.ID, own)
		}
	}
	if d.Session != "" {
		if child, err := c.host.Info(ctx, d.Session); err != nil || child.Parent != info.ID {
			return work, fmt.Errorf("%.100q is not a subagent of this session; leave sessionID out to start a new one", d.Session)
		}
	}
	return work, c.host.checkModel(work.Model)
}
