package config

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/providers"
)

const chatty = `"tool_call": true, "modalities": {"input": ["text", "image"], "output": ["text"]}`

const publishedModels = `{
	"anthropic": {"name": "Anthropic", "env": ["ANTHROPIC_API_KEY"], "npm": "@ai-sdk/anthropic", "api": "http://127.0.0.1:2", "models": {
		"claude-sonnet-4-5": {` + chatty + `, "family": "claude-sonnet", "release_date": "2001-01-01", "reasoning": true,
			"limit": {"context": 200000, "output": 64000}},
		"claude-sonnet-4-6": {` + chatty + `, "name": "Sonnet", "family": "claude-sonnet", "release_date": "2002-01-01", "reasoning": true,
			"reasoning_options": [{"type": "effort", "values": [null, "none", "low"]}], "limit": {"context": 900000, "input": 800000, "output": 64000},
			"cost": {"input": 3, "output": 15, "tiers": [{"tier": {"size": 200000}, "input": 6}]}},
		"claude-sonnet-9": {` + chatty + `, "family": "claude-sonnet", "release_date": "2003-01-01", "status": "deprecated"},
		"embedder": {"release_date": "2004-01-01"}}},
	"acme": {"name": "Acme", "env": ["ACME_API_KEY"], "npm": "@ai-sdk/openai-compatible", "api": "http://127.0.0.1:3/v1", "models": {
		"plain": {` + chatty + `, "limit": {"context": 8000, "output": 8000}},
		"relayed": {` + chatty + `, "provider": {"npm": "@ai-sdk/anthropic", "api": "http://127.0.0.1:4/v1"}},
		"alien": {` + chatty + `, "provider": {"npm": "@ai-sdk/alien"}}}},
	"picky": {"env": ["PICKY_API_KEY"], "npm": "@ai-sdk/openai-compatible", "api": "http://127.0.0.1:6", "models": {
		"fixed": {"temperature": false, "interleaved": {"field": "reasoning_content"}, "cost": {"input": 2, "output": 4}},
		"gpt-5.1": {"temperature": true, "interleaved": true, "reasoning": true, "reasoning_options": [{"type": "effort"}],
			"cost": {"input": 2, "output": 4, "cache_read": 0}},
		"detailed": {"interleaved": {"field": "reasoning_details"}}}},
	"forge": {"env": ["FORGE_TOKEN"], "npm": "@ai-sdk/openai-compatible", "api": "https://forge.invalid", "models": {"m": {` + chatty + `}}}}`

// withCatalog returns a source with a catalogue to fetch, and the count of fetches.
func withCatalog(t *testing.T, text string, e env) (Source, *atomic.Int32) {
	return servingCatalog(t, text, e, func() string { return publishedModels })
}

func servingCatalog(t *testing.T, text string, e env, published func() string) (Source, *atomic.Int32) {
	var fetches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		_, _ = io.WriteString(w, published())
	}))
	t.Cleanup(server.Close)
	e["TROUPE_MODELS_URL"] = server.URL
	s := source(t, text, e)
	s.CacheDir = t.TempDir()
	return s, &fetches
}

// refresh reports whether c has changed.
func refresh(t *testing.T, c *Config) (changed bool) {
	t.Helper()
	c.OnChange(func() { changed = true })
	if err := c.Refresh(t.Context()); err != nil {
		t.Fatal(err)
	}
	return changed
}

func modelNames(c *Config) (refs []string) {
	for _, m := range c.Models() {
		refs = append(refs, m.Provider+"/"+m.ID)
	}
	return refs
}

