package policy

import (
	"path/filepath"
	"slices"
	"strings"
)

// ShortTemp is a second name of [Policy.Temp], for the file tools and for a sandbox with a root
// of its own. The real path may leave no room for the name of a socket.
const ShortTemp = "/run/tmp"

// Environ returns the variables that commands get at the level Workspace. Most lead programs
// to the group's private folders.
func (p *Policy) Environ() []string {
	var environ []string
	if p.Home != "" {
		environ = append(environ, "HOME="+p.Home,
			"XDG_CONFIG_HOME="+p.Home+"/.config", "XDG_CACHE_HOME="+p.Home+"/.cache",
			"XDG_DATA_HOME="+p.Home+"/.local/share", "XDG_STATE_HOME="+p.Home+"/.local/state")
	}
	if p.Temp != "" {
		environ = append(environ, "TMPDIR="+p.Temp, "TMP="+p.Temp, "TEMP="+p.Temp, "XDG_RUNTIME_DIR="+p.Temp)
	}
	return environ
}

// These variables move a toolchain's folder out of the home. A cache is of no use unless it
// can be written, while a store may be enough to read.
var (
	cacheVariables = []string{
		"GOCACHE", "GOTMPDIR", "npm_config_cache", "NPM_CONFIG_CACHE", "YARN_CACHE_FOLDER", "PIP_CACHE_DIR", "UV_CACHE_DIR",
		"CARGO_TARGET_DIR", "GRADLE_USER_HOME", "CCACHE_DIR",
	}
	storeVariables = []string{"GOPATH", "GOMODCACHE", "CARGO_HOME"}
)

// Usable returns environ as [Policy.Unset] and [Policy.Set] change it, and without the variables
// that would send a toolchain to a folder that p closes. The toolchain then uses the private home.
func (p *Policy) Usable(environ []string) []string {
	if len(p.Unset)+len(p.Set) > 0 {
		environ = append(slices.DeleteFunc(slices.Clone(environ), p.drops), p.Set...)
	}
	if p.Level != Workspace {
		return environ
	}
	return slices.DeleteFunc(slices.Clone(environ), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		path, _, _ := strings.Cut(value, ":") // Of a list, the first is written.
		switch {
		case !filepath.IsAbs(path):
			return false
		case slices.Contains(cacheVariables, name):
			return p.CheckWrite(p.real(path)) != nil
		case slices.Contains(storeVariables, name):
			return p.CheckRead(p.real(path)) != nil
		}
		return false
	})
}

// drops reports whether p unsets or replaces a variable.
func (p *Policy) drops(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	replaces := func(set string) bool { return strings.HasPrefix(set, name+"=") }
	return slices.Contains(p.Unset, name) || slices.ContainsFunc(p.Set, replaces)
}

// real follows those links in an absolute path that p knows.
func (p *Policy) real(path string) string {
	dir, name := filepath.Split(filepath.Clean(path))
	if name == "" {
		return dir
	}
	path = filepath.Join(p.real(dir), name)
	if target, ok := p.Links[path]; ok {
		return target
	}
	return path
}
