package confine

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// hostFreshFor is how long the links to the host's files are taken to lead where they did.
// Kubernetes, for one, replaces a secret by changing a link.
const hostFreshFor = 2 * time.Second

var (
	// pluginFolders hold, in a config folder, the code that the host runs outside any sandbox.
	pluginFolders = []string{"plugin", "plugins"}
	// ruleFolders hold agents and commands, which can grant permissions.
	ruleFolders = []string{"agent", "agents", "mode", "modes", "command", "commands"}
)

// Host returns what holds for every session: the policy of the level Host, or that of Off.
// It returns the same pointer while nothing has changed.
func (r *Resolver) Host() *policy.Policy {
	r.hostMu.Lock()
	defer r.hostMu.Unlock()
	if r.host != nil && time.Since(r.hostRead) < hostFreshFor {
		return r.host
	}
	r.hostRead = time.Now()
	if now := hostPolicy(r.options); !reflect.DeepEqual(now, r.host) {
		r.host = now
	}
	return r.host
}

func hostPolicy(o Options) *policy.Policy {
	cfg := o.Config
	if cfg.Sandbox.Level == policy.Off {
		return &policy.Policy{Level: policy.Off}
	}
	hidden := slices.Concat(slices.DeleteFunc(cfg.PrivateFiles(), isForModels), o.KeyFiles, []string{o.DataDir})
	p := &policy.Policy{
		Level:   policy.Host,
		Hidden:  outermost(slices.DeleteFunc(realPaths(hidden), isStream)),
		Frozen:  outermost(realPaths(obeyed(cfg))),
		Wrapped: len(cfg.Shell.Wrapper) > 0,
	}
	p.Frozen = slices.DeleteFunc(p.Frozen, func(path string) bool { return covered(path, p.Hidden) })
	return p
}

// isForModels reports whether a file that the config refers to is also an agent, a command, a
// skill or instructions. Those are no secret, and the host must go on reading them.
func isForModels(path string) bool {
	folder := filepath.Base(filepath.Dir(path))
	isNamed := slices.Contains([]string{"AGENTS.md", "SKILL.md"}, filepath.Base(path))
	return isNamed || filepath.Ext(path) == ".md" && (slices.Contains(ruleFolders, folder) || folder == "skill" || folder == "skills")
}

// isStream reports whether path is such as /dev/null or a pipe's /dev/fd/63, which may be given
// for a file. It keeps no secret, and commands need it.
func isStream(path string) bool {
	info, err := os.Lstat(path)
	return policy.Covers("/proc", path) || err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

// obeyed returns what the host runs or obeys later, other than its config files.
func obeyed(cfg *config.Config) []string {
	paths := cfg.OwnFolders()
	if program, err := os.Executable(); err == nil {
		paths = append(paths, program)
	}
	// The folder of a --config file may hold anything else, even the workspace.
	if cfg.Dir != "" {
		paths = slices.Concat(paths, within(cfg.Dir, pluginFolders), existing(within(cfg.Dir, ruleFolders)))
		for _, folder := range within(cfg.Dir, pluginFolders) {
			paths = append(paths, linksIn(folder)...)
		}
	}
	for _, plugin := range cfg.Layer().Plugins {
		if filepath.IsAbs(plugin.Target) {
			paths = append(paths, plugin.Target)
		} else {
			paths = append(paths, existing(within(plugin.Dir, []string{"node_modules"}))...)
		}
	}
	return paths
}

// makeFrozenFolders makes the folders in which a new file would become the host's config or
// one of its plugins. A mount can freeze only what exists.
func makeFrozenFolders(cfg *config.Config) {
	folders := cfg.UserFolders()
	if cfg.Dir != "" && !slices.Contains(cfg.OwnFolders(), cfg.Dir) {
		folders = append(folders, within(cfg.Dir, pluginFolders)...)
	}
	for _, folder := range folders {
		_ = os.MkdirAll(folder, 0o755) // If the host's user cannot make it, neither can a command.
	}
}
