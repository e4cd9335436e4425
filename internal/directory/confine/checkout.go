package confine

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/gitignore"
)

const (
	// maxPointer bounds the file in which a linked worktree's git folder names its checkout.
	maxPointer = 4096
	// maxGitFolders bounds the folders that are searched for submodules and worktrees.
	maxGitFolders = 64
)

// gitFiles are what makes a person's own git run a program, in a git folder. A cluster keeps
// its snapshots in "troupe".
var gitFiles = []string{"hooks", "config", "config.worktree", "commondir", "gitdir", "troupe"}

// A checkout has the real paths of a workspace's git folders. They are empty if it has none.
type checkout struct{ root, own, shared string }

// checkoutAt finds the git folders of root. A sandbox may have written the .git that names
// them, so folders elsewhere count only if they name root in turn.
func checkoutAt(root string) checkout {
	own, shared := workspace.GitDirs(root)
	if own == "" {
		return checkout{}
	}
	c := checkout{root: root, own: realPath(own), shared: realPath(shared)}
	var claimed string
	switch {
	case c.own == filepath.Join(root, ".git"):
		claimed = root
	case c.own == c.shared: // A submodule.
		claimed = gitignore.WorkTree(c.own)
	case filepath.Dir(c.own) == filepath.Join(c.shared, "worktrees"):
		claimed = filepath.Dir(worktreeLink(c.own))
	}
	if claimed == "" || realPath(absolute(c.own, claimed)) != root {
		return checkout{}
	}
	return c
}

// worktreeLink returns the .git file that a linked worktree's git folder names.
func worktreeLink(dir string) string {
	pointer, _, _ := safefile.ReadHead(filepath.Join(dir, "gitdir"), maxPointer, 0) // Without it, it names none.
	return strings.TrimSpace(string(pointer))
}

// outerWorktrees returns the git folders of those of the checkout's worktrees that p cannot write.
// A sandbox may not see such a worktree, and then "git worktree prune" would erase its index.
func outerWorktrees(root string, p *policy.Policy) []string {
	return slices.DeleteFunc(entriesOf(filepath.Join(root, ".git", "worktrees"), fs.ModeDir), func(dir string) bool {
		link := absolute(dir, worktreeLink(dir))
		return !exists(link) || p.CheckWrite(realPath(link)) == nil
	})
}

// folders returns the git folders that are outside the root.
func (c checkout) folders() []string {
	if c.own == "" || c.own == filepath.Join(c.root, ".git") {
		return nil
	}
	return []string{c.own, c.shared}
}

// frozen returns what a person's own git would run or obey.
func (c checkout) frozen() []string {
	if c.own == "" {
		return nil
	}
	_ = os.Mkdir(filepath.Join(c.shared, "hooks"), 0o777) // A mount can freeze only what exists.
	paths := slices.Concat(joinEach(c.own, gitFiles), joinEach(c.shared, gitFiles))
	if len(c.folders()) > 0 {
		paths = append(paths, filepath.Join(c.root, ".git"))
	}
	if c.own != c.shared {
		paths = append(paths, filepath.Join(c.shared, "worktrees"))
	} else {
		paths = append(paths, innerGitFiles(filepath.Join(c.shared, "worktrees"))...)
	}
	return realPaths(append(paths, innerGitFiles(filepath.Join(c.shared, "modules"))...))
}

// innerGitFiles returns the gitFiles of the git folders beneath dir.
func innerGitFiles(dir string) (paths []string) {
	queue := entriesOf(dir, fs.ModeDir)
	for i := 0; i < len(queue) && i < maxGitFolders; i++ {
		next := queue[i]
		if exists(filepath.Join(next, "HEAD")) {
			paths = append(paths, existing(joinEach(next, gitFiles))...)
			next = filepath.Join(next, "modules")
		}
		queue = append(queue, entriesOf(next, fs.ModeDir)...) // A submodule's name may hold slashes.
	}
	return paths
}
