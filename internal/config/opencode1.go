package config

import (
	"slices"
	"strconv"

	"github.com/tailscale/hujson"
)

// upgradeV1 rewrites OpenCode 1's "provider" block as OpenCode 2's "providers", so
// that one reader serves both. Messages still name each key as it was written.
func (r *reader) upgradeV1(root *node) {
	for _, key := range []string{"provider", "providers"} {
		for _, p := range root.peek(key).items() {
			r.upgradeV1Provider(p)
		}
	}
	r.move(root, "provider", root, "providers")
}

func (r *reader) upgradeV1Provider(p *node) {
	r.move(p, "npm", p, "package")
	r.move(p, "options", p, "settings")
	if p.peek("api") != nil {
		r.move(p, "api", p.section("settings"), "baseURL")
	}
	r.move(p.peek("settings"), "endpoint", p.peek("settings"), "baseURL")
	r.move(p.peek("settings"), "bearerToken", p.peek("settings"), "apiKey")
	r.move(p.peek("settings"), "headers", p, "headers")
	r.move(p.peek("settings"), "body", p, "body")
	for _, m := range p.peek("models").items() {
		r.upgradeV1Model(m)
	}
}

func (r *reader) upgradeV1Model(m *node) {
	r.move(m, "id", m, "modelID")
	r.move(m, "options", m, "settings")
	r.move(m, "modalities", m, "capabilities")
	if m.peek("temperature") != nil {
		r.move(m, "temperature", m.section("capabilities"), "temperature")
	}
	if interleaved := m.peek("interleaved"); interleaved.is(kindString) {
		r.move(m, "interleaved", m.section("compatibility"), "reasoningField")
	} else if interleaved.peek("field") != nil {
		r.move(interleaved, "field", m.section("compatibility"), "reasoningField")
		interleaved.read = true
	}
	r.move(m.peek("provider"), "npm", m, "package")
	if m.peek("provider", "api") != nil {
		r.move(m.peek("provider"), "api", m.section("settings"), "baseURL")
	}
	if provider := m.peek("provider"); provider != nil {
		provider.read = true
	}
	cost := m.peek("cost")
	for _, kind := range []string{"read", "write"} {
		if cost.peek("cache_"+kind) != nil {
			r.move(cost, "cache_"+kind, cost.section("cache"), kind)
		}
	}
	if variants := m.peek("variants"); variants.is(kindObject) {
		listVariants(variants)
	}
}

// listVariants turns {"high": SETTINGS} into [{"id": "high", "settings": SETTINGS}].
// Turning one off, as OpenCode 1 can, leaves it in the list, marked as disabled.
func listVariants(variants *node) {
	named := variants.children
	variants.kind = kindList
	variants.children = nil
	variants.byKey = nil
	for i, settings := range named {
		if settings.key == noVariant {
			continue // It stands for no variant.
		}
		item := variants.newChild(strconv.Itoa(i), kindObject, settings)
		id := item.newChild("id", kindString, settings)
		id.literal = settings.key
		item.add(id)
		if disabled := settings.remove("disabled"); disabled != nil {
			item.add(disabled)
		}
		settings.rename("settings")
		item.add(settings)
		variants.children = append(variants.children, item)
	}
}

// move takes a member of one object to another, under a new key. If that key is
// set already it wins, and objects are merged key by key.
func (r *reader) move(from *node, key string, to *node, newKey string) {
	if from.peek(key) == nil || !to.is(kindObject) {
		return
	}
	member := from.remove(key)
	newer := to.remove(newKey)
	for _, n := range []*node{member, newer} {
		if n != nil && n.duplicate != nil {
			r.fail(n.duplicate, "is already set on line %d; keep one", n.line)
		}
	}
	member.rename(newKey)
	switch {
	case member.is(kindObject) && newer.is(kindObject):
		member.merge(newer)
	case newer != nil && !newer.is(kindNull):
		member = newer
	}
	to.add(member)
}

// section returns the member key of n, after adding an empty object if it is not set.
func (n *node) section(key string) *node {
	if n.peek(key) == nil {
		n.remove(key)
		n.add(n.newChild(key, kindObject, n))
	}
	return n.byKey[key]
}

// newChild returns a node whose parent is n, with the file and line of at. It does not add it to n.
func (n *node) newChild(key string, kind hujson.Kind, at *node) *node {
	return &node{file: at.file, line: at.line, parent: n, key: key, kind: kind}
}

func (n *node) remove(key string) *node {
	member := n.byKey[key]
	delete(n.byKey, key)
	n.children = slices.DeleteFunc(n.children, func(child *node) bool { return child == member })
	return member
}

func (n *node) rename(key string) {
	if n.written == "" {
		n.written = n.key
	}
	n.key = key
}
