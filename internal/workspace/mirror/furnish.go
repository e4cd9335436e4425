package mirror

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

const (
	// maxDefaultBytes bounds what the default branch may add to a clone, and so to its first checkpoint.
	maxDefaultBytes = 2 << 20
	// asideFolder is a repository in a mirror, for objects that are not worth storing with all of the mirror.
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
	if err := addTags(base, dir); err != nil {
		return nil, err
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

func addTags(base Base, dir string) error {
	if len(base.Tags) == 0 {
		return nil
	}
	var refs []string
	for _, name := range slices.Sorted(maps.Keys(base.Tags)) {
		refs = append(refs, base.Tags[name]+" "+tags+name)
	}
	return writeGitFiles(dir, map[string]string{"packed-refs": joinLines(refs)})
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
		if err := aside.borrow(base.Commit); err != nil {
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
