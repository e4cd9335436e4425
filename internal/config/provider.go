package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/providers"
)

// defaultTimeout is long because a local server may first have to load its model.
const defaultTimeout = 5 * time.Minute

// A provider holds what the config and the environment set for one provider. The catalogue
// fills in the rest when a model is resolved.
type provider struct {
	id, name string
	// pkg serves the models whose config names none.
	pkg      string
	base     template // for a model that is not listed
	models   map[string]*listedModel
	anyModel bool  // models that are not listed may be used too
	cloud    cloud // nil for a provider with one address and a key

	configured bool // the config has an entry for it
	custom     bool // the user gave its address
	keyed      bool // the user gave its key, or said where the key comes from
	// problem says why none of its models can be used. It does not fail Load, because
	// a config shared between machines names providers that some of them lack.
	problem error
	// noKey says where the key should have been, if it is missing.
	noKey error
	// account is that of the user whom the provider has been resolved for, if any.
	account *Account
}

// A listedModel is a model that the config describes.
type listedModel struct {
	template
	name, family, status string
	disabled             bool
	// problem says why the model cannot be used as the config describes it.
	problem error
	// These are nil unless the config sets them.
	tools         *bool
	input, output []string
	cost          []model.Tier
	// partialPrice says that cost lacks the price of input or of output.
	partialPrice bool
	// freeCacheReads says that cost gives zero as their price, and does not just lack one.
	freeCacheReads bool

	variants []variant
	// disabledVariants are the ids of those that must not be used.
	disabledVariants []string
}

// registry reads the configured providers, and adds the built-in ones.
func (r *reader) registry(n *node, limits Limits) *registry {
	reg := hostRegistry(&shared{
		providers: map[string]*provider{},
		written:   n,
		getenv:    r.getenv,
		learned:   map[session.ModelRef]learned{},
	})
	reg.base.Endpoint = model.Endpoint{
		HeaderTimeout: defaultTimeout,
		IdleTimeout:   defaultTimeout,
		MaxLine:       limits.ModelLineBytes,
	}
	for _, member := range r.members(n) {
		if member.key == "" || strings.ContainsAny(member.key, "/#") {
			r.fail(member, "a provider's id must not be empty or hold / or #")
		}
		reg.providers[member.key] = r.provider(reg, member.key, r.object(member))
	}
	for id, b := range providers.Builtins {
		if reg.providers[id] == nil {
			reg.providers[id] = r.provider(reg, id, nil)
		}
		r.secrets.addVars(r.getenv, b.KeyVars...) // They are secret even if the config names other variables.
	}
	return reg
}

func hostRegistry(s *shared) *registry {
	return &registry{shared: s, endpoints: map[session.ModelRef]*model.Endpoint{}}
}

// provider reads the provider id from n, which is nil for a plain built-in one.
func (r *reader) provider(reg *registry, id string, n *node) *provider {
	b, isBuiltin := providers.Builtins[id]
	p := &provider{id: id, models: map[string]*listedModel{}, configured: n != nil}
	r.text(n.get("name"), &p.name)
	t := reg.base
	t.settings = providers.Packages[b.Package].Settings
	t = r.commonKeys(n, t)
	p.pkg = cmp.Or(t.pkg, b.Package, providers.PackageCompatible)

	settings := r.object(n.get("settings"))
	r.timeout(settings.get("timeout"), &t.Timeout)
	r.timeout(settings.get("headerTimeout"), &t.HeaderTimeout)
	r.timeout(settings.get("chunkTimeout"), &t.IdleTimeout)
	t.BaseURL, p.problem = r.baseURL(id, settings.get("baseURL"))
	r.secrets.addURL(t.BaseURL)
	isDefaultURL := t.BaseURL == "" || (isBuiltin && t.BaseURL == providers.Packages[b.Package].BaseURL)
	p.custom = p.problem != nil || !isDefaultURL
	if t.pkg == "" && p.pkg == providers.PackageGoogle && strings.HasSuffix(t.BaseURL, "/openai") {
		p.pkg = providers.PackageCompatible // That is where Google serves chat completions.
	}
	t.APIKey, t.KeySource, p.noKey = r.apiKey(id, settings.get("apiKey"), n.get("env"))
	p.keyed = t.APIKey != "" || p.noKey != nil
	p.base = t
	p.cloud = r.cloud(p, n)

	for _, member := range r.members(n.get("models")) {
		if member.key == "" || strings.Contains(member.key, "#") {
			r.fail(member, "a model's name must not be empty or hold #")
		}
		m := r.model(r.object(member), p.base)
		p.models[member.key] = m
		if !m.disabled {
			reg.listed = append(reg.listed, session.ModelRef{Provider: id, ID: member.key})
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
			// Never fall back to the default address: the key and the prompts were meant for this server.
			return "", errors.New(n.sprintf("set the variable %q", v.unset))
		}
		address := strings.TrimRight(strings.TrimSpace(v.text), "/")
		if err := checkURL(fillPlaceholders(address, "name")); err != nil {
			r.fail(n, "%v", err)
		}
		return address, nil
	}
	if b := providers.Builtins[id]; b.URLVar != "" {
		if address := b.URL(r.getenv(b.URLVar)); address != "" {
			if err := checkURL(address); err != nil {
				return "", fmt.Errorf("%s %w", b.URLVar, err)
			}
			return strings.TrimRight(address, "/"), nil
		}
	}
	return "", nil
}

