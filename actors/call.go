package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/permission"
	"github.com/troupe/troupe/internal/process"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/workspace"
)

// call is a calling runner's work.
type call struct {
	lifecycle.RunCall
	host  *Host
	owner store.Owner
	info  session.Info
	tree  *process.Tree // nil unless the call's start is journaled
}

func (c *coordinator) runCall(e lifecycle.RunCall) {
	work := &call{RunCall: e, host: c.host, owner: c.owner, info: c.state.Info}
	if e.Marker != "" {
		work.tree = c.host.processes.Tree(e.Marker)
	}
	c.spawn(&runner{kind: calling, tree: work.tree}, work.run)
}

func (c *call) run(ctx context.Context) any {
	plan, err := c.plan()
	var request *session.Request
	if err == nil {
		request, err = c.authorize(plan)
	}
	switch {
	case err != nil:
		return c.finish(session.Result{}, err)
	case request != nil:
		return lifecycle.CallAsks{Ticket: c.Ticket, Request: *request}
	case !c.Repeatable && c.Marker == "":
		return lifecycle.CallCleared{Ticket: c.Ticket}
	}
	if err := c.host.store.Check(c.owner); err != nil {
		return lost(err.Error())
	}
	if ctx.Err() != nil {
		return cut{Ticket: c.Ticket}
	}
	result, err := plan.Run(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		return cut(c.finish(result, nil))
	case errors.Is(err, context.Canceled):
		return lost("its context was cancelled from outside")
	}
	finished := c.finish(result, err)
	if c.tree != nil && c.tree.Alive() {
		finished.Job = &session.Job{ID: c.Marker, Call: c.Call.ID, Command: c.tree.Describe()}
	}
	return finished
}

func (c *call) plan() (*tool.Plan, error) {
	t := c.host.tools.find(c.Call.Tool)
	switch {
	case t == nil:
		return nil, fmt.Errorf("there is no tool named %.100q; use one of those that you were given", c.Call.Tool)
	case c.Repeatable && !t.Repeatable:
		return nil, fmt.Errorf("the tool %s has changed since this call was made; call it again", t.Name)
	}
	input, ok := c.Call.Input()
	if !ok {
		return nil, &session.Failure{Type: session.FailureToolInput, Message: fmt.Sprintf(
			"The call did not run, because its arguments are not a JSON object. Call it again with one. They began: %.200q", c.Call.Arguments)}
	}
	location, err := workspace.Resolve(c.info.Directory)
	if err != nil {
		return nil, err
	}
	env := c.host.tools.env
	env.Session, env.Call, env.Directory, env.Root, env.Processes = c.info.ID, c.Call.ID, location.Directory, location.Root, c.tree
	return t.Plan(&env, input)
}

// authorize returns what the call must ask a person first, if anything. A denial
// of any access comes before a question about another.
func (c *call) authorize(plan *tool.Plan) (*session.Request, error) {
	rules := c.host.tools.rulesWith(c.info.Rules)
	var request *session.Request
	for _, access := range plan.Access {
		effect, resources := permission.Evaluate(rules, nil, access)
		if effect == session.Deny {
			return nil, &session.Failure{Type: session.FailureRejected, Message: fmt.Sprintf(
				"A permission rule denies %s for: %.500s. Do not try to get round it.", access.Action, strings.Join(resources, ", "))}
		}
		if effect == session.Allow || request != nil || c.Marker != "" || slices.Contains(c.Granted, access.Action) {
			continue
		}
		saved, err := c.host.approvals.List(c.info.Project)
		if err != nil {
			return nil, err
		}
		if effect, _ := permission.Evaluate(rules, saved, access); effect != session.Allow {
			request = &session.Request{Action: access.Action, Resources: access.Resources, Save: access.Save}
		}
	}
	if request == nil && len(plan.Questions) > 0 {
		request = &session.Request{Questions: plan.Questions}
	}
	return request, nil
}

func (c *call) finish(result session.Result, err error) lifecycle.CallFinished {
	if failure, ok := errors.AsType[*session.Failure](err); ok {
		result.Failure = failure
	} else if err != nil {
		result.Failure = &session.Failure{Type: session.FailureTool, Message: err.Error()}
	}
	return lifecycle.CallFinished{Ticket: c.Ticket, Result: tool.Limit(result, c.host.tools.env.MaxOutput)}
}
