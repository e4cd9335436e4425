package config

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/providers"
	"github.com/troupe/troupe/internal/secret"
)

// A resolvedModel is a model's config laid over what the catalogue knows of it.
type resolvedModel struct {
	listedModel
	released string
}

// resolve builds the endpoint for ref, from the config and a catalogue that may be nil.
func (reg *registry) resolve(cat *catalog.Catalog, ref session.ModelRef) (*model.Endpoint, error) {
	if err := reg.policies.Model(ref); err != nil {
		return nil, err
	}
	p := reg.provider(cat, ref.Provider)
	isUnknown := p == nil || (p.base.BaseURL == "" && p.cloud == nil)
	if err := reg.fetchFailure(); err != nil && isUnknown && reg.awaitsProvider(cat, ref) {
		return nil, fmt.Errorf(`its provider is not under "providers" in the config with an address, and %w`, err)
	}
	switch {
	case p == nil && cat == nil && reg.source.cache.Dir != "" && !reg.source.fetch:
		return nil, fmt.Errorf(`unknown provider, and the fetch of the model catalogue is turned off; `+
			`unset TROUPE_DISABLE_MODELS_FETCH and OPENCODE_DISABLE_MODELS_FETCH, use one of %s, `+
			`or add it under "providers" in the config`, names(reg.providers))
	case p == nil:
		return nil, fmt.Errorf(`unknown provider; use one of %s, or add it under "providers" in the config`,
			names(reg.providers))
	case ref.ID == "" || len(ref.ID) > maxNameBytes || strings.ContainsFunc(ref.ID, unicode.IsControl):
		return nil, fmt.Errorf("a model's name must be 1 to %d bytes of plain text", maxNameBytes)
	}
	m, err := p.model(cat, ref.ID)
	if err != nil {
		return nil, err
	}
	reg.applyLearned(ref, m)
	t := m.template
	if ref.Variant != "" {
		i := findVariant(m.variants, ref.Variant)
		if i < 0 {
			return nil, fmt.Errorf(
				"unknown variant %.100q; add it to the model's variants in providers.%s.models, which are: %s",
				ref.Variant, ref.Provider, listNames(variantIDs(m.variants)))
		}
		t = m.variants[i].over(t)
	}
	if err := p.checkUsable(t); err != nil {
		return nil, err
	}
	t.Quirks = t.quirks(p.id)
	t = showThinking(t)
	if t.Quirks.BindsThinking && t.Quirks.TakesBetas && !p.custom {
		t = dropStaleThinking(t)
	}
	return reg.account.confine(t).endpoint(ref)
}

// provider returns the provider id with its address and key, or nil if it is unknown.
// The catalogue never changes the address of a built-in or a custom provider.
func (reg *registry) provider(cat *catalog.Catalog, id string) *provider {
	p := provider{id: id, base: reg.base}
	entry := cat.Provider(id)
	if local, ok := providers.Locals[id]; ok && entry == nil {
		entry = &catalog.Provider{ID: id, Env: []string{local.KeyVar}}
		entry.Route = catalog.Route{Package: providers.PackageCompatible, API: local.URL}
	}
	if configured := reg.providers[id]; configured != nil {
		p = *configured
	} else if entry == nil {
		return nil
	}
	reg.account.giveKey(&p)
	if p.custom {
		isHostedService := p.base.BaseURL != "" && p.base.BaseURL == providers.Packages[p.pkg].BaseURL
		if isHostedService && !p.keyed {
			p.noKey = missingKey(id, nil)
		}
		return &p
	}
	var vars []string
	if _, isBuiltin := providers.Builtins[id]; entry != nil && !isBuiltin {
		p.pkg = cmp.Or(p.base.pkg, packageOf(entry.Route))
		p.anyModel = true
		p.base.BaseURL = entry.API
		vars = reg.keyVars(entry)
	}
	p.base.BaseURL = cmp.Or(p.base.BaseURL, providers.Packages[p.pkg].BaseURL)
	if !p.keyed {
		p.base.APIKey, p.base.KeySource = firstKey(reg.getenv, vars)
		if p.base.APIKey == "" && !isLoopback(p.base.BaseURL) {
			p.noKey = missingKey(id, vars)
		}
	}
	return &p
}

