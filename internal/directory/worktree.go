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
	"github.com/troupe/troupe/internal/directory/confine"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/vcs"
	"github.com/troupe/troupe/internal/workspace/worktree"
)

const (
	// worktreeTimeout bounds the adding or removing of one worktree, with its wait for others.
	worktreeTimeout = 10 * time.Minute
	// projectPrefix is how much of a project's id names the default folder of its worktrees.
	projectPrefix = 6
	// memberFolder is the default folder of a member's worktrees, in the main checkout.
	memberFolder = ".worktrees"
)

// NewWorktree describes a worktree to add. Every field has a default.
type NewWorktree struct {
	// From is the checkout whose HEAD is the default Branch.
	From, Branch string
	// Directory is the folder in which the worktree's own, Name, is made.
	Directory, Name string
}

// A Project is a main checkout with its linked worktrees, as far as one user may use them.
type Project struct {
	offer *Offer
	user  string
	main  workspace.Location
}

// Project returns the one that the place is in.
func (p Place) Project() (Project, error) {
	at, err := p.Resolve()
	if err != nil {
		return Project{}, err
	}
	main, err := p.offer.At(p.user, at.Canonical()).Resolve()
	return Project{offer: p.offer, user: p.user, main: main}, err
}

// ID returns the project's id.
func (p Project) ID() string { return p.main.Project }

func (p Project) sandboxes() *confine.Resolver { return p.offer.Sandboxes.For(p.user) }

// Worktrees returns the project's checkouts.
func (p Project) Worktrees(ctx context.Context) ([]worktree.Entry, error) {
	main := p.main
	if workspace.ManagedID(main.Root) != "" {
		return []worktree.Entry{{Directory: main.Root}}, nil
	}
	return workspace.ReadOrFail(ctx, main.Root, func() ([]worktree.Entry, error) {
		if !main.Git {
			return []worktree.Entry{{Directory: workspace.FollowLinks(main.Root)}}, nil
		}
		isClosed := func(e worktree.Entry) bool { return p.sandboxes().Check(e.Directory) != nil }
		return slices.DeleteFunc(worktree.List(main.Root), isClosed), nil
	})
}

// DefaultWorktreeFolder returns where a project's worktrees go if no config says, or "".
func (o *Offer) DefaultWorktreeFolder(project string) string {
	if o.Config.WorktreeHome == "" || len(project) < projectPrefix || strings.ContainsAny(project, "./") {
		return ""
	}
	return filepath.Join(o.Config.WorktreeHome, project[:projectPrefix])
}

// AddWorktree adds a linked worktree to the project, and returns its folder.
func (p Project) AddWorktree(ctx context.Context, n NewWorktree) (dir string, err error) {
	main := p.main
	if workspace.ManagedID(main.Root) != "" {
		return "", worktree.Refuse("A managed workspace has no worktrees. Fork the session with its files, or create another workspace")
	}
	if !main.Git {
		return "", worktree.Refuse("Worktree directory unavailable: %s is not a git checkout", main.Root)
	}
	source := main
	if n.From != "" {
		source, err = p.findWorktree(ctx, n.From, "Worktree source not found")
		if err != nil {
			return "", err
		}
	}
	parent, err := p.worktreeFolder(n.Directory)
	if err != nil {
		return "", err
	}
	err = p.changeWorktrees(ctx, source, parent, func(ctx context.Context, c vcs.Checkout, parent string) error {
		if _, err := p.sandboxes().Real(filepath.Join(parent, n.Name)); err != nil {
			return worktree.Refuse("Invalid worktree name: %.200q: %v", n.Name, err)
		}
		dir, err = worktree.Add(ctx, c, parent, n.Name, n.Branch)
		return err
	})
	return dir, err
}

