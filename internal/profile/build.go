package profile

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/mcp"
	"github.com/troupe/troupe/internal/workspace"
)

// A builder lays files over each other, to make a profile.
type builder struct {
	*Profile
	cfg      *config.Config
	roster   *roster
	fence    *fence // set once the layers are an untrusted workspace's
	warnings []string
}

func build(cfg *config.Config, host *scan, loc workspace.Location) (*Profile, []string) {
	b := &builder{cfg: cfg, Profile: &Profile{Location: loc, MCP: map[string]mcp.Config{}}}
	b.roster = newRoster(cfg.Home, b.warn)
	b.Commands = []Command{initCommand()}
	for _, l := range host.layers {
		b.add(l)
	}
	b.Documents = []Document{hostDocument(cfg)}

	if !cfg.Trusts(loc.Root) {
		b.fence = newFence(loc.Root, b.roster.rules(b.roster.preferred()))
	}
	s := scanWorkspace(cfg, loc, b.fence)
	if b.fence != nil {
		b.roster.confine(fmt.Sprintf("%s (add %q)", config.Untrusted, loc.Root))
	} else if s.broken {
		// What the others allow may be what the skipped file denied.
		b.roster.confine("one of the workspace's config files is broken")
	}
	for _, l := range s.layers {
		if inForce := b.add(l); slices.Contains(s.documents, l) {
			b.Documents = append(b.Documents, Document{Path: l.Path, JSON: encode(describe(inForce))})
		}
	}

	b.Agents = b.roster.agents()
	b.DefaultAgent = b.Agents[0].ID
	b.Rules = tighten(b.roster.rules(&draft{}), b.roster.wishes)
	b.listPlugins(host, s)
	b.Commands = lastOfEach(b.Commands, func(c Command) string { return c.Name })
	b.settleCommands()
	b.Skills = lastOfEach(slices.Concat(host.skills, s.skills), func(s Skill) string { return s.ID })
	b.agentsFiles = b.readable(workspace.AgentsFiles(loc))
	return b.Profile, append(b.warnings, s.warnings...)
}

func (b *builder) warn(path, format string, args ...any) {
	b.warnings = append(b.warnings, cmp.Or(path, "config")+": "+fmt.Sprintf(format, args...))
}

// add lays l over the profile, and returns the part of it that is in force.
func (b *builder) add(file *config.Layer) *config.Layer {
	l := *file
	if b.fence != nil {
		b.keepProvider(&l)
		l.Instructions = b.instructionFiles(&l)
	}
	b.roster.add(&l)
	b.Model = cmp.Or(l.Model, b.Model)
	b.Instructions = append(b.Instructions, l.Instructions...)
	for _, c := range l.Commands {
		b.Commands = append(b.Commands, Command{
			Name: c.Name, Description: c.Description, Template: c.Template, Agent: c.Agent, Model: c.Model,
			path: l.Path, home: b.cfg.Home, subagent: c.Subagent, fence: b.fence,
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

// keepProvider drops the models in l that would send a session's text to
// another provider than the host's default one.
func (b *builder) keepProvider(l *config.Layer) {
	l.Agents, l.Commands = slices.Clone(l.Agents), slices.Clone(l.Commands)
	keep := func(ref *session.ModelRef) {
		if ref.Provider != "" && ref.Provider != b.cfg.Model.Provider {
			b.warn(l.Path, "the model %.100q is ignored: it changes the provider, and %s", ref.String(), config.Untrusted)
			*ref = session.ModelRef{}
		}
	}
	keep(&l.Model)
	for i := range l.Agents {
		keep(&l.Agents[i].Model)
	}
	for i := range l.Commands {
		keep(&l.Commands[i].Model)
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
	b.Commands = slices.DeleteFunc(b.Commands, func(c Command) bool {
		loosens := c.fence != nil && b.Agent(c.Agent) != nil && !b.roster.withinDefault(c.Agent)
		if loosens {
			b.warn(c.path, "the command %q is skipped: its agent may do more than the default one, and %s", c.Name, config.Untrusted)
		}
		return loosens
	})
	for i := range b.Commands {
		c := &b.Commands[i]
		agent := b.Agent(c.Agent)
		if agent == nil && c.Agent != "" {
			b.warn(c.path, "the command %q needs the agent %.100q, which does not exist", c.Name, c.Agent)
		}
		if c.Subagent = agent != nil && agent.Mode == modeSubagent; c.subagent != nil {
			c.Subagent = *c.subagent
		}
	}
}
