package config

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/providers"
)

const statusActive = "active"

var statuses = []string{statusActive, "alpha", "beta", "deprecated"}

// ProviderInfo describes a usable provider. It holds no secret.
type ProviderInfo struct {
	ID, Name string
	// Package is spelled as OpenCode spells it.
	Package string
	// Configured is false for a provider that only the environment enables.
	Configured bool
}

// ModelInfo describes a usable model. It holds no secret.
type ModelInfo struct {
	Provider, ID string
	// ModelID is the name on the wire.
	ModelID               string
	Name, Family, Package string
	// Status is "active", "alpha", "beta" or "deprecated".
	Status   string
	Released session.Millis

	Tools, Temperature bool
	// Input and Output list kinds of media, such as "text", "image" and "pdf".
	Input, Output []string
	// The limits are in tokens. Zero means unknown.
	Context, MaxInput, MaxOutput int
	// Cost holds the base price and then its tiers, or nothing if it is unknown.
	Cost     []model.Tier
	Variants []string
}

// Providers lists the providers of [Config.Models], and those others that the
// user has given a key or an address, in the order of their ids.
func (c *Config) Providers(named ...session.ModelRef) []ProviderInfo {
	reg := c.registry
	cat := reg.catalog()
	var infos []ProviderInfo
	for _, p := range reg.offered(cat, named...) {
		name := p.name
		if entry := cat.Provider(p.id); entry != nil {
			name = cmp.Or(name, entry.Name)
		}
		infos = append(infos, ProviderInfo{
			ID:         p.id,
			Name:       cmp.Or(name, p.id),
			Package:    providers.Scope + p.pkg,
			Configured: p.configured,
		})
	}
	return infos
}

// Models lists the models that can be used now, newest first. It also lists the
// default model and the named ones even if they cannot be used, because a client that
// does not find its model silently picks another.
func (c *Config) Models(named ...session.ModelRef) []ModelInfo {
	reg := c.registry
	cat := reg.catalog()
	named = append(slices.Clip(named), reg.model())
	var infos []ModelInfo
	for _, p := range reg.offered(cat, named...) {
		var ids, always []string
		if p.active() || (p.id == reg.model().Provider && reg.account == nil) {
			ids = slices.Collect(maps.Keys(p.models))
			for id, m := range cat.Provider(p.id).Models() {
				if m.Status != "deprecated" && m.Tools && slices.Contains(m.Modalities.Output, "text") {
					ids = append(ids, id)
				}
			}
		}
		for _, ref := range named {
			if ref.Provider == p.id {
				always = append(always, ref.ID)
			}
		}
		for _, id := range sortedUnion(ids, always) {
			m, err := p.model(cat, id)
			ref := session.ModelRef{Provider: p.id, ID: id}
			reg.applyLearned(ref, m)
			usable := err == nil && reg.policies.Model(ref) == nil
			if usable || slices.Contains(always, id) {
				infos = append(infos, m.info(p.id, id))
			}
		}
	}
	slices.SortStableFunc(infos, func(a, b ModelInfo) int { return cmp.Compare(b.Released, a.Released) })
	return infos
}

// offered returns the providers to list: those that can be used, and those of the
// default model and the named ones.
func (reg *registry) offered(cat *catalog.Catalog, named ...session.ModelRef) []*provider {
	ids := slices.Collect(maps.Keys(reg.providers))
	for _, entry := range cat.Providers() {
		ids = append(ids, entry.ID)
	}
	var always []string
	for _, ref := range append(slices.Clip(named), reg.model()) {
		if ref.Provider != "" {
			always = append(always, ref.Provider)
		}
	}
	var offered []*provider
	for _, id := range sortedUnion(ids, always) {
		p := reg.provider(cat, id)
		switch {
		case slices.Contains(always, id):
			offered = append(offered, cmp.Or(p, &provider{id: id, pkg: providers.PackageCompatible}))
		case p != nil && p.active() && reg.policies.Provider(id) == nil:
			offered = append(offered, p)
		}
	}
	return offered
}

// sortedUnion returns the strings that are in a or b, sorted and without duplicates.
func sortedUnion(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

func (m *resolvedModel) info(provider, id string) ModelInfo {
	info := ModelInfo{
		Provider:    provider,
		ID:          id,
		ModelID:     cmp.Or(m.Name, id),
		Package:     providers.Scope + m.pkg,
		Name:        cmp.Or(m.name, id),
		Family:      m.family,
		Status:      m.status,
		Tools:       m.tools == nil || *m.tools,
		Temperature: m.temperature == nil || *m.temperature,
		Input:       orElse(m.input, []string{"text", "image", "pdf"}),
		Output:      orElse(m.output, []string{"text"}),
		Context:     m.Context,
		MaxInput:    m.MaxInput,
		MaxOutput:   m.MaxOutput,
		Cost:        m.cost,
		Variants:    variantIDs(m.variants),
	}
	if !slices.Contains(statuses, info.Status) {
		info.Status = statusActive
	}
	for _, layout := range []string{time.DateOnly, "2006-01"} {
		if day, err := time.Parse(layout, m.released); err == nil {
			info.Released = session.Millis(day.UnixMilli())
		}
	}
	return info
}
