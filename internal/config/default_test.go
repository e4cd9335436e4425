package config

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

// listing returns a catalogue's entry for a provider. Each model is "id price", oldest first.
func listing(key string, models ...string) map[string]any {
	byID := map[string]any{}
	for i, m := range models {
		id, text, _ := strings.Cut(m, " ")
		price, _ := strconv.ParseFloat(text, 64)
		byID[id] = map[string]any{"tool_call": true, "release_date": fmt.Sprint(2000 + i), "cost": map[string]any{"output": price}}
	}
	return map[string]any{"env": []string{key}, "npm": "@ai-sdk/openai-compatible", "api": "https://example.invalid", "models": byID}
}

func loadWithKeys(t *testing.T, text string, keys ...string) *Config {
	published, _ := json.Marshal(map[string]any{
		"openai": listing("OPENAI_API_KEY", "gpt-5 10", "gpt-6-sol 10", "gpt-6-mini 1", "gpt-6-pro 12",
			"gpt-6-unheard-of 10", "gpt-6.1 75", "gpt-7-preview 10"),
		"anthropic":      listing("ANTHROPIC_API_KEY", "claude-sonnet-5 10", "claude-opus-6 20", "claude-haiku-6 1"),
		"openrouter":     listing("OPENROUTER_API_KEY", "anthropic/claude-sonnet-4.6 15", "new/thing 1"),
		"mistral":        listing("MISTRAL_API_KEY", "mistral-medium-latest 7", "guest 4"),
		"amazon-bedrock": listing("AWS_PROFILE", "global.anthropic.claude-sonnet-5 10", "jp.anthropic.claude-sonnet-5 11"),
		"acme":           listing("ACME_API_KEY", "a1 1", "a2 2", "a3-mini 1", "a3-pro 3", "a3:free 0", "a3 60"),
		"ac-cn":          listing("ACME_API_KEY", "a9 1"),
		"dear":           listing("DEAR_API_KEY", "d1 60"),
	})
	e := env{}
	for _, name := range keys {
		e[name] = "key of " + name
		t.Setenv(name, e[name])
	}
	s, _ := servingCatalog(t, text, e, func() string { return string(published) })
	s.Await = t.Context()
	return load(t, s)
}

func TestTheDefaultIsAnEverydayModel(t *testing.T) {
	for keys, want := range map[string]string{
		"OPENAI_API_KEY":                   "openai/gpt-6-sol",
		"OPENAI_API_KEY ANTHROPIC_API_KEY": "anthropic/claude-sonnet-5",
		"OPENROUTER_API_KEY ACME_API_KEY":  "openrouter/anthropic/claude-sonnet-4.6",
		"MISTRAL_API_KEY":                  "mistral/mistral-medium-latest",
		"AWS_BEARER_TOKEN_BEDROCK":         "amazon-bedrock/global.anthropic.claude-sonnet-5",
		"ACME_API_KEY":                     "acme/a2",
		"DEAR_API_KEY AWS_PROFILE":         "",
	} {
		t.Run(keys, func(t *testing.T) {
			want, _ := parseRef(want)
			equal(t, loadWithKeys(t, "", strings.Fields(keys)...).Model(), want)
		})
	}
	c := loadWithKeys(t, `{"providers": {"openai": {"blacklist": ["gpt-6-sol"]}}}`, "OPENAI_API_KEY")
	equal(t, c.Model().ID, "gpt-5")
}

func TestOtherProvidersHaveOneModelEach(t *testing.T) {
	c := loadWithKeys(t, "", "OPENAI_API_KEY", "ACME_API_KEY", "DEAR_API_KEY", "AWS_PROFILE")
	equal(t, c.OtherProviders(), []session.ModelRef{{Provider: "acme", ID: "a2"}, {Provider: "dear"}})
}
