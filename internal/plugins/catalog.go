package plugins

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/plugin"
)

// maxEntries bounds each of a directory's commands, tools and agents.
const maxEntries = 1024

// Catalog is what a directory offers after its plugins' transforms. It is shared, so callers
// must not modify it.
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

// invalidate marks the catalog as out of date. It is rebuilt at once, or when the plugins
// that are being loaded have loaded. The caller holds the lock.
func (l *Location) invalidate() {
	l.stale = true
	if !l.loading {
		l.startBuild()
	}
}

// startBuild starts to rebuild the catalog if it is out of date and no build is running.
// The caller holds the lock.
func (l *Location) startBuild() {
	if !l.stale || l.building || l.ctx.Err() != nil {
		return
	}
	l.building = true
	l.manager.work.Go(l.build)
}

// catalogIsCurrent reports whether the catalog reflects every transform. The caller holds the lock.
func (l *Location) catalogIsCurrent() bool { return !l.stale && !l.building }

// awaitCatalog rebuilds the catalog if it is out of date, and waits for that. It does not
// wait for plugins to load, so a plugin's setup may call it.
func (l *Location) awaitCatalog(ctx context.Context) error {
	return l.await(ctx, func() bool {
		l.startBuild()
		return l.catalogIsCurrent()
	})
}

// build runs the transforms until the catalog is up to date.
func (l *Location) build() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.stale && l.ctx.Err() == nil {
		base := l.base
		l.stale = false
		l.rounds++
		l.mu.Unlock()
		// A transform that fails has made the location stale again.
		if c, ok := l.transform(base); ok {
			l.catalog.Store(c)
			l.mu.Lock()
			listChanged := l.listChanged
			l.listChanged = false
			l.mu.Unlock()
			l.announce(Updated{Plugins: listChanged})
		}
		l.mu.Lock()
	}
	l.building = false
	l.rounds = 0
	l.broadcast()
}

// transform builds a catalog from base. It returns false if a transform has failed.
func (l *Location) transform(base *profile.Profile) (*Catalog, bool) {
	own := l.manager.options.Tools
	c := &Catalog{Profile: new(*base), location: l}
	commands := &plugin.Commands{ByName: map[string]plugin.Command{}}
	tools := describeTools(own)
	agents := describeAgents(base)
	steps := []struct {
		event plugin.Event
		check func() error
	}{
		{commands, func() error { return checkCommands(commands) }},
		{tools, func() error { return checkTools(tools, own) }},
		{agents, func() error { return checkAgents(agents) }},
		{&c.Settings, func() error { return nil }},
	}
	for _, step := range steps {
		if ok := l.apply(step.event, step.check); !ok {
			return nil, false
		}
	}
	c.commands = commands.ByName
	c.Tools = l.adoptTools(tools, own)
	c.Profile.Commands = listCommands(commands, base.Commands)
	c.Profile.Agents = adoptAgents(agents, base)
	c.Profile.DefaultAgent = agents.Default
	return c, true
}

// apply runs e's transforms, and check after each. If a transform or the check fails,
// apply disables that transform's plugin and returns false.
func (l *Location) apply(e plugin.Event, check func() error) bool {
	l.mu.Lock()
	hooks := l.hooks(e.HookName())
	l.mu.Unlock()
	for _, h := range hooks {
		restricted := watchRestrictions(e)
		err := h.run(l.ctx, e)
		if err == nil {
			err = check()
		}
		switch {
		case l.ctx.Err() != nil:
			return false
		case errors.Is(err, plugin.ErrCrashed):
			h.owner.Fail(err)
			return false
		case err != nil:
			message := fmt.Sprintf("Plugin disabled after %s failed. Check server logs for details.", h.Name)
			h.owner.disable(message, err)
			return false
		case restricted():
			l.mu.Lock()
			h.owner.noteGuard(permissionHook)
			l.mu.Unlock()
		}
	}
	return true
}

// checkEntries checks the number of entries, and each entry. If a transform has set the map
// to nil, checkEntries replaces it with an empty one for the next transform.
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
	rank := func(name string) int {
		if i := slices.Index(known, name); i >= 0 {
			return i
		}
		return len(known)
	}
	return slices.SortedFunc(maps.Keys(entries), func(a, b string) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(a, b))
	})
}

func checkCommands(e *plugin.Commands) error {
	return checkEntries("command", &e.ByName, func(name string, c plugin.Command) error {
		if !validID(name) || c.Execute == nil {
			return errors.New("it needs a name without spaces, and something to execute")
		}
		return nil
	})
}

func listCommands(e *plugin.Commands, configured []profile.Command) []profile.Command {
	replaced := func(c profile.Command) bool { return e.ByName[c.Name].Execute != nil }
	list := slices.DeleteFunc(slices.Clone(configured), replaced)
	for name, c := range e.ByName {
		list = append(list, profile.Command{Name: name, Description: c.Description})
	}
	slices.SortFunc(list, func(a, b profile.Command) int { return strings.Compare(a.Name, b.Name) })
	return list
}
