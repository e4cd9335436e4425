package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
)

// defaultTimeout is long because a local server may first have to load its model.
const defaultTimeout = 5 * time.Minute

// A provider is what the config and the environment say of one. The catalogue
// fills in the rest when a model is resolved.
type provider struct {
	id, name string
	// pkg serves the models whose config names none.
	pkg      string
	base     template // for a model that is not listed
	models   map[string]*listedModel
	anyModel bool

	configured bool
	// custom says that the user gave the address, and keyed the key's source.
	custom, keyed bool
	// problem says why no model can be used. It is no error at load, because
	// a config shared between machines names providers that some of them lack.
	problem error
	// noKey says where the key should have been, if it is missing.
	noKey error
}

type listedModel struct {
	template
	name, family, status string
	disabled             bool
	// problem says why the model cannot be used as the config describes it.
	problem error
	// These are nil unless the config sets them.
	tools, temperature *bool
	input, output      []string
	cost               []model.Tier
	// halfPriced says that cost lacks the price of input or of output.
	halfPriced bool

	variants []variant
	// disabledVariants are the ids of those that must not be used.
	disabledVariants []string
}

func (r *reader) catalog(n *node, limits Limits) *registry {
	g := &registry{providers: map[string]*provider{}, written: n, getenv: r.getenv, endpoints: map[session.ModelRef]*model.Endpoint{}}
	g.base.Endpoint = model.Endpoint{HeaderTimeout: defaultTimeout, IdleTimeout: defaultTimeout, MaxLine: limits.ModelLineBytes}
	for _, member := range r.members(n) {
		if member.key == "" || strings.ContainsAny(member.key, "/#") {
			r.fail(member, "a provider's id must not be empty or hold / or #")
		}
		g.providers[member.key] = r.provider(g, member.key, r.object(member))
	}
	for id, b := range builtins {
		if g.providers[id] == nil {
			g.providers[id] = r.provider(g, id, nil)
		}
		r.secrets.addVars(r.getenv, b.keyVars...) // Even if config names others.
	}
	return g
}

// provider reads the provider id from n, which is nil for a plain built-in one.
func (r *reader) provider(g *registry, id string, n *node) *provider {
	b, isBuiltin := builtins[id]
	p := &provider{id: id, models: map[string]*listedModel{}, configured: n != nil}
	r.text(n.get("name"), &p.name)
	t := r.traits(n, g.base)
	p.pkg = cmp.Or(t.pkg, b.pkg, packageCompatible)

	settings := r.object(n.get("settings"))
	r.timeout(settings.get("timeout"), &t.Timeout)
	r.timeout(settings.get("headerTimeout"), &t.HeaderTimeout)
	r.timeout(settings.get("chunkTimeout"), &t.IdleTimeout)
	t.BaseURL, p.problem = r.baseURL(id, settings.get("baseURL"))
	r.secrets.addURL(t.BaseURL)
	p.custom = p.problem != nil || t.BaseURL != "" && (!isBuiltin || t.BaseURL != dialects[b.pkg].baseURL)
	if p.custom && t.pkg == "" && p.pkg == packageOpenAI {
		p.pkg = packageOpenAIChat // Few of the servers that stand in for OpenAI have Responses.
	}
	t.APIKey, p.noKey = r.apiKey(id, settings.get("apiKey"), n.get("env"))
	p.keyed = t.APIKey != "" || p.noKey != nil
	p.base = t

	for _, member := range r.members(n.get("models")) {
		if member.key == "" || strings.Contains(member.key, "#") {
			r.fail(member, "a model's name must not be empty or hold #")
		}
		m := r.model(r.object(member), t)
		p.models[member.key] = m
		if !m.disabled {
			g.listed = append(g.listed, session.ModelRef{Provider: id, ID: member.key})
		}
	}
	p.anyModel = isBuiltin || len(p.models) == 0
	return p
}

// baseURL returns the address that the user gave a provider, if any.
func (r *reader) baseURL(id string, n *node) (string, error) {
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
	return "", nil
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
		return "", missingKey(id, vars)
	}
	if setting != nil && setting.literal != v.text {
		return "", errors.New(setting.sprintf("refers to a file or variable that holds no key"))
	}
	return "", nil
}

