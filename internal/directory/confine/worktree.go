package confine

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

// Real returns the real path of a folder, which need not exist, if a command at the level Host could
// change it. For a member it must also be in one of their directories.
func (r *Resolver) Real(folder string) (string, error) {
	real := realPath(folder)
	if r.member != nil && !r.grants(real) {
		return real, outsideError{}
	}
	return real, r.Host().CheckWrite(real)
}

// MakeFolder makes a folder that comes from [Resolver.Real]. No link that has appeared since leads a member's out.
func (r *Resolver) MakeFolder(real string) error {
	for _, granted := range r.Directories() {
		if rest, err := filepath.Rel(granted, real); err == nil && filepath.IsLocal(rest) {
			root, err := os.OpenRoot(granted)
			if err != nil {
				return err
			}
			defer root.Close()
			return root.MkdirAll(rest, 0o777)
		}
	}
	return os.MkdirAll(real, 0o777)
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
	if shared := r.checkoutAt(realPath(at.Root)).shared; shared != "" {
		writing.Write = outermost(append(writing.Write, shared))
	}
	isWritable := func(path string) bool { return covered(path, writing.Write) }
	writing.Read = slices.DeleteFunc(slices.Clone(p.Read), isWritable)
	writing.Frozen = slices.DeleteFunc(slices.Clone(r.Host().Frozen), func(path string) bool { return !isWritable(path) })
	return &writing, nil
}
