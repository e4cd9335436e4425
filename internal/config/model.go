package config

import (
	"errors"
	"slices"

	"github.com/troupe/troupe/internal/model"
)

// model reads one of a provider's models. t is the provider's template.
func (r *reader) model(n *node, t template) *listedModel {
	t = r.commonKeys(n, t)
	r.text(n.get("modelID"), &t.Name)
	limit := r.object(n.get("limit"))
	r.count(limit.get("output"), &t.MaxOutput, 0)
	r.count(limit.get("context"), &t.Context, 0)
	r.count(limit.get("input"), &t.MaxInput, 0)

	m := &listedModel{template: t, cost: r.cost(n.get("cost"))}
	m.partialPrice = m.cost != nil && !hasBasePrices(n.peek("cost"))
	m.freeCacheReads = len(m.cost) > 0 && m.cost[0].CacheRead == 0 && hasCacheReadPrice(n.peek("cost"))
	address := r.object(n.get("settings")).get("baseURL")
	if address != nil {
		const problem = "a model cannot have an address of its own; give it a provider of its own"
		m.problem = errors.New(address.place() + problem)
	}
	r.text(n.get("name"), &m.name)
	r.text(n.get("family"), &m.family)
	r.choice(n.get("status"), &m.status, statuses...)
	r.boolean(n.get("disabled"), &m.disabled)
	capabilities := r.object(n.get("capabilities"))
	m.tools = r.optionalBool(capabilities.get("tools"))
	m.temperature = r.optionalBool(capabilities.get("temperature"))
	m.input = r.modalities(capabilities.get("input"))
	m.output = r.modalities(capabilities.get("output"))
	for _, item := range r.list(n.get("variants")) {
		id := r.strictText(r.object(item).get("id"))
		if findVariant(m.variants, id) >= 0 || id == "" || id == noVariant {
			r.fail(item, "needs an id of its own, other than %q", noVariant)
		}
		if r.isTrue(item.get("disabled")) {
			m.disabledVariants = append(m.disabledVariants, id)
		}
		settings := r.object(item.get("settings"))
		request := r.request(item, r.packageSettings(settings, template{settings: t.settings}))
		m.variants = append(m.variants, variant{
			id:      id,
			options: r.options(settings, options{}),
			headers: request.Headers,
			body:    request.body,
		})
	}
	return m
}

func (r *reader) modalities(n *node) []string {
	var kinds []string
	for _, item := range r.list(n) {
		kinds = append(kinds, r.strictText(item))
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

// hasBasePrices reports whether a cost has the base prices of both input and output.
func hasBasePrices(cost *node) bool {
	if cost.is(kindList) {
		return slices.ContainsFunc(cost.children, hasBasePrices)
	}
	return cost.peek("tier", "size") == nil && cost.peek("input") != nil && cost.peek("output") != nil
}

// hasCacheReadPrice reports whether a cost, or the first of its tiers, has a price for reading the cache.
func hasCacheReadPrice(cost *node) bool {
	if cost.is(kindList) {
		cost = cost.children[0]
	}
	return cost.peek("cache", "read") != nil
}
