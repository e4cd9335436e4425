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

// A fence keeps what an untrusted workspace has the host read to the files
// inside it that the host's rules let a model read unasked. A nil fence lets
// everything through.
type fence struct {
	root, realRoot string
	rules          permission.Layers
}

func newFence(root string, rules permission.Layers) *fence {
	real, _ := filepath.EvalSymlinks(root) // If it has just gone, nothing is inside.
	return &fence{root: root, realRoot: real, rules: rules}
}

var errOutside = errors.New("it leads outside the workspace, and " + config.Untrusted)

// inside returns the path from the root to what is behind path.
func (f *fence) inside(path string) (string, error) {
	if f == nil {
		return "", nil
	}
	root := f.realRoot
	real, err := filepath.EvalSymlinks(path)
	if err != nil {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return "", errOutside // A link that leads nowhere yet.
		}
		root, real = f.root, path
	}
	rel, err := filepath.Rel(root, real)
	if err != nil || !filepath.IsLocal(rel) {
		return "", errOutside
	}
	return rel, nil
}

// check returns an error if the file at path must not be read.
func (f *fence) check(path string) error {
	rel, err := f.inside(path)
	if f == nil || err != nil {
		return err
	}
	access := permission.Access{Action: "read", Resources: []string{rel}, Roots: []string{f.root, f.realRoot}}
	if effect, _ := f.rules.Evaluate(nil, access); effect != session.Allow {
		return fmt.Errorf("the host's rule for reading it is %q, and %s", effect, config.Untrusted)
	}
	return nil
}

func (f *fence) config() config.Fence {
	if f == nil {
		return nil
	}
	return f.check
}

// admitting is config, but lets one file through whatever the rules for reading say,
// unless it is a link. A host that asks before each read must still learn the
// workspace's own denials.
func (f *fence) admitting(file string) config.Fence {
	if f == nil {
		return nil
	}
	return func(path string) error {
		rel, err := f.inside(path)
		if err == nil && path == file && filepath.Join(f.root, rel) == file {
			return nil
		}
		return f.check(path)
	}
}
