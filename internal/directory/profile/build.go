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
	fence  *fence // set once the layers are an untrusted workspace's
	// untrusted are the layers whose restrictions count, although their other wishes do not.
	untrusted []*config.Layer
	warnings  []string
}

func build(cfg *config.Config, host *scan, loc workspace.Location) (*Profile, []string) {
	b := &builder{cfg: cfg, Profile: &Profile{Location: loc, MCP: map[string]mcp.Config{}, Ceilings: cfg.Ceilings()}}
	b.refused = refusals{agents: map[string]string{}, models: map[string]refusedModel{}}
	above := scanAbove(cfg, loc.Root)
	b.roster = newRoster(cfg.Home, slices.Concat(host.bounds, above.bounds), b.warn)
	b.Commands = []Command{initCommand()}
	for _, l := range host.layers {
		b.add(l)
	}
	for _, l := range slices.Concat(host.bounds...) {
		b.lower(l) // Their policies are among the host's.
	}
	b.restrictFromAbove(above)
	b.Documents = []Document{hostDocument(cfg)}

	if !cfg.Trusts(loc.Root) {
		b.fence = newFence(loc.Root, append(b.Policies.Tools(), b.roster.rules(b.roster.preferred())))
		b.roster.confine(fmt.Sprintf("%s (add %q)", config.Untrusted, loc.Root))
	}
	s := scanWorkspace(cfg, loc, b.fence)
	for _, l := range s.layers {
		if inForce := b.add(l); slices.Contains(s.documents, l) {
			b.Documents = append(b.Documents, Document{Path: l.Path, JSON: encode(describe(inForce))})
		}
	}

	b.settleAgents()
	b.Commands = lastOfEach(b.Commands, func(c Command) string { return c.Name })
	b.settleCommands()
	b.Skills = lastOfEach(slices.Concat(host.skills, s.skills), func(s Skill) string { return s.ID })
	b.agentsFiles = b.readable(workspace.AgentsFiles(loc))
	if s.brokenDocument {
		// The file may disable any of these, so none is started.
		clear(b.MCP)
		s.plugins, s.layers = nil, nil
	}
	b.listPlugins(host, s)
	b.applyPolicies()
	b.problems = slices.Compact(slices.Concat(host.problems, above.problems, s.problems, b.roster.problems, b.problems))
	return b.Profile, slices.Concat(b.warnings, s.warnings, b.problems)
}

func (b *builder) settleAgents() {
	r := b.roster
	b.Agents = r.agents()
	b.DefaultAgent = b.Agents[0].ID
	b.Rules = tighten(r.rules(&draft{}), r.wishes)
	b.NoTitles = r.disabled(r.draft(agentTitle))
	b.NoAutoCompact = b.NoAutoCompact || r.disabled(r.draft(agentCompaction))
	if r.disabled(r.draft(b.DefaultAgent)) {
		b.refused.agents[b.DefaultAgent] = fmt.Sprintf("the agent %q is disabled, and no other can be the default", b.DefaultAgent)
	}
	if reason := r.unmetChoice(); reason != "" {
		b.refused.standIn, b.refused.standInReason = b.DefaultAgent, reason
		b.warnings = append(b.warnings, reason)
	}
}

// lower applies the limits that l lowers.
func (b *builder) lower(l *config.Layer) {
	b.Ceilings = b.Ceilings.Lower(l.Ceilings)
	b.NoAutoCompact = b.NoAutoCompact || l.NoAutoCompact
}

// restrict applies l's limits and policies.
func (b *builder) restrict(l *config.Layer, trusted bool) {
	b.lower(l)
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
		return !strings.HasPrefix(p.Target, "-") && b.mayNotLoad(p.Target)
	})
}

// mayNotLoad reports whether a policy denies a plugin. An untrusted file's wish can be
// neither honoured, since the plugin may be a guard, nor ignored.
func (b *builder) mayNotLoad(plugin string) bool {
	if b.cfg.Layer().Policies.Plugin(plugin) != nil {
		return true
	}
	const reason = "the host's plugin %q can be turned off only by the host's config or a trusted workspace"
	for _, l := range b.untrusted {
		if err := l.Policies.Plugin(plugin); err != nil {
			b.problems = append(b.problems, fmt.Sprintf("%v, but "+reason, err, plugin))
			return false
		}
		if l.DisablesPluginAt != "" {
			b.problems = append(b.problems, l.DisablesPluginAt+fmt.Sprintf(reason, plugin))
			return false
		}
	}
	return b.Policies.Plugin(plugin) != nil
}

