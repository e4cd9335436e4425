package config

import (
	"strings"

	"github.com/troupe/troupe/internal/model/providers"
)

// Only the host's config defines providers. Another file's "providers" cannot be
// ignored either: a prompt that was meant for its server would go to the default
// address. So where such a file differs from the host on where a request goes, the
// provider or the model is denied, with the reason.

const differsFromHost = "differs from the host's config, which alone can say where a provider's requests go; " +
	"copy it there, or remove it"

// foreignProviders reads the "providers" of a file that is not the host's config, and
// returns the denials that follow from it. If hostOverrides is set, a provider to which
// the host's config gives an address is not compared: the host's address wins.
func (r *reader) foreignProviders(reg *registry, n *node, hostOverrides bool) Policies {
	var denials statements
	for _, p := range r.members(n) {
		for _, m := range r.members(r.object(p).get("models")) {
			disabled := r.object(m).get("disabled")
			if r.isTrue(disabled) {
				denials = append(denials, denial(disabled, useModel, p.key+"/"+m.key, "denies it"))
			}
		}
		if !hostOverrides || reg.written.peek(p.key, "settings", "baseURL") == nil {
			denials = append(denials, reg.disagreements(p)...)
		}
		p.children = nil // The other keys only describe models, so they are ignored without a warning.
	}
	if n != nil && !hostOverrides {
		r.warn(n, "not applied: only the host's config defines providers")
	}
	if denials == nil {
		return nil
	}
	return Policies{denials}
}

// disagreements denies the provider p, or those of its models, for which the host's
// config has a different address or different routing.
func (reg *registry) disagreements(p *node) statements {
	host := reg.written.peek(p.key)
	if n := reg.otherAddress(p); n != nil {
		return statements{denial(n, useProvider, p.key, differsFromHost)}
	}
	if n := otherRouting(p, host); n != nil {
		return statements{denial(n, useProvider, p.key, differsFromHost)}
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
			denials = append(denials, denial(n, useModel, p.key+"/"+m.key, differsFromHost))
		}
	}
	return denials
}

// otherAddress returns the key that gives p another address than the host does, or nil.
func (reg *registry) otherAddress(p *node) *node {
	host := reg.provider(reg.catalog(), p.key)
	if host == nil {
		host = &provider{}
	}
	if address := p.peek("settings", "baseURL"); address != nil {
		if strings.TrimRight(strings.TrimSpace(address.literal), "/") == host.base.BaseURL {
			return nil
		}
		return address.missingFrom(reg.written.peek(p.key, "settings", "baseURL"))
	}
	// Without an address, a package stands for its hosted service.
	pkg := p.peek("package")
	if pkg != nil && providers.Packages[providers.PackageName(pkg.literal)].BaseURL != providers.Packages[host.pkg].BaseURL {
		return pkg
	}
	return nil
}

// routingKeys choose a cloud's region, account or guardrail, or where a gateway forwards requests.
var routingKeys = []string{
	"headers", "body", "settings.provider", "settings.region", "settings.profile", "settings.resourceName",
	"settings.project", "settings.location", "settings.credentials.region", "settings.guardrail", "settings.guardrailConfig",
	"settings.gateway", "settings.only", "settings.zeroDataRetention",
}

// otherRouting compares the provider or model n with the host's. It returns a key that
// could send requests elsewhere, and that the host lacks, or nil.
func otherRouting(n, host *node) *node {
	for _, key := range routingKeys {
		path := strings.Split(key, ".")
		if missing := n.peek(path...).missingFrom(host.peek(path...)); missing != nil {
			return missing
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
