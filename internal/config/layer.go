package config

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/media"
	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/tool/formatter"
	"github.com/troupe/troupe/internal/tool/mcp"
)

// A Layer is what one file adds to the files before it, exactly as written. The
// caller decides how much of a workspace's layer to apply.
type Layer struct {
	Path     string
	Warnings []string

	Model        session.ModelRef
	DefaultAgent string
	// ModelAt and DefaultAgentAt say where those two are written, as message prefixes.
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
	MCP       map[string]mcp.Config
	Formatter formatter.Setting
	// Worktrees is the folder for new worktrees. A relative one is relative to the main checkout.
	Worktrees string
	Plugins   []Plugin
	// DisablesPluginAt says where an untrusted workspace tries to disable a plugin, as
	// a message prefix. That entry is not in Plugins.
	DisablesPluginAt string
}

// Layer returns the host's own layer, which comes before all others.
func (c *Config) Layer() *Layer {
	l := c.host.layer
	l.Model = c.Model()
	l.Rules = c.Rules
	l.Instructions = c.Instructions
	l.Policies = c.registry.policies
	if l.DefaultAgent == "" {
		inherited := c.inheritedDefaults()
		l.DefaultAgent = inherited.DefaultAgent
		l.DefaultAgentAt = inherited.DefaultAgentAt
	}
	return &l
}

// hostSettings is the part of the host's config that is needed to read workspaces' files.
type hostSettings struct {
	layer    Layer
	timeouts mcp.Config // the default timeouts of MCP servers
	trusted  []string   // the patterns in trusted_workspaces
	getenv   func(string) string

	outputLines int
	images      media.Limits
	inherited   []Inherited
	// inheritedFiles are those that the inherited config refers to.
	inheritedFiles []string
	sandbox        safefile.Check
	withholds      func(name string) bool
}

func (r *reader) hostSettings(root *node) hostSettings {
	o := hostSettings{getenv: r.getenv, layer: Layer{Path: root.file}}
	if root.file != "" {
		o.layer.Path = filepath.Join(r.dir, filepath.Base(root.file))
	}
	o.timeouts = r.definitions(root, &o.layer, mcp.Config{})
	for _, item := range r.list(root.get("trusted_workspaces")) {
		pattern := r.expandHome(item, r.strictText(item))
		if !filepath.IsAbs(pattern) {
			r.fail(item, "must be an absolute path or glob, or start with ~/")
		}
		o.trusted = append(o.trusted, filepath.Clean(pattern))
	}
	return o
}

// definitions reads a file's MCP servers, formatters, agents, commands, skills and plugins
// into l, and returns the servers' timeouts.
// Call it before reading rules, which may name the servers' tools.
func (r *reader) definitions(root *node, l *Layer, timeouts mcp.Config) mcp.Config {
	l.MCP, timeouts = r.mcp(r.object(root.get("mcp")), timeouts)
	l.Formatter = r.formatter(root.get("formatter"))
	worktrees := r.object(root.get("worktree")).get("directory")
	l.Worktrees = r.expandHome(worktrees, r.strictText(worktrees))
	r.agentsAndDefault(root, l)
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

// agentsAndDefault reads the agents, and which of them is the default.
func (r *reader) agentsAndDefault(root *node, l *Layer) {
	choice := root.get("default_agent")
	l.DefaultAgent = r.strictText(choice)
	l.DefaultAgentAt = choice.place()
	l.Agents = r.agents(root)
}

// ReadLayer reads a workspace's config file. If the workspace is untrusted, it reads no
// variable, no request headers or body, and no MCP server's definition.
func (c *Config) ReadLayer(path string, guard ReadGuard) (*Layer, error) {
	r, text, err := c.open(path, guard)
	if err != nil {
		return nil, err
	}
	root, err := parse(path, []byte(text))
	if err != nil {
		return nil, err
	}
	l := &Layer{Path: path}
	r.definitions(root, l, c.host.timeouts)
	r.restrict(c, root, l, false)
	l.Instructions = r.paths(root.get("instructions"), "instructions")
	return r.finish(root, l)
}

// restrict reads what a file that is not the host's restricts, other than its agents.
// hostOverrides is as for [reader.foreignProviders].
func (r *reader) restrict(c *Config, root *node, l *Layer, hostOverrides bool) {
	root.get("$schema")
	r.upgradeV1(root)
	model := root.get("model")
	l.Model = r.modelRef(model)
	l.ModelAt = model.place()
	l.Rules = r.rules(root)
	l.Ceilings = new(r.ceilings(root, noCeilings))
	r.schedules(root)
	l.Policies = r.policies(root)
	l.Policies = append(l.Policies, r.foreignProviders(c.registry, root.get("providers"), hostOverrides)...)
	auto := true
	r.boolean(r.object(root.get("compaction")).get("auto"), &auto)
	l.NoAutoCompact = !auto

	for _, n := range []*node{root.get("budget"), root.get("limits"), root.get("sandbox"), root.peek("shell", "wrapper")} {
		if n != nil {
			r.fail(n, "only the host's config can set this; move it there")
		}
	}
	for _, key := range hostKeys {
		n := root.get(key)
		if n != nil {
			n.skip()
			r.warn(n, "ignored: only the host's config can set this")
		}
	}
}

// hostKeys have one value for the whole host, and restrict nothing.
var hostKeys = []string{"trusted_workspaces", "shell", "retry", "recovery", "retention", "lifecycle", "snapshots", "workspaces", "users"}

// Within returns a config that reads only the files that sandbox allows, for [Config.ReadLayer] and the like.
func (c *Config) Within(sandbox safefile.Check) *Config {
	confined := *c
	confined.host.sandbox = sandbox
	return &confined
}

// open returns the text of a file that adds to c, and a reader for it.
func (c *Config) open(path string, guard ReadGuard) (*reader, string, error) {
	r := &reader{getenv: c.host.getenv, dir: filepath.Dir(path), guard: guard, mayRead: c.host.sandbox, withholds: c.host.withholds}
	if r.getenv == nil {
		r.getenv = os.Getenv
	}
	r.servers = slices.Collect(maps.Keys(c.host.layer.MCP))
	text, err := r.readText(path)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", path, err)
	}
	return r, text, nil
}

// finish checks root for duplicate and unread keys, and returns l with its warnings.
func (r *reader) finish(root *node, l *Layer) (*Layer, error) {
	r.refuseDuplicates(root)
	r.checkUnread(root)
	if r.err != nil {
		return nil, r.err
	}
	l.Warnings = r.warnings
	return l, nil
}
