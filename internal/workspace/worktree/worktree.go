// Package worktree lists, adds and removes the linked worktrees of a plain checkout.
//
// Git's own record of them is the only one, so every node and every person's git sees the same.
// Git runs as package vcs runs it: in a sandbox, with no hooks or filters. No changed or
// untracked file is removed without force. What a caller must be told is an [*Error].
package worktree

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/vcs"
)

const (
	// maxSuffix is the highest number that is added to a name that is taken.
	maxSuffix = 10
	// maxPointer bounds the file in which git names a worktree.
	maxPointer = 4096
)

// An Error says why a worktree was not added or removed.
type Error struct {
	Message string
	// NeedsForce says that force would have removed it.
	NeedsForce bool
}

func (e *Error) Error() string { return e.Message }

// Refuse returns an [*Error].
func Refuse(format string, args ...any) error { return &Error{Message: fmt.Sprintf(format, args...)} }

// An Entry is one checkout of a repository.
type Entry struct {
	// Directory is a real path.
	Directory string
	// Linked is false for the main checkout.
	Linked bool

	added time.Time
}

// List returns the checkouts that exist of the repository at root, the newest first. It starts no process.
func List(root string) []Entry {
	own, shared := workspace.GitDirs(root)
	var entries []Entry
	if own == shared {
		entries = append(entries, Entry{Directory: workspace.FollowLinks(root)})
	}
	if shared == "" {
		return entries
	}
	records, _ := os.ReadDir(filepath.Join(shared, "worktrees")) // Most repositories have none.
	for _, record := range records {
		gitDir := workspace.FollowLinks(filepath.Join(shared, "worktrees", record.Name()))
		pointer, _, _ := safefile.ReadHead(filepath.Join(gitDir, "gitdir"), maxPointer, 0)
		dir := filepath.Dir(strings.TrimSpace(string(pointer)))
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(gitDir, dir)
		}
		// A command can write the record, so it counts only if the folder names it in turn.
		named, _ := workspace.GitDirs(dir)
		if info, err := os.Stat(filepath.Join(gitDir, "commondir")); err == nil && named == gitDir {
			entries = append(entries, Entry{Directory: workspace.FollowLinks(dir), Linked: true, added: info.ModTime()})
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(b.added.Compare(a.added), cmp.Compare(a.Directory, b.Directory)) })
	return entries
}

// Add checks ref out, detached, in a new folder in parent, and returns that. The default ref is
// the source's HEAD, and the default name a random one. A name that is taken gets a number.
func Add(ctx context.Context, source vcs.Checkout, parent, name, ref string) (string, error) {
	name = cmp.Or(name, strings.ToLower(rand.Text()[:8]))
	if !filepath.IsLocal(name) || filepath.Clean(name) == "." || strings.ContainsAny(name, "\x00\n") {
		return "", Refuse("Invalid worktree name: %.200q", name)
	}
	if strings.HasPrefix(ref, "-") || strings.ContainsRune(ref, 0) {
		return "", Refuse("Invalid branch: %.200q", ref)
	}
	git, err := vcs.Open(ctx, source)
	if err != nil {
		return "", fromGit(err)
	}
	dir, err := makeFolder(parent, filepath.Clean(name))
	if err != nil {
		return "", err
	}
	// With a detached HEAD, force only lets git reuse the path of a worktree that was deleted by hand.
	if _, err := git.Run(ctx, "worktree", "add", "--quiet", "--force", "--detach", "--", dir, cmp.Or(ref, "HEAD")); err != nil {
		_ = os.Remove(dir) // Git has removed its files, or the error names them.
		return "", fromGit(err)
	}
	return workspace.FollowLinks(dir), nil
}

// makeFolder claims a name, also against another node that shares the disk.
func makeFolder(parent, name string) (string, error) {
	root, err := os.OpenRoot(parent)
	if err != nil {
		return "", Refuse("Worktree directory unavailable: %v", err)
	}
	defer root.Close()
	err = root.MkdirAll(filepath.Dir(name), 0o777)
	for n, numbered := 1, name; err == nil; n++ {
		err = root.Mkdir(numbered, 0o777)
		switch {
		case err == nil:
			return filepath.Join(parent, numbered), nil
		case errors.Is(err, fs.ErrExist) && n == maxSuffix:
			return "", Refuse("Worktree destination already exists: %s", filepath.Join(parent, numbered))
		case errors.Is(err, fs.ErrExist):
			numbered, err = fmt.Sprint(name, "-", n+1), nil
		}
	}
	return "", Refuse("Worktree directory unavailable: %s: %.300v", parent, err)
}

// Remove removes the linked worktree in dir, with its ignored files.
func Remove(ctx context.Context, main vcs.Checkout, dir string, force bool) error {
	// The worktree's own config may name filters that the main checkout's does not.
	main.Directory, main.Root = dir, dir
	git, err := vcs.Open(ctx, main)
	if err != nil {
		return fromGit(err)
	}
	args := []string{"worktree", "remove"}
	if force {
		args = append(args, "--force")
	}
	// With a person's status.showUntrackedFiles=no, git would take new files for none.
	_, err = git.With("status.showUntrackedFiles=normal").Run(ctx, append(args, "--", dir)...)
	return fromGit(err)
}

var needsForce = regexp.MustCompile(`contains modified or untracked files|is dirty|containing submodules`)

func fromGit(err error) error {
	if exit, ok := errors.AsType[*vcs.ExitError](err); ok {
		return &Error{Message: fmt.Sprintf("%.2000s", exit.Message), NeedsForce: needsForce.MatchString(exit.Message)}
	}
	return err
}
