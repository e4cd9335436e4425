package profile

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/tool/mcp"
	"github.com/troupe/troupe/internal/workspace"
)

// A builder lays files over each other, to make a profile.
type builder struct {
	*Profile
	cfg    *config.Config
	roster *roster
	// untrusted are the layers that may only restrict.
	untrusted []*config.Layer
	warnings  []string
}

// build returns the profile of loc and its warnings. host holds the files outside workspaces.
func build(cfg *config.Config, sandboxes Sandboxes, host *scan, user string, loc workspace.Location) (*Profile, []string) {
	b := &builder{cfg: cfg}
	b.Profile = &Profile{
		User:      user,
		Location:  loc,
		MCP:       map[string]mcp.Config{},
		Ceilings:  cfg.Ceilings(),
		sandboxes: sandboxes,
		refused:   refusals{agents: map[string]string{}, models: map[string]refusedModel{}},
	}
	above := scanAbove(cfg, sandboxes, loc.Root)
	home := cmp.Or(sandboxes.PrivateHomes(), cfg.Home) // What ~ means to file tools.
	b.roster = newRoster(home, slices.Concat(host.restrictionSets, above.restrictionSets), b.warn)
	b.Commands = []Command{initCommand()}
	for _, l := range host.layers {
		b.add(l)
	}
	for _, l := range slices.Concat(host.restrictionSets...) {
		b.lowerLimits(l) // Only the limits: the host's layer already includes their policies.
	}
	b.restrictFromAbove(above)
	b.Documents = []Document{hostDocument(cfg)}

	if !sandboxes.Trusts(loc.Root) {
		b.guard = newReadGuard(loc.Root, append(b.Policies.Tools(), b.roster.rules(b.roster.defaultAgent())))
		b.guard.reason = whyUntrusted(sandboxes, loc.Root)
		b.roster.confine(b.guard.reason)
	}
	b.Formatters.Trusted = b.guard == nil
	s := &scan{}
	if loc.Directory != Nowhere || sandboxes.Member() == "" {
		s = scanWorkspace(b.confined(cfg), loc, b.guard)
	}
	for _, l := range s.layers {
		b.confineServers(l)
		inForce := b.add(l)
		if slices.Contains(s.documents, l) {
			b.Documents = append(b.Documents, Document{Path: l.Path, JSON: encode(describe(inForce))})
		}
	}

	b.finishAgents()
	b.Commands = lastOfEach(b.Commands, func(c Command) string { return c.Name })
	b.finishCommands()
	b.Skills = lastOfEach(slices.Concat(host.skills, s.skills), func(s Skill) string { return s.ID })
	b.agentsFiles = b.readable(workspace.AgentsFiles(loc))
	if s.brokenDocument {
		// The unreadable file may disable any MCP server or plugin, so none is started.
		clear(b.MCP)
		s.plugins = nil
		s.layers = nil
	}
	b.listPlugins(host, s)
	b.applyPolicies()
	problems := slices.Concat(host.problems, above.problems, s.problems, b.roster.problems, b.problems)
	b.problems = slices.Compact(problems)
	return b.Profile, slices.Concat(b.warnings, s.warnings, b.problems)
}

// whyUntrusted ends a message about something that needs trust.
func whyUntrusted(sandboxes Sandboxes, root string) string {
	if sandboxes.Member() != "" || sandboxes.Shared(root) {
		return "a workspace that a member can change is never trusted"
	}
	return fmt.Sprintf("%s (add %q)", config.Untrusted, root)
}

