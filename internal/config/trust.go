package config

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/troupe/troupe/internal/workspace"
)

// Trusts reports whether trusted_workspaces covers the workspace at root.
// Symbolic links are resolved first.
func (c *Config) Trusts(root string) bool {
	if len(c.host.trusted) == 0 {
		return false
	}
	managed := workspace.ManagedID(root) != ""
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(c.host.trusted, func(pattern string) bool {
		return trustCovers(pattern, root) && (!managed || namesCheckouts(pattern, root))
	})
}

// MayTrustManaged is false if trusted_workspaces covers no managed workspace. It touches no file.
func (c *Config) MayTrustManaged() bool {
	return slices.ContainsFunc(c.host.trusted, func(pattern string) bool {
		return filepath.Base(filepath.Dir(pattern)) == workspace.ManagedFolder
	})
}

// namesCheckouts reports whether an entry spells out the folder that has the managed workspace
// at root. Whoever trusts "~/**" means their own checkouts, and not all that the host may clone.
func namesCheckouts(pattern, root string) bool {
	base, _ := doublestar.SplitPattern(pattern)
	return filepath.Base(base) == workspace.ManagedFolder && followEntry(base) == filepath.Dir(root)
}

// trustCovers reports whether an entry of trusted_workspaces covers root, a path without links.
func trustCovers(pattern, root string) bool {
	if followEntry(pattern) == root {
		return true
	}
	base, glob := doublestar.SplitPattern(pattern)
	base = followEntry(base)
	if base == "" {
		return false
	}
	if root == base && glob == "**" {
		return true
	}
	rest, below := strings.CutPrefix(root, strings.TrimSuffix(base, "/")+"/")
	if !below {
		return false
	}
	matched, _ := doublestar.Match(glob, rest) // A malformed glob matches nothing.
	return matched
}

// entryTargets holds where each path in trusted_workspaces last led.
var entryTargets sync.Map

// followEntry resolves the links in a path from trusted_workspaces, or returns "". Loading
// any directory resolves every entry, so one hung mount must not block them all: for a
// path that hangs, it returns the previous result.
func followEntry(path string) string {
	target, err := workspace.Lookup(path, func() (string, error) { return filepath.EvalSymlinks(path) })
	if errors.Is(err, workspace.ErrHung) {
		last, _ := entryTargets.LoadOrStore(path, path)
		return last.(string)
	}
	entryTargets.Store(path, target)
	return target
}

// A ReadGuard returns an error for a file that Troupe must not read on behalf of an
// untrusted workspace. A nil ReadGuard means that the workspace is trusted.
type ReadGuard func(path string) error

// Untrusted ends each warning about something that needs trust.
const Untrusted = `the workspace is not in the host's "trusted_workspaces"`

// untrusted reports whether the file belongs to an untrusted workspace.
func (r *reader) untrusted() bool { return r.guard != nil }

// ignoreUntrusted drops the key n, which an untrusted workspace may not set, with a
// warning. n may be nil.
func (r *reader) ignoreUntrusted(n *node) {
	if n == nil {
		return
	}
	n.children = nil
	r.warn(n, "ignored: %s", Untrusted)
}
