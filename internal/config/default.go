package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model/providers"
)

// maxEverydayPrice is the most that a model costs which nobody has named, in US
// dollars for a million tokens of output.
const maxEverydayPrice = 20

// Model returns the default model, or zero if there is none. The host's changes only from
// zero, when the catalogue arrives late.
func (c *Config) Model() session.ModelRef { return c.registry.model() }

func (reg *registry) model() session.ModelRef {
	if reg.account != nil && len(reg.account.Keys) > 0 {
		return reg.userModel()
	}
	return reg.hostModel()
}

func (reg *registry) hostModel() session.ModelRef {
	reg.mu.RLock()
	defer reg.mu.RUnlock()
	return cmp.Or(reg.defaultModel, reg.everyday)
}

// defaultModel sets the default from the flag, else the key n, else the first configured
// model that the policies allow, else the inherited files, else the catalogue.
func (r *reader) defaultModel(c *Config, n *node, s Source) {
	flag := s.Model
	reg := c.registry
	switch {
	case r.err != nil:
		return // The config is already refused.
	case flag != "":
		n.skip()
		ref, ok := parseRef(flag)
		if !ok {
			r.err = fmt.Errorf("--model %.100q: %s", flag, refForm)
			return
		}
		reg.defaultModel = ref
	case n != nil:
		reg.defaultModel = r.modelRef(n)
	case len(reg.listed) > 0:
		allowed := slices.IndexFunc(reg.listed, func(ref session.ModelRef) bool { return reg.policies.Model(ref) == nil })
		reg.defaultModel = reg.listed[max(allowed, 0)]
	default:
		reg.defaultModel = c.inheritedDefaults().Model
	}
	if r.err == nil && s.Await != nil {
		r.err = reg.fetchForLoad(s.Await)
	}
	if r.err != nil {
		return
	}
	if reg.model().Provider == "" {
		reg.everyday = reg.everydayModel(reg.catalog())
	}
	if flag == "" && n == nil {
		return
	}
	switch err := reg.check(reg.defaultModel); {
	case err == nil:
	case flag != "" && errors.Is(err, ErrNoKey) && (s.StoredKeys || c.hasUsers):
		// Users may bring the key.
	case flag != "":
		r.err = fmt.Errorf("--%w", err)
	default:
		r.warn(n, "cannot use %v", err) // The file may be OpenCode's, with a provider that only OpenCode has.
	}
}

// mayHaveKey reports whether a provider that the catalogue describes may have a key.
func (reg *registry) mayHaveKey() bool {
	var builtinVars []string
	for _, b := range providers.Builtins {
		builtinVars = append(builtinVars, b.KeyVars...)
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasSuffix(name, keySuffix) && reg.getenv(name) != "" && !slices.Contains(builtinVars, name) {
			return true
		}
	}
	return reg.wantsCatalog()
}

// chosenProviders returns the usable providers that the user has configured or given a key, best
// first. Of those that read the same variable, such as a maker's regions, it keeps only the first.
func (reg *registry) chosenProviders(cat *catalog.Catalog) (chosen []*provider) {
	offered := reg.offered(cat)
	slices.SortStableFunc(offered, func(a, b *provider) int {
		return cmp.Compare(providers.Preference(a.id), providers.Preference(b.id))
	})
	for _, p := range offered {
		sharesKey := slices.ContainsFunc(chosen, func(other *provider) bool { return other.base.APIKey == p.base.APIKey })
		if p.chosen() && (reg.providers[p.id] != nil || !sharesKey) {
			chosen = append(chosen, p)
		}
	}
	return chosen
}

// chosen is false for a cloud whose credentials were only found, since those have other uses.
func (p *provider) chosen() bool { return (p.configured || p.base.APIKey != "") && p.active() }

// everydayModel picks a default model from the catalogue, or returns zero if there is none.
func (reg *registry) everydayModel(cat *catalog.Catalog) session.ModelRef {
	for _, p := range reg.chosenProviders(cat) {
		if p.custom {
			continue // The catalogue cannot know what that server hosts.
		}
		if id := reg.everydayModelOf(cat, p.id); id != "" {
			return session.ModelRef{Provider: p.id, ID: id}
		}
	}
	return session.ModelRef{}
}

// OtherProviders returns a model for each provider that the user has set up, other than the
// default model's: its first configured model, else an everyday one, else one with no ID.
func (c *Config) OtherProviders() (refs []session.ModelRef) {
	reg := c.registry
	cat := reg.catalog()
	own := reg.provider(cat, c.Model().Provider)
	for _, p := range reg.chosenProviders(cat) {
		sharesKey := own != nil && reg.providers[p.id] == nil && own.base.APIKey == p.base.APIKey
		if p.id == c.Model().Provider || sharesKey {
			continue
		}
		ref := session.ModelRef{Provider: p.id}
		if i := slices.IndexFunc(reg.listed, func(m session.ModelRef) bool { return m.Provider == p.id }); i >= 0 {
			ref = reg.listed[i]
		} else {
			ref.ID = reg.everydayModelOf(cat, p.id)
		}
		refs = append(refs, ref)
	}
	return refs
}

// everydayModelOf returns the newest of a provider's models that fit daily work best, or "".
func (reg *registry) everydayModelOf(cat *catalog.Catalog, provider string) string {
	models := cat.Provider(provider).Models()
	fitOf := providers.FitOf(provider)
	fits := map[string]providers.Fit{}
	for id, m := range models {
		fit := fitOf(id)
		affordable := fit == providers.Everyday // Without a price, only the name can vouch for it.
		if m.Cost != nil {
			affordable = m.Cost.Output <= maxEverydayPrice
		}
		writesText := !slices.ContainsFunc(m.Modalities.Output, func(kind string) bool { return kind != "text" })
		if fit != providers.Unfit && affordable && writesText && m.Tools && m.Status == "" {
			fits[id] = fit
		}
	}
	// Of two from the same day, the shorter name is the plain one, and the other a special edition.
	best := slices.SortedFunc(maps.Keys(fits), func(a, b string) int {
		return cmp.Or(cmp.Compare(fits[b], fits[a]), cmp.Compare(models[b].Released, models[a].Released),
			cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	})
	for _, id := range best {
		if _, err := reg.resolve(cat, session.ModelRef{Provider: provider, ID: id}); err == nil {
			return id
		}
	}
	return ""
}
