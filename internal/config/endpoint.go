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
	providers map[string]*provider
	base      template           // what every provider starts from
	listed    []session.ModelRef // the configured models, in order
	written   *node              // the key "providers", to compare other files' with
	policies  Policies
	chosen    session.ModelRef // the default model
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

// defaultModel sets c.Model from the flag, else the key n, else the first configured
// model that the policies allow, else the inherited files, else the catalogue.
func (r *reader) defaultModel(c *Config, n *node, flag string) {
	g := c.catalog
	switch {
	case r.err != nil:
	case flag != "":
		n.skip()
		var ok bool
		if g.chosen, ok = parseRef(flag); !ok {
			r.err = fmt.Errorf("--model %.100q: %s", flag, refForm)
		} else if err := g.check(g.chosen); err != nil {
			r.err = fmt.Errorf("--%w", err)
		}
	case n != nil:
		// The file may be OpenCode's, with a provider that only OpenCode has.
		g.chosen = r.modelRef(n)
		if err := g.check(g.chosen); err != nil {
			r.warn(n, "cannot use %v", err)
		}
	case len(g.listed) > 0:
		allowed := slices.IndexFunc(g.listed, func(ref session.ModelRef) bool { return g.policies.Model(ref) == nil })
		g.chosen = g.listed[max(allowed, 0)]
	default:
		if g.chosen = c.inheritedDefaults().Model; g.chosen.Provider == "" {
			g.chosen = g.newest()
		}
	}
	c.Model = g.chosen
}

// check says why ref is of no use. It reads the catalogue only if it must, and
// passes a model that awaits the first fetch.
func (g *registry) check(ref session.ModelRef) error {
	if _, err := g.resolve(nil, ref); err == nil {
		return nil
	}
	if g.catalog() == nil && g.awaits(ref) && g.policies.Model(ref) == nil {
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
	// An unset variable is an error: another model must not stand in for this one.
	ref, ok := parseRef(r.exact(n))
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
