package plugins

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap/exp/zapslog"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/plugins/js"
	"github.com/troupe/troupe/internal/plugins/lore"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/plugin"
)

// maxPlugins bounds the plugins of one directory. Those beyond it fail.
const maxPlugins = 128

// finder turns a directory's config into candidates. It runs a script's code
// once for each revision, unless its process crashes meanwhile.
type finder struct {
	location *Location
	// loaded holds the scripts of the previous search.
	loaded map[Source]candidate
}

// entry is a plugin in a list that is still being edited.
type entry struct {
	candidate
	disabled bool
}

// find returns the enabled plugins in order, and the files that they depend on.
func (f *finder) find(ctx context.Context, configured []config.Plugin) (wanted []*candidate, files []string) {
	var list []*entry
	for _, p := range f.location.manager.options.Plugins {
		list = append(list, &entry{candidate: candidate{Plugin: p, source: Source{"sdk", p.ID}}})
	}
	loaded := map[Source]candidate{}
	for _, c := range configured {
		selector, disable := strings.CutPrefix(c.Target, "-")
		source := sourceOf(c.Target)
		matched := disable || strings.HasSuffix(selector, "*")
		for _, e := range list {
			if selects(selector, e.ID) || e.source == sourceOf(selector) {
				matched = true
				e.disabled = disable
				e.configure(c.Options)
			}
		}
		if matched {
			continue
		}
		e := &entry{candidate: candidate{source: source}}
		switch {
		case len(list) >= maxPlugins:
			e.err = fmt.Errorf("a directory may have at most %d plugins", maxPlugins)
			e.revision = "too many"
		case source.Type == "builtin":
			e.Plugin = f.location.manager.lore
		default:
			var watch []string
			e.candidate, watch = f.script(ctx, source, c.Dir)
			loaded[source] = e.candidate
			files = append(files, watch...)
		}
		e.configure(c.Options)
		list = append(list, e)
	}
	f.loaded = loaded
	for _, e := range list {
		if !e.disabled {
			wanted = append(wanted, e.finish(wanted))
		}
	}
	return wanted, files
}

func (e *entry) configure(options json.RawMessage) {
	if options != nil {
		e.options = options
	}
}

// finish settles the candidate's revision, given the plugins before it.
func (e *entry) finish(earlier []*candidate) *candidate {
	c := &e.candidate
	sameID := func(other *candidate) bool { return other.ID == c.ID }
	c.taken = c.ID != "" && slices.ContainsFunc(earlier, sameID)
	if c.taken {
		c.err = fmt.Errorf("another plugin has the id %q", c.ID)
	}
	c.revision = fmt.Sprint(c.revision, " ", c.taken, " ", c.err != nil, " ", string(c.options))
	return c
}

// selects reports whether a selector is id itself, "*", or a "prefix.*" that covers it.
func selects(selector, id string) bool {
	if selector == id || selector == "*" {
		return true
	}
	prefix, wild := strings.CutSuffix(selector, ".*")
	return wild && strings.HasPrefix(id, prefix+".")
}

func sourceOf(target string) Source {
	if filepath.IsAbs(target) {
		return Source{"local", target}
	}
	if withoutVersion(target) == lore.ID {
		return Source{"builtin", lore.ID}
	}
	return Source{"package", target}
}

// withoutVersion turns "@scope/name@1.2" into "@scope/name".
func withoutVersion(target string) string {
	if i := strings.LastIndex(target, "@"); i > 0 && !filepath.IsAbs(target) {
		return target[:i]
	}
	return target
}

// script is a compiled plugin, none of whose code has run.
type script struct {
	revision string
	files    []string
	load     func(context.Context) (plugin.Plugin, error)
	guards   []string
}

func compileScript(l *Location, target, dir string) script {
	s := js.Compile(withoutVersion(target), dir)
	load := func(ctx context.Context) (plugin.Plugin, error) {
		processes := l.manager.options.Processes
		return s.Load(ctx, js.Options{
			Processes: processes,
			Dir:       l.scriptDirectory(),
			Env:       processes.Secrets().Environ(),
			Log:       slog.New(zapslog.NewHandler(l.log.Core())),
		})
	}
	return script{revision: s.Revision, files: s.Watch, guards: s.Guards, load: load}
}

// scriptDirectory returns where scripts run, or "" for an empty folder. They are outside the sandbox,
// and a runtime, its version manager and what a script starts all obey files of their directory.
func (l *Location) scriptDirectory() string {
	l.mu.Lock()
	base := l.base
	l.mu.Unlock()
	if base.Shared() {
		return ""
	}
	return l.at.Directory
}

// script returns a script's current revision, and the files that it depends on.
func (f *finder) script(ctx context.Context, source Source, dir string) (candidate, []string) {
	l := f.location
	earlier := f.loaded[source]
	s, err := workspace.Read(ctx, l.at.Directory, func() (script, error) {
		return l.manager.compile(l, source.Target, dir), nil
	})
	if err != nil {
		return candidate{source: source, err: err}, nil // The location is being unloaded.
	}
	c := candidate{source: source, code: s.revision, revision: s.revision, namedGuards: s.guards}
	if earlier.code == c.code {
		if !earlier.crashedLoading() || !earlier.loads.due() {
			return earlier, s.files
		}
		c.loads = earlier.loads
		l.manager.restarts.Add(1)
	}
	if source.Type == "package" {
		c.resolvedFrom = dir
	}
	c.Plugin, c.err = s.load(ctx)
	if c.err == nil && !validID(c.ID) {
		c.err = fmt.Errorf("its id %.100q is not %s", c.ID, idForm)
	}
	if c.err != nil {
		c.ID = earlier.ID // Keep the last known id, so that selectors and the user still find it.
	}
	if c.crashedLoading() {
		c.loads.schedule(l.rescan.Raise)
	}
	return c, s.files
}
