package plugins

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/tool/permission"
	"github.com/troupe/troupe/plugin"
)

// maxEntries bounds each of a directory's commands, tools and agents.
const maxEntries = 1024

// Catalog is what a directory offers after its plugins' transforms. It is shared.
type Catalog struct {
	// Profile has the plugins' agents, and lists their commands.
	Profile  *profile.Profile
	Tools    []tool.Tool
	Settings plugin.Settings

	location *Location
	commands map[string]plugin.Command
}

// Executes reports whether a command is a plugin's.
func (c Catalog) Executes(name string) bool { return c.commands[name].Execute != nil }

// Execute runs a command for which [Catalog.Executes] is true.
func (c Catalog) Execute(ctx context.Context, name string, in plugin.Input) error {
	return c.location.call(func() error { return c.commands[name].Execute(ctx, in) })
}

// invalidate has the transforms run again, once no plugin is being loaded. The
// caller holds the lock.
func (l *Location) invalidate() {
	if l.stale = true; !l.loading {
		l.built()
	}
}

// built reports whether the catalog is up to date, and sees to it that it will
// be. The caller holds the lock.
func (l *Location) built() bool {
	if l.stale && !l.building && l.life.Err() == nil {
		l.building = true
		l.manager.work.Go(l.build)
	}
	return !l.stale && !l.building
}

func (l *Location) build() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.stale && l.life.Err() == nil {
		base := l.base
		l.stale, l.rounds = false, l.rounds+1
		l.mu.Unlock()
		// A transform that fails has made the location stale again.
		if c, ok := l.transform(base); ok {
			l.catalog.Store(c)
			l.mu.Lock()
			news := l.news
			l.news = false
			l.mu.Unlock()
			l.announce(Updated{Plugins: news})
		}
		l.mu.Lock()
	}
	l.building, l.rounds = false, 0
	l.broadcast()
}

func (l *Location) transform(base *profile.Profile) (*Catalog, bool) {
	own := l.manager.options.Tools
	c := &Catalog{Profile: new(*base), location: l}
	commands, tools, agents := &plugin.Commands{ByName: map[string]plugin.Command{}}, describeTools(own), describeAgents(base)
	if !l.apply(commands, func() error { return checkCommands(commands) }) ||
		!l.apply(tools, func() error { return checkTools(tools, own) }) ||
		!l.apply(agents, func() error { return checkAgents(agents) }) ||
		!l.apply(&c.Settings, func() error { return nil }) {
		return nil, false
	}
	c.commands, c.Tools = commands.ByName, l.adoptTools(tools, own)
	c.Profile.Commands = listCommands(commands, base.Commands)
	c.Profile.Agents, c.Profile.DefaultAgent = adoptAgents(agents, base), agents.Default
	return c, true
}

// apply runs e's transforms. It disables the plugin of the first that fails, or
// that leaves e unfit, and then reports false.
func (l *Location) apply(e plugin.Event, check func() error) bool {
	l.mu.Lock()
	hooks := l.hooks(e.HookName())
	l.mu.Unlock()
	for _, h := range hooks {
		restricted := restrictions(e)
		err := h.run(l.life, e)
		if err == nil {
			err = check()
		}
		switch {
		case l.life.Err() != nil:
			return false
		case errors.Is(err, plugin.ErrCrashed):
			h.owner.Fail(err)
			return false
		case err != nil:
			h.owner.disable(fmt.Sprintf("Plugin disabled after %s failed. Check server logs for details.", h.Name), err)
			return false
		case restricted():
			l.mu.Lock()
			h.owner.noteGuard(permissionHook)
			l.mu.Unlock()
		}
	}
	return true
}

// checkEntries also gives a transform that has dropped the map an empty one.
func checkEntries[T any](what string, entries *map[string]T, check func(name string, entry T) error) error {
	if *entries == nil {
		*entries = map[string]T{}
	}
	if len(*entries) > maxEntries {
		return fmt.Errorf("there are more than %d %ss", maxEntries, what)
	}
	for name, entry := range *entries {
		if err := check(name, entry); err != nil {
			return fmt.Errorf("the %s %.100q: %w", what, name, err)
		}
	}
	return nil
}