func missingKey(id string, vars []string) error {
	if len(vars) == 0 {
		return fmt.Errorf("provider %q has no API key; set providers.%s.settings.apiKey", id, id)
	}
	return fmt.Errorf("provider %q has no API key; set %s in the host's environment, or providers.%s.settings.apiKey",
		id, strings.Join(slices.Compact(slices.Clone(vars)), " or "), id)
}

func (r *reader) model(n *node, t template) *listedModel {
	t = r.traits(n, t)
	r.text(n.get("modelID"), &t.Name)
	limit := r.object(n.get("limit"))
	r.count(limit.get("output"), &t.MaxOutput, 0)
	r.count(limit.get("context"), &t.Context, 0)
	r.count(limit.get("input"), &t.MaxInput, 0)

	m := &listedModel{template: t, cost: r.cost(n.get("cost"))}
	m.halfPriced = m.cost != nil && !wholePrice(n.peek("cost"))
	if address := r.object(n.get("settings")).get("baseURL"); address != nil {
		m.problem = errors.New(address.sprintf("a model cannot have an address of its own; give it a provider of its own"))
	}
	r.text(n.get("name"), &m.name)
	r.text(n.get("family"), &m.family)
	r.choice(n.get("status"), &m.status, statuses...)
	r.boolean(n.get("disabled"), &m.disabled)
	can := r.object(n.get("capabilities"))
	m.tools, m.temperature = r.capability(can.get("tools")), r.capability(can.get("temperature"))
	m.input, m.output = r.modalities(can.get("input")), r.modalities(can.get("output"))
	for _, item := range r.list(n.get("variants")) {
		id := r.exact(r.object(item).get("id"))
		if findVariant(m.variants, id) >= 0 || id == "" || id == noVariant {
			r.fail(item, "needs an id of its own, other than %q", noVariant)
		}
		if disabled := r.optional(item.get("disabled")); disabled != nil && *disabled {
			m.disabledVariants = append(m.disabledVariants, id)
		}
		own := r.request(item, template{})
		m.variants = append(m.variants, variant{id, r.options(r.object(item.get("settings")), options{}), own.Headers, own.body})
	}
	return m
}

func (r *reader) capability(n *node) *bool {
	if n == nil {
		return nil
	}
	var can bool
	r.boolean(n, &can)
	return &can
}

func (r *reader) modalities(n *node) []string {
	var kinds []string
	for _, item := range r.list(n) {
		kinds = append(kinds, r.exact(item))
	}
	return kinds
}

// cost reads a price, or a list of prices for tiers of context.
func (r *reader) cost(n *node) []model.Tier {
	if n == nil {
		return nil
	}
	items := []*node{n}
	if n.is(kindList) {
		items = r.list(n)
	}
	tiers := make([]model.Tier, len(items))
	for i, item := range items {
		t := &tiers[i]
		tier := r.object(r.object(item).get("tier"))
		r.choice(tier.get("type"), new(string), "context")
		r.count(tier.get("size"), &t.Above, 0)
		r.price(item.get("input"), &t.Input)
		r.price(item.get("output"), &t.Output)
		cache := r.object(item.get("cache"))
		r.price(cache.get("read"), &t.CacheRead)
		r.price(cache.get("write"), &t.CacheWrite)
	}
	return tiers
}

// wholePrice reports whether a cost has the base prices of both input and output.
func wholePrice(cost *node) bool {
	if cost.is(kindList) {
		return slices.ContainsFunc(cost.children, wholePrice)
	}
	return cost.peek("tier", "size") == nil && cost.peek("input") != nil && cost.peek("output") != nil
}

// names lists the keys of m for an error message.
func names[V any](m map[string]V) string { return listNames(slices.Sorted(maps.Keys(m))) }

func listNames(keys []string) string {
	const maxShown = 20
	if len(keys) > maxShown {
		keys = append(keys[:maxShown:maxShown], "…")
	}
	return cmp.Or(strings.Join(keys, ", "), "none")
}
