// Package formatter chooses the commands that format a file, by OpenCode's key "formatter".
//
// It guarantees that a file's name reaches a command only as data, and that in an untrusted
// workspace no built-in formatter is chosen that would run the workspace's code. It starts
// and installs nothing.
package formatter

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Setting is the key "formatter" of one config file.
type Setting struct {
	// Reset says that it is true or false, and so replaces the earlier files' entries.
	Reset bool
	// On and Off turn formatting on or off. With neither, it stays as it was.
	On, Off bool
	Entries []Entry
}

// Entry defines a formatter, or changes the one with its name. Nil fields stay as they are.
type Entry struct {
	Name       string
	Disabled   *bool
	Command    []string
	Extensions []string
	Env        map[string]string
}

// Config is the settings of all files together. The zero value formats nothing.
type Config struct {
	// Trusted says that the workspace's code may run.
	Trusted bool

	on      bool
	entries []Entry
}

// Add lays a file's setting over c.
func (c *Config) Add(s Setting) {
	c.on = (c.on || s.On) && !s.Off
	if s.Reset {
		c.entries = nil
	}
	for _, e := range s.Entries {
		if i := c.index(e.Name); i >= 0 {
			c.entries[i] = e.over(c.entries[i])
		} else {
			c.entries = append(c.entries, e)
		}
	}
}

func (c *Config) index(name string) int {
	return slices.IndexFunc(c.entries, func(e Entry) bool { return e.Name == name })
}

func (e Entry) over(earlier Entry) Entry {
	if e.Disabled == nil {
		e.Disabled = earlier.Disabled
	}
	if e.Command == nil {
		e.Command = earlier.Command
	}
	if e.Extensions == nil {
		e.Extensions = earlier.Extensions
	}
	env := map[string]string{}
	maps.Copy(env, earlier.Env)
	maps.Copy(env, e.Env)
	e.Env = env
	return e
}

func (e Entry) covers(file string) bool {
	disabled := e.Disabled != nil && *e.Disabled
	return !disabled && slices.ContainsFunc(e.Extensions, func(ext string) bool { return strings.HasSuffix(file, ext) })
}

// Command formats one file.
type Command struct {
	Name string
	Argv []string
	// Env is added to the environment.
	Env []string
	// Err says why the command cannot be run on this file, if so.
	Err error
}

// Commands returns the commands to try on file until one succeeds: the configured ones, then
// the built-in ones that are installed and that the project uses. Both paths are absolute.
func (c *Config) Commands(file, root string) (commands []Command) {
	if !c.on {
		return nil
	}
	for _, e := range c.entries {
		if i := slices.IndexFunc(builtins, func(b builtin) bool { return b.name == e.Name }); i >= 0 {
			e = e.over(Entry{Extensions: strings.Fields(builtins[i].extensions)})
		}
		if len(e.Command) > 0 && e.covers(file) {
			commands = append(commands, e.commandFor(file))
		}
	}
	at := project{root: root, dir: filepath.Dir(file)}
	for _, b := range builtins {
		e := Entry{Name: b.name, Extensions: strings.Fields(b.extensions)}
		if i := c.index(b.name); i >= 0 {
			e = c.entries[i].over(e)
		}
		if len(e.Command) > 0 || !e.covers(file) || b.runsProject && !c.Trusted {
			continue
		}
		e.Command = b.find(at)
		if e.Command != nil {
			commands = append(commands, e.commandFor(file))
		}
	}
	return commands
}
