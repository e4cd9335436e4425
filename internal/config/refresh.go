package config

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config/catalog"
)

// catalogSource says where the catalogue is kept, and whether it may be fetched.
type catalogSource struct {
	cache  catalog.Cache
	ownURL bool
	fetch  bool

	read       sync.Once
	refreshing sync.Mutex
}

func (s *catalogSource) open(dir string, getenv func(string) string) {
	address := strings.TrimSpace(getenv("TROUPE_MODELS_URL"))
	s.cache, s.ownURL = catalog.Cache{Dir: dir, URL: cmp.Or(address, catalog.DefaultURL)}, address != ""
	s.fetch = dir != ""
	for _, name := range []string{"TROUPE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_MODELS_FETCH"} {
		s.fetch = s.fetch && slices.Contains([]string{"", "0", "false"}, strings.ToLower(getenv(name)))
	}
}

// catalog returns the current catalogue, which may be nil.
func (g *registry) catalog() *catalog.Catalog {
	g.source.read.Do(func() {
		if g.source.cache.Dir != "" {
			g.replace(g.source.cache.Read())
		}
	})
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.known
}

func (g *registry) replace(known *catalog.Catalog) (changed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if changed = !known.Equal(g.known); changed {
		clear(g.endpoints)
	}
	g.known = known
	return changed
}

// Refresh fetches the catalogue of models if the copy is a day old and a
// provider in use could gain from it, and otherwise returns at once. Nothing
// else waits for it. If it reports a change, which it may do with an error, the
// endpoints, the listings and the secrets may be new; c.Model stays.
func (c *Config) Refresh(ctx context.Context) (changed bool, err error) {
	g := c.catalog
	g.source.refreshing.Lock()
	defer g.source.refreshing.Unlock()
	if !g.source.fetch || g.catalog().Fresh() || !g.wantsCatalog() {
		return false, nil
	}
	known, err := g.source.cache.Fetch(ctx)
	return known != nil && g.replace(known), err
}

// wantsCatalog is false if every provider in use has an address of the user's
// own, so that a host with only local models never dials out.
func (g *registry) wantsCatalog() bool {
	for _, p := range g.offered(g.catalog()) {
		if _, isBuiltin := builtins[p.id]; p.active() && (!p.custom || isBuiltin && g.source.ownURL) {
			return true
		}
	}
	for id, p := range g.providers {
		if _, isBuiltin := builtins[id]; !isBuiltin && !p.custom {
			return true
		}
	}
	return g.awaits(g.chosen)
}

// awaits reports whether a fetch might make ref usable: its provider is
// configured without an address, or the environment holds a key under its name.
func (g *registry) awaits(ref session.ModelRef) bool {
	if _, isBuiltin := builtins[ref.Provider]; isBuiltin || !g.source.fetch || ref.Provider == "" {
		return false
	}
	if p := g.providers[ref.Provider]; p != nil {
		return !p.custom
	}
	return g.getenv(strings.ToUpper(strings.ReplaceAll(ref.Provider, "-", "_"))+"_API_KEY") != ""
}
