package config

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model/providers"
)

// A cloud is a provider whose address follows from its settings and from the model, and
// which has other ways to sign in than a key. It reaches no address before a request does.
type cloud interface {
	// route sets the package, the address and the credentials of t, which holds what the
	// config says of the model name. facts is the model's entry in the catalogue, or nil.
	// With an empty name it says whether the provider can be used at all.
	route(t *template, name string, facts *catalog.Model) error
	// detected reports whether the environment shows that the user has this provider.
	detected() bool
	// secrets adds those that it signs in with. They have other uses too, so they are
	// hidden only on a host that uses the provider.
	secrets(*secrets)
}

// cloud reads the settings that belong to the cloud of p's package. It returns nil if there is none.
func (r *reader) cloud(p *provider, n *node) cloud {
	switch family, _, _ := strings.Cut(p.pkg, "/"); family {
	case providers.PackageBedrock:
		return r.bedrock(p, n)
	case providers.PackageAzure:
		return r.azure(p, n)
	case providers.PackageVertex:
		return r.vertex(p, n)
	}
	if p.id == providers.PackageVertex { // OpenCode also signs in for it under a plain protocol's package.
		return r.vertex(p, n)
	}
	return nil
}

// findKey gives p the first key in keyVars, unless the config n says where its key is. It
// reports whether p is left without one, and so signs in with its cloud's own credentials.
func (r *reader) findKey(p *provider, n *node, keyVars []string) (signsIn bool) {
	if n.peek("settings", "apiKey") != nil || n.peek("env") != nil {
		return false
	}
	r.secrets.addVars(r.getenv, keyVars...)
	p.base.APIKey, p.base.KeySource = firstKey(r.getenv, keyVars)
	p.noKey = nil
	p.keyed = true
	return p.base.APIKey == ""
}

// lazyPattern compiles a pattern on first use, so that only a host that needs it pays for it.
func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// hostLabel matches a region or a resource's name. Either becomes part of a host's name, so
// anything else in it could send the key elsewhere.
var hostLabel = lazyPattern(`^[A-Za-z0-9][A-Za-z0-9-]*$`)

// placeholders stand for a region, a resource's name or the like in an address.
var placeholders = []string{
	"${AWS_REGION}", "${AZURE_RESOURCE_NAME}", "${AZURE_COGNITIVE_SERVICES_RESOURCE_NAME}",
	vertexHost, vertexProject, vertexLocation,
}

func fillPlaceholders(address, value string) string {
	for _, placeholder := range placeholders {
		address = strings.ReplaceAll(address, placeholder, value)
	}
	return address
}

// catalogPath returns the path of the address that the catalogue has for a model, if any.
// The host stays ours to choose, so that a catalogue cannot send credentials elsewhere.
func catalogPath(facts *catalog.Model) string {
	if facts == nil {
		return ""
	}
	_, rest, _ := strings.Cut(facts.Route.API, "://")
	if i := strings.IndexByte(rest, '/'); i >= 0 {
		return rest[i:]
	}
	return ""
}

// OnNewSecrets has notify called when a model is first resolved whose provider signs in with
// secrets that [Config.Secrets] had left out. The model is not returned until notify has.
func (c *Config) OnNewSecrets(notify func()) {
	c.registry.mu.Lock()
	defer c.registry.mu.Unlock()
	c.registry.onSecrets = notify
}

// markSignedIn records that the host uses the credentials of the provider id.
func (reg *registry) markSignedIn(id string) {
	reg.mu.Lock()
	if !slices.Contains(reg.signedIn, id) {
		reg.signedIn = append(reg.signedIn, id)
	}
	notify := reg.onSecrets
	reg.mu.Unlock()
	if notify != nil {
		notify()
	}
}

// cloudSecrets adds the secrets of the clouds that the config names, or that a session has used.
func (reg *registry) cloudSecrets(s *secrets) {
	reg.mu.RLock()
	defer reg.mu.RUnlock()
	for id, p := range reg.providers {
		inUse := p.configured || id == reg.defaultModel.Provider || slices.Contains(reg.signedIn, id)
		if p.cloud != nil && inUse {
			p.cloud.secrets(s)
		}
	}
}
