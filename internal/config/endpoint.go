package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model"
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

// A registry holds the providers, and the endpoints made from them so far.
type registry struct {
	providers    map[string]*provider
	base         template           // what every provider starts from
	listed       []session.ModelRef // the configured models, in order
	written      *node              // the host's "providers" key, which other files are compared with
	policies     Policies
	defaultModel session.ModelRef
	getenv       func(string) string
	source       catalogSource

	mu        sync.RWMutex
	cat       *catalog.Catalog
	endpoints map[session.ModelRef]*model.Endpoint
	signedIn  []string // the providers whose credentials a resolved model has
	onSecrets func()
}

// Endpoint resolves a model, or says how to make it usable. The same ref gives
// the same pointer until [Config.Refresh] reports a change, or more than 1,024
// refs have been resolved.
func (c *Config) Endpoint(ref session.ModelRef) (*model.Endpoint, error) {
	ref = dropDefaultVariant(ref)
	if ref == (session.ModelRef{}) {
		return nil, errors.New(NoModelHelp) //nolint:staticcheck // The text is whole sentences, for people.
	}
	return c.registry.endpoint(ref)
}

// endpoint returns the cached endpoint for ref, or resolves and caches it.
func (reg *registry) endpoint(ref session.ModelRef) (*model.Endpoint, error) {
	reg.mu.RLock()
	e := reg.endpoints[ref]
	reg.mu.RUnlock()
	if e != nil {
		return e, nil
	}
	cat := reg.catalog()
	e, err := reg.resolve(cat, ref)
	if err != nil {
		return nil, fmt.Errorf("model %.100q: %w", ref.String(), err)
	}
	if e.Credentials != nil {
		reg.markSignedIn(ref.Provider)
	}

	reg.mu.Lock()
	defer reg.mu.Unlock()
	if raced := reg.endpoints[ref]; raced != nil {
		return raced, nil
	}
	if !cat.Equal(reg.cat) {
		return e, nil // The catalogue was refreshed meanwhile, so e is too old to cache.
	}
	// Evict arbitrary entries until there is room.
	for other := range reg.endpoints {
		if len(reg.endpoints) < maxEndpoints {
			break
		}
		delete(reg.endpoints, other)
	}
	reg.endpoints[ref] = e
	return e, nil
}

// defaultModel sets c.Model from the flag, else the key n, else the first configured
// model that the policies allow, else the inherited files, else the catalogue.
func (r *reader) defaultModel(c *Config, n *node, flag string) {
	reg := c.registry
	switch {
	case r.err != nil:
		// The config is already refused.
	case flag != "":
		n.skip()
		ref, ok := parseRef(flag)
		reg.defaultModel = ref
		if !ok {
			r.err = fmt.Errorf("--model %.100q: %s", flag, refForm)
		} else if err := reg.check(reg.defaultModel); err != nil {
			r.err = fmt.Errorf("--%w", err)
		}
	case n != nil:
		// The file may be OpenCode's, with a provider that only OpenCode has.
		reg.defaultModel = r.modelRef(n)
		if err := reg.check(reg.defaultModel); err != nil {
			r.warn(n, "cannot use %v", err)
		}
	case len(reg.listed) > 0:
		allowed := slices.IndexFunc(reg.listed, func(ref session.ModelRef) bool { return reg.policies.Model(ref) == nil })
		reg.defaultModel = reg.listed[max(allowed, 0)]
	default:
		reg.defaultModel = c.inheritedDefaults().Model
		if reg.defaultModel.Provider == "" {
			reg.defaultModel = reg.newestModel()
		}
	}
	c.Model = reg.defaultModel
}

// check says why ref cannot be used, or returns nil. It reads the catalogue only if it
// must. It accepts a model that may become usable once the catalogue is first fetched.
func (reg *registry) check(ref session.ModelRef) error {
	if _, err := reg.resolve(nil, ref); err == nil {
		return nil
	}
	if reg.catalog() == nil && reg.awaitsCatalog(ref) && reg.policies.Model(ref) == nil {
		return nil
	}
	_, err := reg.endpoint(ref)
	return err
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
