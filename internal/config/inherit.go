package config

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// Inherited is what a place restricts although Troupe is not configured by it, such as
// OpenCode's own config folder beside a troupe.json. Its layers can only tighten.
type Inherited struct {
	// Dirs may hold agents' Markdown files, whose restrictions count too.
	Dirs   []string
	Layers []*Layer
}

// Inherited returns the user's other config files, and then the system's.
func (c *Config) Inherited() []Inherited { return c.own.inherited }

// ReadRestrictions reads only what a config file restricts. It leaves out all that
// the file would add, such as commands and servers, and has no warnings.
func (c *Config) ReadRestrictions(path string, fence Fence) (*Layer, error) {
	r, text, err := c.open(path, fence)
	if err != nil {
		return nil, err
	}
	return c.restrictions(r, path, text, false)
}

func (c *Config) restrictions(r *reader, name, text string, replaceable bool) (*Layer, error) {
	root, err := parse(name, []byte(text))
	if err != nil {
		return nil, err
	}
	l := &Layer{Path: name}
	r.roster(root, l)
	r.restrict(c, root, l, replaceable)
	for _, key := range []string{"mcp", "command", "commands", "skills", "plugin", "plugins", "instructions"} {
		root.get(key).skip()
	}
	if l, err = r.finish(root, l); err != nil {
		return nil, err
	}
	l.Warnings = nil
	return l, nil
}

// inherit reads the config files that OpenCode would obey, but for the host's own.
func (c *Config) inherit(file string) error {
	getenv := c.own.getenv
	var user, system Inherited
	var files []string
	if home := configHome(getenv); home != "" {
		if own := ownFiles(home); slices.Contains(own, file) {
			files = own // Those that the first has hidden.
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
	c.own.inherited = []Inherited{user, system}
	for _, l := range slices.Concat(user.Layers, system.Layers) {
		c.catalog.policies = append(c.catalog.policies, l.Policies...)
	}
	return nil
}

func (c *Config) inheritFiles(into *Inherited, paths []string, own string) error {
	for _, path := range paths {
		if !Exists(path) || SameFile(path, own) {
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
	}
	return nil
}

// inheritedDefaults returns the last model and default agent that the inherited files
// name. They count where the host's config names none.
func (c *Config) inheritedDefaults() (last Layer) {
	for _, place := range c.own.inherited {
		for _, l := range place.Layers {
			last.Model = cmp.Or(l.Model, last.Model)
			if l.DefaultAgent != "" {
				last.DefaultAgent, last.DefaultAgentAt = l.DefaultAgent, l.DefaultAgentAt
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
