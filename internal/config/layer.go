package config

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/mcp"
)

// A Layer is what one file adds to those before it, as written. Whether a
// workspace may have what its layers ask for is the caller's decision.
type Layer struct {
	Path     string
	Warnings []string

	Model        session.ModelRef
	DefaultAgent string
	Rules        []session.Rule
	Instructions []string
	Agents       []Agent
	Commands     []Command
	// Skills are folders of skills. Relative ones are relative to a session's directory.
	Skills []string
	// MCP holds servers by name. One with neither a command nor a URL only
	// turns an earlier layer's server on or off.
	MCP     map[string]mcp.Config
	Plugins []Plugin
}

// Layer returns the host's own layer, which comes before all others.
func (c *Config) Layer() *Layer {
	l := c.own.layer
	l.Model, l.Rules, l.Instructions = c.Model, c.Rules, c.Instructions
	return &l
}

// own is what the host's config holds for the profiles of workspaces.
type own struct {
	layer    Layer
	timeouts mcp.Config
	trusted  []string
	getenv   func(string) string
}

func (r *reader) own(root *node) own {
	o := own{getenv: r.getenv, layer: Layer{Path: root.file}}
	if root.file != "" {
		o.layer.Path = filepath.Join(r.dir, filepath.Base(root.file))
	}
	o.timeouts = r.offer(root, &o.layer, mcp.Config{})
	for _, item := range r.list(root.get("trusted_workspaces")) {
		pattern := r.expandHome(item, r.exact(item))
		if !filepath.IsAbs(pattern) {
			r.fail(item, "must be an absolute path or glob, or start with ~/")
		}
		o.trusted = append(o.trusted, filepath.Clean(pattern))
	}
	return o
}

// offer reads the keys that only layers hold, and returns the timeouts for MCP
// servers. It comes before any rules, which may name those servers' tools.
func (r *reader) offer(root *node, l *Layer, timeouts mcp.Config) mcp.Config {
	l.MCP, timeouts = r.mcp(r.object(root.get("mcp")), timeouts)
	r.text(root.get("default_agent"), &l.DefaultAgent)
	l.Agents = r.agents(root)
	for _, key := range []string{"command", "commands"} {
		for _, member := range r.members(root.get(key)) {
			l.Commands = append(l.Commands, r.command(member, member.key))
		}
	}
	skills := root.get("skills")
	if skills.is(kindObject) {
		skills = skills.get("paths") // OpenCode 1's form.
	}
	l.Skills = r.paths(skills, "skills")
	l.Plugins = r.plugins(root.get("plugins"))
	return timeouts
}

// Trusts reports whether trusted_workspaces covers the workspace at root.
// Symbolic links count for where they lead.
func (c *Config) Trusts(root string) bool {
	if len(c.own.trusted) == 0 {
		return false
	}
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return false
	}
	for _, pattern := range c.own.trusted {
		if real, _ := filepath.EvalSymlinks(pattern); real == root {
			return true
		}
		base, glob := doublestar.SplitPattern(pattern)
		base, err := filepath.EvalSymlinks(base)
		if err != nil {
			continue
		}
		rest, ok := strings.CutPrefix(root, strings.TrimSuffix(base, "/")+"/")
		if matched, _ := doublestar.Match(glob, rest); ok && matched || root == base && glob == "**" {
			return true
		}
	}
	return false
}

// A Fence returns an error for a file that an untrusted workspace must not
// have read. A nil Fence stands for a trusted workspace.
type Fence func(path string) error

// Untrusted ends each warning about something that needs trust.
const Untrusted = `the workspace is not in the host's "trusted_workspaces"`

// ReadLayer reads a workspace's config file. Behind a fence, it reads no
// variable, no request headers or body, and no MCP server's definition.
func (c *Config) ReadLayer(path string, fence Fence) (*Layer, error) {
	r, text, err := c.open(path, fence)
	if err != nil {
		return nil, err
	}
	root, err := parse(path, []byte(text))
	if err != nil {
		return nil, err
	}
	l := &Layer{Path: path}
	r.offer(root, l, c.own.timeouts)
	l.Model, l.Rules = r.modelRef(root.get("model")), r.rules(root)
	l.Instructions = r.paths(root.get("instructions"), "instructions")
	root.get("$schema")
	for _, key := range hostKeys {
		if n := root.byKey[key]; n != nil {
			n.read, n.children, n.twin = true, nil, nil
			r.warn(n, "ignored: only the host's config can set this")
		}
	}
	return r.finish(root, l)
}

// hostKeys are the top-level keys that have one value for the whole host.
var hostKeys = []string{
	"providers", "provider", "trusted_workspaces", "shell", "limits", "tool_output",
	"retry", "recovery", "lifecycle", "compaction", "snapshots", "experimental",
}

// open returns the text of a file that adds to c, and a reader for it.
func (c *Config) open(path string, fence Fence) (*reader, string, error) {
	r := &reader{getenv: c.own.getenv, dir: filepath.Dir(path), fence: fence}
	if r.getenv == nil {
		r.getenv = os.Getenv
	}
	r.servers = slices.Collect(maps.Keys(c.own.layer.MCP))
	text, err := r.readText(path)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", path, err)
	}
	return r, text, nil
}

func (r *reader) finish(root *node, l *Layer) (*Layer, error) {
	if r.refuseTwins(root); r.err != nil {
		return nil, r.err
	}
	r.warnUnread(root)
	l.Warnings = r.warnings
	return l, nil
}

// withheld reports whether n is set in an untrusted workspace, and warns if so.
func (r *reader) withheld(n *node) bool {
	if n == nil || r.fence == nil {
		return false
	}
	n.children = nil
	r.warn(n, "ignored: %s", Untrusted)
	return true
}
