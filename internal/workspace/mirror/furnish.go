package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// maxDefaultBytes bounds what the default branch may add to a clone, and so to its first checkpoint.
	maxDefaultBytes = 2 << 20
	// asideFolder is a repository in a mirror, for objects that clones must not borrow. Git writes no
	// object that it can borrow, and another node's mirror would lack these.
	asideFolder = "aside"
)

// Furnish gives a new clone its tags, the default branch and its submodules, as files of its own.
// Nothing may have run in dir yet. The notes tell people and the model what the clone lacks.
func (s *Store) Furnish(ctx context.Context, repo Repository, base Base, dir string) (notes []string, err error) {
	if base.Commit == "" {
		return nil, nil
	}
	_, release := s.use(repo.Key())
	defer release()
	if err := s.addTags(ctx, repo, base, dir); err != nil {
		notes = append(notes, fmt.Sprintf("The repository's tags are missing: %v", err))
	}
	if err := s.addDefault(ctx, repo, base, dir); err != nil {
		notes = append(notes, fmt.Sprintf("The branch origin/%s is missing: %v", base.Default, err))
	}
	f := furnisher{Store: s, top: dir, count: maxSubmodules, bytes: maxSubmoduleBytes}
	if err := f.addSubmodules(ctx, repo, base, dir); err != nil {
		return nil, err
	}
	notes = append(notes, f.notes...)
	if usesLFS(ctx, inClone(dir), "--cached") {
		notes = append(notes, "Files in Git LFS are checked out as pointers, without their content. A change to one cannot be pushed.")
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return notes, nil
}

// usesLFS reports whether any attribute in the index or a commit puts files in Git LFS.
func usesLFS(ctx context.Context, git command, where string) bool {
	_, err := git.run(ctx, "grep", "--quiet", "-e", "filter=lfs", where, "--", ":(top,glob)**/.gitattributes")
	return err == nil
}

func (s *Store) addTags(ctx context.Context, repo Repository, base Base, dir string) error {
	if len(base.Tags) == 0 {
		return nil
	}
	annotated, err := s.fetchTags(ctx, repo, slices.Collect(maps.Values(base.Tags)))
	if err != nil {
		return err
	}
	if len(annotated) > 0 {
		// The base's packs do not hold these, so another node's mirror may not.
		git := inClone(dir)
		git.stdin = lines(annotated)
		if _, err := git.run(ctx, "pack-objects", "--quiet", git.gitDir.path("objects/pack/pack")); err != nil {
			return err
		}
	}
	var refs []string
	for _, name := range slices.Sorted(maps.Keys(base.Tags)) {
		refs = append(refs, base.Tags[name]+" "+tags+name)
	}
	return writeGitFiles(dir, map[string]string{"packed-refs": joinLines(refs)})
}

// fetchTags makes sure that the mirror has these objects, and returns those that are no commits.
func (s *Store) fetchTags(ctx context.Context, repo Repository, ids []string) (annotated []string, err error) {
	m, release := s.use(repo.Key())
	defer release()
	err = m.write(ctx, func() error {
		out, err := command{gitDir: m.gitDir, stdin: lines(ids)}.run(ctx, "cat-file", "--batch-check=%(objectname) %(objecttype)")
		if err != nil {
			return err
		}
		var missing []string
		for line := range strings.Lines(out) {
			id, kind, _ := strings.Cut(strings.TrimSpace(line), " ")
			if kind != "commit" {
				annotated = append(annotated, id)
			}
			if kind == "missing" {
				missing = append(missing, id)
			}
		}
		if len(missing) == 0 {
			return nil
		}
		o, err := s.reach(repo)
		if err != nil {
			return err
		}
		return m.grow(ctx, ids[0], func(ctx context.Context) error { return o.fetch(ctx, m.gitDir, missing...) })
	})
	return annotated, err
}

// addDefault gives a clone origin's default branch, to compare its own with or to merge.
func (s *Store) addDefault(ctx context.Context, repo Repository, base Base, dir string) error {
	const remote = "refs/remotes/origin/"
	if base.Default == "" || base.DefaultCommit != base.Commit && len(base.Shallow) > 0 {
		return nil
	}
	if base.DefaultCommit != base.Commit {
		if err := s.copyHistory(ctx, repo, base, dir); err != nil {
			return err
		}
	}
	return writeGitFiles(dir, map[string]string{
		remote + base.Default: base.DefaultCommit + "\n",
		remote + "HEAD":       "ref: " + remote + base.Default + "\n",
	})
}

// copyHistory puts into a clone what the default branch has and the base lacks.
func (s *Store) copyHistory(ctx context.Context, repo Repository, base Base, dir string) error {
	o, err := s.reach(repo)
	if err != nil {
		return err
	}
	aside, release := s.use(filepath.Join(repo.Key(), asideFolder))
	defer release()
	err = aside.write(ctx, func() error {
		if err := errors.Join(aside.initBare(base.Commit), aside.replace(alternatesFile, "../../objects\n")); err != nil {
			return err
		}
		return aside.fetch(ctx, o, base.DefaultCommit, base.DefaultCommit)
	})
	if err != nil {
		return err
	}
	revisions := []string{base.DefaultCommit, "^" + base.Commit}
	size, err := aside.diskUsage(ctx, revisions...)
	if size > maxDefaultBytes {
		return fmt.Errorf("it is more than %d MiB ahead", maxDefaultBytes>>20)
	}
	if err != nil || size == 0 {
		return err
	}
	git := inClone(dir)
	git.env = append(git.env, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+quote(aside.path("objects")))
	git.stdin = lines(revisions)
	_, err = git.run(ctx, "pack-objects", "--quiet", "--revs", git.gitDir.path("objects/pack/pack"))
	return err
}

// standAlone copies what a clone borrows into it.
func standAlone(ctx context.Context, dir string) error {
	if _, err := inClone(dir).run(ctx, "repack", "-a", "-d", "-n", "-q"); err != nil {
		return err
	}
	return os.Remove(filepath.Join(dir, ".git", alternatesFile))
}
