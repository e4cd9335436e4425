package config

import (
	"cmp"
	"strings"

	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/providers"
)

// This file finds what the catalogue knows of a model, which is called its facts.

// entry returns what the catalogue has on p's models. A second account or resource of a cloud
// needs an id of its own, but has that cloud's models and prices.
func (p *provider) entry(cat *catalog.Catalog) *catalog.Provider {
	if entry := cat.Provider(p.id); entry != nil || p.cloud == nil {
		return entry
	}
	family, _, _ := strings.Cut(p.pkg, "/")
	return cat.Provider(family)
}

// factsOf returns the catalogue's entry for the model name. For an ARN or an inference
// profile that it lacks, that is the entry of the model behind it.
func factsOf(entry *catalog.Provider, name string) *catalog.Model {
	models := entry.Models()
	switch {
	case models[name] != nil:
		return models[name]
	case entry == nil || entry.ID != providers.PackageBedrock:
		return models[name+"@default"] // That is Vertex AI's version for a name without one.
	}
	id := name[strings.LastIndexByte(name, '/')+1:]
	bare := profilePrefix().ReplaceAllString(name, "")
	return cmp.Or(models[id], models["us."+bare], models[bare])
}

// knownName returns the name that says which model the config calls id, and sends as name. A cloud's
// deployment or ARN may say nothing, so users give the model's own name as its id.
func (p *provider) knownName(cat *catalog.Catalog, id, name string) string {
	isKnown := func(name string) bool {
		return factsOf(p.entry(cat), name) != nil || providers.ClaudeVersion(name) > 0
	}
	if p.cloud != nil && name != id && !isKnown(name) && isKnown(id) {
		return id
	}
	return name
}

// packageOf returns the package that serves a route of the catalogue.
func packageOf(r catalog.Route) string {
	pkg := providers.PackageName(r.Package)
	switch {
	case pkg == providers.PackageOpenAI && r.Shape == "completions":
		return providers.PackageOpenAIChat
	case pkg == providers.PackageMantle && r.Shape == "responses":
		return providers.PackageMantle + "/responses"
	case pkg == providers.PackageCompatible && r.Shape == "responses":
		return "openai-compatible/responses"
	default:
		return pkg
	}
}

// fillFromCatalog sets what the config does not.
func (m *resolvedModel) fillFromCatalog(facts *catalog.Model) {
	m.name = cmp.Or(m.name, facts.Name)
	m.family = cmp.Or(m.family, facts.Family)
	m.status = cmp.Or(m.status, facts.Status)
	m.released = facts.Released
	m.NoReasoning = !facts.Reasoning
	m.tools = cmp.Or(m.tools, &facts.Tools)
	m.temperature = cmp.Or(m.temperature, facts.Temperature)
	m.interleaved = string(facts.Interleaved)
	m.input = orElse(m.input, facts.Modalities.Input)
	m.output = orElse(m.output, facts.Modalities.Output)
	m.Context = cmp.Or(m.Context, facts.Limit.Context)
	m.MaxInput = cmp.Or(m.MaxInput, facts.Limit.Input)
	if m.MaxOutput == 0 {
		// Servers reserve the requested output in the context, and a model's maximum may be
		// its whole context. So ask for less than the maximum.
		m.MaxOutput = min(facts.Limit.Output, model.DefaultMaxOutput)
		m.ceiling = facts.Limit.Output
		if m.Context > 0 {
			m.MaxOutput = min(m.MaxOutput, m.Context/2)
		}
	}
	if m.cost == nil && facts.Cost != nil {
		m.freeCacheReads = facts.Cost.CacheRead != nil && *facts.Cost.CacheRead == 0
		m.cost = []model.Tier{{Price: priceOf(facts.Cost.Price)}}
		for _, tier := range facts.Cost.Tiers {
			m.cost = append(m.cost, model.Tier{Above: tier.Above.Size, Price: priceOf(tier.Price)})
		}
	}
}

func priceOf(p catalog.Price) model.Price {
	return model.Price{Input: p.Input, Output: p.Output, CacheRead: *cmp.Or(p.CacheRead, new(0.0)), CacheWrite: p.CacheWrite}
}

func orElse(list, fallback []string) []string {
	if list == nil {
		return fallback
	}
	return list
}
