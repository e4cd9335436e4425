package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

// A readFunc is [workspace.Read] or [workspace.ReadOrFail], for a policy.
type readFunc func(context.Context, string, func() (*policy.Policy, error)) (*policy.Policy, error)

// sandbox returns what the session's programs and file tools may reach.
func (r *runner) sandbox(ctx context.Context) (*policy.Policy, error) {
	return r.findSandbox(ctx, workspace.Read)
}

// sandboxOrFail is sandbox for a caller that must not wait for a directory that hangs.
func (r *runner) sandboxOrFail(ctx context.Context) (*policy.Policy, error) {
	return r.findSandbox(ctx, workspace.ReadOrFail)
}

// findSandbox gives a root session and the subagents that work in its directory the same sandbox.
// All sessions of a managed workspace share one.
func (r *runner) findSandbox(ctx context.Context, read readFunc) (*policy.Policy, error) {
	info := r.State.Info
	info.Directory = r.Workspace.Directory
	if r.Sandboxes.Level() != policy.Workspace || r.Place.Managed() {
		return r.Sandboxes.Session(info.ID, &info) // It looks at no directory that could hang.
	}
	group := info.ID
	if info.Parent != "" {
		root, err := r.Shared.rootOr(func() (*session.Info, error) { return r.topAncestor(ctx) })
		if err != nil {
			return nil, err
		}
		group = root.ID
		if root.Directory == info.Directory {
			info = *root
		}
	}
	return read(ctx, info.Directory, func() (*policy.Policy, error) { return r.Sandboxes.Session(group, &info) })
}

func (r *runner) topAncestor(ctx context.Context) (*session.Info, error) {
	root := r.State.Info
	for root.Parent != "" {
		parent, err := r.sessionInfo(ctx, root.Parent)
		if err != nil {
			return nil, fmt.Errorf("cannot find the sandbox of the parent session %s: %w", root.Parent, err)
		}
		root = parent
	}
	return &root, nil
}

// sandboxToAttach returns the sandbox, or nil if every file comes with the prompt itself.
func (p *preparation) sandboxToAttach(ctx context.Context, files []session.File) (*policy.Policy, error) {
	onDisk := func(f session.File) bool { return !strings.HasPrefix(f.URI, "data:") }
	if !slices.ContainsFunc(files, onDisk) {
		return nil, nil
	}
	return p.sandboxOrFail(ctx)
}
