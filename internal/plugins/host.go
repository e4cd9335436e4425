package plugins

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/plugin"
)

// The limits on what one setup of a plugin holds.
const (
	maxHooks    = 1024 // of one name
	maxPrograms = 64
)

// maxRounds bounds how often in a row a reload may invalidate the catalog while it is being
// built. All work in the directory waits for the build, so it must end.
const maxRounds = 256

var errUnloaded = errors.New("the plugin has been unloaded")

var (
	transformNames = namesOf(&plugin.Commands{}, &plugin.Tools{}, &plugin.Agents{}, &plugin.Settings{})
	hookNames      = namesOf(
		&plugin.SessionFork{}, &plugin.SessionPrompt{}, &plugin.SessionContext{}, &plugin.SessionCompaction{},
		&plugin.SessionTitle{}, &plugin.ModelRequest{}, &plugin.HTTPRequest{}, &plugin.HTTPResponse{},
		&plugin.SessionRetry{}, &plugin.ToolBefore{}, &plugin.ToolAfter{}, &plugin.PermissionEvaluate{},
		&plugin.ShellCreate{}, &plugin.ProviderClient{}, &plugin.ModelClient{},
	)
)

func namesOf(events ...plugin.Event) map[string]bool {
	names := map[string]bool{}
	for _, e := range events {
		names[e.HookName()] = true
	}
	return names
}

// The rest of this file is a generation as [plugin.Host], which documents it.

func (g *generation) Location() plugin.Location { return g.location.at }

func (g *generation) Options() json.RawMessage {
	return json.RawMessage(cmp.Or(string(g.options), "{}"))
}

func (g *generation) Register(h plugin.Hook) (dispose func()) {
	if !hookNames[h.Name] && !transformNames[h.Name] {
		g.Warn(fmt.Sprintf("Troupe has no hook %.100q, so it will never run.", h.Name))
		return func() {}
	}
	added := &hook{Hook: h, owner: g}
	dispose = func() {
		wasDisposed := added.disposed.Swap(true)
		if wasDisposed {
			return
		}
		g.editHooks(h.Name, func(hooks []*hook) []*hook {
			return slices.DeleteFunc(hooks, func(other *hook) bool { return other == added })
		})
	}
	count := g.editHooks(h.Name, func(hooks []*hook) []*hook { return append(hooks, added) })
	if count > maxHooks {
		dispose()
		g.Fail(fmt.Errorf("it has registered more than %d %s hooks", maxHooks, h.Name))
	}
	return dispose
}

// editHooks replaces the hooks of a name with a changed copy, and returns their number.
func (g *generation) editHooks(name string, change func([]*hook) []*hook) int {
	l := g.location
	l.mu.Lock()
	defer l.mu.Unlock()
	g.hooks[name] = change(slices.Clone(g.hooks[name]))
	if isGuardHook(name) && !g.closed.Load() {
		g.noteGuard(name)
	}
	if transformNames[name] && !g.closed.Load() {
		l.invalidate()
	}
	return len(g.hooks[name])
}

func (g *generation) Reload(ctx context.Context) {
	l := g.location
	l.mu.Lock()
	if !g.closed.Load() {
		l.stale = true
	}
	endless := l.rounds >= maxRounds
	l.mu.Unlock()
	if endless {
		g.Fail(fmt.Errorf("it asked for a reload when the transforms had run %d times without a rest", maxRounds))
	}
	_ = l.awaitCatalog(ctx) // The caller can see that its context has ended.
}

func (g *generation) Defer(cleanup func()) {
	g.location.mu.Lock()
	late := g.cleaned
	if !late {
		g.cleanups = append(g.cleanups, cleanup)
	}
	g.location.mu.Unlock()
	if late {
		g.runCleanup(cleanup)
	}
}

func (g *generation) host() Host { return g.location.manager.options.Host }

func (g *generation) Storage() plugin.Storage { return g.host().Storage(g.location.scope.User, g.ID) }

func (g *generation) Session(ctx context.Context, id string) (session.Info, error) {
	ctx, err := g.location.asUser(ctx)
	if err != nil {
		return session.Info{}, err
	}
	return g.host().Session(ctx, id)
}

func (g *generation) Prompt(ctx context.Context, in plugin.Input) (session.Item, error) {
	ctx, err := g.location.asUser(ctx)
	if err != nil {
		return session.Item{}, err
	}
	return g.host().Prompt(ctx, in)
}

// whileLoaded returns a context that also ends when the plugin is unloaded.
func (g *generation) whileLoaded(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(g.ctx, cancel)
	context.AfterFunc(ctx, func() { stop() })
	return ctx, cancel
}

func (g *generation) Events(ctx context.Context) iter.Seq2[session.Event, error] {
	ctx, cancel := g.whileLoaded(ctx)
	events := g.host().Events(ctx, g.location.scope.User)
	return func(yield func(session.Event, error) bool) {
		defer cancel()
		for e, err := range events {
			if err == nil && !workspace.SameDirectory(e.Directory, g.location.at.Directory) {
				continue
			}
			if !yield(e, err) {
				return
			}
		}
	}
}

func (g *generation) API() http.RoundTripper { return apiClient{g} }

func (g *generation) Log() *slog.Logger { return slog.New(zapslog.NewHandler(g.log.Core())) }

func (g *generation) Warn(message string) {
	message = clipMessage(message)
	g.log.Warn("a plugin warns", zap.String("warning", message))
	g.location.announce(Warning{Plugin: g.ID, Message: message})
}

func (l *Location) announce(notification any) { l.manager.announce(l.scope, notification) }
