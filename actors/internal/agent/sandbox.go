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

// sandbox returns what the session's programs and file tools may reach. A root session shares
// its sandbox with the subagents that work in its directory.
func (r *runner) sandbox(ctx context.Context) (*policy.Policy, error) {
	info := r.State.Info
	if r.Sandboxes.Level() != policy.Workspace {
		return r.Sandboxes.Session(info.ID, &info) // It is the same for all, and looks at no workspace.
	}
	root := info
	for root.Parent != "" {
		parent, err := r.sessionInfo(ctx, root.Parent)
		if err != nil {
			return nil, fmt.Errorf("cannot find the sandbox of the parent session %s: %w", root.Parent, err)
		}
		root = parent
	}
	if root.Directory == info.Directory {
		info = root
	}
	return workspace.Read(ctx, info.Directory, func() (*policy.Policy, error) { return r.Sandboxes.Session(root.ID, &info) })
}

// sandboxOrFail is sandbox for a caller that must not wait for a directory that hangs.
func (r *runner) sandboxOrFail(ctx context.Context) (*policy.Policy, error) {
	return workspace.ReadOrFail(ctx, r.State.Info.Directory, func() (*policy.Policy, error) { return r.sandbox(ctx) })
}

// sandboxToAttach returns the sandbox, or nil if every file comes with the prompt itself.
func (p *preparation) sandboxToAttach(ctx context.Context, files []session.File) (*policy.Policy, error) {
	onDisk := func(f session.File) bool { return !strings.HasPrefix(f.URI, "data:") }
	if !slices.ContainsFunc(files, onDisk) {
		return nil, nil
	}
	return p.sandboxOrFail(ctx)
}
