package config

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model"
)

// catalogSource says where the catalogue is kept, and whether it may be fetched.
type catalogSource struct {
	cache  catalog.Cache
	ownURL bool // TROUPE_MODELS_URL is set
	fetch  bool // fetching is allowed

	read       sync.Once
	refreshing sync.Mutex
}

func (s *catalogSource) open(dir string, getenv func(string) string) {
	address := strings.TrimSpace(getenv("TROUPE_MODELS_URL"))
	s.cache = catalog.Cache{Dir: dir, URL: cmp.Or(address, catalog.DefaultURL)}
	s.ownURL = address != ""
	s.fetch = dir != ""
	for _, name := range []string{"TROUPE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_MODELS_FETCH"} {
		if value := strings.ToLower(getenv(name)); value != "" && value != "0" && value != "false" {
			s.fetch = false
		}
	}
}

// catalog returns the current catalogue, which may be nil.
func (reg *registry) catalog() *catalog.Catalog {
	reg.source.read.Do(func() {
		if reg.source.cache.Dir != "" {
			reg.replace(reg.source.cache.Read())
		}
	})
	reg.mu.RLock()
	defer reg.mu.RUnlock()
	return reg.cat
}

// replace installs a catalogue. If it differs from the last, the cached endpoints are dropped.
func (reg *registry) replace(cat *catalog.Catalog) (changed bool) {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	changed = !cat.Equal(reg.cat)
	if changed {
		clear(reg.endpoints)
	}
	reg.cat = cat
	return changed
}

// Refresh fetches the catalogue of models if the copy is a day old and a
// provider in use could gain from it, and otherwise returns at once. Nothing
// else waits for it. If it reports a change, which it may do with an error, the
// endpoints, the listings and the secrets may be new; c.Model stays.
func (c *Config) Refresh(ctx context.Context) (changed bool, err error) {
	reg := c.registry
	reg.source.refreshing.Lock()
	defer reg.source.refreshing.Unlock()
	if !reg.source.fetch || reg.catalog().Fresh() || !reg.wantsCatalog() {
		return false, nil
	}
	cat, err := reg.source.cache.Fetch(ctx)
	if cat == nil {
		return false, err
	}
	return reg.replace(cat), err
}

// wantsCatalog is false if every provider in use has an address of the user's
// own, so that a host with only local models never dials out.
func (reg *registry) wantsCatalog() bool {
	for _, p := range reg.offered(reg.catalog()) {
		_, isBuiltin := model.Builtins[p.id]
		usesCatalog := !p.custom || (isBuiltin && reg.source.ownURL)
		if p.active() && usesCatalog {
			return true
		}
	}
	for id, p := range reg.providers {
		if _, isBuiltin := model.Builtins[id]; !isBuiltin && !p.custom {
			return true
		}
	}
	return reg.awaitsCatalog(reg.defaultModel)
}

// awaitsCatalog reports whether a fetch might make ref usable: its provider is
// configured without an address, or the environment holds a key under its name.
func (reg *registry) awaitsCatalog(ref session.ModelRef) bool {
	if _, isBuiltin := model.Builtins[ref.Provider]; isBuiltin || !reg.source.fetch || ref.Provider == "" {
		return false
	}
	if p := reg.providers[ref.Provider]; p != nil {
		return !p.custom
	}
	return reg.getenv(strings.ToUpper(strings.ReplaceAll(ref.Provider, "-", "_"))+"_API_KEY") != ""
}
