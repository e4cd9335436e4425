package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/mcp"
	"github.com/troupe/troupe/internal/workspace"
)

// A Layer is what one file adds to those before it, as written. Whether a
// workspace may have what its layers ask for is the caller's decision.
type Layer struct {
	Path     string
	Warnings []string

	Model        session.ModelRef
	DefaultAgent string
	// ModelAt and DefaultAgentAt are the file, line and key of those two, as the
	// start of a message.
	ModelAt, DefaultAgentAt string

	Policies Policies
	// Ceilings is nil in the host's layer and in a Markdown file's.
	Ceilings *Ceilings
	// NoAutoCompact says that the file turns compaction.auto off.
	NoAutoCompact bool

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
	// DisablesPluginAt is the place of an entry that an untrusted workspace has
	// written to disable a plugin. It is not among Plugins.
	DisablesPluginAt string
}

// Layer returns the host's own layer, which comes before all others.
func (c *Config) Layer() *Layer {
	l := c.own.layer
	l.Model, l.Rules, l.Instructions = c.Model, c.Rules, c.Instructions
	l.Policies = c.catalog.policies
	if l.DefaultAgent == "" {
		inherited := c.inheritedDefaults()
		l.DefaultAgent, l.DefaultAgentAt = inherited.DefaultAgent, inherited.DefaultAgentAt
	}
	return &l
}

// own is what the host's config holds for the profiles of workspaces.
type own struct {
	layer    Layer
	timeouts mcp.Config
	trusted  []string
	getenv   func(string) string

	outputLines int
	inherited   []Inherited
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
	r.roster(root, l)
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
	r.plugins(root.get("plugin"), l) // OpenCode 1's key, which OpenCode 2 still loads.
	r.plugins(root.get("plugins"), l)
	return timeouts
}

// roster reads the agents, and which is the default.
func (r *reader) roster(root *node, l *Layer) {
	choice := root.get("default_agent")
	l.DefaultAgent, l.DefaultAgentAt = r.exact(choice), choice.place()
	l.Agents = r.agents(root)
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
		if followEntry(pattern) == root {
			return true
		}
		base, glob := doublestar.SplitPattern(pattern)
		if base = followEntry(base); base == "" {
			continue
		}
		rest, ok := strings.CutPrefix(root, strings.TrimSuffix(base, "/")+"/")
		if matched, _ := doublestar.Match(glob, rest); ok && matched || root == base && glob == "**" {
			return true
		}
	}
	return false
}

// entryTargets holds where each path in trusted_workspaces last led.
var entryTargets sync.Map

// followEntry returns where a path in trusted_workspaces leads, or "". Every directory
// looks at every entry, so one on a mount that hangs counts for where it last led.
func followEntry(path string) string {
	target, err := workspace.Lookup(path, func() (string, error) { return filepath.EvalSymlinks(path) })
	if errors.Is(err, workspace.ErrHung) {
		last, _ := entryTargets.LoadOrStore(path, path)
		return last.(string)
	}
	entryTargets.Store(path, target)
	return target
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
	r.restrict(c, root, l, false)
	l.Instructions = r.paths(root.get("instructions"), "instructions")
	return r.finish(root, l)
}

// restrict reads what a file that is not the host's restricts, other than its agents.
// replaceable is as for [reader.foreignProviders].
func (r *reader) restrict(c *Config, root *node, l *Layer, replaceable bool) {
	root.get("$schema")
	r.modernize(root)
	r.refuseUnsupported(root)
	model := root.get("model")
	l.Model, l.ModelAt = r.modelRef(model), model.place()
	l.Rules = r.rules(root)
	l.Ceilings = new(r.ceilings(root, noCeilings))
	l.Policies = r.policies(root)
	l.Policies = append(l.Policies, r.foreignProviders(c.catalog, root.get("providers"), replaceable)...)
	auto := true
	r.boolean(r.object(root.get("compaction")).get("auto"), &auto)
	l.NoAutoCompact = !auto

	for _, n := range []*node{root.get("budget"), root.get("limits"), root.peek("shell", "wrapper")} {
		if n != nil {
			r.fail(n, "only the host's config can set this; move it there")
		}
	}
	for _, key := range hostKeys {
		if n := root.get(key); n != nil {
			n.skip()
			r.warn(n, "ignored: only the host's config can set this")
		}
	}
}

// hostKeys have one value for the whole host, and restrict nothing.
var hostKeys = []string{"trusted_workspaces", "shell", "retry", "recovery", "retention", "lifecycle", "snapshots"}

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
	r.refuseTwins(root)
	r.checkUnread(root)
	if r.err != nil {
		return nil, r.err
	}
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
