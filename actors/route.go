package actors

import (
	"cmp"
	"context"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/plugins"
)

// A step's agent and model may be set by the workspace's files, and a coordinator must
// never read those: their mount may hang. So it decides by what was last read of
// them. If that is too old, the step waits for a routing runner to read them again.

// routed is a routing runner's report.
type routed struct {
	directory string
	// catalog is zero if the files cannot be read. The step then fails with the cause.
	catalog plugins.Catalog
}

// route says how a session's next step would run. It touches no file.
func (c *coordinator) route(info *session.Info) lifecycle.Route {
	if c.routed != nil && c.routed.directory == info.Directory {
		return c.host.route(c.routed.catalog, info)
	}
	catalog, fresh := c.host.offer.Plugins.Cached(info.Directory)
	route := c.host.route(catalog, info)
	route.Stale = !fresh
	return route
}

func (c *coordinator) findRoute() {
	if c.running(func(r *runner) bool { return r.kind == routing }) {
		return
	}
	s, directory := c.scene(), c.state.Info.Directory
	c.spawn(&runner{kind: routing}, func(ctx context.Context) any {
		// The step meets any error again, and reports it.
		_, _ = s.plugins(ctx)
		if ctx.Err() != nil {
			return nil
		}
		catalog, _ := s.host.offer.Plugins.Catalog(directory)
		return routed{directory, catalog}
	})
}

// routeFound starts the step that has waited.
func (c *coordinator) routeFound(f finished) {
	if f.runner.asked {
		return // The decision that ends the join asks again, if a step is still due.
	}
	switch report := f.report.(type) {
	case routed:
		c.routed = &report
	case lost:
		c.routed = &routed{directory: c.state.Info.Directory}
	}
	c.report(lifecycle.Wake{})
}

// dropRoute lets go of what no step waits for. A report counts, however old, until
// the step has started or the budgets have been read for it; otherwise a busy host
// could read files and budgets by turns for ever.
func (c *coordinator) dropRoute() {
	billed := true
	for r := range c.runners {
		if r.kind == routing && (c.state == nil || c.state.Exec == nil) {
			r.cancel()
		}
		if r.kind == billing {
			billed = false
		}
	}
	if billed {
		c.routed = nil
	}
}

// route says how a session's next step would run under a catalog. What is missing is
// left for that step to fail on, in plain sight.
func (h *Host) route(catalog plugins.Catalog, info *session.Info) lifecycle.Route {
	r := lifecycle.Route{Agent: info.Agent, Model: cmp.Or(info.Model, h.config.Model)}
	var policies config.Policies
	if offered := catalog.Profile; offered != nil {
		policies = offered.Policies
		if agent := offered.Agent(cmp.Or(info.Agent, offered.DefaultAgent)); agent != nil {
			r.Agent = agent.ID
			r.Model = cmp.Or(info.Model, agent.Model, offered.Model, h.config.Model)
			r.Steps = agent.Steps
			r.NoAutoCompact = catalog.Settings.NoAutoCompaction || offered.NoAutoCompact
		}
	}
	if endpoint, err := h.config.Endpoint(r.Model); err == nil {
		r.CompactAt = int64(h.usableTokens(endpoint))
	}
	r.Fallbacks = h.fallbacks(r.Model, policies)
	r.Unpriced = h.unpriced(&r, catalog.Profile, info)
	return r
}

// unpriced returns the first model without a price that a session may ask on a route.
// Fallbacks and titles count, since no budget is checked just before those.
func (h *Host) unpriced(r *lifecycle.Route, offered *profile.Profile, info *session.Info) session.ModelRef {
	refs := append([]session.ModelRef{r.Model}, r.Fallbacks...)
	if offered != nil {
		refs = append(refs, offered.Agent(compactionRequest).Model)
		if info.Title == "" && h.config.Titles && !offered.NoTitles {
			refs = append(refs, offered.Agent(titleRequest).Model)
		}
	}
	if i := slices.IndexFunc(refs, h.lacksPrice); i >= 0 {
		return refs[i]
	}
	return session.ModelRef{}
}

// lacksPrice is false for a model that cannot be asked at all.
func (h *Host) lacksPrice(ref session.ModelRef) bool {
	if ref.ID == "" {
		return false
	}
	endpoint, err := h.config.Endpoint(ref)
	return err == nil && !endpoint.Priced
}
