package config

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/providers"
)

// NoModelHelp says how to add a model.
const NoModelHelp = `No model is configured. Start Troupe in one of these ways:
  ANTHROPIC_API_KEY=...   with --model anthropic/MODEL
  OPENAI_API_KEY=...      with --model openai/MODEL
  OPENROUTER_API_KEY=...  with --model openrouter/AUTHOR/MODEL
  a running Ollama        with --model ollama/MODEL
or name any OpenAI-compatible server in ~/.config/troupe/troupe.json:
  {"model": "local/MODEL", "providers": {"local": {"settings": {"baseURL": "http://localhost:8080/v1"}}}}`

const (
	// Clients choose the names that open providers accept, so both the number
	// of cached endpoints and the size of each are bounded.
	maxEndpoints = 1024
	maxNameBytes = 512

	noVariant = "default"
)

// A registry is the providers as the host or one user has them, with the endpoints made so far.
type registry struct {
	*shared
	// account is nil for the host.
	account *Account

	// These are under mu. The endpoints are those of the version cachedAt.
	endpoints map[session.ModelRef]*model.Endpoint
	cachedAt  int
	ownModel  *chosenModel
}

// shared is what all users' registries have in common.
type shared struct {
	providers    map[string]*provider
	base         template           // what every provider starts from
	listed       []session.ModelRef // the configured models, in order
	written      *node              // the host's "providers" key, which other files are compared with
	policies     Policies
	defaultModel session.ModelRef // as the user has named it, or zero
	getenv       func(string) string
	source       catalogSource

	onChange func()

	mu        sync.RWMutex
	cat       *catalog.Catalog
	everyday  session.ModelRef // stands in for defaultModel, and stays once it is chosen
	learned   map[session.ModelRef]learned
	version   int      // counts the changes of cat and learned
	signedIn  []string // the providers whose credentials a resolved model has
	onSecrets func()
}

// OnChange has f called whenever the endpoints, the listings and the secrets may be new.
// Call it before c is shared.
func (c *Config) OnChange(f func()) { c.registry.onChange = f }

// update calls change under the lock. If that reports a change, the cached endpoints are out of date.
func (reg *registry) update(change func() bool) {
	reg.mu.Lock()
	changed := change()
	if changed {
		reg.version++
	}
	reg.mu.Unlock()
	if changed && reg.onChange != nil {
		reg.onChange()
	}
}

// Endpoint resolves a model, or says how to make it usable. The same ref gives
// the same pointer until [Config.OnChange] reports a change, or more than 1,024
// refs have been resolved.
func (c *Config) Endpoint(ref session.ModelRef) (*model.Endpoint, error) {
	ref = dropDefaultVariant(ref)
	if ref != (session.ModelRef{}) {
		return c.registry.endpoint(ref)
	}
	if err := c.registry.fetchFailure(); err != nil {
		return nil, fmt.Errorf("no default model could be chosen, so name one with --model: %w", err)
	}
	if a := c.registry.account; a != nil {
		return nil, a.noModelError()
	}
	return nil, errors.New(NoModelHelp) //nolint:staticcheck // The text is whole sentences, for people.
}

// endpoint returns the cached endpoint for ref, or resolves and caches it.
func (reg *registry) endpoint(ref session.ModelRef) (*model.Endpoint, error) {
	reg.mu.RLock()
	e := reg.endpoints[ref]
	version := reg.version
	isCurrent := reg.cachedAt == version
	reg.mu.RUnlock()
	if e != nil && isCurrent {
		return e, nil
	}
	e, err := reg.resolve(reg.catalog(), ref)
	if err != nil {
		return nil, fmt.Errorf("model %.100q: %w", ref.String(), err)
	}
	if e.Credentials != nil {
		reg.markSignedIn(ref.Provider)
	}

	reg.mu.Lock()
	defer reg.mu.Unlock()
	if reg.cachedAt != reg.version {
		clear(reg.endpoints)
		reg.cachedAt = reg.version
	}
	if raced := reg.endpoints[ref]; raced != nil {
		return raced, nil
	}
	if version != reg.version {
		return e, nil // It is already too old to cache.
	}
	limit := maxEndpoints
	if reg.account != nil {
		limit = maxUserEndpoints
	}
	// Evict arbitrary entries until there is room.
	for other := range reg.endpoints {
		if len(reg.endpoints) < limit {
			break
		}
		delete(reg.endpoints, other)
	}
	reg.endpoints[ref] = e
	return e, nil
}

// check says why ref cannot be used, or returns nil. It reads the catalogue only if it
// must. It accepts a model that may become usable once the catalogue is first fetched.
func (reg *registry) check(ref session.ModelRef) error {
	if _, err := reg.resolve(nil, ref); err == nil {
		return nil
	}
	if reg.awaitsProvider(reg.catalog(), ref) {
		return nil
	}
	_, err := reg.endpoint(ref)
	return err
}

// awaitsProvider reports whether a fetch might tell where ref's provider is.
func (reg *registry) awaitsProvider(cat *catalog.Catalog, ref session.ModelRef) bool {
	_, isBuiltin := providers.Builtins[ref.Provider]
	return !isBuiltin && cat.Provider(ref.Provider) == nil && reg.lacks(ref)
}

const refForm = `must be "provider/name" or "provider/name#variant"`

// modelRef reads a model given as a string or as an object.
func (r *reader) modelRef(n *node) session.ModelRef {
	if n.is(kindObject) {
		ref := session.ModelRef{
			Provider: r.strictText(n.get("providerID")),
			ID:       r.strictText(n.get("model")),
			Variant:  r.strictText(n.get("variant")),
		}
		if ref.Provider == "" || ref.ID == "" {
			r.fail(n, `needs "providerID" and "model"`)
		}
		return dropDefaultVariant(ref)
	}
	// An unset variable is an error, so that another model is never used in its place.
	ref, ok := parseRef(r.strictText(n))
	if !ok && n != nil {
		r.fail(n, refForm)
	}
	return ref
}

func parseRef(s string) (ref session.ModelRef, ok bool) {
	s, variant, hasVariant := strings.Cut(strings.TrimSpace(s), "#")
	ref.Provider, ref.ID, _ = strings.Cut(s, "/")
	ref.Variant = variant
	emptyVariant := hasVariant && variant == ""
	return dropDefaultVariant(ref), ref.Provider != "" && ref.ID != "" && !emptyVariant
}

// dropDefaultVariant clears the variant "default", which means no variant.
func dropDefaultVariant(ref session.ModelRef) session.ModelRef {
	if ref.Variant == noVariant {
		ref.Variant = ""
	}
	return ref
}
