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
	return rt.options.Resolve(&scope.State.Info).Executor.Tree(marker)
}

// WatchJob waits until a job has ended, or ctx has. It returns what the model is to be told, if
// anything, and fails only with [exec.ErrDetached]. If tree comes straight from the job's call,
// news is that call's [CallOutcome.News].
func (rt *Runtime) WatchJob(ctx context.Context, scope Scope, job session.Job, tree Tree, news tool.News) (*session.Input, error) {
	r := rt.newRunner(scope)
	// The job holds its workspace itself, since the session may move to another.
	r.checkout, _ = r.Place.Open(ctx) // The session's next step reports a failure.
	defer r.checkout.Release()
	env := r.attachedEnv(job.Call, tree)
	switch {
	case tree.Reattach:
		news = func(ctx context.Context) (string, error) { return env.ReattachJob(ctx, job) }
		env.MaxOutput = r.outputBytes(ctx)
		env.Sandbox, _ = r.sandboxOrFail(ctx) // It only explains the command's errors.
	case news == nil:
		news = env.AwaitLeftovers
	}
	text, err := news(ctx)
	if err == nil && r.Place.Managed() {
		tree.Stop() // A cancel has left that to the runner's end, and the checkpoint must come after it.
		if _, unsaved := r.save(ctx); unsaved != nil && text != "" {
			text += "\n[The files that it has changed are not saved yet: " + unsaved.Error() + "]"
		}
	}
	if text == "" {
		return nil, err
	}
	return &session.Input{Text: r.Secrets.Redact(text), Description: "Background command ended: " + job.Command}, nil
}

// claimJob makes a job of what the call has left running. It returns nil if that is nothing,
// and an error if a limit refuses it.
func (c *call) claimJob(ctx context.Context, plan *tool.Plan) (*session.Job, error) {
	if c.tree.Tree == nil {
		return nil, nil
	}
	if plan.News == nil && !c.tree.Alive() {
		return nil, nil
	}
	// A background call was counted before it ran.
	if plan.News == nil {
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
		Places:  c.places(),
	}, nil
}

// places returns [session.Job.Places].
func (c *call) places() []string {
	if c.planned == nil || !c.planned.Member {
		return nil
	}
	own := []string{c.State.Info.Directory}
	if c.Place.Managed() {
		return own
	}
	return append(own, c.planned.Write...)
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
