package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

// Result is what a push has done.
type Result struct {
	// Pushed says that the branch has the commit. It is false if there was nothing to push.
	Pushed bool
	// Files is set even if the push was refused.
	Files []Change
	// Notes name what was pushed unchecked.
	Notes []string
}

// Push makes a commit of the checkout part of a branch at the origin. It creates the branch or
// fast-forwards it. If the branch has the commit already, with or without others after it, that is
// a success, so a caller that has stored the commit's id can repeat the push after a crash.
func (s *Store) Push(ctx context.Context, c Checkout, commit, branch string) (result Result, err error) {
	if err := CheckBranch(branch); err != nil {
		return Result{}, err
	}
	if commit == c.Base.Commit {
		return Result{}, nil
	}
	o, err := s.reach(c.Repository)
	if err != nil {
		return Result{}, err
	}
	if folder := c.Repository.Path(); folder != "" && s.config.Shared(folder) {
		return Result{}, sharedError(folder)
	}
	err = s.withOutgoing(ctx, c, commit, func(ctx context.Context, out outgoing) error {
		result.Files, err = out.changes(ctx)
		if err != nil {
			return err
		}
		if err := out.checkLFS(ctx, result.Files); err != nil {
			return err
		}
		result.Notes, err = s.checkSubmodules(ctx, out, result.Files)
		if err != nil {
			return err
		}
		return out.push(ctx, o, strings.TrimPrefix(branch, heads))
	})
	result.Pushed = err == nil
	return result, err
}

func (out outgoing) push(ctx context.Context, o *origin, branch string) error {
	args := []string{"push", "--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"}
	if o.access.Member && !isWhole(o.login) {
		isNew, err := out.claim(ctx, o, branch)
		if err != nil {
			return err
		}
		if isNew {
			// Despite its name, this only makes the push fail if somebody has made the branch since.
			args = append(args, "--force-with-lease="+heads+branch+":")
		}
	}
	report, pushErr := command{gitDir: out.gitDir, origin: o}.run(ctx, append(args, "--", o.target, out.commit+":"+heads+branch)...)
	if pushErr == nil || ctx.Err() != nil {
		return pushErr
	}
	// An earlier try may have arrived, and so may this one, if only its answer was lost.
	arrived, err := out.isOn(ctx, o, branch)
	complaint, _ := errors.AsType[*failure](pushErr)
	switch {
	case arrived:
		return nil
	case complaint == nil || !strings.Contains(report, "rejected]"):
		return pushErr
	case err != nil:
		return err
	case strings.Contains(report, "[rejected]"):
		return fmt.Errorf("%w: the branch %s has commits that this work does not build on, so nothing was pushed", session.ErrConflict, branch)
	case strings.Contains(complaint.message, ".lock"):
		// Another push is writing the branch at this moment.
		return fmt.Errorf("%w: %w", session.ErrUnavailable, complaint)
	}
	_, reason, _ := strings.Cut(report, "[remote rejected] ")
	reason, _, _ = strings.Cut(reason, "\n")
	return fmt.Errorf("%w: the origin refused the branch %s %.200s: %w", session.ErrConflict, branch, o.explain(reason), complaint)
}

// isOn reports whether a branch at the origin has the commit.
func (out outgoing) isOn(ctx context.Context, o *origin, branch string) (bool, error) {
	l, err := o.list(ctx, heads+branch)
	tip := l.ids[heads+branch]
	if tip == "" || tip == out.commit {
		return tip != "", err
	}
	if err := o.fetch(ctx, out.gitDir, tip); err != nil {
		return false, err
	}
	lacking, err := out.git(ctx, "rev-list", "--max-count=1", out.commit, "^"+tip)
	return err == nil && lacking == "", err
}

// checkLFS refuses new content for a file in Git LFS. The host uploads none, so the branch would
// have a pointer to nothing, or content where a pointer belongs. A file may be moved or deleted.
func (out outgoing) checkLFS(ctx context.Context, changes []Change) error {
	git := command{gitDir: out.gitDir}
	if !usesLFS(ctx, git, out.commit) {
		return nil
	}
	old := map[string]bool{}
	for _, change := range changes {
		old[change.oldID] = true
	}
	var paths strings.Builder
	for _, change := range changes {
		if strings.HasPrefix(change.mode, "100") && !old[change.id] {
			paths.WriteString(change.Path + "\x00")
		}
	}
	if _, err := git.run(ctx, "read-tree", out.commit); err != nil {
		return err
	}
	git.stdin = strings.NewReader(paths.String())
	text, err := git.run(ctx, "check-attr", "--cached", "-z", "--stdin", "filter")
	if err != nil {
		return err
	}
	var large []string
	for fields := range slices.Chunk(strings.Split(text, "\x00"), 3) {
		if len(fields) == 3 && fields[2] == "lfs" {
			large = append(large, fields[0])
		}
	}
	if len(large) > 0 {
		return fmt.Errorf("%w: nothing was pushed, since these changed files belong in Git LFS, to which the host does not upload: %s",
			session.ErrConflict, nameSome(large))
	}
	return nil
}

// checkSubmodules refuses a submodule that nobody else could check out.
func (s *Store) checkSubmodules(ctx context.Context, out outgoing, changes []Change) (notes []string, err error) {
	links := slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.mode != gitlinkMode })
	if len(links) == 0 {
		return nil, nil
	}
	declared := out.submodules(ctx, out.commit)
	var before map[string]submodule
	if base := out.checkout.Base.Commit; base != "" {
		before = out.submodules(ctx, base)
	}
	var unchecked []string
	for _, link := range links {
		url := declared[link.Path].url
		if url == "" {
			return nil, fmt.Errorf("%w: nothing was pushed, since %.200q is committed as a repository of its own that .gitmodules does not name",
				session.ErrConflict, link.Path)
		}
		// The host's credentials go to no address that the agent has chosen.
		repo, known := Repository{}, url == before[link.Path].url
		if known {
			repo, err = s.admitSubmodule(out.checkout.Repository, url)
		}
		if !known || err != nil {
			unchecked = append(unchecked, link.Path)
			continue
		}
		_, err := s.Resolve(ctx, repo, link.id)
		if errors.Is(err, session.ErrInvalid) {
			return nil, fmt.Errorf("%w: nothing was pushed, since the submodule %.200q is at the commit %s, which cannot be had from %.200s",
				session.ErrConflict, link.Path, link.id, repo.URL)
		} else if err != nil {
			return nil, err
		}
	}
	return addNote(nil, "The host has not checked that the commits of these submodules are at their origins", unchecked), nil
}
