package config

import (
	"strings"
)

// Only the host's config defines providers. Another file's "providers" cannot be
// ignored either: a prompt that was meant for its server would go to the default
// address. So where such a file differs from the host on where a request goes, the
// provider or the model is denied, with the reason.

const onlyTheHost = "differs from the host's config, which alone can say where a provider's requests go; copy it there, or remove it"

// foreignProviders reads the "providers" of a file that is not the host's. With
// replaceable, an address that the host's config gives a provider settles the matter.
func (r *reader) foreignProviders(g *registry, n *node, replaceable bool) Policies {
	var denials statements
	for _, p := range r.members(n) {
		for _, m := range r.members(r.object(p).get("models")) {
			if disabled := r.object(m).get("disabled"); disabled != nil && *r.optional(disabled) {
				denials = append(denials, denial(disabled, useModel, p.key+"/"+m.key, "denies it"))
			}
		}
		if !replaceable || g.written.peek(p.key, "settings", "baseURL") == nil {
			denials = append(denials, g.disagreements(p)...)
		}
		p.children = nil // The rest describes models, and sends nothing anywhere.
	}
	if n != nil && !replaceable {
		r.warn(n, "not applied: only the host's config defines providers")
	}
	if denials == nil {
		return nil
	}
	return Policies{denials}
}

// disagreements denies the provider p, or those of its models, that the host would
// ask in another place or with other routing.
func (g *registry) disagreements(p *node) statements {
	host := g.written.peek(p.key)
	if n := g.otherAddress(p); n != nil {
		return statements{denial(n, useProvider, p.key, onlyTheHost)}
	}
	if n := otherRouting(p, host); n != nil {
		return statements{denial(n, useProvider, p.key, onlyTheHost)}
	}
	var denials statements
	for _, m := range p.peek("models").items() {
		hostModel := host.peek("models", m.key)
		n := otherRouting(m, hostModel)
		if name := m.peek("modelID"); n == nil && name != nil && name.literal != m.key {
			n = name.missingFrom(hostModel.peek("modelID"))
		}
		if n == nil {
			n = m.peek("settings", "baseURL").missingFrom(hostModel.peek("settings", "baseURL"))
		}
		if n != nil {
			denials = append(denials, denial(n, useModel, p.key+"/"+m.key, onlyTheHost))
		}
	}
	return denials
}

// otherAddress returns the key that gives p another address than the host does, or nil.
func (g *registry) otherAddress(p *node) *node {
	host := g.provider(g.catalog(), p.key)
	if host == nil {
		host = &provider{}
	}
	if address := p.peek("settings", "baseURL"); address != nil {
		if strings.TrimRight(strings.TrimSpace(address.literal), "/") == host.base.BaseURL {
			return nil
		}
		return address.missingFrom(g.written.peek(p.key, "settings", "baseURL"))
	}
	// Without an address, a package stands for its hosted service.
	if pkg := p.peek("package"); pkg != nil && dialects[packageName(pkg.literal)].baseURL != dialects[host.pkg].baseURL {
		return pkg
	}
	return nil
}

// otherRouting returns a key by which a gateway may pass the requests of the provider
// or model n on to another place than those of the host's, or nil.
func otherRouting(n, host *node) *node {
	for _, path := range [][]string{{"headers"}, {"body"}, {"settings", "provider"}} {
		if key := n.peek(path...).missingFrom(host.peek(path...)); key != nil {
			return key
		}
	}
	return nil
}

// missingFrom returns the first value under n that other does not have, or nil.
func (n *node) missingFrom(other *node) *node {
	switch {
	case n == nil:
		return nil
	case n.is(kindObject):
		for _, member := range n.children {
			if missing := member.missingFrom(other.peek(member.key)); missing != nil {
				return missing
			}
		}
		return nil
	case other == nil || n.literal != other.literal || len(n.children) != len(other.children):
		return n
	}
	for i, item := range n.children {
		if missing := item.missingFrom(other.children[i]); missing != nil {
			return missing
		}
	}
	return nil
}
