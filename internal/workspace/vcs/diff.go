package vcs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

const (
	// maxFile is the size past which a file counts as binary.
	maxFile = 8 << 20
	// maxPatch bounds the patch of one file, and maxPatches those of one Diff.
	maxPatch   = 1 << 20
	maxPatches = 8 << 20
	// WholeFile is enough context for any patch that is kept.
	WholeFile = maxPatch
)

// Query says what to compare. Its zero value compares HEAD with the files.
type Query struct {
	// FromBase starts where HEAD diverged from Base, which defaults to the default branch.
	FromBase bool
	Base     string
	// ToHead ends at HEAD, and so leaves out what is not committed.
	ToHead bool
	// Context is the number of lines around each change.
	Context int
}

// Diff returns the changes under l's directory, named from there and sorted.
// Untracked files count as added. A patch that is past a limit is left out, and
// its counts are kept.
func Diff(ctx context.Context, l Checkout, q Query) ([]session.FileDiff, error) {
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	g, err := Open(ctx, l)
	if err != nil {
		return nil, err
	}
	patch, err := g.patch(ctx, q)
	if err != nil {
		return nil, err
	}
	c := changes{files: map[string]session.FileDiff{}, room: maxPatches}
	c.read(patch)
	if !q.ToHead {
		if err := g.untracked(ctx, c.add); err != nil {
			return nil, err
		}
	}
	diffs := make([]session.FileDiff, 0, len(c.files))
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		diffs = append(diffs, c.files[name])
	}
	return diffs, nil
}

// patch uses git's plumbing, because "git diff" rewrites the index.
func (g Git) patch(ctx context.Context, q Query) (string, error) {
	head, err := g.commit(ctx, "HEAD")
	if err != nil {
		return "", err
	}
	from := head
	switch {
	case head == "":
		// There is no commit yet, so compare with the empty tree.
		head, err = g.Run(ctx, "hash-object", "-t", "tree", "--stdin")
		head = strings.TrimSpace(head)
		from = head
	case q.FromBase:
		from, err = g.mergeBase(ctx, q.Base, head)
	}
	if err != nil {
		return "", err
	}
	args := []string{"diff-index", from}
	if q.ToHead {
		args = []string{"diff-tree", "-r", from, head}
	}
	// Do not look into submodules: git would obey their config, which open has not checked.
	args = append(args, "--patch", fmt.Sprint("--unified=", q.Context), "--relative", "--no-renames",
		"--no-color", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", "--submodule=short")
	return g.Run(ctx, append(args, g.WithoutHidden()...)...)
}

// changes gathers patches by file.
type changes struct {
	files map[string]session.FileDiff
	room  int
}

const header = "diff --git "

// read takes the patches of any number of files.
func (c *changes) read(patches string) {
	for strings.HasPrefix(patches, header) {
		end := strings.Index(patches, "\n"+header) + 1
		if end == 0 {
			end = len(patches)
		}
		c.add(parse(patches[:end]))
		patches = patches[end:]
	}
}

func (c *changes) add(d session.FileDiff) {
	// A file that changes its type, or leaves the index, is deleted and added.
	if old, ok := c.files[d.File]; ok {
		d.Status = "modified"
		d.Patch = old.Patch + d.Patch
		d.Additions += old.Additions
		d.Deletions += old.Deletions
		c.room += len(old.Patch)
	}
	if len(d.Patch) > min(maxPatch, c.room) {
		d.Patch = ""
	}
	c.files[d.File] = d
	c.room -= len(d.Patch)
}

// parse reads the name, the status and the line counts out of one file's patch.
func parse(patch string) session.FileDiff {
	// With no renames, the header names the same file twice.
	names, body, _ := strings.Cut(patch[len(header):], "\n")
	name := names[:len(names)/2]
	if plain, err := strconv.Unquote(name); err == nil {
		name = plain
	}
	d := session.FileDiff{File: strings.Clone(strings.TrimPrefix(name, "a/")), Status: "modified", Patch: patch}
	if strings.HasPrefix(body, "new file") {
		d.Status = "added"
	} else if strings.HasPrefix(body, "deleted file") {
		d.Status = "deleted"
	}
	_, hunks, _ := strings.Cut(body, "\n@@")
	d.Additions = strings.Count(hunks, "\n+")
	d.Deletions = strings.Count(hunks, "\n-")
	return d
}
