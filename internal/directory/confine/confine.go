// Package confine works out the sandbox of the host, of a directory and of a session.
package confine

import (
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

// A Resolver makes policies. It is safe for concurrent use.
type Resolver struct {
	config  *config.Config
	dataDir string
	host    func() *policy.Policy
}

// New returns the resolver of a host. It touches no file.
func New(cfg *config.Config, dataDir string) *Resolver {
	r := &Resolver{config: cfg, dataDir: dataDir}
	r.host = sync.OnceValue(func() *policy.Policy {
		if cfg.Sandbox.Level == policy.Off {
			return &policy.Policy{Level: policy.Off}
		}
		return &policy.Policy{Level: policy.Host, Hidden: realPaths(append(cfg.PrivateFiles(), dataDir))}
	})
	return r
}

// Host returns what holds for every session: the policy of the level Host, or of Off.
func (r *Resolver) Host() *policy.Policy { return r.host() }

// Session returns the policy of a root session and its subagents.
func (r *Resolver) Session(root *session.Info) (*policy.Policy, error) {
	if r.config.Sandbox.Level != policy.Workspace {
		return r.Host(), nil
	}
	private := filepath.Join(realPaths([]string{r.dataDir})[0], "sandbox", root.ID)
	p := &policy.Policy{
		Level:   policy.Workspace,
		Hidden:  r.Host().Hidden,
		Group:   root.ID,
		Read:    slices.DeleteFunc(realPaths(slices.Concat(policy.System(), r.config.Sandbox.Read)), missing),
		Write:   slices.DeleteFunc(realPaths(append([]string{workspace.Stored(*root).Root}, r.config.Sandbox.Write...)), missing),
		Home:    filepath.Join(private, "home"),
		Temp:    filepath.Join(private, "tmp"),
		Network: r.config.Sandbox.Network,
	}
	if err := os.MkdirAll(p.Home, 0o700); err != nil {
		return nil, err
	}
	return p, os.MkdirAll(p.Temp, 0o700)
}

func missing(path string) bool {
	_, err := os.Lstat(path)
	return err != nil
}

func realPaths(paths []string) []string {
	var real []string
	for _, path := range paths {
		real = append(real, workspace.FollowLinks(path))
	}
	slices.Sort(real)
	return slices.Compact(real)
}
