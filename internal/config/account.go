package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/textproto"
	"net/url"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/providers"
	"github.com/troupe/troupe/internal/secret"
)

// maxUserEndpoints is maxEndpoints for one user.
const maxUserEndpoints = 64

// ErrNoKey is why a model cannot be used if all that it lacks is a key that the user may use.
var ErrNoKey = errors.New("no API key")

// noKeyError marks an error as [ErrNoKey], and keeps its text.
type noKeyError struct{ error }

func (noKeyError) Is(target error) bool { return target == ErrNoKey }

// An Account says which keys one user calls models with.
type Account struct {
	// User is the user's id.
	User string
	// Keys are the user's own, by provider. Each comes before the host's.
	Keys map[string]string
	// Locked says, by provider, why the user's own key cannot be read. The host's never stands in for it.
	Locked map[string]error
	// HostKeys lets the user call with the host's keys, headers and sign-ins.
	HostKeys bool
	// Err, if set, is why no model can be used.
	Err error
}

// As returns the config as it is for one user: its models, providers and default model are those
// that the account can use. It shares all else with c. Keep it for as long as the account stays
// the same, since it caches endpoints.
func (c *Config) As(a Account) *Config {
	own := *c
	own.registry = &registry{shared: c.registry.shared, account: &a, endpoints: map[session.ModelRef]*model.Endpoint{}}
	return &own
}

// giveKey gives p the user's own key, if there is one. It changes no address.
func (a *Account) giveKey(p *provider) {
	p.account = a
	if a == nil || a.Keys[p.id] == "" {
		return
	}
	p.base.APIKey = a.Keys[p.id]
	p.base.KeySource = "your own secrets; replace it with `" + keyCommand(p.id) + "`"
	p.base.Account = a.User
	p.keyed = true
	p.noKey = nil
}

func keyCommand(provider string) string { return "troupe secret set key " + provider }

// hasOwnKey is false for a model of a cloud that takes no key for it.
func (t *template) hasOwnKey() bool { return t.Account != "" && t.APIKey != "" }

// keyHeaders are those that a provider reads its key from.
var keyHeaders = []string{"Authorization", "X-Api-Key", "X-Goog-Api-Key"}

// checkKey says why p has no key that may be used with the settings in t, or returns nil.
func (p *provider) checkKey(t template) error {
	a := p.account
	isMissing := p.noKey != nil && !slices.ContainsFunc(keyHeaders, func(name string) bool { return t.Headers[name] != "" })
	help := "add yours with `" + keyCommand(p.id) + "`, or with /connect in OpenCode"
	switch {
	case a == nil && isMissing:
		return noKeyError{p.noKey}
	case a == nil:
		return nil
	case a.Err != nil:
		return a.Err
	case a.Locked[p.id] != nil:
		return a.Locked[p.id]
	case t.hasOwnKey():
		return nil
	case isMissing:
		return noKeyError{fmt.Errorf("provider %q has no API key; %s", p.id, help)}
	case !a.HostKeys && t.signsIn():
		return noKeyError{fmt.Errorf("provider %q has no API key of yours, and you may not use the host's; %s", p.id, help)}
	}
	return nil
}

// signsIn reports whether a call with t would carry a credential.
func (t *template) signsIn() bool {
	hasHeader := slices.ContainsFunc(slices.Collect(maps.Keys(t.Headers)), secret.IsCredential)
	return t.APIKey != "" || t.Credentials != nil || hasHeader || withoutLogin(t.BaseURL) != t.BaseURL
}

// withoutLogin returns an address without the credentials in it.
func withoutLogin(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return address
	}
	query := u.Query()
	count := len(query)
	maps.DeleteFunc(query, func(name string, _ []string) bool { return secret.IsCredential(name) })
	if u.User == nil && len(query) == count {
		return address
	}
	u.User = nil
	u.RawQuery = query.Encode()
	return u.String()
}

var (
	// accountHeaders choose whose account a call is made with.
	accountHeaders = append([]string{"Api-Key", "Openai-Organization", "Openai-Project", "X-Goog-User-Project"}, keyHeaders...)
	// plainHeaders are known to give no access. Any other may be what a gateway lets the host in by.
	plainHeaders = []string{"Anthropic-Beta", "Anthropic-Version", "Openai-Beta", "Http-Referer", "X-Title", "User-Agent", "Host"}
)