// finishAgents copies the finished agents into the profile, and records which must not run.
func (b *builder) finishAgents() {
	r := b.roster
	b.Agents = r.agents()
	b.DefaultAgent = b.Agents[0].ID
	b.Rules = tighten(r.rules(&draft{}), r.untrustedRules)
	b.NoTitles = r.disabled(r.draft(agentTitle))
	b.NoAutoCompact = b.NoAutoCompact || r.disabled(r.draft(agentCompaction))
	if r.disabled(r.draft(b.DefaultAgent)) {
		reason := fmt.Sprintf("the agent %q is disabled, and no other can be the default", b.DefaultAgent)
		b.refused.agents[b.DefaultAgent] = reason
	}
	if reason := r.defaultAgentProblem(); reason != "" {
		b.refused.substitute = b.DefaultAgent
		b.refused.substituteReason = reason
		b.warnings = append(b.warnings, reason)
	}
}

// lowerLimits applies the limits that l lowers.
func (b *builder) lowerLimits(l *config.Layer) {
	b.Ceilings = b.Ceilings.Lower(l.Ceilings)
	b.NoAutoCompact = b.NoAutoCompact || l.NoAutoCompact
}

// restrict applies l's limits and policies.
func (b *builder) restrict(l *config.Layer, trusted bool) {
	b.lowerLimits(l)
	b.Policies = append(b.Policies, l.Policies...)
	if !trusted {
		b.untrusted = append(b.untrusted, l)
	}
}

// applyPolicies removes the servers, skills and plugins that the policies deny.
func (b *builder) applyPolicies() {
	b.ToolPolicies = b.Policies.Tools()
	maps.DeleteFunc(b.MCP, func(name string, _ mcp.Config) bool { return b.Policies.MCP(name) != nil })
	b.Skills = slices.DeleteFunc(b.Skills, func(s Skill) bool { return b.Policies.Skill(s.ID) != nil })
	b.Plugins = slices.DeleteFunc(b.Plugins, func(p config.Plugin) bool {
		if strings.HasPrefix(p.Target, "-") {
			return false
		}
		denied, problem := b.pluginDenied(p.Target)
		if problem != "" {
			b.problems = append(b.problems, problem)
		}
		return denied
	})
}

// pluginDenied reports whether a policy denies a plugin. A denial in an untrusted file can be
// neither obeyed, since the plugin may enforce a restriction, nor ignored. So it is a problem.
func (b *builder) pluginDenied(plugin string) (denied bool, problem string) {
	if b.cfg.Layer().Policies.Plugin(plugin) != nil {
		return true, ""
	}
	const reason = "the host's plugin %q can be turned off only by the host's config or a trusted workspace"
	for _, l := range b.untrusted {
		if err := l.Policies.Plugin(plugin); err != nil {
			return false, fmt.Sprintf("%v, but "+reason, err, plugin)
		}
		if l.DisablesPluginAt != "" {
			return false, l.DisablesPluginAt + fmt.Sprintf(reason, plugin)
		}
	}
	return b.Policies.Plugin(plugin) != nil, ""
}

func (b *builder) warn(path, format string, args ...any) {
	b.warnings = append(b.warnings, cmp.Or(path, "config")+": "+fmt.Sprintf(format, args...))
}

// add applies a file to the profile, and returns the part of it that is in force.
func (b *builder) add(file *config.Layer) *config.Layer {
	l := *file
	b.restrict(file, b.guard == nil)
	b.refuseProviderChanges(&l)
	if b.guard != nil {
		l.Instructions = b.instructionFiles(&l)
	}
	b.roster.add(&l)
	b.Formatters.Add(l.Formatter)
	if l.Worktrees != "" {
		b.Worktrees, b.WorktreesUntrusted = l.Worktrees, b.guard != nil
	}
	b.Model = cmp.Or(l.Model, b.Model)
	b.Instructions = append(b.Instructions, l.Instructions...)
	for _, c := range l.Commands {
		b.Commands = append(b.Commands, Command{
			Name:        c.Name,
			Description: c.Description,
			Template:    c.Template,
			Agent:       c.Agent,
			Model:       c.Model,
			problem:     c.Problem,
			path:        l.Path,
			home:        b.cfg.Home,
			subagent:    c.Subagent,
			guard:       b.guard,
		})
	}
	for name, server := range l.MCP {
		if len(server.Command) == 0 && server.URL == "" {
			// The entry only turns an earlier file's server on or off.
			earlier, ok := b.MCP[name]
			if !ok {
				continue
			}
			earlier.Disabled = server.Disabled
			server = earlier
		}
		b.MCP[name] = server
	}
	return &l
}

