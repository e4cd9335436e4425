package agent

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/workspace"
)

// Tree is a runner's hold on the processes of a call or a job.
type Tree struct {
	exec.Tree
	// Durable says that the keeper holds the tree until it is released.
	Durable bool
	// Reattach says that the keeper already runs a job's tree.
	Reattach bool
	// Leaving ends when the runner is to leave the tree to the keeper.
	Leaving context.Context
}

func (t Tree) leaving() bool { return t.Leaving != nil && t.Leaving.Err() != nil }

// clear reports that a call with effects may start. A command's marker is reserved before it is
// journaled, so that after a crash the keeper can tell a command that never started.
func (c *call) clear(ctx context.Context, plan *tool.Plan) CallOutcome {
	if !plan.Durable {
		if err := c.AwaitStart(ctx, c.Owner.Session); err != nil {
			return c.failed(ctx, err)
		}
		return CallOutcome{Command: c.clearToStart(ctx, plan)}
	}
	cleared := c.clearToStart(ctx, plan)
	marker := uuid.NewString()
	// Without a keeper the command cannot start either, and its result says why.
	if err := c.Executor.Reserve(marker); err == nil {
		cleared.Reserved = marker
	}
	return CallOutcome{Command: cleared}
}

// neverForked reports whether the keeper vouches that the call's command has not been started.
func (c *call) neverForked(ctx context.Context) bool {
	held, err := c.Executor.Held(context.WithoutCancel(ctx), c.Marker)
	return err == nil && held[c.Marker] == exec.Reserved
}

// reattach finishes a call whose command has been started. That has passed the rules and the
// hooks of its time, so a directory or a plugin that is broken by now cannot fail it.
func (c *call) reattach(ctx context.Context) (CallOutcome, error) {
	c.plugins, _ = c.awaitPlugins(ctx)
	c.offered = c.profile(ctx)
	c.toolName = "shell"
	c.attached = true
	env := c.attachedEnv(c.Call.ID, c.tree)
	env.MaxOutput = c.ceilings().OutputBytes
	env.Live = c.Live
	env.Sandbox, _ = c.sandboxOrFail(ctx) // It only explains the command's errors.
	c.planned = env.Sandbox
	input, _ := c.Call.Input()
	plan, err := c.Tools.Find(c.toolName).Plan(env, input)
	if err != nil {
		return CallOutcome{}, err
	}
	return c.execute(ctx, plan)
}

// profile returns what the session's directory offers, or nil if that cannot be read.
func (r *runner) profile(ctx context.Context) *profile.Profile {
	catalog, err := workspace.ReadOrFail(ctx, r.Workspace.Directory, r.Place.Catalog)
	if err != nil {
		return nil
	}
	return catalog.Profile
}

func (r *runner) outputBytes(ctx context.Context) int {
	if offered := r.profile(ctx); offered != nil {
		return offered.Ceilings.OutputBytes
	}
	return r.Config.Limits.ToolOutputBytes
}

// attachedEnv is the environment of a command that has been started.
func (r *runner) attachedEnv(call string, tree Tree) *tool.Env {
	return &tool.Env{
		Session:   r.Owner.Session,
		Call:      call,
		Directory: r.Workspace.Directory,
		MaxOutput: r.Config.Limits.ToolOutputBytes,
		Outputs:   r.Outputs,
		Processes: tree.Tree,
		Durable:   true,
		Reattach:  true,
		Leaving:   tree.Leaving,
	}
}

// Release has the keeper forget trees. It does not wait.
func (rt *Runtime) Release(scope Scope, markers ...string) {
	rt.options.Resolve(&scope.State.Info).Executor.Release(markers...)
}

// Recover ends the processes that a previous owner has left under markers, except those of spare
// that the keeper holds. It fails unless they are seen to be gone, so ctx needs a deadline.
// What it has found is good all the same.
func (rt *Runtime) Recover(ctx context.Context, scope Scope, markers, spare []string) (found lifecycle.Recover, err error) {
	r := rt.newRunner(scope)
	states, heldErr := r.Executor.Held(ctx, markers...)
	if heldErr != nil {
		r.Log.Warn("cannot ask the keeper for commands", zap.String("session", r.Owner.Session), zap.Error(heldErr))
	}
	var doomed []string
	for _, marker := range markers {
		state, held := states[marker]
		if !held || state == exec.Killed || !slices.Contains(spare, marker) {
			doomed = append(doomed, marker)
			continue
		}
		found.Held = append(found.Held, marker)
		if state == exec.Running {
			found.Running = append(found.Running, marker)
		}
	}
	reap := func() { err = r.reap(ctx, doomed) }
	if c := r.State.InDoubt(); c != nil && slices.Contains(doomed, c.Marker) {
		found.Cut = []lifecycle.CallFinished{r.salvage(ctx, c, reap)}
	} else {
		reap()
	}
	return found, err
}

func (r *runner) reap(ctx context.Context, markers []string) error {
	if len(markers) == 0 {
		return nil
	}
	ended, err := r.Executor.Reap(ctx, markers...)
	if ended.Processes > 0 {
		r.Log.Warn("ended processes that outlived the previous owner",
			zap.String("session", r.Owner.Session), zap.Int("processes", ended.Processes))
	}
	return err
}

// salvage returns the report on a call whose command is killed, with its output so far.
func (r *runner) salvage(ctx context.Context, doomed *lifecycle.Call, kill func()) lifecycle.CallFinished {
	c := &call{runner: *r}
	c.Ticket.Call = doomed.ID
	tree := r.Executor.Tree(doomed.Marker)
	defer tree.Detach() // A Stop could wait for ever for what has survived the kill.
	return c.finished(tool.Salvage(ctx, r.attachedEnv(doomed.ID, Tree{Tree: tree}), kill), nil)
}