// RemoveWorktree removes one of the project's linked worktrees.
func (p Project) RemoveWorktree(ctx context.Context, dir string, force bool) error {
	const invalid = "Invalid worktree directory"
	at, err := p.findWorktree(ctx, dir, invalid)
	if err != nil {
		return err
	}
	if own, shared := workspace.GitDirs(at.Root); own == shared {
		return worktree.Refuse("%s: %s", invalid, at.Root)
	}
	parent := filepath.Dir(at.Root)
	return p.changeWorktrees(ctx, p.main, parent, func(ctx context.Context, c vcs.Checkout, _ string) error {
		return worktree.Remove(ctx, c, at.Root, force)
	})
}

// findWorktree returns the project's checkout whose root is dir.
func (p Project) findWorktree(ctx context.Context, dir, otherwise string) (workspace.Location, error) {
	at, err := p.offer.At(p.user, workspace.FollowLinks(dir)).Resolve()
	if err != nil {
		return at, worktree.Refuse("Worktree directory unavailable: %.500s", dir)
	}
	entries, err := p.Worktrees(ctx)
	if err == nil && !slices.ContainsFunc(entries, func(e worktree.Entry) bool { return e.Directory == at.Directory }) {
		err = worktree.Refuse("%s: %s", otherwise, at.Directory)
	}
	return at, err
}

// worktreeFolder returns the folder that a request, or else the config, chooses for a new worktree.
func (p Project) worktreeFolder(asked string) (string, error) {
	main := p.main
	offered, err := p.offer.At(p.user, main.Root).Profile()
	if err != nil {
		return "", worktree.Refuse("%v", err)
	}
	folder := cmp.Or(asked, offered.Worktrees, p.offer.DefaultWorktreeFolder(main.Project))
	if p.sandboxes().Member() != "" && asked == "" && !offered.WorktreesUntrusted {
		return makeMemberFolder(main.Root) // The host's own is not theirs.
	}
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
	real, _ := p.sandboxes().Real(folder) // The caller checks it.
	beside, _ := filepath.Rel(filepath.Dir(root), real)
	if inside, _ := filepath.Rel(root, real); !filepath.IsLocal(inside) && beside != "." && strings.HasPrefix(beside, ".") {
		return "", worktree.Refuse(`"worktree.directory" of an untrusted workspace can name only a folder in the checkout, `+
			`or one beside it that is not hidden. Add %s to "trusted_workspaces" to use %s`, main.Root, real)
	}
	return folder, nil
}

// makeMemberFolder makes memberFolder, and has git ignore it.
func makeMemberFolder(checkout string) (string, error) {
	root, err := os.OpenRoot(checkout)
	if err != nil {
		return "", worktree.Refuse("Worktree directory unavailable: %v", err)
	}
	defer root.Close()
	if err := root.Mkdir(memberFolder, 0o777); err == nil { // The caller checks one that exists.
		_ = root.WriteFile(filepath.Join(memberFolder, ".gitignore"), []byte("*\n"), 0o666) // Git only lists the folder without it.
	}
	return filepath.Join(checkout, memberFolder), nil
}

// changeWorktrees calls change with a checkout whose git can write in parent. It does not stop
// when the caller leaves, which would leave half a worktree.
func (p Project) changeWorktrees(
	ctx context.Context, at workspace.Location, parent string, change func(context.Context, vcs.Checkout, string) error,
) error {
	cause := fmt.Errorf("%w: git took more than %v", session.ErrUnavailable, worktreeTimeout)
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), worktreeTimeout, cause)
	defer cancel()
	real, err := p.sandboxes().Real(parent)
	if err == nil {
		err = p.sandboxes().MakeFolder(real)
	}
	if err != nil {
		return worktree.Refuse(`Worktree directory unavailable: %.500s: %.500v. "worktree.directory" chooses another`, parent, err)
	}
	sandbox, err := p.sandboxes().Worktrees(at, real)
	if err != nil {
		return err
	}
	// Git fails if it reads the record of a worktree that another git is still writing.
	p.offer.worktreeMu.Lock()
	defer p.offer.worktreeMu.Unlock()
	return change(ctx, vcs.Checkout{Location: at, Executor: p.offer.executor, Sandbox: *sandbox}, real)
}
