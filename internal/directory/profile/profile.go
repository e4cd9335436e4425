// Package profile works out what a directory offers: agents, commands, skills,
// instructions and MCP servers, from the host's config and the workspace's files.
//
// It guarantees that a workspace which the host does not trust starts no
// program, reads no variable and no file outside itself, changes no request to
// a provider, and gets no permission that the host's rules withhold. What any
// file restricts holds, and what cannot be honoured is refused with the reason.
//
// Callers ask [Profile.CheckAgent] before an agent does anything, and
// [Profile.CheckModel] before each request. They change nothing in a [Profile]:
// it is shared.
package profile

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/tool/formatter"
	"github.com/troupe/troupe/internal/tool/mcp"
	"github.com/troupe/troupe/internal/workspace"
)

// Profile is what one directory offers one user.
type Profile struct {
	// User is the owner of the work that the profile is for.
	User     string
	Location workspace.Location
	// Model is the default model: the workspace's if it names one, else the host's.
	Model session.ModelRef
	// DefaultAgent names the first of Agents. It is neither hidden nor only a subagent.
	DefaultAgent string
	// Agents always include "compaction" and "title".
	Agents []Agent
	// Rules are those of an agent that has none of its own.
	Rules []session.Rule
	// Policies are those of every file. ToolPolicies are their statements about tools:
	// each list must allow a call, whatever its agent's and its session's rules say.
	Policies     config.Policies
	ToolPolicies [][]session.Rule
	Ceilings     config.Ceilings
	// NoTitles and NoAutoCompact say that a file has turned those off.
	NoTitles, NoAutoCompact bool
	// Commands are sorted by name, and Skills by id.
	Commands []Command
	Skills   []Skill
	// Instructions are the paths and globs that follow the AGENTS.md files.
	Instructions []string
	MCP          map[string]mcp.Config
	Formatters   formatter.Config
	// Worktrees is the folder for new worktrees, or "". WorktreesUntrusted says that an
	// untrusted workspace has chosen it.
	Worktrees          string
	WorktreesUntrusted bool
	// Documents are the config files in force, the host's first.
	Documents []Document
	// Plugins are as configured, in order. PluginSources are the folders and files,
	// some of which may not exist, whose changes can change them.
	Plugins       []config.Plugin
	PluginSources []string

	agentsFiles []string   // the AGENTS.md files that may be read
	guard       *readGuard // set once the layers are an untrusted workspace's
	sandboxes   Sandboxes
	problems    []string
	refused     refusals
}

// Agent is a way of working: a prompt, a model and permissions.
type Agent struct {
	ID, Name, Description string
	// Mode is "primary", "subagent" or "all".
	Mode  string
	Color string
	// System replaces the base prompt, unless it is empty.
	System string
	Hidden bool
	// Model is zero, and Steps is 0, if the agent has none of its own.
	Model session.ModelRef
	Steps int
	// Rules are all the agent's rules, in order: the defaults, the built-in agent's,
	// those configured for all agents, and those configured for this one.
	Rules   []session.Rule
	Headers map[string]string
	Body    map[string]json.RawMessage
}

// Skill is a file of instructions that a model loads when it needs them.
type Skill struct {
	ID, Name, Description string
	// Path is the skill's file. Paths in Content are relative to its directory.
	Path    string
	Content string
	// Manual says that only a person may load it.
	Manual bool
	// Err says why its file cannot be read, if so.
	Err error

	unlisted bool // the model is not told of it
}

// Agent returns the agent with this id, or nil.
func (p *Profile) Agent(id string) *Agent {
	return find(p.Agents, func(a *Agent) bool { return a.ID == id })
}

// Command returns the command with this name, or nil.
func (p *Profile) Command(name string) *Command {
	return find(p.Commands, func(c *Command) bool { return c.Name == name })
}

// Skill returns the skill with this id, or nil.
func (p *Profile) Skill(id string) *Skill {
	return find(p.Skills, func(s *Skill) bool { return s.ID == id })
}

func find[T any](items []T, is func(*T) bool) *T {
	for i := range items {
		if is(&items[i]) {
			return &items[i]
		}
	}
	return nil
}

// lastOfEach sorts items by key, and keeps the last one with each.
func lastOfEach[T any](items []T, key func(T) string) []T {
	slices.Reverse(items)
	slices.SortStableFunc(items, func(a, b T) int { return strings.Compare(key(a), key(b)) })
	return slices.CompactFunc(items, func(a, b T) bool { return key(a) == key(b) })
}

// Shared reports whether a member can change the workspace's files now. It may read links.
func (p *Profile) Shared() bool {
	return p.sandboxes.Member() != "" || p.sandboxes.Shared(p.Location.Root)
}

// Scope returns the user and the directory whose profile this is.
func (p *Profile) Scope() identity.Scope {
	return identity.Scope{User: p.User, Directory: p.Location.Directory}
}