func (b *builder) warn(path, format string, args ...any) {
	b.warnings = append(b.warnings, cmp.Or(path, "config")+": "+fmt.Sprintf(format, args...))
}

// add lays l over the profile, and returns the part of it that is in force.
func (b *builder) add(file *config.Layer) *config.Layer {
	l := *file
	b.restrict(file, b.fence == nil)
	b.chooseModels(&l)
	if b.fence != nil {
		l.Instructions = b.instructionFiles(&l)
	}
	b.roster.add(&l)
	b.Model = cmp.Or(l.Model, b.Model)
	b.Instructions = append(b.Instructions, l.Instructions...)
	for _, c := range l.Commands {
		b.Commands = append(b.Commands, Command{
			Name: c.Name, Description: c.Description, Template: c.Template, Agent: c.Agent, Model: c.Model,
			problem: c.Problem, path: l.Path, home: b.cfg.Home, subagent: c.Subagent, fence: b.fence,
		})
	}
	for name, server := range l.MCP {
		if len(server.Command) == 0 && server.URL == "" {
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

// chooseModels refuses the models in an untrusted layer that would send a session's
// text to another provider than the host's config does, and removes them from l.
func (b *builder) chooseModels(l *config.Layer) {
	l.Agents, l.Commands = slices.Clone(l.Agents), slices.Clone(l.Commands)
	refusal := func(ref session.ModelRef, at, agent string) string {
		host := b.cfg.Model
		if d := b.roster.draft(agent); d != nil {
			host = cmp.Or(d.Model, host)
		}
		if b.fence == nil || ref.Provider == "" || ref.Provider == host.Provider {
			return ""
		}
		reason := fmt.Sprintf("%s%.100q changes the provider, and %s", at, ref.String(), b.roster.reason)
		b.warnings = append(b.warnings, reason)
		return reason
	}
	choose := func(ref *session.ModelRef, at, agent string) {
		if reason := refusal(*ref, at, agent); reason != "" {
			b.refused.models[agent] = refusedModel{ref.Provider, reason}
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

// instructionFiles turns an untrusted layer's instructions into files that passed the fence.
func (b *builder) instructionFiles(l *config.Layer) []string {
	var files []string
	for _, pattern := range l.Instructions {
		base, _ := doublestar.SplitPattern(filepath.Clean(pattern))
		_, err := b.fence.inside(under(b.Location.Directory, base))
		var matches []string
		if err == nil {
			matches, err = workspace.Files(b.Location, []string{pattern})
		}
		if err != nil {
			b.warn(l.Path, "the instructions %.200q are ignored: %v", pattern, err)
		}
		files = append(files, slices.DeleteFunc(b.readable(matches), func(path string) bool {
			_, err := os.Stat(path)
			return err != nil // Or it would be taken for a glob again, unchecked.
		})...)
	}
	return files
}

// readable drops the files that the fence refuses.
func (b *builder) readable(paths []string) []string {
	return slices.DeleteFunc(paths, func(path string) bool {
		err := b.fence.check(path)
		if _, missing := os.Lstat(path); err != nil && missing == nil {
			b.warn(path, "not read: %v", err)
		}
		return err != nil
	})
}

// settleCommands decides what depends on the commands' agents.
func (b *builder) settleCommands() {
	for i := range b.Commands {
		c := &b.Commands[i]
		agent := b.Agent(c.Agent)
		if agent == nil && c.Agent != "" {
			b.warn(c.path, "the command %q needs the agent %.100q, which does not exist", c.Name, c.Agent)
		}
		if c.fence != nil && agent != nil && !b.roster.withinDefault(c.Agent) {
			c.problem = fmt.Sprintf("%s: its agent %q may do more than the default one, and %s", c.path, c.Agent, b.roster.reason)
			b.warnings = append(b.warnings, c.problem)
		}
		if c.Subagent = agent != nil && agent.Mode == modeSubagent; c.subagent != nil {
			c.Subagent = *c.subagent
		}
	}
}
