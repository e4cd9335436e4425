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
	if r.Level() == policy.Off {
		return unconfined
	}
	return r.guarded()
}

var unconfined = &policy.Policy{Level: policy.Off}

// guarded returns the policy of the level Host, which members are held to even where the host's level is Off.
func (r *Resolver) guarded() *policy.Policy {
	r.hostMu.Lock()
	defer r.hostMu.Unlock()
	if r.host != nil && time.Since(r.hostRead) < hostFreshFor {
		return r.host
	}
	r.hostRead = time.Now()
	if now := r.hostPolicy(); !reflect.DeepEqual(now, r.host) {
		r.host = now
	}
	return r.host
}

func (r *Resolver) hostPolicy() *policy.Policy {
	o := r.options
	cfg := o.Config
	hidden := slices.Concat(cfg.PrivateFiles(), o.KeyFiles, []string{o.DataDir})
	named := r.obeyed()
	obeyed := realPaths(named)
	p := &policy.Policy{
		Level:   policy.Host,
		Hidden:  outermost(slices.DeleteFunc(realPaths(hidden), isStream)),
		Frozen:  outermost(obeyed),
		Write:   ownSkills(cfg, obeyed),
		Wrapped: len(cfg.Shell.Wrapper) > 0,
	}
	if o.DataDir != "" {
		p.Spare = filepath.Join(realPath(o.DataDir), "spare")
	}
	isHidden := func(path string) bool { return covered(path, p.Hidden) }
	p.Frozen = slices.DeleteFunc(p.Frozen, isHidden)
	p.Write = slices.DeleteFunc(p.Write, isHidden)
	p.Pinned = linksTo(slices.Concat(hidden, named), slices.Concat(p.Hidden, p.Frozen, []string{"/dev", "/proc"}))
	return p
}

// linksTo returns the symbolic links on the way to paths, but for those beneath except. Without
// its link the host would lose a file, and no longer hide it.
func linksTo(paths, except []string) (links []string) {
	for _, path := range paths {
		if path != "" {
			links = append(links, routeOf(path).links...)
		}
	}
	return sorted(slices.DeleteFunc(links, func(link string) bool { return covered(link, except) }))
}

// ownSkills returns the folders of skills in the frozen config folders. A skill grants nothing,
// and its scripts may keep files beside it.
func ownSkills(cfg *config.Config, obeyed []string) (folders []string) {
	for _, dir := range realPaths(cfg.OwnFolders()) {
		for _, folder := range existing(joinEach(dir, []string{"skill", "skills"})) {
			holdsObeyed := slices.ContainsFunc(obeyed, func(path string) bool { return policy.Covers(folder, path) })
			if realPath(folder) == folder && !holdsObeyed {
				folders = append(folders, folder)
			}
		}
	}
	return sorted(folders)
}

// isStream reports whether path is such as /dev/null or a pipe's /dev/fd/63, which may be given
// for a file. It keeps no secret, and commands need it.
func isStream(path string) bool {
	info, err := os.Lstat(path)
	return policy.Covers("/proc", path) || err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

// obeyed returns what the host runs or obeys later, other than its config files.
func (r *Resolver) obeyed() []string {
	cfg := r.options.Config
	paths := append(cfg.OwnFolders(), r.loaded()...)
	if program, err := os.Executable(); err == nil {
		paths = append(paths, program)
	}
	if cfg.Dir != "" {
		for _, folder := range joinEach(cfg.Dir, pluginFolders) {
			paths = append(paths, linksIn(folder)...)
		}
	}
	for _, plugin := range cfg.Layer().Plugins {
		if filepath.IsAbs(plugin.Target) {
			paths = append(paths, plugin.Target)
		} else {
			paths = append(paths, existing(joinEach(plugin.Dir, []string{"node_modules"}))...)
		}
	}
	return paths
}
