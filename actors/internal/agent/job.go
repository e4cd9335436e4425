package agent

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/tool"
)

// Tree returns the handle on the processes of a tool call, whose marker is journaled, or of
// a prompt's preparation. It does not block. The caller must stop the tree.
func (rt *Runtime) Tree(scope Scope, marker string) exec.Tree {
	return rt.ownPorts(&scope.State.Info).Executor.Tree(marker)
}

// WatchJob waits until a job that a call has left in tree has ended, or ctx has. news is
// the call's [CallOutcome.News]. It returns what the model is to be told, if anything.
func (rt *Runtime) WatchJob(
	ctx context.Context, job session.Job, tree exec.Tree, news func(context.Context) string,
) *session.Input {
	if news == nil {
		_ = tree.WaitGone(ctx) // It fails only if ctx ends.
		return nil
	}
	return &session.Input{Text: rt.Redact(news(ctx)), Description: "Background command ended: " + job.Command}
}

// Reap ends the processes that a previous owner has left under these markers. It returns
// nil only once they are seen to be gone, so ctx needs a deadline.
func (rt *Runtime) Reap(ctx context.Context, scope Scope, markers ...string) (exec.Ended, error) {
	return rt.newRunner(ctx, scope).Executor.Reap(ctx, markers...)
}

// claimJob makes a job of what the call has left running. It returns nil if that is nothing,
// and an error if a limit refuses it.
func (c *call) claimJob(ctx context.Context, plan *tool.Plan) (*session.Job, error) {
	if c.tree == nil {
		return nil, nil
	}
	if plan.News == nil && !c.tree.Alive() {
		return nil, nil
	}
	// A background call was counted before it ran.
	if !plan.Background {
		// A cancel is no refusal: the call is done, and what it has left survives an interrupt.
		if err := c.countJob(ctx); err != nil && ctx.Err() == nil {
			return nil, err
		}
	}
	return &session.Job{
		ID:      c.Marker,
		Call:    c.Call.ID,
		Command: c.tree.Describe(),
		Awaited: plan.News != nil,
		Started: c.now(),
	}, nil
}

// countJob counts a job against the tree's limit. Jobs outlive their prompt, so that limit
// also holds for those of the session that are still running.
func (c *call) countJob(ctx context.Context) error {
	if running := len(c.State.Jobs); running >= c.Policy.MaxTree.Jobs {
		const format = "This session has %d jobs running, which is the limit (limits.tree_jobs). Stop some first."
		return &session.Failure{Type: session.FailureTool, Message: fmt.Sprintf(format, running)}
	}
	return c.countInTree(ctx, session.TreeJobs)
}
