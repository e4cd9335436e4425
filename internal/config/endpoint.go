package config

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/catalog"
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
	providers map[string]*provider
	base      template          // what every provider starts from
	first     *session.ModelRef // the first configured model
	chosen    session.ModelRef  // the default model
	getenv    func(string) string
	source    catalogSource

	mu        sync.RWMutex
	known     *catalog.Catalog
	endpoints map[session.ModelRef]*model.Endpoint
}

// Endpoint resolves a model, or says how to make it usable. The same ref gives
// the same pointer until [Config.Refresh] reports a change, or more than 1,024
// refs have been resolved.
func (c *Config) Endpoint(ref session.ModelRef) (*model.Endpoint, error) {
	if ref = plain(ref); ref == (session.ModelRef{}) {
		return nil, errors.New(NoModelHelp) //nolint:staticcheck // The text is whole sentences, for people.
	}
	return c.catalog.endpoint(ref)
}

func (g *registry) endpoint(ref session.ModelRef) (*model.Endpoint, error) {
	g.mu.RLock()
	e := g.endpoints[ref]
	g.mu.RUnlock()
	if e != nil {
		return e, nil
	}
	known := g.catalog()
	e, err := g.resolve(known, ref)
	if err != nil {
		return nil, fmt.Errorf("model %.100q: %w", ref.String(), err)
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	if raced := g.endpoints[ref]; raced != nil {
		return raced, nil
	}
	if !known.Equal(g.known) {
		return e, nil // A refresh has overtaken it.
	}
	for other := range g.endpoints {
		if len(g.endpoints) < maxEndpoints {
			break
		}
		delete(g.endpoints, other)
	}
	g.endpoints[ref] = e
	return e, nil
}

// defaultModel sets c.Model from the flag, else the key n, else the first
// configured model, else the catalogue.
func (r *reader) defaultModel(c *Config, n *node, s Source) {
	g, ref := c.catalog, r.modelRef(n)
	g.source.open(s.CacheDir, r.getenv)
	switch {
	case r.err != nil:
	case s.Model != "":
		var ok bool
		if g.chosen, ok = parseRef(s.Model); !ok {
			r.err = fmt.Errorf("--model %.100q: %s", s.Model, refForm)
		} else if err := g.check(g.chosen); err != nil {
			r.err = fmt.Errorf("--%w", err)
		}
	case ref != session.ModelRef{}:
		// The file may be OpenCode's, with a provider that only OpenCode has.
		g.chosen = ref
		if err := g.check(ref); err != nil {
			r.warn(n, "cannot use %v", err)
		}
	case g.first != nil:
		g.chosen = *g.first
	default:
		g.chosen = g.newest()
	}
	c.Model = g.chosen
}

// check says why ref is of no use. It reads the catalogue only if it must, and
// passes a model that awaits the first fetch.
func (g *registry) check(ref session.ModelRef) error {
	if _, err := g.resolve(nil, ref); err == nil || g.catalog() == nil && g.awaits(ref) {
		return nil
	}
	_, err := g.endpoint(ref)
	return err
}

const refForm = `must be "provider/name" or "provider/name#variant"`

// modelRef reads a model given as a string or as an object.
func (r *reader) modelRef(n *node) session.ModelRef {
	if n.is(kindObject) {
		ref := session.ModelRef{
			Provider: r.exact(n.get("providerID")),
			ID:       r.exact(n.get("model")),
			Variant:  r.exact(n.get("variant")),
		}
		if ref.Provider == "" || ref.ID == "" {
			r.fail(n, `needs "providerID" and "model"`)
		}
		return plain(ref)
	}
	v := r.expand(n)
	if v.unset != "" {
		r.warn(n, "ignored: the variable %q is not set", v.unset)
		return session.ModelRef{}
	}
	ref, ok := parseRef(v.text)
	if !ok && n != nil {
		r.fail(n, refForm)
	}
	return ref
}

func parseRef(s string) (ref session.ModelRef, ok bool) {
	s, variant, hasVariant := strings.Cut(strings.TrimSpace(s), "#")
	ref.Provider, ref.ID, _ = strings.Cut(s, "/")
	ref.Variant = variant
	return plain(ref), ref.Provider != "" && ref.ID != "" && hasVariant == (variant != "")
}

// plain drops the variant that stands for none.
func plain(ref session.ModelRef) session.ModelRef {
	if ref.Variant == noVariant {
		ref.Variant = ""
	}
	return ref
}
