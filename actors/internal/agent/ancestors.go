package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/tool/permission"
)

// sessionInfo asks another session for its description.
func (r *runner) sessionInfo(ctx context.Context, id string) (session.Info, error) {
	view, err := op.Ask(ctx, r.Sessions, id, op.Read{})
	if err != nil {
		return session.Info{}, err
	}
	return view.State.Info, nil
}

// rootSession returns the id of the session's topmost ancestor, or of the first one that
// cannot be read.
func (r *runner) rootSession(ctx context.Context) string {
	info := r.State.Info
	for depth := info.Depth; depth > 1; depth-- {
		parent, err := r.sessionInfo(ctx, info.Parent)
		if err != nil {
			break
		}
		info = parent
	}
	return cmp.Or(info.Parent, info.ID)
}

// readRules returns the session's permission rules under agent, and then those of each of
// its ancestors, so that no agent gains a right by delegating. The directory's policies come last.
//
// The ancestors are asked each time. A copy made when the child began would miss a
// denial that is added later, to a parent's session or to its agent's config.
func (r *runner) readRules(ctx context.Context, offered *profile.Profile, agent *profile.Agent) (permission.Layers, error) {
	layers := permission.Layers{rulesOf(agent, &r.State.Info)}
	for id := r.State.Info.Parent; id != ""; {
		rules, next, err := r.ancestorRules(ctx, id)
		if err != nil {
			return nil, fmt.Errorf("cannot read the permission rules of the parent session %s: %w", id, err)
		}
		layers = append(layers, rules)
		id = next
	}
	return append(layers, offered.ToolPolicies...), nil
}

// ancestorRules returns the rules of one ancestor, and the id of its parent.
func (r *runner) ancestorRules(ctx context.Context, id string) (rules []session.Rule, parent string, err error) {
	info, err := r.sessionInfo(ctx, id)
	if err != nil {
		return nil, "", err
	}
	place := r.Resolve(&info).Place
	checkout, err := place.Open(ctx) // The ancestor may have moved to a workspace that nobody has open.
	if errors.Is(err, port.ErrMoved) {
		err = errors.New("it has moved to a workspace on another node") // No wait would mend that.
	}
	if err != nil {
		return nil, "", err
	}
	defer checkout.Release()
	_, agent, err := place.Agent(info.Agent)
	if err != nil {
		return nil, "", err
	}
	return rulesOf(agent, &info), info.Parent, nil
}

// rulesOf returns an agent's rules, followed by a session's own.
func rulesOf(agent *profile.Agent, info *session.Info) []session.Rule {
	return append(slices.Clip(agent.Rules), info.Rules...)
}

// awaitRules is readRules, but waits for an ancestor that is out of reach for now, as when
// it moves to another node.
func (r *runner) awaitRules(ctx context.Context, offered *profile.Profile, agent *profile.Agent) (permission.Layers, error) {
	for {
		layers, err := r.readRules(ctx, offered, agent)
		if !op.Temporary(err) {
			return layers, err
		}
		if cancelled := clock.Sleep(ctx, r.Clock, unavailableRetryDelay); cancelled != nil {
			return nil, err
		}
	}
}

// countInTree counts one more subagent, step or job against the limits of the tree's root.
// It waits while the root is out of reach. Unless ctx has ended, its error is a [*session.Failure].
func (r *runner) countInTree(ctx context.Context, total session.TreeTotal) error {
	root := r.State.TreeRoot()
	for {
		used, err := op.Ask(ctx, r.Sessions, root, op.UseTree{Total: total, Session: r.State.Info.ID})
		switch {
		case used.Refusal != nil:
			return used.Refusal
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case !op.Temporary(err):
			return asFailure(session.FailureStorage, fmt.Errorf("cannot count the %s of %s: %w", total, root, err))
		case r.Leaving():
			return nil // The drain stops steps and jobs, and starts no subagent.
		}
		if err := clock.Sleep(ctx, r.Clock, unavailableRetryDelay); err != nil {
			return err
		}
	}
}