// isLoopback reports whether an address is on this machine. Such a server needs no key by default.
func isLoopback(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

// keySuffix ends the name of a variable that can only be meant for a provider.
const keySuffix = "_API_KEY"

// keyVars returns the variables that may hold the key of a provider in the
// catalogue. One such as GITHUB_TOKEN has other uses, so it counts only for a
// provider that the user has named.
func (reg *registry) keyVars(entry *catalog.Provider) []string {
	p := reg.providers[entry.ID]
	if p != nil && p.cloud != nil {
		return nil // It knows better which of them are in use.
	}
	named := p != nil || reg.defaultModel.Provider == entry.ID
	var vars []string
	for _, name := range entry.Env {
		if !variableName.MatchString(name) {
			continue
		}
		if strings.HasSuffix(name, keySuffix) || (named && secret.IsCredential(name)) {
			vars = append(vars, name)
		}
	}
	return vars
}

// checkUsable says why p cannot be called with the settings in t, or returns nil.
func (p *provider) checkUsable(t template) error {
	_, supported := providers.Packages[t.pkg]
	hasPlaceholder := !p.custom && strings.Contains(t.BaseURL, "${") // The catalogue has such addresses.
	switch {
	case !supported:
		return fmt.Errorf("unsupported package %.100q; %s; change it under providers.%s",
			t.pkg, unsupportedPackage, p.id)
	case p.problem != nil:
		return p.problem
	case checkURL(t.BaseURL) != nil || hasPlaceholder:
		return fmt.Errorf("provider %q has no address; set providers.%s.settings.baseURL", p.id, p.id)
	case strings.ContainsFunc(t.APIKey, unicode.IsControl):
		return fmt.Errorf("the API key of provider %q holds a line break or control character; give only the key", p.id)
	}
	return p.checkKey(t)
}

// active reports whether p is usable, and the user has done something to make it so.
func (p *provider) active() bool {
	t := p.base
	isChosen := p.configured || t.APIKey != "" || (p.cloud != nil && p.cloud.detected())
	return isChosen && p.route(&t, "", nil) == nil && p.checkUsable(t) == nil
}

// route completes the package of t for the model name, and its address and credentials if a cloud decides them.
func (p *provider) route(t *template, name string, facts *catalog.Model) error {
	var err error
	if p.cloud != nil {
		err = p.cloud.route(t, name, facts)
	}
	t.pkg = providers.PackageFor(cmp.Or(t.pkg, p.pkg), t.known)
	if err != nil && p.problem != nil {
		return p.problem // It may be why there is no address.
	}
	return err
}

// model returns what is known of the model id, even with an error that says
// why it cannot be used.
func (p *provider) model(cat *catalog.Catalog, id string) (*resolvedModel, error) {
	m := &resolvedModel{listedModel: listedModel{template: p.base}}
	listed := p.models[id]
	if listed != nil {
		m.listedModel = *listed
	}
	m.BaseURL = p.base.BaseURL
	m.APIKey = p.base.APIKey
	m.KeySource = p.base.KeySource
	m.Account = p.base.Account
	name := cmp.Or(m.Name, id)
	m.known = p.knownName(cat, id, name)
	facts := factsOf(p.entry(cat), m.known)
	if _, isBuiltin := providers.Builtins[p.id]; facts != nil && !p.custom && !isBuiltin && p.cloud == nil {
		m.pkg = cmp.Or(m.pkg, packageOf(facts.Route))
		m.BaseURL = cmp.Or(facts.Route.API, m.BaseURL)
	}
	m.Guessed = p.custom && m.pkg == "" && p.pkg == providers.PackageOpenAI
	if m.Guessed && !providers.QuirksOf(p.pkg, p.id, m.BaseURL, name).PrefersResponses {
		m.pkg = providers.PackageOpenAIChat
	}
	unroutable := p.route(&m.template, name, facts)
	m.Quirks = m.quirks(p.id)
	m.complete(m.known, facts)

	_, supported := providers.Packages[m.pkg]
	switch {
	case listed == nil && !p.anyModel:
		return m, fmt.Errorf("unknown model; add it to providers.%s.models, which has: %s", p.id, names(p.models))
	case m.disabled:
		return m, fmt.Errorf(`disabled; remove "disabled" from it in providers.%s.models`, p.id)
	case m.problem != nil:
		return m, m.problem
	case !supported:
		return m, p.checkUsable(m.template)
	}
	return m, unroutable
}

// complete derives the endpoint's limits, prices and variants. facts is the model's
// entry in the catalogue, or nil.
func (m *resolvedModel) complete(name string, facts *catalog.Model) {
	if facts != nil {
		m.fillFromCatalog(facts)
	} else {
		m.NoReasoning = m.Quirks.NoReasoning
	}
	// Without facts the generated variants are guesses, which the user's own replace.
	if !m.NoReasoning && (facts != nil || len(m.variants) == 0) {
		m.variants = mergeVariants(generateVariants(m.template, name, facts), m.variants)
	}
	m.variants = slices.DeleteFunc(slices.Clone(m.variants), func(v variant) bool {
		return slices.Contains(m.disabledVariants, v.id)
	})
	m.Priced = m.cost != nil && !m.partialPrice
	if m.input != nil {
		m.NoImages = !slices.Contains(m.input, "image")
		m.NoPDFs = !slices.Contains(m.input, "pdf")
	}
	for _, tier := range m.cost {
		// Tokens without a price of their own cost as much as any input. Writing a cache is never free.
		tier.CacheWrite = cmp.Or(tier.CacheWrite, tier.Input)
		if !m.freeCacheReads {
			tier.CacheRead = cmp.Or(tier.CacheRead, tier.Input)
		}
		if tier.Above == 0 {
			m.Price = tier.Price
		} else {
			m.Tiers = append(m.Tiers, tier)
		}
	}
}
