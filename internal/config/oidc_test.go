package config

import (
	"slices"
	"testing"
)

func withOIDC(members string) string { return `{"oidc": {` + members + `}}` }

const issuerAndClient = `"issuer": "https://id.example.com/", "client_id": "troupe"`

func TestAnIssuersClientSecretIsASecret(t *testing.T) {
	c := load(t, source(t, withOIDC(issuerAndClient+`, "client_secret": "{env:MINE}"`), env{"MINE": "the secret\r\n"}))
	equal(t, c.OIDC.Issuer, "https://id.example.com/")
	equal(t, c.OIDC.ClientSecret, "the secret")
	names, values := c.Secrets()
	equal(t, slices.Contains(names, "MINE") && slices.Contains(values, "the secret"), true)
}

func TestBadSettingsOfAnIssuerAreRefused(t *testing.T) {
	for members, want := range map[string]string{
		`"client_id": "c"`: `needs an "issuer"`,
		`"client_id": "c", "issuer": "http://id.example.com"`:     "https://",
		`"issuer": "http://127.0.0.1:9000"`:                       `needs a "client_id"`,
		issuerAndClient + `, "redirect_url": "https://troupe.io"`: "/auth/callback",
		issuerAndClient + `, "lifetime": 0`:                       "lifetime",
		// Each of these would otherwise let everyone in.
		issuerAndClient + `, "group": "{env:EMPTY}"`:  "oidc.group",
		issuerAndClient + `, "group": ""`:             "must name a group",
		issuerAndClient + `, "groups": "dev"`:         `did you mean "group"`,
		issuerAndClient + `, "required_group": "dev"`: "oidc.required_group",
	} {
		_, err := Load(source(t, withOIDC(members), nil))
		wantError(t, err, want)
	}
}