// inOrder returns the names of entries: those that are in known, and then the
// others, sorted.
func inOrder[T any](entries map[string]T, known []string) []string {
	rank := func(name string) uint { return uint(slices.Index(known, name)) } // -1 comes last.
	return slices.SortedFunc(maps.Keys(entries), func(a, b string) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(a, b))
	})
}

func checkCommands(e *plugin.Commands) error {
	return checkEntries("command", &e.ByName, func(name string, c plugin.Command) error {
		if !validID.MatchString(name) || c.Execute == nil {
			return errors.New("it needs a name without spaces, and something to execute")
		}
		return nil
	})
}

func listCommands(e *plugin.Commands, configured []profile.Command) []profile.Command {
	list := slices.DeleteFunc(slices.Clone(configured), func(c profile.Command) bool { return e.ByName[c.Name].Execute != nil })
	for name, c := range e.ByName {
		list = append(list, profile.Command{Name: name, Description: c.Description})
	}
	slices.SortFunc(list, func(a, b profile.Command) int { return strings.Compare(a.Name, b.Name) })
	return list
}

// ModelOf returns a model as plugins see it.
func ModelOf(ref session.ModelRef) plugin.Model {
	return plugin.Model{ID: ref.ID, ProviderID: ref.Provider, Variant: ref.Variant}
}

func describeAgents(base *profile.Profile) *plugin.Agents {
	e := &plugin.Agents{Default: base.DefaultAgent, ByID: map[string]plugin.Agent{}}
	for _, a := range base.Agents {
		e.ByID[a.ID] = plugin.Agent{
			Name: a.Name, Description: a.Description, Mode: a.Mode, Hidden: a.Hidden, Color: a.Color,
			System: a.System, Model: ModelOf(a.Model), Steps: a.Steps, Permissions: slices.Clone(a.Rules),
		}
	}
	return e
}

// checkAgents also replaces a default that a person could no longer pick.
func checkAgents(e *plugin.Agents) error {
	err := checkEntries("agent", &e.ByID, func(id string, a plugin.Agent) error {
		if id == "" || !slices.Contains([]string{"", "primary", "subagent", "all"}, a.Mode) || a.Steps < 0 {
			return errors.New("it has no id, an unknown mode or negative steps")
		}
		return permission.Validate(a.Permissions)
	})
	for _, id := range []string{"title", "compaction"} {
		if _, kept := e.ByID[id]; !kept {
			err = fmt.Errorf("the agent %q cannot be removed", id)
		}
	}
	for _, id := range inOrder(e.ByID, []string{e.Default, "build"}) {
		if a := e.ByID[id]; !a.Hidden && a.Mode != "subagent" {
			e.Default = id
			return err
		}
	}
	return errors.New("no visible primary agent is left")
}

func adoptAgents(e *plugin.Agents, base *profile.Profile) []profile.Agent {
	known := []string{e.Default}
	for _, a := range base.Agents {
		known = append(known, a.ID)
	}
	var agents []profile.Agent
	for _, id := range inOrder(e.ByID, known) {
		a := e.ByID[id]
		adopted := profile.Agent{
			ID: id, Name: cmp.Or(a.Name, id), Description: a.Description, Mode: cmp.Or(a.Mode, "all"), Hidden: a.Hidden,
			Color: a.Color, System: a.System, Steps: a.Steps, Rules: slices.Clone(a.Permissions),
			Model: session.ModelRef{Provider: a.Model.ProviderID, ID: a.Model.ID, Variant: a.Model.Variant},
		}
		if before := base.Agent(id); before != nil {
			adopted.Headers, adopted.Body = before.Headers, before.Body
		} else {
			adopted.Rules = slices.Concat(base.Rules, a.Permissions)
		}
		agents = append(agents, adopted)
	}
	return agents
}
