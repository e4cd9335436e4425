package actors

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/tool/permission"
	"github.com/troupe/troupe/internal/workspace"
)

// call is a calling runner's work.
type call struct {
	lifecycle.RunCall
	scene
	runner *runner // has a tree once the call's start is journaled

	plugins *plugins.Location
	offered *profile.Profile
	agent   *profile.Agent
	rules   permission.Layers
	saved   func() ([]session.Approval, error)
	found   string // the tool's name, once it is known to exist
	// succeeded is set once the tool has run without an error, whatever hooks make of that.
	succeeded bool
}

func (c *coordinator) runCall(e lifecycle.RunCall) {
	r := &runner{kind: calling}
	if e.Marker != "" {
		r.tree = c.host.processes.Tree(e.Marker)
	}
	c.spawn(r, (&call{RunCall: e, scene: c.scene(), runner: r}).runAndRecord)
}

// runAndRecord adds what a started call has done to the workspace to its report.
func (c *call) runAndRecord(ctx context.Context) any {
	start := time.Now()
	report := c.run(ctx)
	c.observe(ctx, start, report)
	if c.Marker == "" {
		return report
	}
	switch r := report.(type) {
	case lifecycle.CallFinished:
		r.Snapshot = c.snapshotAfter(ctx, r.Job)
		return r
	case cut:
		r.Snapshot = c.snapshotAfter(ctx, r.Job)
		return r
	}
	return report
}

func (c *call) run(ctx context.Context) any {
	if report := c.hookBefore(ctx); report != nil {
		return report
	}
	plan, err := c.plan(ctx)
	var request *session.Request
	if err == nil {
		request, err = c.authorize(ctx, plan)
	}
	switch {
	case ctx.Err() != nil:
		return cut{Ticket: c.Ticket}
	case err != nil:
		return c.finish(session.Result{}, err)
	case request != nil:
		return lifecycle.CallAsks{Ticket: c.Ticket, Request: *request}
	case plan.Delegate != nil:
		return c.delegate(ctx, plan.Delegate)
	case !c.Repeatable && c.Marker == "":
		return c.cleared(ctx, plan)
	}
	if err := c.host.store.Check(c.owner); err != nil {
		return lost(err.Error())
	}
	return c.execute(ctx, plan)
}

func (c *call) execute(ctx context.Context, plan *tool.Plan) any {
	var result session.Result
	err := c.checkApproved(ctx, plan)
	if err == nil && plan.Background {
		err = c.useJob(ctx)
	}
	if err == nil {
		result, err = plan.Run(ctx)
	}
	c.succeeded = err == nil
	cancelled := err != nil && ctx.Err() != nil
	if !cancelled && errors.Is(err, context.Canceled) {
		return lost("its context was cancelled from outside")
	}
	if _, verdict := errors.AsType[*session.Failure](err); cancelled && !verdict {
		err = nil // The core says what a cancel means, unless the tool knows better.
	}
	if cancelled {
		return cut(c.finish(result, err))
	}
	result, err = c.hookAfter(ctx, result, err)
	job, refusal := c.jobLeft(ctx, plan)
	if refusal != nil {
		result.Output = append(result.Output, "The processes that this call left running were stopped. "+refusal.Error())
	}
	finished := c.finish(result, err)
	finished.Job = job
	return finished
}

// jobLeft returns the job that a call has left running, if any. Without one, the
// runner's finalizer stops whatever is left.
func (c *call) jobLeft(ctx context.Context, plan *tool.Plan) (*session.Job, error) {
	tree := c.runner.tree
	if tree == nil || plan.News == nil && !tree.Alive() {
		return nil, nil
	}
	if !plan.Background {
		// The call is done, and what it left survives an interrupt.
		if err := c.useJob(ctx); err != nil && ctx.Err() == nil {
			return nil, err
		}
	}
	c.runner.news = plan.News
	return &session.Job{ID: c.Marker, Call: c.Call.ID, Command: tree.Describe(), Awaited: plan.News != nil, Started: c.host.now()}, nil
}

func (c *call) plan(ctx context.Context) (plan *tool.Plan, err error) {
	catalog, agent, err := c.host.catalog(c.state.Info.Directory, c.state.Step().Agent)
	if err != nil {
		return nil, err
	}
	c.offered, c.agent = catalog.Profile, agent
	t := toolset{tools: catalog.Tools}.find(c.Call.Tool)
	if c.state.Step().Manual {
		t = c.host.tools.own(c.Call.Tool) // Plugins shape what models get.
	} else if t == nil {
		t = c.host.tools.in(ctx, catalog).find(c.Call.Tool)
	}
	switch {
	case t == nil:
		return nil, fmt.Errorf("there is no tool named %.100q; use one of those that you were given", c.Call.Tool)
	case c.Repeatable && !repeatable(t):
		return nil, fmt.Errorf("the tool %s has changed since this call was made; call it again", t.Name)
	}
	c.found = t.Name
	input, ok := c.Call.Input()
	if !ok {
		return nil, &session.Failure{Type: session.FailureToolInput, Message: fmt.Sprintf(
			"The call did not run, because its arguments are not a JSON object. Call it again with one. They began: %.200q", c.Call.Arguments)}
	}
	if err := c.loadRules(ctx); err != nil {
		return nil, err
	}
	c.saved = c.savedApprovals()
	env := c.host.tools.envFor(c.owner.Session, c.Call.ID, c.offered.Location, c.runner.tree)
	env.Agent, env.Message, env.BeforeShell = agent.ID, c.Ticket.Message, shellHook(c.plugins, c.Marker != "" && c.needsGuards())
	env.MaxOutput = c.offered.Ceilings.OutputBytes
	env.Rules, env.Judge, env.Named = c.rules, c.judgeRunning(), skillFolders(c.offered)
	return workspace.Read(ctx, env.Directory, func() (*tool.Plan, error) { return t.Plan(env, input) })
}

func (c *call) finish(result session.Result, err error) lifecycle.CallFinished {
	if failure, ok := errors.AsType[*session.Failure](err); ok {
		result.Failure = failure
	} else if err != nil {
		result.Failure = &session.Failure{Type: session.FailureTool, Message: err.Error()}
	}
	tools := c.host.tools
	ceilings := c.host.config.Ceilings()
	if c.offered != nil {
		ceilings = c.offered.Ceilings
	}
	result = tool.LimitLines(redact(tools.secrets, result), ceilings.OutputLines)
	return lifecycle.CallFinished{Ticket: c.Ticket, Result: tool.Limit(result, ceilings.OutputBytes)}
}