// refuseProviderChanges refuses the models in an untrusted layer that would send a session's
// text to another provider than the host's config does, and removes them from l.
func (b *builder) refuseProviderChanges(l *config.Layer) {
	l.Agents = slices.Clone(l.Agents)
	l.Commands = slices.Clone(l.Commands)
	// refusal returns why ref is refused, and warns of it, or returns "".
	refusal := func(ref session.ModelRef, at, agent string) string {
		host := b.cfg.Model()
		if d := b.roster.draft(agent); d != nil {
			host = cmp.Or(d.Model, host)
		}
		if b.guard == nil || ref.Provider == "" || ref.Provider == host.Provider {
			return ""
		}
		reason := fmt.Sprintf("%s%.100q changes the provider, and %s", at, ref.String(), b.roster.reason)
		b.warnings = append(b.warnings, reason)
		return reason
	}
	choose := func(ref *session.ModelRef, at, agent string) {
		if reason := refusal(*ref, at, agent); reason != "" {
			b.refused.models[agent] = refusedModel{provider: ref.Provider, reason: reason}
			*ref = session.ModelRef{}
		} else if ref.Provider != "" {
			delete(b.refused.models, agent)
		}
	}
	choose(&l.Model, l.ModelAt, "")
	for i := range l.Agents {
		a := &l.Agents[i]
		choose(&a.Model, a.ModelAt, a.ID)
	}
	for i := range l.Commands {
		c := &l.Commands[i]
		c.Problem = cmp.Or(c.Problem, refusal(c.Model, c.ModelAt, c.Agent))
	}
}

// instructionFiles expands an untrusted layer's instructions into the files that it may read.
func (b *builder) instructionFiles(l *config.Layer) []string {
	var files []string
	for _, pattern := range l.Instructions {
		base, _ := doublestar.SplitPattern(filepath.Clean(pattern))
		_, err := b.guard.relativePath(absoluteIn(b.Location.Directory, base))
		var matches []string
		if err == nil {
			matches, err = workspace.Files(b.Location, []string{pattern})
		}
		if err != nil {
			b.warn(l.Path, "the instructions %.200q are ignored: %v", pattern, err)
		}
		for _, path := range b.readable(matches) {
			// A path that does not exist would later be expanded as a glob again, unchecked.
			if _, err := os.Stat(path); err == nil {
				files = append(files, path)
			}
		}
	}
	return files
}

// readable drops the files that the read guard refuses.
func (b *builder) readable(paths []string) []string {
	return slices.DeleteFunc(paths, func(path string) bool {
		err := b.guard.check(path)
		if err == nil {
			return false
		}
		if _, statErr := os.Lstat(path); statErr == nil {
			b.warn(path, "not read: %v", err)
		}
		return true
	})
}

// finishCommands checks each command's agent, and decides whether it runs as a subagent.
func (b *builder) finishCommands() {
	for i := range b.Commands {
		c := &b.Commands[i]
		agent := b.Agent(c.Agent)
		if agent == nil && c.Agent != "" {
			b.warn(c.path, "the command %q needs the agent %.100q, which does not exist", c.Name, c.Agent)
		}
		if c.guard != nil && agent != nil && !b.roster.withinDefault(c.Agent) {
			c.problem = fmt.Sprintf("%s: its agent %q may do more than the default one, and %s",
				c.path, c.Agent, b.roster.reason)
			b.warnings = append(b.warnings, c.problem)
		}
		c.Subagent = agent != nil && agent.Mode == modeSubagent
		if c.subagent != nil {
			c.Subagent = *c.subagent
		}
	}
}