func TestCatalogDescribesModels(t *testing.T) {
	s, fetches := withCatalog(t, "", env{"ANTHROPIC_API_KEY": "SECRET", "ACME_API_KEY": "SECRET2", "FORGE_TOKEN": "other"})
	c := load(t, s)
	const sonnet = "anthropic/claude-sonnet-4-6"
	equal(t, []any{c.Model(), endpoint(t, c, sonnet).Context, len(c.Models()), fetches.Load()}, []any{session.ModelRef{}, 0, 0, int32(0)})
	equal(t, []bool{refresh(t, c), refresh(t, c), refresh(t, load(t, s)), fetches.Load() == 1}, []bool{true, false, false, true})

	e := endpoint(t, c, sonnet)
	equal(t, []any{e.BaseURL, e.Context, e.MaxInput, e.MaxOutput, e.NoImages, e.NoPDFs, e.Price.Output, e.Tiers[0].Above},
		[]any{providers.Packages[providers.PackageAnthropic].BaseURL, 900000, 800000, 32000, false, true, 15.0, 200000})
	e = endpoint(t, c, "acme/relayed")
	equal(t, []any{e.Protocol, e.BaseURL, e.APIKey, endpoint(t, c, "acme/plain").MaxOutput}, []any{model.Messages, "http://127.0.0.1:4/v1", "SECRET2", 4000})
	equal(t, modelNames(c), []string{sonnet, "anthropic/claude-sonnet-4-5", "acme/plain", "acme/relayed"})
	equal(t, c.Models()[0], ModelInfo{
		Provider: "anthropic", ID: "claude-sonnet-4-6", ModelID: "claude-sonnet-4-6", Name: "Sonnet", Family: "claude-sonnet",
		Package: "@opencode/ai/providers/anthropic", Status: "active", Released: 1009843200000, Tools: true, Temperature: true,
		Input: []string{"text", "image"}, Output: []string{"text"}, Context: 900000, MaxInput: 800000, MaxOutput: 32000,
		Cost:     []model.Tier{{Price: model.Price{Input: 3, Output: 15}}, {Above: 200000, Price: model.Price{Input: 6}}},
		Variants: []string{"none", "low"},
	})
	equal(t, c.Providers(), []ProviderInfo{
		{ID: "acme", Name: "Acme", Package: "@opencode/ai/providers/openai-compatible"},
		{ID: "anthropic", Name: "Anthropic", Package: "@opencode/ai/providers/anthropic"},
	})
	vars, values := c.Secrets()
	equal(t, []bool{slices.Contains(vars, "ACME_API_KEY"), slices.Contains(values, "SECRET2"), slices.Contains(vars, "FORGE_TOKEN")}, []bool{true, true, false})
	equal(t, load(t, s).Model().String(), sonnet)

	s.Model = "forge/m"
	equal(t, endpoint(t, load(t, s), s.Model).APIKey, "other")
}

func TestConfigOverridesCatalog(t *testing.T) {
	s, _ := withCatalog(t, `{"providers": {"acme": {"settings": {"apiKey": "k"}}, "anthropic": {"models": {
		"claude-sonnet-4-5": {"disabled": true},
		"mine": {"modelID": "claude-sonnet-4-6", "limit": {"context": 7}, "cost": {}, "capabilities": {"input": ["text"]},
			"variants": [{"id": "low", "body": {"a": 1}}, {"id": "deep", "settings": {"thinking": {"type": "enabled", "budgetTokens": 40000}}}]},
		"large": {"modelID": "claude-sonnet-4-6", "variants": [{"id": "deep", "settings": {"thinking": {"type": "enabled", "budgetTokens": 40000}}}]}}}}}`,
		env{"ANTHROPIC_API_KEY": "k"})
	c := load(t, s)
	refresh(t, c)
	e := endpoint(t, c, "anthropic/mine#low")
	equal(t, []any{c.Warnings, e.Context, e.MaxInput, e.Price, e.Tiers, e.NoImages, len(e.Body)},
		[]any{[]string(nil), 7, 800000, model.Price{}, []model.Tier(nil), true, 1})
	equal(t, endpoint(t, c, "anthropic/large#deep").MaxOutput, 40000+answerTokens)
	equal(t, endpoint(t, c, "acme/plain").BaseURL, "http://127.0.0.1:3/v1")
	equal(t, slices.Contains(modelNames(c), "anthropic/claude-sonnet-4-5"), false)
}

