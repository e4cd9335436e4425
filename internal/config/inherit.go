package config

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// Inherited holds config files that Troupe reads only for their restrictions, such as
// those in OpenCode's config folder when there is also a troupe.json.
type Inherited struct {
	// Dirs may hold agents' Markdown files, whose restrictions count too.
	Dirs   []string
	Layers []*Layer
}

// Inherited returns the user's other config files, and then the system's.
func (c *Config) Inherited() []Inherited { return c.host.inherited }

// ReadRestrictions reads only what a config file restricts. It leaves out all that
// the file would add, such as commands and servers, and has no warnings.
func (c *Config) ReadRestrictions(path string, guard ReadGuard) (*Layer, error) {
	r, text, err := c.open(path, guard)
	if err != nil {
		return nil, err
	}
	return c.restrictions(r, path, text, false)
}

// restrictions parses text, and returns a layer with only its restrictions.
func (c *Config) restrictions(r *reader, name, text string, hostOverrides bool) (*Layer, error) {
	root, err := parse(name, []byte(text))
	if err != nil {
		return nil, err
	}
	r.noteFiles(root)
	l := &Layer{Path: name}
	r.agentsAndDefault(root, l)
	r.restrict(c, root, l, hostOverrides)
	for _, key := range []string{"mcp", "formatter", "command", "commands", "skills", "plugin", "plugins", "instructions", "worktree"} {
		root.get(key).skip()
	}
	l, err = r.finish(root, l)
	if err != nil {
		return nil, err
	}
	l.Warnings = nil
	return l, nil
}

// inherit reads the config files that OpenCode would obey, except file, the host's config.
func (c *Config) inherit(file string) error {
	getenv := c.host.getenv
	var user, system Inherited
	var files []string
	if home := configHome(getenv); home != "" {
		if own := ownFiles(home); slices.Contains(own, file) {
			files = own // Find picks only the first of these. The others still restrict.
		}
		dir := filepath.Join(home, "opencode")
		user.Dirs = append(user.Dirs, dir)
		files = slices.Concat(files, []string{filepath.Join(dir, "config.json")}, openCodeFiles(dir))
	}
	if path := getenv("OPENCODE_CONFIG"); path != "" {
		files = append(files, path)
	}
	if dir := getenv("OPENCODE_CONFIG_DIR"); dir != "" {
		user.Dirs = append(user.Dirs, dir)
		files = append(files, openCodeFiles(dir)...)
	}
	if err := c.inheritFiles(&user, files, file); err != nil {
		return err
	}
	if rules := getenv("OPENCODE_PERMISSION"); rules != "" {
		l, err := c.restrictions(&reader{getenv: getenv}, "OPENCODE_PERMISSION", `{"permission":`+rules+`}`, true)
		if err != nil {
			return err
		}
		user.Layers = append(user.Layers, l)
	}
	if err := c.inheritFiles(&system, openCodeFiles(systemDir()), file); err != nil {
		return err
	}
	c.host.inherited = []Inherited{user, system}
	for _, l := range slices.Concat(user.Layers, system.Layers) {
		c.registry.policies = append(c.registry.policies, l.Policies...)
	}
	return nil
}

// inheritFiles adds the restrictions of each of paths that exists and is not hostFile.
func (c *Config) inheritFiles(into *Inherited, paths []string, hostFile string) error {
	for _, path := range paths {
		if !Exists(path) || SameFile(path, hostFile) {
			continue
		}
		r, text, err := c.open(path, nil)
		if err != nil {
			return err
		}
		l, err := c.restrictions(r, path, text, true)
		if err != nil {
			return err
		}
		into.Layers = append(into.Layers, l)
		c.host.inheritedFiles = append(c.host.inheritedFiles, r.secrets.files...)
	}
	return nil
}

// inheritedDefaults returns the last model and default agent that the inherited files
// name. They are used if the host's config names none.
func (c *Config) inheritedDefaults() (last Layer) {
	for _, place := range c.host.inherited {
		for _, l := range place.Layers {
			last.Model = cmp.Or(l.Model, last.Model)
			if l.DefaultAgent != "" {
				last.DefaultAgent = l.DefaultAgent
				last.DefaultAgentAt = l.DefaultAgentAt
			}
		}
	}
	return last
}

func openCodeFiles(dir string) []string {
	return []string{filepath.Join(dir, "opencode.json"), filepath.Join(dir, "opencode.jsonc")}
}

// systemDir is where an administrator configures OpenCode for all users.
func systemDir() string {
	if runtime.GOOS == "darwin" {
		return "/Library/Application Support/opencode"
	}
	return "/etc/opencode"
}

// Exists reports whether there is a config file at path. A dangling link counts, so
// that reading it fails: nothing may run without the rules that it was meant to have.
func Exists(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && !info.IsDir()
}

// SameFile reports whether two paths lead to one file or folder.
func SameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return first != nil && second != nil && os.SameFile(first, second)
}