// confine takes from t what is the host's, as far as the account has its own or may not use it.
func (a *Account) confine(t template) template {
	isOwn := t.hasOwnKey()
	if isOwn {
		t.Credentials = nil
	} else {
		t.Account = ""
	}
	switch {
	case a == nil || (a.HostKeys && !isOwn):
		return t
	case a.HostKeys:
		t.Withholds = func(header string) bool {
			return slices.Contains(accountHeaders, textproto.CanonicalMIMEHeaderKey(header))
		}
	default:
		t.Withholds = func(header string) bool {
			return !slices.Contains(plainHeaders, textproto.CanonicalMIMEHeaderKey(header))
		}
		t.BaseURL = withoutLogin(t.BaseURL)
		t.body = maps.Clone(t.body)
		maps.DeleteFunc(t.body, func(field string, value any) bool {
			var found secrets
			found.addFields(map[string]any{field: value})
			return len(found.values) > 0
		})
	}
	t.Headers = maps.Clone(t.Headers)
	maps.DeleteFunc(t.Headers, func(name, _ string) bool { return t.Withholds(name) })
	return t
}

// UserLacksKey reports whether c is a user's, and all that a model lacks is a key for that user.
func (c *Config) UserLacksKey(ref session.ModelRef) bool {
	_, err := c.Endpoint(ref)
	return c.registry.account != nil && errors.Is(err, ErrNoKey)
}

// LacksPrice reports whether somebody with a key could call a model, and it has no known price.
func (c *Config) LacksPrice(ref session.ModelRef) bool {
	e, err := c.Endpoint(ref)
	if errors.Is(err, ErrNoKey) {
		e, err = c.As(withAnyKey(ref.Provider)).Endpoint(ref)
	}
	return err == nil && !e.Priced
}

// withAnyKey returns an account for finding out what a key would make of a provider.
func withAnyKey(provider string) Account {
	return Account{User: "anyone", Keys: map[string]string{provider: "any"}}
}

// DefaultOver returns the default model, given the one that a directory's files lead to. Where
// that is only the host's, a user may have another.
func (c *Config) DefaultOver(offered session.ModelRef) session.ModelRef {
	if offered.Provider == "" || offered == c.registry.hostModel() {
		return c.Model()
	}
	return offered
}

// userModel returns the default model of an account. That is the host's, unless only a key is
// lacking for it and the user has one for another provider.
func (reg *registry) userModel() session.ModelRef {
	reg.mu.RLock()
	known := reg.ownModel
	version := reg.version
	reg.mu.RUnlock()
	if known != nil && known.version == version {
		return cmp.Or(known.ref, reg.hostModel())
	}
	var ref session.ModelRef
	if reg.lacksHostModel() {
		ref = reg.modelWithOwnKey(reg.catalog())
	}
	reg.mu.Lock()
	reg.ownModel = &chosenModel{ref: ref, version: version}
	reg.mu.Unlock()
	return cmp.Or(ref, reg.hostModel())
}

// A chosenModel is an account's own default model, or zero, as of a version of the registry.
type chosenModel struct {
	ref     session.ModelRef
	version int
}

// lacksHostModel reports whether the host has no default model, or the account no key for it.
func (reg *registry) lacksHostModel() bool {
	ref := reg.hostModel()
	if ref.Provider == "" {
		return true
	}
	_, err := reg.resolve(reg.catalog(), ref)
	return errors.Is(err, ErrNoKey)
}

// modelWithOwnKey returns the first configured model that the user has a key for, or else an
// everyday one of the best such provider.
func (reg *registry) modelWithOwnKey(cat *catalog.Catalog) session.ModelRef {
	for _, ref := range reg.listed {
		if reg.account.Keys[ref.Provider] != "" && reg.resolves(ref) {
			return ref
		}
	}
	ids := slices.Sorted(maps.Keys(reg.account.Keys))
	slices.SortStableFunc(ids, func(a, b string) int { return cmp.Compare(providers.Preference(a), providers.Preference(b)) })
	for _, id := range ids {
		if p := reg.provider(cat, id); p == nil || !reg.describes(p) {
			continue
		}
		if name := reg.everydayModelOf(cat, id); name != "" {
			return session.ModelRef{Provider: id, ID: name}
		}
	}
	return session.ModelRef{}
}

// awaitsOwnModel reports whether the account has no default model for want of a catalogue.
func (reg *registry) awaitsOwnModel() bool {
	if reg.account == nil || !reg.source.fetch || reg.catalog() != nil {
		return false
	}
	for id := range reg.account.Keys {
		if p := reg.providers[id]; p == nil || reg.describes(p) {
			return reg.userModel() == reg.hostModel() && reg.lacksHostModel()
		}
	}
	return false
}

// noModelError says how a user comes by a default model.
func (a *Account) noModelError() error {
	if err := errors.Join(append(slices.Collect(maps.Values(a.Locked)), a.Err)...); err != nil {
		return err
	}
	if len(a.Keys) > 0 {
		return fmt.Errorf("the host knows no default model of %s; name one, as with --model PROVIDER/MODEL or /models in OpenCode",
			strings.Join(slices.Sorted(maps.Keys(a.Keys)), " or "))
	}
	return noKeyError{errors.New("the host has no default model; add an API key of yours with `" +
		keyCommand("PROVIDER") + "`, or with /connect in OpenCode")}
}
