package config

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model/providers"
)

// refreshPause is how long after a fetch the background makes no other.
const refreshPause = time.Minute

// catalogSource says where the catalogue is kept, and whether it may be fetched.
type catalogSource struct {
	cache  catalog.Cache
	ownURL bool // TROUPE_MODELS_URL is set
	fetch  bool // fetching is allowed

	read sync.Once
	// fetching is a lock that a context can stop waiting for.
	fetching chan struct{}
	last     atomic.Pointer[fetchResult]
	// failed says that the latest fetch failed, perhaps in an earlier process.
	failed atomic.Bool
}

type fetchResult struct {
	at  time.Time
	err error
}

func (s *catalogSource) open(from Source, getenv func(string) string) {
	address := strings.TrimSpace(getenv("TROUPE_MODELS_URL"))
	s.cache = catalog.Cache{Dir: from.CacheDir, URL: cmp.Or(address, catalog.DefaultURL), ReadOnly: from.ReadOnly}
	s.ownURL = address != ""
	s.fetch = from.CacheDir != ""
	s.fetching = make(chan struct{}, 1)
	for _, name := range []string{"TROUPE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_MODELS_FETCH"} {
		if value := strings.ToLower(getenv(name)); value != "" && value != "0" && value != "false" {
			s.fetch = false
		}
	}
}

// catalog returns the current catalogue, which may be nil.
func (reg *registry) catalog() *catalog.Catalog {
	s := &reg.source
	s.read.Do(func() {
		if s.cache.Dir != "" {
			reg.cat = s.cache.Read()
			s.failed.Store(s.cache.FailedLately())
		}
	})
	reg.mu.RLock()
	defer reg.mu.RUnlock()
	return reg.cat
}

// replace installs a catalogue, and takes a default model from it if there is none.
func (reg *registry) replace(cat *catalog.Catalog) {
	var everyday session.ModelRef
	if reg.hostModel().Provider == "" {
		everyday = hostRegistry(reg.shared).everydayModel(cat)
	}
	reg.update(func() bool {
		changed := !cat.Equal(reg.cat)
		reg.cat = cat
		reg.everyday = cmp.Or(reg.everyday, everyday)
		return changed
	})
}

// fetch fetches the catalogue, or shares a fetch that is under way.
func (reg *registry) fetch(ctx context.Context) error {
	s := &reg.source
	before := s.last.Load()
	select {
	case s.fetching <- struct{}{}:
		defer func() { <-s.fetching }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if last := s.last.Load(); last != before {
		return last.err
	}
	if reg.catalog().Fresh() {
		return nil
	}
	cat, err := s.cache.Fetch(ctx)
	if cat != nil {
		reg.replace(cat)
	} else if ctx.Err() != nil {
		return ctx.Err() // That says nothing of the server, so the next caller tries again.
	}
	s.last.Store(&fetchResult{at: time.Now(), err: err})
	s.failed.Store(cat == nil)
	return err
}

// Refresh fetches the catalogue of models if the copy is a day old and a provider in use
// could gain from it, and otherwise returns at once.
func (c *Config) Refresh(ctx context.Context) error {
	reg := c.registry
	if last := reg.source.last.Load(); last != nil && time.Since(last.at) < refreshPause {
		return last.err
	}
	if reg.source.fetch && !reg.catalog().Fresh() && (reg.wantsCatalog() || reg.lacksDefault()) {
		return reg.fetch(ctx)
	}
	return nil
}

// AwaitCatalog waits for one fetch of the catalogue if the copy lacks ref. After a failure it
// waits again only for a model that cannot be used otherwise, whose error then has the cause.
func (c *Config) AwaitCatalog(ctx context.Context, ref session.ModelRef) {
	reg := c.registry
	if c.AwaitsCatalog(ref) || (reg.lacks(ref) && !reg.resolves(ref)) {
		_ = reg.fetch(ctx)
	}
}

// AwaitsCatalog reports whether the price and the limits of ref are still to be fetched. It does not block.
func (c *Config) AwaitsCatalog(ref session.ModelRef) bool {
	reg := c.registry
	return (reg.lacks(ref) || reg.awaitsOwnModel()) && !reg.source.failed.Load()
}

// AwaitDefault waits for one fetch of the catalogue if that may give the host a default model.
func (c *Config) AwaitDefault(ctx context.Context) {
	if c.registry.lacksDefault() || c.registry.awaitsOwnModel() {
		_ = c.registry.fetch(ctx) // Endpoint reports the failure.
	}
}

// lacksDefault reports whether there is no default model for want of a catalogue.
func (reg *registry) lacksDefault() bool {
	return reg.source.fetch && reg.model().Provider == "" && reg.catalog() == nil && reg.mayHaveKey()
}

// fetchForLoad fetches the catalogue if there is no usable default model without it.
// It fails only if ctx ends meanwhile. Endpoint reports why a fetch has failed.
func (reg *registry) fetchForLoad(ctx context.Context) error {
	ref := reg.defaultModel
	if !reg.lacksDefault() && (!reg.lacks(ref) || reg.resolves(ref)) {
		return nil
	}
	_ = reg.fetch(ctx)
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("waiting for the model catalogue: %w", err)
	}
	return nil
}

func (reg *registry) resolves(ref session.ModelRef) bool {
	_, err := reg.resolve(reg.catalog(), ref)
	return err == nil
}

// fetchFailure returns why the latest fetch of this process gave no catalogue, or nil.
func (reg *registry) fetchFailure() error {
	last := reg.source.last.Load()
	if last == nil || !reg.source.failed.Load() {
		return nil
	}
	return fmt.Errorf("%w; check the network and HTTPS_PROXY, or name another source in TROUPE_MODELS_URL", last.err)
}

// lacks reports whether a fetch might tell more of ref than the copy does.
func (reg *registry) lacks(ref session.ModelRef) bool {
	if !reg.source.fetch || ref.Provider == "" {
		return false
	}
	if p := reg.providers[ref.Provider]; p != nil && !reg.describes(p) {
		return false
	}
	cat := reg.catalog()
	if cat.Fresh() || factsOf(cat.Provider(ref.Provider), ref.ID) != nil || reg.policies.Model(ref) != nil {
		return false
	}
	// A model that lacks its key needs no facts. A cloud may find its credentials later.
	p := reg.provider(cat, ref.Provider)
	_, isBuiltin := providers.Builtins[ref.Provider]
	return !isBuiltin || p.cloud != nil || p.active()
}

// describes reports whether the catalogue is fetched for p. It is not for a provider with an
// address of the user's own, so that a host with only local models never dials out.
func (reg *registry) describes(p *provider) bool {
	_, isBuiltin := providers.Builtins[p.id]
	return !p.custom || (isBuiltin && reg.source.ownURL)
}

// wantsCatalog reports whether a provider in use could gain from the catalogue.
func (reg *registry) wantsCatalog() bool {
	for _, p := range reg.offered(reg.catalog()) {
		if p.chosen() && reg.describes(p) {
			return true
		}
	}
	for id, p := range reg.providers {
		if _, isBuiltin := providers.Builtins[id]; !isBuiltin && !p.custom {
			return true
		}
	}
	return reg.lacks(reg.defaultModel)
}
