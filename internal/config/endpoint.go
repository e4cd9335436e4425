package config

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
)

// NoModelHelp says how to add a model.
const NoModelHelp = `No model is configured. Start Troupe in one of these ways:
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

// A catalog holds the providers, and the endpoints made from them so far.
type catalog struct {
	providers map[string]*provider
	first     *session.ModelRef // the first configured model

	mu        sync.RWMutex
	endpoints map[session.ModelRef]*model.Endpoint
}

// Endpoint resolves a model, or says how to make it usable. The same ref gives
// the same pointer until more than 1,024 refs have been resolved; after that,
// possibly an equal copy.
func (c *Config) Endpoint(ref session.ModelRef) (*model.Endpoint, error) {
	if ref = plain(ref); ref == (session.ModelRef{}) {
		return nil, errors.New(NoModelHelp) //nolint:staticcheck // The text is whole sentences, for people.
	}
	return c.catalog.endpoint(ref)
}

func (c *catalog) endpoint(ref session.ModelRef) (*model.Endpoint, error) {
	c.mu.RLock()
	e := c.endpoints[ref]
	c.mu.RUnlock()
	if e != nil {
		return e, nil
	}
	e, err := c.resolve(ref)
	if err != nil {
		return nil, fmt.Errorf("model %.100q: %w", ref.String(), err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if raced := c.endpoints[ref]; raced != nil {
		return raced, nil
	}
	for other := range c.endpoints {
		if len(c.endpoints) < maxEndpoints {
			break
		}
		delete(c.endpoints, other)
	}
	c.endpoints[ref] = e
	return e, nil
}

func (c *catalog) resolve(ref session.ModelRef) (*model.Endpoint, error) {
	p := c.providers[ref.Provider]
	if p == nil {
		return nil, fmt.Errorf(`unknown provider; use one of %s, or add it under "providers" in the config`, names(c.providers))
	}
	if ref.ID == "" || len(ref.ID) > maxNameBytes || strings.ContainsFunc(ref.ID, unicode.IsControl) {
		return nil, fmt.Errorf("a model's name must be 1 to %d bytes of plain text", maxNameBytes)
	}
	m := p.models[ref.ID]
	switch {
	case m == nil && p.anyModel:
		m = &listedModel{template: p.base}
	case m == nil:
		return nil, fmt.Errorf("unknown model; add it to providers.%s.models, which has: %s", ref.Provider, names(p.models))
	case m.disabled:
		return nil, fmt.Errorf(`disabled; remove "disabled" from it in providers.%s.models`, ref.Provider)
	}
	t := m.template
	if ref.Variant != "" {
		var ok bool
		if t, ok = m.variants[ref.Variant]; !ok {
			return nil, fmt.Errorf("unknown variant %.100q; add it to the model's variants in providers.%s.models, which are: %s",
				ref.Variant, ref.Provider, names(m.variants))
		}
	}
	if _, ok := dialects[t.pkg]; !ok {
		return nil, fmt.Errorf("unsupported package %.100q; %s; change it under providers.%s", t.pkg, unsupportedPackage, ref.Provider)
	}
	if p.problem != nil {
		return nil, p.problem
	}
	if p.noKey != nil && t.Headers["Authorization"] == "" {
		return nil, p.noKey
	}
	return t.endpoint(ref)
}

// defaultModel sets c.Model from the flag, else the key n, else the first model.
func (r *reader) defaultModel(c *Config, n *node, flag string) {
	ref := r.modelRef(n)
	switch {
	case r.err != nil:
	case flag != "":
		var ok bool
		if c.Model, ok = parseRef(flag); !ok {
			r.err = fmt.Errorf("--model %.100q: %s", flag, refForm)
		} else if _, err := c.Endpoint(c.Model); err != nil {
			r.err = fmt.Errorf("--%w", err)
		}
	case ref != session.ModelRef{}:
		// The file may be OpenCode's, with a provider that only OpenCode has.
		c.Model = ref
		if _, err := c.Endpoint(ref); err != nil {
			r.warn(n, "cannot use %v", err)
		}
	case c.catalog.first != nil:
		c.Model = *c.catalog.first
	}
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
