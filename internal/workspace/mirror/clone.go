package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/safefile"
)

const (
	// defaultName and defaultEmail sign commits if the host's user has no git identity.
	defaultName  = "Troupe"
	defaultEmail = "troupe@localhost"

	alternatesFile = "objects/info/alternates"
)

// Clone checks base out in dir, which must be empty or missing. The clone has its own refs, config
// and hooks, and borrows the mirror's objects. Its files and modes are the same on every node, but
// for the index's stat data and the path to the mirror. After an error, dir is to be removed.
func (s *Store) Clone(ctx context.Context, repo Repository, base Base, dir string) error {
	m, release := s.use(repo.Key())
	defer release()
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%w: %s is not empty", session.ErrInvalid, dir)
	}
	if base.Commit == "" {
		return s.initClone(repo, base, dir)
	}
	if err := checkID(base.Commit); err != nil {
		return err
	}
	if m.isKept(base.Commit) {
		err := s.checkOut(ctx, repo, base, dir)
		if !refused(err) {
			return err
		}
		if err := m.mendAsWriter(ctx, base.Commit); err != nil {
			return err
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	if err := s.Fetch(ctx, repo, base); err != nil {
		return err
	}
	return s.checkOut(ctx, repo, base, dir)
}

func (s *Store) checkOut(ctx context.Context, repo Repository, base Base, dir string) error {
	if err := s.checkouts.Acquire(ctx); err != nil {
		return err
	}
	defer s.checkouts.Release()
	if err := s.initClone(repo, base, dir); err != nil {
		return err
	}
	_, err := inClone(dir).run(ctx, "read-tree", "--reset", "-u", base.Commit)
	return err
}

// inClone runs the host's git in a clone. Nothing else may have run there yet.
func inClone(dir string) command {
	return command{gitDir: gitDir(filepath.Join(dir, ".git")), env: []string{"GIT_WORK_TREE=" + dir}}
}

// initClone writes .git itself, since what git init writes depends on git's version and the file system.
func (s *Store) initClone(repo Repository, base Base, dir string) error {
	files := map[string]string{"HEAD": base.Commit + "\n", "config": cloneConfig(repo, base)}
	if base.Branch != "" {
		if err := CheckBranch(heads + base.Branch); err != nil {
			return err
		}
		files["HEAD"] = "ref: " + heads + base.Branch + "\n"
	}
	if base.Branch != "" && base.Commit != "" {
		files[heads+base.Branch] = base.Commit + "\n"
		files["refs/remotes/origin/"+base.Branch] = base.Commit + "\n"
	}
	if len(base.Shallow) > 0 {
		files["shallow"] = joinLines(base.Shallow)
	}
	err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o755))
	if err != nil {
		return err
	}
	if err := writeGitFiles(dir, files, "hooks", "info", "objects/pack", heads, tags); err != nil {
		return err
	}
	return s.Link(repo, dir)
}

func cloneConfig(repo Repository, base Base) string {
	// These win over the user's config, which would make the files differ from node to node,
	// ask for a key, or rewrite the objects between two checkpoints.
	config := coreConfig(base.Commit) + fmt.Sprintf(`	bare = false
	filemode = true
	symlinks = true
	autocrlf = false
	logallrefupdates = true
[gc]
	auto = 0
[maintenance]
	auto = false
[commit]
	gpgsign = false
[tag]
	gpgsign = false
[user]
	name = %s
	email = %s
[remote "origin"]
	url = %s
	fetch = +refs/heads/*:refs/remotes/origin/*
`, quote(cmp.Or(base.Name, defaultName)), quote(cmp.Or(base.Email, defaultEmail)), quote(repo.URL))
	if base.Branch != "" {
		config += fmt.Sprintf("[branch %s]\n\tremote = origin\n\tmerge = %s\n", quote(base.Branch), quote(heads+base.Branch))
	}
	return config
}

// quote makes text a string of git's config, or a line of a list of paths.
func quote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text) + `"`
}

// Link points the clone in dir at this node's mirror. A checkout that was restored or copied needs it.
func (s *Store) Link(repo Repository, dir string) error {
	// Git complains of a missing folder, and an empty repository has fetched nothing into it.
	if err := os.MkdirAll(s.Objects(repo), 0o700); err != nil {
		return err
	}
	for _, folder := range []string{".git", ".git/objects"} {
		if info, err := os.Lstat(filepath.Join(dir, folder)); err != nil || !info.IsDir() {
			return nil //nolint:nilerr // The agent has removed or moved the repository, so nothing here borrows.
		}
	}
	line := s.Objects(repo) + "\n"
	old, _, err := safefile.ReadHead(filepath.Join(dir, ".git", alternatesFile), len(line), 0)
	if err == nil && string(old) == line {
		return nil // The agent may have added to the list, or made its folder read-only.
	}
	return writeGitFiles(dir, map[string]string{alternatesFile: line})
}

// writeGitFiles writes files and folders in dir/.git, with modes that no umask changes.
// It follows no link out of dir.
func writeGitFiles(dir string, files map[string]string, folders ...string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range folders {
		err = errors.Join(err, makeFolder(root, path.Join(".git", name)))
	}
	for name, content := range files {
		name = path.Join(".git", name)
		err = errors.Join(err, makeFolder(root, path.Dir(name)), root.RemoveAll(name),
			root.WriteFile(name, []byte(content), 0o644), root.Chmod(name, 0o644))
	}
	return err
}

func makeFolder(root *os.Root, name string) error {
	if _, err := root.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(makeFolder(root, path.Dir(name)), root.Mkdir(name, 0o755), root.Chmod(name, 0o755))
}
