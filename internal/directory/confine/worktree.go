package confine

import (
	"slices"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

// Real returns the real path of a folder, which need not exist, if a command at the level Host could change it.
func (r *Resolver) Real(folder string) (string, error) {
	real := realPath(folder)
	return real, r.Host().CheckWrite(real)
}

// Worktrees returns the policy of the host's own git while it adds or removes a worktree of a
// checkout. That is in parent, which must come from [Resolver.Real] and exist.
func (r *Resolver) Worktrees(at workspace.Location, parent string) (*policy.Policy, error) {
	p, err := r.Git(at)
	if err != nil || p.Level != policy.Workspace {
		return p, err
	}
	writing := *p
	writing.Write = []string{parent}
	if shared := checkoutAt(realPath(at.Root)).shared; shared != "" {
		writing.Write = outermost(append(writing.Write, shared))
	}
	isWritable := func(path string) bool { return covered(path, writing.Write) }
	writing.Read = slices.DeleteFunc(slices.Clone(p.Read), isWritable)
	writing.Frozen = slices.DeleteFunc(slices.Clone(r.Host().Frozen), func(path string) bool { return !isWritable(path) })
	return &writing, nil
}
