package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
)

type keys = map[string]string

// carried describes all that a call with e would sign in with.
func carried(e *model.Endpoint) string {
	return fmt.Sprint(e.Account, "|", e.APIKey, "|", e.BaseURL, slices.Sorted(maps.Keys(e.Headers)), slices.Sorted(maps.Keys(e.Body)), e.Credentials != nil)
}

func TestAUserCallsWithTheirOwnKeyOrWithWhatTheyMayUse(t *testing.T) {
	c := loadClouds(t, `
		"gate": {"settings": {"baseURL": "http://127.0.0.1:1/v1?token=t&v=1", "apiKey": "host"},
			"headers": {"Authorization": "Bearer host", "X-Team": "t", "X-Title": "Troupe"}, "body": {"pass": {"apiKey": "k"}, "seed": 1}},
		"local": {"settings": {"baseURL": "http://127.0.0.1:2"}, "headers": {"X-Team": "t"}},
		"headed": {"settings": {"baseURL": "http://127.0.0.1:3"}, "headers": {"X-Gateway-Token": "t"}},
		"amazon-bedrock": {"settings": {"profile": "work", "baseURL": "http://127.0.0.1:4"}}`, nil)
	const (
		gate       = "http://127.0.0.1:1/v1?token=t&v=1"
		notAllowed = "you may not use the host's; add yours with `troupe secret set key"
	)
	for _, tc := range []struct {
		ref              string
		own, hostKeys    bool
		want, wantFailed string
	}{
		{"gate/m", false, true, "|host|" + gate + "[Authorization X-Team X-Title] [pass seed] false", ""},
		{"gate/m", true, true, "ada|own|" + gate + "[X-Team X-Title] [pass seed] false", ""},
		{"gate/m", true, false, "ada|own|http://127.0.0.1:1/v1?v=1[X-Title] [seed] false", ""},
		{"gate/m", false, false, "", notAllowed},
		{"local/m", false, false, "||http://127.0.0.1:2[] [] false", ""},
		{"headed/m", false, false, "", notAllowed},
		{"amazon-bedrock/m", false, true, "||http://127.0.0.1:4[] [] true", ""},
		{"amazon-bedrock/m", true, true, "ada|own|http://127.0.0.1:4[] [] false", ""},
		{"amazon-bedrock/m", false, false, "", notAllowed},
		{"openrouter/m", true, false, "ada|own|https://openrouter.ai/api/v1[] [] false", ""},
		{"openrouter/m", false, true, "", "has no API key; add yours with `troupe secret set key openrouter`"},
	} {
		t.Run(fmt.Sprint(tc.ref, tc.own, tc.hostKeys), func(t *testing.T) {
			ref, _ := parseRef(tc.ref)
			account := Account{User: "ada", HostKeys: tc.hostKeys, Keys: keys{"another": "other"}}
			if tc.own {
				account.Keys[ref.Provider] = "own"
			}
			if tc.wantFailed == "" {
				equal(t, carried(endpoint(t, c.As(account), tc.ref)), tc.want)
				return
			}
			_, err := c.As(account).Endpoint(ref)
			wantError(t, err, tc.wantFailed)
			equal(t, errors.Is(err, ErrNoKey), true)
		})
	}
	equal(t, endpoint(t, c, "gate/m").APIKey, "host")

	locked := errors.New("it is locked")
	_, err := resolve(c.As(Account{HostKeys: true, Locked: map[string]error{"gate": locked}}), "gate/m")
	equal(t, errors.Is(err, locked), true)
}

func TestAUsersKeyBringsItsProviderAndADefaultModel(t *testing.T) {
	s, fetches := withCatalog(t, `{"model": "local/m", "providers": {"local": {"settings": {"baseURL": "http://127.0.0.1:1", "apiKey": "k"}}}}`, env{})
	host := load(t, s)
	own := keys{"acme": "own"}
	allowed, confined := host.As(Account{User: "ada", Keys: own, HostKeys: true}), host.As(Account{User: "ada", Keys: own})
	allowed.AwaitProvider(t.Context(), "")
	equal(t, fetches.Load(), 0)
	equal(t, confined.AwaitsCatalog(confined.Model()), true)
	confined.AwaitCatalog(t.Context(), confined.Model())

	equal(t, []string{host.Model().String(), allowed.Model().String()}, []string{"local/m", "local/m"})
	equal(t, modelNames(host), []string{"local/m"})
	equal(t, modelNames(allowed), []string{"acme/plain", "acme/relayed", "local/m"})
	equal(t, carried(endpoint(t, confined, "acme/plain")), "ada|own|http://127.0.0.1:3/v1[] [] false")
	equal(t, host.LacksPrice(session.ModelRef{Provider: "acme", ID: "plain"}), true)

	other := host.As(Account{User: "bob", Keys: keys{"anthropic": "own"}})
	equal(t, other.DefaultOver(host.Model()).String(), "anthropic/claude-sonnet-4-6")
	equal(t, modelNames(other), []string{"anthropic/claude-sonnet-4-6", "anthropic/claude-sonnet-4-5"})
}

func TestAHostWithoutAKeyStartsIfUsersMayBringOne(t *testing.T) {
	for text, starts := range map[string]bool{`{}`: false, `{"users": {}}`: true} {
		s := source(t, text, nil)
		s.Model = "anthropic/m"
		_, err := Load(s)
		equal(t, err == nil, starts)
		s.StoredKeys = true
		equal(t, endpoint(t, load(t, s).As(Account{User: "ada", Keys: keys{"anthropic": "own"}}), s.Model).APIKey, "own")
	}
}

func TestAPolicyCanForbidAKey(t *testing.T) {
	c := load(t, source(t, `{"policies": [`+policyOf("integration.connect", "openai", "deny")+`]}`, nil))
	_, err := c.Integration("openai")
	equal(t, errors.Is(err, session.ErrInvalid), true)
	listed := func(id string) bool { return slices.Contains(c.Integrations(), Integration{ID: id, Name: id}) }
	equal(t, []bool{listed("openai"), listed("anthropic")}, []bool{false, true})
}
