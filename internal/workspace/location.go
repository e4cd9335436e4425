// Package workspace finds the checkout that a session works in, and writes the
// system prompt for it.
//
// It starts no process and never blocks on a special file. Equal inputs and
// files give equal bytes, so that providers' prompt caches hit. A mount that hangs
// ties up a bounded number of threads, and blocks no caller of [Resolve], [Lookup]
// or [Read] for ever. A [Location] that callers pass in must come from [Resolve].
package workspace

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/safefile"
)

const (
	// maxPointer bounds the files in which git names another directory or a branch.
	maxPointer = 4096
	// maxPackedRefs bounds what is read of git's list of refs. Branches sort first.
	maxPackedRefs = 1 << 20
)

// Location is a working directory and the workspace around it.
type Location struct {
	// Directory is absolute and clean.
	Directory string
	// Root is the root of the checkout that holds Directory, or else Directory.
	Root string
	// Project is 40 hex digits that name the checkout by its real path, or a managed
	// workspace by its id. Linked worktrees share their main checkout's.
	Project string
	// Subpath leads from Root to Directory. It is empty when they are the same.
	Subpath string
	Git     bool

	// mainRoot is the root of the main checkout, if this is a linked worktree.
	mainRoot string
	// confined says that it comes from [ResolveWithin], so that no link in its git folders is followed.
	confined bool
}

// Resolve locates dir. A relative path is [session.ErrInvalid], one that does not
// answer is [ErrHung], and anything else that is not a directory is
// [session.ErrNoDirectory].
func Resolve(dir string) (Location, error) {
	return Lookup(filepath.Clean(dir), func() (Location, error) { return ResolveUnbounded(dir) })
}

// Stored returns what a session remembers of its directory. It touches no file, and so
// cannot tell whether that is a checkout.
func Stored(info session.Info) Location {
	root := info.Directory
	if info.Subpath != "" {
		root = strings.TrimSuffix(root, "/"+info.Subpath)
	}
	return Location{Directory: info.Directory, Root: root, Project: info.Project, Subpath: info.Subpath}
}

// ResolveUnbounded is [Resolve] without its protection from a hung mount. Call it only
// from a function that [Lookup] or [Read] runs.
func ResolveUnbounded(dir string) (Location, error) { return ResolveWithin(dir, nil) }

// CheckAbsolute refuses what is not an absolute path.
func CheckAbsolute(dir string) error {
	if !filepath.IsAbs(dir) || strings.ContainsRune(dir, 0) {
		return fmt.Errorf("%w: directory %.200q is not an absolute path", session.ErrInvalid, dir)
	}
	return nil
}

// ResolveWithin is [ResolveUnbounded], but finds only a checkout whose root and git
// folders have real paths that allows accepts. A nil allows accepts all.
func ResolveWithin(dir string, allows func(real string) bool) (Location, error) {
	if err := CheckAbsolute(dir); err != nil {
		return Location{}, err
	}
	dir = filepath.Clean(dir)
	// The final separator makes anything but a directory an error.
	real, err := filepath.EvalSymlinks(dir + "/")
	if err != nil {
		return Location{}, noDirectory(dir, err)
	}
	// A managed workspace keeps its root, whatever becomes of its .git or of one further down.
	if loc, ok := ManagedLocation(dir); ok {
		_, gitDir := gitDirsWithin(loc.Root, allows)
		loc.Git = gitDir != ""
		loc.confined = allows != nil
		return loc, nil
	}
	if allows != nil && !allows(real) { // A link has appeared since the caller's check.
		return Location{}, noDirectory(dir, os.ErrPermission)
	}
	loc := Location{Directory: dir, Root: dir, confined: allows != nil}
	identity := real
	// Like git, search upwards from the real path.
	for root := real; allows == nil || allows(root); root = filepath.Dir(root) {
		if own, gitDir := gitDirsWithin(root, allows); gitDir != "" {
			loc.Git = true
			identity = gitDir
			if filepath.Base(gitDir) == ".git" {
				identity = filepath.Dir(gitDir) // So that "git init" keeps the project.
				if own != gitDir && (allows == nil || allows(identity)) {
					loc.mainRoot = identity
				}
			}
			loc.Subpath = strings.TrimPrefix(real[len(root):], "/")
			loc.Root = spelledRoot(dir, root, loc.Subpath)
			break
		}
		if root == filepath.Dir(root) {
			break
		}
	}
	loc.Project = projectID(identity)
	return loc, nil
}

func projectID(identity string) string {
	sum := sha256.Sum256([]byte(identity))
	return hex.EncodeToString(sum[:20])
}

// Levels returns the directories from l.Root down to l.Directory.
func (l Location) Levels() []string {
	dirs := []string{l.Root}
	for name := range strings.FieldsFuncSeq(l.Subpath, func(r rune) bool { return r == '/' }) {
		dirs = append(dirs, filepath.Join(dirs[len(dirs)-1], name))
	}
	return dirs
}

// Canonical returns the root of the main checkout if l is in a linked worktree,
// and otherwise l.Root.
func (l Location) Canonical() string { return cmp.Or(l.mainRoot, l.Root) }

// spelledRoot returns the real path root as dir spells it, which may be through a link.
// If dir does not pass through root, it returns root.
func spelledRoot(dir, root, subpath string) string {
	if subpath == "" {
		return dir
	}
	spelled, ok := strings.CutSuffix(dir, "/"+subpath)
	if ok && spelled != root {
		real, err := filepath.EvalSymlinks(spelled)
		if err == nil && real == root {
			return spelled
		}
	}
	return root
}

func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return path
}

func absolute(base, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// readHead returns up to limit bytes of a regular file, and nothing of any other kind.
func readHead(path string, limit int) ([]byte, error) {
	data, _, err := safefile.ReadHead(path, limit, 0)
	if errors.Is(err, safefile.ErrNotRegular) {
		return nil, nil
	}
	return data, err
}

// CheckExists is [ResolveUnbounded] for a caller that needs only the error.
func CheckExists(dir string) error {
	if _, err := os.Stat(dir + "/"); err != nil {
		return noDirectory(dir, err)
	}
	return nil
}

func noDirectory(dir string, cause error) error {
	return fmt.Errorf("%w: %.200q: %.300w", session.ErrNoDirectory, dir, cause)
}
