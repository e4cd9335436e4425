package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/vcs"
)

const (
	// maxCommitMessage keeps a message within what one argument can hold.
	maxCommitMessage = 64 << 10
	// maxNamed bounds the paths or branches that one note or error names.
	maxNamed = 20
)

// A Checkout is a clone that an agent has worked in, with the way to run git there.
type Checkout struct {
	Repository Repository
	Base       Base
	Dir        string
	Executor   exec.Executor
	Sandbox    policy.Policy
	// Branches is needed for a member's push.
	Branches Branches
}

// Work is what a checkout has to push.
type Work struct {
	// Commit is the base's if there is nothing new.
	Commit string
	// Notes name what is in the checkout and not in the commit.
	Notes []string
}

// open returns the checkout's own git, which runs in its sandbox, without hooks or filters.
func (c Checkout) open(ctx context.Context) (vcs.Git, error) {
	// Without .git of its own, git would look for a repository in the folders above.
	if _, err := os.Lstat(path.Join(c.Dir, ".git/HEAD")); err != nil {
		return vcs.Git{}, fmt.Errorf("%w: the workspace is no longer a git repository: %w", session.ErrConflict, err)
	}
	location := workspace.Location{Directory: c.Dir, Root: c.Dir, Git: true}
	git, err := vcs.Open(ctx, vcs.Checkout{Location: location, Executor: c.Executor, Sandbox: c.Sandbox})
	return git.With(
		"user.name="+cmp.Or(c.Base.Name, defaultName), "user.email="+cmp.Or(c.Base.Email, defaultEmail),
		"gc.auto=0", "maintenance.auto=false", "core.safecrlf=false", "rerere.enabled=false",
	), err
}

// inCheckout says that another try would meet the same, if git has refused to work in a checkout.
func inCheckout(err error) error {
	exit, ok := errors.AsType[*vcs.ExitError](err)
	if !ok || exit.Status > 128 || strings.Contains(exit.Message, "No space left") {
		return err
	}
	return fmt.Errorf("%w: git %s fails in the workspace: %.500s", session.ErrConflict, exit.Command, exit.Message)
}

// Commit commits what is left on top of HEAD, on whatever branch or none, and so concludes a merge
// whose conflicts are resolved. No command may be running in the checkout. It can be repeated.
func (s *Store) Commit(ctx context.Context, c Checkout, message string) (Work, error) {
	ctx, cancel := withTimeout(ctx, workTimeout, "committing")
	defer cancel()
	// A mirror that has been lost would look like a checkout that is broken for good.
	if err := s.Fetch(ctx, c.Repository, c.Base); err != nil {
		return Work{}, err
	}
	access, err := s.config.Access(c.Repository.User)
	if err != nil {
		return Work{}, err
	}
	git, err := c.open(ctx)
	if err != nil {
		return Work{}, inCheckout(err)
	}
	if access.Name != "" { // The user may have stored another since the clone was made.
		git = git.With("user.name="+access.Name, "user.email="+access.Email)
	}
	notes, err := commitRest(ctx, git, message)
	if err != nil {
		return Work{}, inCheckout(err)
	}
	work, err := describeHead(ctx, git, c.Base)
	work.Notes = append(notes, work.Notes...)
	return work, inCheckout(err)
}