// checkURL checks a base URL without quoting it, as it may hold a password.
func checkURL(s string) error {
	u, err := url.Parse(s)
	if err != nil || !isHTTP(u) || u.Hostname() == "" {
		return errors.New("must be a URL that starts with http:// or https://")
	}
	return nil
}

func isHTTP(u *url.URL) bool { return u.Scheme == "http" || u.Scheme == "https" }

// apiKey returns a provider's key, or why a key that it should have is missing.
// A provider that names no source for one needs none.
func (r *reader) apiKey(id string, setting, env *node) (key, source string, err error) {
	vars := providers.Builtins[id].KeyVars
	if env != nil {
		vars = nil
		for _, item := range r.list(env) {
			vars = append(vars, r.strictText(item))
		}
	}
	v := r.expand(setting)
	r.secrets.addVars(r.getenv, slices.Concat(vars, v.vars)...)
	r.secrets.add(v.text)

	if v.unset != "" {
		vars = append([]string{v.unset}, vars...)
	} else if key := strings.TrimSpace(v.text); key != "" {
		return key, cmp.Or(strings.Join(v.vars, " and "), "providers."+id+".settings.apiKey"), nil
	}
	if key, name := firstKey(r.getenv, vars); key != "" {
		return key, name, nil
	}
	if slices.ContainsFunc(vars, func(name string) bool { return !variableName.MatchString(name) }) {
		// The invalid name may be the key itself, so it is not shown.
		const hint = "env and {env:} take the name of a variable, not its value"
		return "", "", fmt.Errorf("provider %q has no API key; %s", id, hint)
	}
	if len(vars) > 0 {
		return "", "", missingKey(id, vars)
	}
	if setting != nil && setting.literal != v.text {
		return "", "", errors.New(setting.sprintf("refers to a file or variable that holds no key"))
	}
	return "", "", nil
}

// firstKey returns the value and the name of the first variable that has a value.
func firstKey(getenv func(string) string, vars []string) (key, name string) {
	for _, name := range vars {
		if key := firstSet(getenv, name); key != "" {
			return key, name
		}
	}
	return "", ""
}

// firstSet returns the value of the first variable that has one.
func firstSet(getenv func(string) string, names ...string) string {
	for _, name := range names {
		if value := strings.TrimSpace(getenv(name)); value != "" {
			return value
		}
	}
	return ""
}

func missingKey(id string, vars []string) error {
	if len(vars) == 0 {
		return fmt.Errorf("provider %q has no API key; set providers.%s.settings.apiKey", id, id)
	}
	return fmt.Errorf("provider %q has no API key; set %s in the host's environment, or providers.%s.settings.apiKey",
		id, strings.Join(slices.Compact(slices.Clone(vars)), " or "), id)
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
