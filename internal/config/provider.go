package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
)

// defaultTimeout is long because a local server may first have to load its model.
const defaultTimeout = 5 * time.Minute

type provider struct {
	base     template // for a model that is not listed
	models   map[string]*listedModel
	anyModel bool
	// problem says why no model can be used. It is no error at load, because
	// a config shared between machines names providers that some of them lack.
	problem error
	// noKey says where the key should have been, if it is missing.
	noKey error
}

type listedModel struct {
	template
	disabled bool
	variants map[string]template
}

func (r *reader) catalog(n *node, limits Limits) *catalog {
	c := &catalog{providers: map[string]*provider{}, endpoints: map[session.ModelRef]*model.Endpoint{}}
	base := template{Endpoint: model.Endpoint{
		HeaderTimeout: defaultTimeout,
		IdleTimeout:   defaultTimeout,
		MaxLine:       limits.ModelLineBytes,
	}}
	for _, member := range r.members(n) {
		if member.key == "" || strings.ContainsAny(member.key, "/#") {
			r.fail(member, "a provider's id must not be empty or hold / or #")
		}
		c.providers[member.key] = r.provider(c, member.key, r.object(member), base)
	}
	for id, b := range builtins {
		if c.providers[id] == nil {
			c.providers[id] = r.provider(c, id, nil, base)
		}
		r.secrets.addVars(r.getenv, b.keyVars...) // Even if config names others.
	}
	return c
}

// provider reads the provider id from n, which is nil for a plain built-in one.
func (r *reader) provider(c *catalog, id string, n *node, t template) *provider {
	b, isBuiltin := builtins[id]
	p := &provider{models: map[string]*listedModel{}}
	t.pkg = cmp.Or(b.pkg, packageCompatible)
	t = r.traits(n, t)

	settings := r.object(n.get("settings"))
	r.timeout(settings.get("timeout"), &t.Timeout)
	r.timeout(settings.get("headerTimeout"), &t.HeaderTimeout)
	r.timeout(settings.get("chunkTimeout"), &t.IdleTimeout)
	t.BaseURL, p.problem = r.baseURL(id, settings.get("baseURL"), t.pkg)
	r.secrets.addURL(t.BaseURL)
	t.APIKey, p.noKey = r.apiKey(id, settings.get("apiKey"), n.get("env"))
	if strings.ContainsFunc(t.APIKey, unicode.IsControl) {
		p.problem = fmt.Errorf("the API key of provider %q holds a line break or control character; give only the key", id)
	}
	if t.APIKey == "" && p.noKey == nil && t.BaseURL != "" && t.BaseURL == dialects[t.pkg].baseURL {
		p.noKey = fmt.Errorf("provider %q has no API key; set providers.%s.settings.apiKey", id, id)
	}
	p.base = t

	for _, member := range r.members(n.get("models")) {
		if member.key == "" || strings.Contains(member.key, "#") {
			r.fail(member, "a model's name must not be empty or hold #")
		}
		m := r.model(r.object(member), t)
		p.models[member.key] = m
		if c.first == nil && !m.disabled {
			c.first = &session.ModelRef{Provider: id, ID: member.key}
		}
	}
	p.anyModel = isBuiltin || len(p.models) == 0
	return p
}

// baseURL returns a provider's address, or why it has none.
func (r *reader) baseURL(id string, n *node, pkg string) (string, error) {
	if n != nil {
		v := r.expand(n)
		if v.unset != "" {
			// No falling back: the key and the prompts were meant for this server.
			return "", errors.New(n.sprintf("set the variable %q", v.unset))
		}
		address := strings.TrimRight(strings.TrimSpace(v.text), "/")
		if err := checkURL(address); err != nil {
			r.fail(n, "%v", err)
		}
		return address, nil
	}
	if b := builtins[id]; b.urlVar != "" {
		if address := b.url(r.getenv(b.urlVar)); address != "" {
			if err := checkURL(address); err != nil {
				return "", fmt.Errorf("%s %w", b.urlVar, err)
			}
			return strings.TrimRight(address, "/"), nil
		}
	}
	if address := dialects[pkg].baseURL; address != "" {
		return address, nil
	}
	return "", fmt.Errorf("provider %q has no address; set providers.%s.settings.baseURL to a chat completions server", id, id)
}

// apiKey returns a provider's key, or why a key that it should have is missing.
// A provider that names no source for one needs none.
func (r *reader) apiKey(id string, setting, env *node) (string, error) {
	vars := builtins[id].keyVars
	if env != nil {
		vars = nil
		for _, item := range r.list(env) {
			vars = append(vars, r.exact(item))
		}
	}
	v := r.expand(setting)
	r.secrets.addVars(r.getenv, slices.Concat(vars, v.vars)...)
	r.secrets.add(v.text)

	if v.unset != "" {
		vars = append([]string{v.unset}, vars...)
	} else if key := strings.TrimSpace(v.text); key != "" {
		return key, nil
	}
	for _, name := range vars {
		if key := strings.TrimSpace(r.getenv(name)); key != "" {
			return key, nil
		}
	}
	if i := slices.IndexFunc(vars, func(name string) bool { return !variableName.MatchString(name) }); i >= 0 {
		// Perhaps the key itself, so it is not shown.
		return "", fmt.Errorf("provider %q has no API key; env and {env:} take the name of a variable, not its value", id)
	}
	if len(vars) > 0 {
		return "", fmt.Errorf("provider %q has no API key; set %s in the host's environment, or providers.%s.settings.apiKey",
			id, strings.Join(slices.Compact(vars), " or "), id)
	}
	if setting != nil && setting.literal != v.text {
		return "", errors.New(setting.sprintf("refers to a file or variable that holds no key"))
	}
	return "", nil
}

func (r *reader) model(n *node, t template) *listedModel {
	t = r.traits(n, t)
	r.text(n.get("modelID"), &t.Name)
	limit := r.object(n.get("limit"))
	r.count(limit.get("output"), &t.MaxOutput, 0)
	r.count(limit.get("context"), new(int), 0)
	r.count(limit.get("input"), new(int), 0)
	t.Price = r.cost(n.get("cost"))

	m := &listedModel{template: t, variants: map[string]template{}}
	r.boolean(n.get("disabled"), &m.disabled)
	for _, item := range r.list(n.get("variants")) {
		id := r.exact(r.object(item).get("id"))
		if _, twice := m.variants[id]; twice || id == "" || id == noVariant {
			r.fail(item, "needs an id of its own, other than %q", noVariant)
		}
		m.variants[id] = r.request(item, t)
	}
	return m
}

// cost reads a price, or the one without a tier from a list of them.
func (r *reader) cost(n *node) model.Price {
	if n.is(kindList) {
		i := slices.IndexFunc(n.children, func(item *node) bool { return item.byKey["tier"] == nil })
		if i < 0 {
			return model.Price{}
		}
		n = n.children[i]
		n.read = true
	}
	var p model.Price
	r.price(r.object(n).get("input"), &p.Input)
	r.price(n.get("output"), &p.Output)
	cache := r.object(n.get("cache"))
	r.price(cache.get("read"), &p.CacheRead)
	r.price(cache.get("write"), &p.CacheWrite)
	return p
}

// names lists the keys of m for an error message.
func names[V any](m map[string]V) string {
	const maxShown = 20
	keys := slices.Sorted(maps.Keys(m))
	if len(keys) > maxShown {
		keys = append(keys[:maxShown], "…")
	}
	return cmp.Or(strings.Join(keys, ", "), "none")
}
