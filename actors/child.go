package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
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

// childInDoubt is a poll's report on a child that is unknown or quarantined.
type childInDoubt lifecycle.ChildEnded

func (c *coordinator) pollChild(work session.Delegated) {
	s := c.scene()
	c.spawn(&runner{kind: polling}, func(ctx context.Context) any {
		// A request that is given up may be performed all the same, and a child
		// must not start after the cancel that was to stop it.
		ctx = context.WithoutCancel(ctx)
		report, err := s.poll(ctx, work)
		for s.mayYetHappen(err) && s.host.sleep(s.host.life, appendRetryDelay) {
			report, err = s.poll(ctx, work)
		}
		switch {
		case op.Temporary(err):
			return nil // The next sweep asks again.
		case err != nil:
			report = lifecycle.ChildEnded{Prompt: work.Prompt, Outcome: session.Failed, Text: err.Error()}
		}
		return report
	})
}

// mayYetHappen reports whether a request that has failed may still be on its way to
// another node. Once a repeat of it has succeeded, it can change nothing.
func (s scene) mayYetHappen(err error) bool {
	h := s.host
	if !h.cluster.Router.MayArriveLate() || !errors.Is(err, session.ErrUnavailable) || h.leaving() || h.store.Check(s.owner) != nil {
		return false
	}
	return h.Ready() == nil || h.cluster.Membership.Ready() != nil // Otherwise this host has refused it itself.
}

// poll returns nil while the child works.
func (s scene) poll(ctx context.Context, work session.Delegated) (any, error) {
	h := s.host
	// The admission is read first, so that the view is no older than it.
	admitted, err := h.store.Admission(work.Child, work.Prompt)
	if err != nil {
		return nil, err
	}
	if admitted == nil {
		return nil, s.startChild(ctx, work)
	}
	v, err := h.view(ctx, work.Child)
	if err != nil || v.State.Phase().Busy() {
		return nil, err
	}
	ended := lifecycle.ChildEnded{Prompt: work.Prompt, Outcome: session.Interrupted, Text: "The subagent was interrupted."}
	if hold := v.State.Hold; hold != nil {
		ended.Outcome, ended.Text = session.Failed, heldChild(work.Child, hold)
		return childInDoubt(ended), nil
	}
	item, err := h.item(v.State, &admitted.Data, admitted.Time)
	if item.PromotedSeq == nil || v.State.Info.Outcome == session.Interrupted {
		return ended, err
	}
	ended.Outcome, ended.Text = v.State.Info.Outcome, "The subagent gave no answer."
	kind := session.AssistantMessage
	if ended.Outcome == session.Failed {
		kind = session.IdleMessage
	}
	switch last, err := h.store.Last(v.State, kind, v.State.Next); {
	case last == nil || last.Seq < *item.PromotedSeq:
		return ended, err
	case last.Failure != nil:
		ended.Text = last.Failure.Message
	default:
		ended.Text = cmp.Or(textOf(last), ended.Text)
	}
	ended.Text = clip(ended.Text, h.config.Limits.ToolOutputBytes)
	return ended, nil
}

func heldChild(id string, hold *session.Held) string {
	return fmt.Sprintf("The subagent %s is %s. %s", id, hold.State, hold.Reason)
}

// startChild can be repeated, since the ids are in the parent's journal.
func (s scene) startChild(ctx context.Context, work session.Delegated) error {
	parent := &s.state.Info
	if err := s.host.store.Check(s.owner); err != nil {
		return fmt.Errorf("%w: %w", session.ErrUnavailable, err)
	}
	// The child must find the step that asked for it in every account.
	if unbilled := s.state.Meter.Unbilled; len(unbilled) > 0 {
		if _, err := s.host.post(ctx, parent, unbilled); err != nil {
			return err
		}
	}
	created, err := op.Ask(ctx, s.host.sessions, work.Child, op.Create{ID: work.Child, Setup: session.Setup{
		Parent: parent.ID, Depth: parent.Depth + 1, Directory: parent.Directory, Project: parent.Project, Subpath: parent.Subpath,
		Title: work.Title, Agent: work.Agent, Model: work.Model, Rules: work.Rules,
	}})
	child := created.Info
	if err == nil {
		err = s.host.inheritMeter(ctx, parent.ID, work.Child)
	}
	// An earlier child goes on under the terms that this call was cleared for.
	if err == nil && !slices.Equal(child.Rules, work.Rules) {
		err = s.host.command(ctx, work.Child, lifecycle.Change{Rules: new(append([]session.Rule{}, work.Rules...))})
	}
	if err == nil && (child.Agent != work.Agent || child.Model != work.Model) {
		err = s.host.command(ctx, work.Child, lifecycle.Switch{Agent: work.Agent, Model: work.Model})
	}
	if err == nil {
		err = s.host.promptSubagent(ctx, work.Child, Prompt{ID: work.Prompt, Text: work.Text}, s.state.TreeRoot())
	}
	return err
}

// childPolled drops a report that comes during a join, after which the children
// that are left are polled again.
func (c *coordinator) childPolled(f finished) {
	if c.join != nil {
		return
	}
	switch report := f.report.(type) {
	case lifecycle.ChildEnded:
		c.report(report)
	case childInDoubt:
		if !c.state.Awaits(report.Prompt) {
			c.report(lifecycle.ChildEnded(report))
			return
		}
		c.stop(false)
		c.join.Lost = report.Text
	}
}
