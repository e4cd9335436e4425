package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/tool/permission"
)

// A readGuard limits which files the host reads on behalf of an untrusted workspace.
// A file must be inside the workspace, and the host's rules must let a model read it
// without approval. A nil readGuard allows every file.
type readGuard struct {
	root, realRoot string
	rules          permission.Layers
	// reason says why the workspace is not trusted.
	reason string
}

func newReadGuard(root string, rules permission.Layers) *readGuard {
	real, _ := filepath.EvalSymlinks(root) // If it has just gone, nothing is inside.
	return &readGuard{root: root, realRoot: real, rules: rules}
}

var errOutside = errors.New("it leads outside the workspace, and " + config.Untrusted)

// relativePath resolves the links in path, and returns the result relative to the
// workspace's root. It fails if the result is outside the workspace.
func (f *readGuard) relativePath(path string) (string, error) {
	if f == nil {
		return "", nil
	}
	root := f.realRoot
	real, err := filepath.EvalSymlinks(path)
	if err != nil {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return "", errOutside // A dangling link, whose target could be created anywhere.
		}
		root = f.root
		real = path
	}
	rel, err := filepath.Rel(root, real)
	if err != nil || !filepath.IsLocal(rel) {
		return "", errOutside
	}
	return rel, nil
}

// check returns an error if the file at path must not be read.
func (f *readGuard) check(path string) error {
	rel, err := f.relativePath(path)
	if f == nil || err != nil {
		return err
	}
	access := permission.Access{Action: "read", Resources: []string{rel}, Roots: []string{f.root, f.realRoot}}
	if effect, _ := f.rules.Evaluate(nil, access); effect != session.Allow {
		return fmt.Errorf("the host's rule for reading it is %q, and %s", effect, config.Untrusted)
	}
	return nil
}

// forConfig returns f in the form that package config takes.
func (f *readGuard) forConfig() config.ReadGuard {
	if f == nil {
		return nil
	}
	return f.check
}

// forRulesFile is like forConfig, but allows one file whatever the rules for reading say,
// unless it is a link. Otherwise a host that asks before each read would never see
// the workspace's own denials.
func (f *readGuard) forRulesFile(file string) config.ReadGuard {
	if f == nil {
		return nil
	}
	return func(path string) error {
		rel, err := f.relativePath(path)
		if err == nil && path == file && filepath.Join(f.root, rel) == file {
			return nil
		}
		return f.check(path)
	}
}
