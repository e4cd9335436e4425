package agent

import (
	"cmp"
	"context"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/plugins"
)

// A step's agent and model may be set by the workspace's files, and a coordinator must
// never read those, since their mount may hang. So it decides by what was last read of
// them. If that is too old, the step waits for a runner to read them again. It does
// so too for a catalogue of models that is still to be fetched, since a budget needs its prices.

// Routing is what [Runtime.FindRoute] has read of a directory's files. With only Directory
// set, it says that they cannot be read. The step then starts, and fails with the cause.
type Routing struct {
	Directory string
	catalog   plugins.Catalog
}

// Route says how a session's next step would run. It goes by found if that is of the
// session's directory, and otherwise by the cache. It touches no file and does not block.
func (rt *Runtime) Route(info *session.Info, found *Routing, shared *Shared) (route lifecycle.Route) {
	ports := rt.options.Resolve(info)
	cfg := ports.Models.Config()
	checkout, notice := shared.opened(info.Directory)
	if found != nil && found.Directory == info.Directory {
		route = routeOf(cfg, found.catalog, info)
	} else {
		catalog, fresh := ports.Place.CachedCatalog()
		route = routeOf(cfg, catalog, info)
		// Only an open checkout tells whether it was made anew.
		unopened := checkout == nil && ports.Place.Managed()
		route.Stale = !fresh || unopened || cfg.AwaitsCatalog(route.Model)
	}
	route.CheckedOut = checkout != nil
	route.Notice = notice
	return route
}

// FindRoute reads the files that choose a step's agent and model. It fails only if ctx ends.
func (rt *Runtime) FindRoute(ctx context.Context, scope Scope) (*Routing, error) {
	r := rt.newRunner(scope)
	failure := r.open(ctx)
	if failure == nil {
		_, _ = r.awaitPlugins(ctx) // The step meets any other error again, and reports it.
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	_ = r.Shared.swapFailure(failure)
	catalog, _ := r.Place.Catalog()
	cfg := r.Models.Config()
	if ref := routeOf(cfg, catalog, &scope.State.Info).Model; cfg.AwaitsCatalog(ref) {
		cfg.AwaitCatalog(ctx, ref)
	}
	return &Routing{Directory: scope.State.Info.Directory, catalog: catalog}, ctx.Err()
}

// routeOf says how a session's next step would run under a catalog. A missing agent or
// model is left for that step to fail on, where the user sees it.
func routeOf(cfg *config.Config, catalog plugins.Catalog, info *session.Info) lifecycle.Route {
	route := lifecycle.Route{Agent: info.Agent, Model: cmp.Or(info.Model, cfg.Model())}
	offered := catalog.Profile
	var policies config.Policies
	if offered != nil {
		policies = offered.Policies
		route.Summariser = offered.Agent(compactionKind).Model
		if agent := offered.Agent(cmp.Or(info.Agent, offered.DefaultAgent)); agent != nil {
			route.Agent = agent.ID
			route.Model = cmp.Or(info.Model, agent.Model, cfg.DefaultOver(offered.Model))
			route.Steps = agent.Steps
			route.NoAutoCompact = catalog.Settings.NoAutoCompaction || offered.NoAutoCompact
		}
	}

	// Unpriced is the first model without a price that the session may call. Fallbacks
	// and hidden agents count, since no budget is checked just before their calls.
	if endpoint, err := cfg.Endpoint(route.Model); err == nil {
		route.CompactAt = int64(usableTokens(cfg, endpoint))
		if !endpoint.Priced {
			route.Unpriced = route.Model
		}
	}
	for _, ref := range cfg.Sharing[route.Model.Provider].Fallbacks {
		if ref == route.Model || policies.Model(ref) != nil {
			continue
		}
		endpoint, err := cfg.Endpoint(ref)
		if err != nil {
			continue
		}
		route.Fallbacks = append(route.Fallbacks, ref)
		if !endpoint.Priced {
			route.Unpriced = cmp.Or(route.Unpriced, ref)
		}
	}
	if offered != nil && route.Unpriced.ID == "" {
		needsTitle := info.Title == "" && cfg.Titles && !offered.NoTitles
		route.Unpriced = unpricedHiddenModel(cfg, offered, needsTitle)
	}
	return route
}

// unpricedHiddenModel returns the model of the compaction or the title agent, if it has no price.
func unpricedHiddenModel(models op.Endpoints, offered *profile.Profile, needsTitle bool) session.ModelRef {
	if ref := offered.Agent(compactionKind).Model; LacksPrice(models, ref) {
		return ref
	}
	if !needsTitle {
		return session.ModelRef{}
	}
	if ref := offered.Agent(titleKind).Model; LacksPrice(models, ref) {
		return ref
	}
	return session.ModelRef{}
}
