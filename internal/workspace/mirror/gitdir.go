package mirror

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/base/atomicfile"
)

const (
	heads = "refs/heads/"
	tags  = "refs/tags/"
	// sha256Length is the length of an object's id in a repository that uses SHA-256.
	sha256Length = 64
)

var isID = matcher(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// A gitDir is a repository that only the host has written.
type gitDir string

func (d gitDir) path(names ...string) string {
	return filepath.Join(string(d), filepath.Join(names...))
}

func (d gitDir) git(ctx context.Context, args ...string) (string, error) {
	return command{gitDir: d}.run(ctx, args...)
}

// hasCommit reports whether a commit can be read. Its history may still be missing.
func (d gitDir) hasCommit(ctx context.Context, id string) bool {
	_, err := d.git(ctx, "cat-file", "-e", id+"^{commit}")
	return err == nil
}

// checkHistory fails if an object is missing that the tips need and no ref has.
func (d gitDir) checkHistory(ctx context.Context, tips ...string) error {
	_, err := d.git(ctx, slices.Concat([]string{"rev-list", "--quiet", "--objects"}, tips, []string{"--not", "--all"})...)
	return err
}

// historyEnds returns the commits in the history of the tips whose parents the repository does without.
func (d gitDir) historyEnds(ctx context.Context, tips ...string) ([]string, error) {
	shallow := d.shallow()
	if len(shallow) == 0 {
		return nil, nil
	}
	roots, err := d.git(ctx, append([]string{"rev-list", "--max-parents=0"}, tips...)...)
	return slices.DeleteFunc(strings.Fields(roots), func(root string) bool { return !slices.Contains(shallow, root) }), err
}

// diskUsage returns the packed size of the objects that revisions lead to.
func (d gitDir) diskUsage(ctx context.Context, revisions ...string) (int64, error) {
	out, err := d.git(ctx, append([]string{"rev-list", "--objects", "--disk-usage"}, revisions...)...)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSpace(out), 10, 64)
}

// coreConfig begins the config of a repository that has objects with ids like this one.
func coreConfig(id string) string {
	if len(id) == sha256Length {
		return "[extensions]\n\tobjectformat = sha256\n[core]\n\trepositoryformatversion = 1\n"
	}
	return "[core]\n\trepositoryformatversion = 0\n"
}

// initBare makes a bare repository for objects with ids like this one, or mends its frame.
func (d gitDir) initBare(id string) error {
	for _, folder := range []string{"objects/pack", "objects/info", keptRefs} {
		if err := os.MkdirAll(d.path(folder), 0o700); err != nil {
			return err
		}
	}
	if err := d.replace("config", coreConfig(id)+"\tbare = true\n"); err != nil {
		return err
	}
	return d.replace("HEAD", "ref: refs/heads/none\n")
}

// borrow is initBare for a folder in a mirror, whose objects the new repository can read.
func (d gitDir) borrow(id string) error {
	return errors.Join(d.initBare(id), d.replace(alternatesFile, "../../objects\n"))
}

// replace writes a file whole or not at all, unless it has that content already.
func (d gitDir) replace(name, content string) error {
	if old, err := os.ReadFile(d.path(name)); err == nil && string(old) == content {
		return nil
	}
	// Beside a ref, git would take the draft for another.
	draft, err := atomicfile.NewDraft(d.path("draft"), 0o600)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := draft.WriteString(content); err != nil {
		return err
	}
	return draft.Commit(d.path(name))
}

// shallow returns the commits whose parents the repository does without.
func (d gitDir) shallow() []string {
	listed, _ := os.ReadFile(d.path("shallow")) // Most have no such file.
	return strings.Fields(string(listed))
}
