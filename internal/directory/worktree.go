package directory

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/vcs"
	"github.com/troupe/troupe/internal/workspace/worktree"
)

const (
	// worktreeTimeout bounds the adding or removing of one worktree, with its wait for others.
	worktreeTimeout = 10 * time.Minute
	// projectPrefix is how much of a project's id names the default folder of its worktrees.
	projectPrefix = 6
)

// NewWorktree describes a worktree to add. Every field has a default.
type NewWorktree struct {
	// From is the checkout whose HEAD is the default Branch.
	From, Branch string
	// Directory is the folder in which the worktree's own, Name, is made.
	Directory, Name string
}

// Worktrees returns the checkouts of the project whose main one is main.
func (o *Offer) Worktrees(ctx context.Context, main workspace.Location) ([]worktree.Entry, error) {
	if workspace.ManagedID(main.Root) != "" {
		return []worktree.Entry{{Directory: main.Root}}, nil
	}
	return workspace.ReadOrFail(ctx, main.Root, func() ([]worktree.Entry, error) { return worktree.List(main.Root), nil })
}

// DefaultWorktreeFolder returns where a project's worktrees go if no config says, or "".
func (o *Offer) DefaultWorktreeFolder(project string) string {
	if o.Config.WorktreeHome == "" || len(project) < projectPrefix || strings.ContainsAny(project, "./") {
		return ""
	}
	return filepath.Join(o.Config.WorktreeHome, project[:projectPrefix])
}

// AddWorktree adds a linked worktree to a project, and returns its folder.
func (o *Offer) AddWorktree(ctx context.Context, main workspace.Location, n NewWorktree) (dir string, err error) {
	if workspace.ManagedID(main.Root) != "" {
		return "", worktree.Refuse("A managed workspace has no worktrees. Fork the session with its files, or create another workspace")
	}
	if !main.Git {
		return "", worktree.Refuse("Worktree directory unavailable: %s is not a git checkout", main.Root)
	}
	source := main
	if n.From != "" {
		source, err = o.findWorktree(ctx, main, n.From, "Worktree source not found")
		if err != nil {
			return "", err
		}
	}
	parent, err := o.worktreeFolder(identity.From(ctx).Owner(), main, n.Directory)
	if err != nil {
		return "", err
	}
	err = o.changeWorktrees(ctx, source, parent, func(ctx context.Context, c vcs.Checkout, parent string) error {
		if _, err := o.Sandboxes.Real(filepath.Join(parent, n.Name)); err != nil {
			return worktree.Refuse("Invalid worktree name: %.200q: %v", n.Name, err)
		}
		dir, err = worktree.Add(ctx, c, parent, n.Name, n.Branch)
		return err
	})
	return dir, err
}

// RemoveWorktree removes one of a project's linked worktrees.
func (o *Offer) RemoveWorktree(ctx context.Context, main workspace.Location, dir string, force bool) error {
	const invalid = "Invalid worktree directory"
	at, err := o.findWorktree(ctx, main, dir, invalid)
	if err != nil {
		return err
	}
	if own, shared := workspace.GitDirs(at.Root); own == shared {
		return worktree.Refuse("%s: %s", invalid, at.Root)
	}
	return o.changeWorktrees(ctx, main, filepath.Dir(at.Root), func(ctx context.Context, c vcs.Checkout, _ string) error {
		return worktree.Remove(ctx, c, at.Root, force)
	})
}

// findWorktree returns the project's checkout whose root is dir.
func (o *Offer) findWorktree(ctx context.Context, main workspace.Location, dir, otherwise string) (workspace.Location, error) {
	at, err := workspace.Resolve(workspace.FollowLinks(dir))
	if err != nil {
		return at, worktree.Refuse("Worktree directory unavailable: %.500s", dir)
	}
	entries, err := o.Worktrees(ctx, main)
	if err == nil && !slices.ContainsFunc(entries, func(e worktree.Entry) bool { return e.Directory == at.Directory }) {
		err = worktree.Refuse("%s: %s", otherwise, at.Directory)
	}
	return at, err
}

// worktreeFolder returns the folder that a request, or else the config, chooses for a new worktree.
func (o *Offer) worktreeFolder(user string, main workspace.Location, asked string) (string, error) {
	offered, err := o.At(user, main.Root).Profile()
	if err != nil {
		return "", worktree.Refuse("%v", err)
	}
	folder := cmp.Or(asked, offered.Worktrees, o.DefaultWorktreeFolder(main.Project))
	if folder == "" {
		return "", worktree.Refuse(`Worktrees have no folder, since HOME is not set: set "worktree.directory"`)
	}
	root := workspace.FollowLinks(main.Root)
	if !filepath.IsAbs(folder) {
		folder = filepath.Join(root, folder)
	}
	if asked != "" || !offered.WorktreesUntrusted {
		return folder, nil
	}
	// Elsewhere, as in ~/.vim, a stranger's files might be run.
	real, _ := o.Sandboxes.Real(folder) // The caller checks it.
	beside, _ := filepath.Rel(filepath.Dir(root), real)
	if inside, _ := filepath.Rel(root, real); !filepath.IsLocal(inside) && beside != "." && strings.HasPrefix(beside, ".") {
		return "", worktree.Refuse(`"worktree.directory" of an untrusted workspace can name only a folder in the checkout, `+
			`or one beside it that is not hidden. Add %s to "trusted_workspaces" to use %s`, main.Root, real)
	}
	return folder, nil
}

// changeWorktrees calls change with a checkout whose git can write in parent. It does not stop
// when the caller leaves, which would leave half a worktree.
func (o *Offer) changeWorktrees(
	ctx context.Context, at workspace.Location, parent string, change func(context.Context, vcs.Checkout, string) error,
) error {
	cause := fmt.Errorf("%w: git took more than %v", session.ErrUnavailable, worktreeTimeout)
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), worktreeTimeout, cause)
	defer cancel()
	real, err := o.Sandboxes.Real(parent)
	if err == nil {
		err = os.MkdirAll(real, 0o777)
	}
	if err != nil {
		return worktree.Refuse(`Worktree directory unavailable: %.500s: %.500v. "worktree.directory" chooses another`, parent, err)
	}
	sandbox, err := o.Sandboxes.Worktrees(at, real)
	if err != nil {
		return err
	}
	// Git fails if it reads the record of a worktree that another git is still writing.
	o.worktreeMu.Lock()
	defer o.worktreeMu.Unlock()
	return change(ctx, vcs.Checkout{Location: at, Executor: o.executor, Sandbox: *sandbox}, real)
}