func commitRest(ctx context.Context, git vcs.Git, message string) (notes []string, err error) {
	left, err := readStatus(ctx, git)
	if err != nil {
		return nil, err
	}
	merging, err := prepareCommit(git.Root, left.branch)
	if err != nil {
		return nil, err
	}
	if err := checkResolved(ctx, git, left.unmerged); err != nil {
		return nil, err
	}
	add := append([]string{"add", "--all"}, git.WithoutHidden()...)
	for _, name := range left.nested {
		add = append(add, ":(top,exclude,literal)"+name)
	}
	if _, err := git.Run(ctx, add...); err != nil {
		return nil, err
	}
	_, err = git.Run(ctx, "diff", "--cached", "--quiet", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty")
	if errors.Is(err, vcs.ErrNotFound) || err == nil && merging {
		message = strings.ToValidUTF8(strings.ReplaceAll(message[:min(len(message), maxCommitMessage)], "\x00", ""), "")
		_, err = git.Run(ctx, "commit", "--quiet", "--no-verify", "--no-gpg-sign", "--allow-empty", "--cleanup=whitespace",
			"--message="+cmp.Or(strings.TrimSpace(message), "Commit the workspace's changes"))
	}
	notes = addNote(notes, "These are repositories of their own, and are not pushed", left.nested)
	notes = addNote(notes, "The changes inside these submodules are not pushed", left.submodules)
	return addNote(notes, "These had conflicts, and are committed as they stand", left.unmerged), err
}

// status is what needs care among the files that are left.
type status struct {
	branch string
	// nested are untracked repositories, and submodules those with changes inside.
	unmerged, nested, submodules []string
}

func readStatus(ctx context.Context, git vcs.Git) (s status, err error) {
	out, err := git.Run(ctx, append([]string{
		"status", "--porcelain=v2", "-z", "--branch", "--no-renames", "--untracked-files=all", "--ignore-submodules=none",
	}, git.WithoutHidden()...)...)
	for _, record := range records(out) {
		// Each kind of record has a fixed number of fields before its path.
		after := func(fields int) string {
			parts := strings.SplitN(record, " ", fields+1)
			return parts[len(parts)-1]
		}
		switch {
		case strings.HasPrefix(record, "# branch.head "):
			s.branch = after(2)
		case strings.HasPrefix(record, "u "):
			s.unmerged = append(s.unmerged, after(10))
		case strings.HasPrefix(record, "? ") && strings.HasSuffix(record, "/"):
			s.nested = append(s.nested, after(1))
		case strings.HasPrefix(record, "1 ") && isDirtySubmodule(after(2)):
			s.submodules = append(s.submodules, after(8))
		}
	}
	return s, err
}

// isDirtySubmodule reads a state such as "S.MU": a submodule with modified and untracked files.
func isDirtySubmodule(state string) bool {
	return len(state) >= 4 && state[0] == 'S' && state[2:4] != ".."
}

// prepareCommit refuses a checkout whose HEAD has only a part of the work, and removes the locks
// that a git which was killed has left.
func prepareCommit(dir, branch string) (merging bool, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return false, err
	}
	defer root.Close()
	exists := func(name string) bool {
		_, err := root.Lstat(".git/" + name)
		return err == nil
	}
	if slices.ContainsFunc([]string{"rebase-merge", "rebase-apply", "sequencer"}, exists) {
		return false, fmt.Errorf("%w: a rebase or a series of cherry-picks is half done in the workspace; finish or abort it", session.ErrConflict)
	}
	for _, name := range []string{"index", "HEAD", heads + branch} {
		_ = root.Remove(".git/" + name + ".lock") // Git names one that stays.
	}
	return exists("MERGE_HEAD"), nil
}

// checkResolved refuses unmerged files that still have conflict markers.
func checkResolved(ctx context.Context, git vcs.Git, unmerged []string) error {
	if len(unmerged) == 0 {
		return nil
	}
	out, err := git.Run(ctx, "grep", "-z", "--no-color", "--files-with-matches", "--basic-regexp", "-e", "^<<<<<<<")
	if err != nil && !errors.Is(err, vcs.ErrNotFound) {
		return err
	}
	marked := slices.DeleteFunc(records(out), func(name string) bool { return !slices.Contains(unmerged, name) })
	if len(marked) > 0 {
		return fmt.Errorf("%w: a merge is half done in the workspace, with conflicts in %s", session.ErrConflict, nameSome(marked))
	}
	return nil
}

// describeHead returns HEAD as the work, unless it has no commit that the base lacks.
func describeHead(ctx context.Context, git vcs.Git, base Base) (Work, error) {
	out, err := git.Run(ctx, "rev-parse", "--verify", "--quiet", "HEAD")
	if err != nil && !errors.Is(err, vcs.ErrNotFound) {
		return Work{}, err
	}
	work := Work{Commit: cmp.Or(strings.TrimSpace(out), base.Commit)}
	if work.Commit == "" {
		return work, nil
	}
	elsewhere := []string{"for-each-ref", "--format=%(refname:short)", "--no-merged=" + work.Commit}
	if base.Commit != "" {
		elsewhere = append(elsewhere, "--no-merged="+base.Commit)
	}
	if base.Commit != "" && base.Commit != work.Commit {
		common, err := git.Run(ctx, "merge-base", base.Commit, work.Commit)
		if err != nil && !errors.Is(err, vcs.ErrNotFound) {
			return Work{}, err
		}
		if strings.TrimSpace(common) == work.Commit {
			work = Work{Commit: base.Commit, Notes: []string{"HEAD was moved back to an older commit, which is nothing new to push."}}
		}
	}
	out, err = git.Run(ctx, append(elsewhere, heads, "refs/stash")...)
	work.Notes = addNote(work.Notes, "These have commits that HEAD lacks, which are not pushed", strings.Fields(out))
	return work, err
}

func addNote(notes []string, text string, names []string) []string {
	if len(names) == 0 {
		return notes
	}
	return append(notes, text+": "+nameSome(names)+".")
}

func nameSome(names []string) string {
	var quoted []string
	for _, name := range names[:min(len(names), maxNamed)] {
		quoted = append(quoted, fmt.Sprintf("%.200q", name))
	}
	if len(names) > maxNamed {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-maxNamed))
	}
	return strings.Join(quoted, ", ")
}
