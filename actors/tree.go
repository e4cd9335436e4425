package actors

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
)

// useTreeOp answers with the refusal, if there is one. As a value it keeps its type on
// the way to another node.
type useTreeOp lifecycle.UseTree

func (o useTreeOp) perform(c *coordinator, r *request) {
	err := c.command(lifecycle.UseTree(o))
	if refusal, refused := errors.AsType[*session.Failure](err); refused {
		r.finish(op.TreeUsed{Refusal: refusal}, nil)
		return
	}
	r.finish(op.TreeUsed{}, err)
}

// useTree counts one more of something against the tree's root, and waits while that
// cannot be reached. Unless ctx has ended, its error is a [*session.Failure].
func (s scene) useTree(ctx context.Context, total session.TreeTotal) error {
	o := op.UseTree{Total: total, Session: s.state.Info.ID}
	for {
		used, err := op.Ask(ctx, s.host.sessions, s.state.TreeRoot(), o)
		switch {
		case used.Refusal != nil:
			return used.Refusal
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case !op.Temporary(err):
			return failing(session.FailureStorage, fmt.Errorf("cannot count the %s of %s: %w", total, s.state.TreeRoot(), err))
		case s.host.leaving():
			return nil // The drain stops steps and jobs, and starts no subagent.
		}
		s.host.sleep(ctx, appendRetryDelay)
	}
}

// useStep counts a subagent's step. A root's own are counted as they are journaled.
func (s *step) useStep(ctx context.Context) error {
	if s.state.Tree.Root == "" || s.Attempt > 1 {
		return nil
	}
	return s.useTree(ctx, session.TreeSteps)
}

// useJob counts a job. Jobs outlive their prompt, so those still running have a limit too.
func (c *call) useJob(ctx context.Context) error {
	if running := len(c.state.Jobs); running >= c.host.policy.MaxTree.Jobs {
		return &session.Failure{Type: session.FailureTool, Message: fmt.Sprintf(
			"This session has %d jobs running, which is the limit (limits.tree_jobs). Stop some first.", running)}
	}
	return c.useTree(ctx, session.TreeJobs)
}