func TestWhenCatalogIsWanted(t *testing.T) {
	const local = `{"providers": {"p": {"settings": {"baseURL": "http://127.0.0.1:1"}}}, "model": "p/m"}`
	for i, tc := range []struct {
		text string
		env  env
		want bool
	}{
		{``, env{}, false},
		{local, env{}, false},
		{`{"model": "ollama/m"}`, env{}, false},
		{`{"model": "unheard/m"}`, env{}, true},
		{``, env{"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "http://127.0.0.1:1"}, false},
		{``, env{"ANTHROPIC_API_KEY": "k", "ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}, false},
		{local, env{"OPENAI_API_KEY": "k"}, true},
		{`{"model": "acme/m"}`, env{"ACME_API_KEY": "k"}, true},
		{`{"providers": {"acme": {}}}`, env{}, true},
	} {
		if got := load(t, source(t, tc.text, tc.env)); got.registry.source.fetch {
			t.Error("would fetch with no cache folder")
		}
		s := source(t, tc.text, tc.env)
		s.CacheDir = t.TempDir()
		if got := load(t, s).registry.wantsCatalog(); got != tc.want {
			t.Errorf("case %d: got %v", i, got)
		}
	}
	for text, e := range map[string]env{
		local: {},
		"":    {"OPENAI_API_KEY": "k", "TROUPE_DISABLE_MODELS_FETCH": "1"},
		"{}":  {"OPENAI_API_KEY": "k", "OPENCODE_DISABLE_MODELS_FETCH": "true"},
	} {
		s, fetches := withCatalog(t, text, e)
		equal(t, []any{refresh(t, load(t, s)), fetches.Load()}, []any{false, int32(0)})
	}
}

func TestProtocolChoice(t *testing.T) {
	const local = "http://127.0.0.1:1"
	moved := env{"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": local, "ANTHROPIC_API_KEY": "k", "ANTHROPIC_BASE_URL": local}
	for _, tc := range []struct {
		id, entry string
		env       env
		want      model.Protocol
		url       string
	}{
		{"openai", ``, env{"OPENAI_API_KEY": "k"}, model.Responses, openAIURL},
		{"openai", ``, env{"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": openAIURL + "/"}, model.Responses, openAIURL},
		{"openai", ``, moved, model.Chat, local}, // The model is not one of OpenAI's.
		{"openai", `"package": "@opencode/ai/providers/openai"`, moved, model.Responses, local},
		{"openai", `"package": "@opencode/ai/providers/openai/chat"`, env{"OPENAI_API_KEY": "k"}, model.Chat, openAIURL},
		{"anthropic", ``, moved, model.Messages, local + "/v1"},
		{"p", `"package": "@ai-sdk/anthropic", "settings": {"baseURL": "` + local + `"}`, nil, model.Messages, local},
	} {
		e := endpoint(t, load(t, source(t, fmt.Sprintf(`{"providers": {%q: {%s}}}`, tc.id, tc.entry), tc.env)), tc.id+"/m")
		equal(t, []any{e.Protocol, e.BaseURL}, []any{tc.want, tc.url})
	}
}

func TestGeneratedVariants(t *testing.T) {
	c := load(t, source(t, "", env{"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k", "OPENROUTER_API_KEY": "k"}))
	for name, want := range map[string]string{
		"ollama/m#low":                         `{"reasoning_effort":"low"}`,
		"openrouter/m#low":                     `{"reasoning":{"effort":"low"}}`,
		"openai/m#high":                        `{"reasoning":{"effort":"high","summary":"auto"}}`,
		"anthropic/claude-opus-4-6#low":        `{"output_config":{"effort":"low"},"thinking":{"display":"summarized","type":"adaptive"}}`,
		"anthropic/claude-opus-4-20250514#max": `{"thinking":{"budget_tokens":27904,"type":"enabled"}}`,
		"anthropic/claude-opus-4-8":            `null`,
		"anthropic/claude-opus-5-5":            `{"thinking":{"block_binding":{"prefix_mismatch_behavior":"drop_block"},"display":"summarized","type":"adaptive"}}`,
	} {
		e := endpoint(t, c, name)
		got, _ := json.Marshal(e.Body)
		equal(t, string(got), want)
		equal(t, e.Headers["Anthropic-Beta"] != "", strings.Contains(want, "binding"))
	}
	_, err := resolve(c, "openai/gpt-4.1#low")
	wantError(t, err, "which are: none")
}

const openAIURL = "https://api.openai.com/v1"
