package config

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/providers"
)

const layered = `{"providers": {"p": {
	"name": "P", "package": "@opencode/ai/providers/openai-compatible",
	"settings": {"baseURL": "http://127.0.0.1:1/v1/", "apiKey": "k", "timeout": 1000, "chunkTimeout": false},
	"headers": {"a": "provider", "B": "provider"},
	"body": {"seed": 12345678901234567890, "o": {"x": 1, "y": 1}},
	"compatibility": {"reasoningField": "reasoning", "streamUsage": false},
	"models": {
		"off": {"disabled": true},
		"z/m": {"modelID": "wire", "name": "M", "limit": {"context": 9, "output": 8},
			"cost": {"input": 1, "output": 2, "cache": {"read": 0.5, "write": 4}},
			"headers": {"A": "model"}, "compatibility": {"maxTokensField": "max_completion_tokens"},
			"variants": [{"id": "high", "headers": {"C": "variant"}, "body": {"o": {"y": null}}}]},
		"a": {}}}}}`

func resolve(c *Config, name string) (*model.Endpoint, error) {
	ref, _ := parseRef(name)
	return c.Endpoint(ref)
}

func endpoint(t *testing.T, c *Config, name string) *model.Endpoint {
	t.Helper()
	e, err := resolve(c, name)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestEndpointLayers(t *testing.T) {
	c := load(t, source(t, layered, nil))
	equal(t, c.Warnings, nil)
	equal(t, endpoint(t, c, "p/z/m#high"), &model.Endpoint{
		Ref:  session.ModelRef{Provider: "p", ID: "z/m", Variant: "high"},
		Name: "wire", BaseURL: "http://127.0.0.1:1/v1", APIKey: "k", KeySource: "providers.p.settings.apiKey",
		Headers: map[string]string{"A": "model", "B": "provider", "C": "variant"},
		Body:    map[string]json.RawMessage{"seed": []byte("12345678901234567890"), "o": []byte(`{"x":1,"y":null}`)},
		Context: 9, MaxOutput: 8, MaxTokensField: "max_completion_tokens", ReasoningField: "reasoning", NoStreamUsage: true,
		Priced: true, Price: model.Price{Input: 1, Output: 2, CacheRead: 0.5, CacheWrite: 4},
		HeaderTimeout: 5 * time.Minute, Timeout: time.Second, MaxLine: 16 << 20,
	})
	sibling := endpoint(t, c, "p/a")
	equal(t, sibling.Headers, map[string]string{"A": "provider", "B": "provider"})
	equal(t, []string{sibling.Name, sibling.MaxTokensField, string(sibling.Body["o"])}, []string{"a", "max_tokens", `{"x":1,"y":1}`})
}

func TestAddressAndKey(t *testing.T) {
	const local = "http://127.0.0.1:1"
	for _, tc := range []struct {
		ref, providers string
		env            env
		url, key       string
	}{
		{"openai/m", ``, env{"OPENAI_API_KEY": "k\n"}, "https://api.openai.com/v1", "k"},
		{"openai/m", ``, env{"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": local + "/"}, local, "k"},
		{"openai/m", `"openai": {"settings": {"apiKey": "own"}, "models": {"other": {}}}`, env{"OPENAI_API_KEY": "k"}, "https://api.openai.com/v1", "own"},
		{"openai/m", `"openai": {"headers": {"authorization": "Basic x"}}`, nil, "https://api.openai.com/v1", ""},
		{"openrouter/a/b:free", ``, env{"OPENROUTER_API_KEY": "k"}, "https://openrouter.ai/api/v1", "k"},
		{"ollama/m", ``, nil, "http://localhost:11434/v1", ""},
		{"ollama/m", ``, env{"OLLAMA_HOST": "0.0.0.0"}, "http://localhost:11434/v1", ""},
		{"ollama/m", ``, env{"OLLAMA_HOST": ":1"}, "http://localhost:1/v1", ""},
		{"ollama/m", ``, env{"OLLAMA_HOST": "::1"}, "http://[::1]:11434/v1", ""},
		{"ollama/m", ``, env{"OLLAMA_HOST": local + "/v1/"}, local + "/v1", ""},
		{"p/any", `"p": {"settings": {"baseURL": "` + local + `"}}`, env{"OPENAI_API_KEY": "not its own"}, local, ""},
		{"p/any", `"p": {"package": "openrouter", "env": ["A", "B"]}`, env{"B": "k"}, "https://openrouter.ai/api/v1", "k"},
	} {
		e := endpoint(t, load(t, source(t, `{"providers": {`+tc.providers+`}}`, tc.env)), tc.ref)
		equal(t, []string{e.BaseURL, e.APIKey}, []string{tc.url, tc.key})
	}
}

func TestPackageSpellings(t *testing.T) {
	for spelling, want := range map[string]string{
		"aisdk:@ai-sdk/openai-compatible@1.2":     "openai-compatible",
		"@opencode/ai/providers/openai/chat":      "openai/chat",
		"@openrouter/ai-sdk-provider":             "openrouter",
		"@opencode/ai/providers/openai/responses": "openai/responses",
	} {
		equal(t, providers.PackageName(spelling), want)
	}
}

func TestUnusableModels(t *testing.T) {
	s := source(t, layered, env{"OLLAMA_HOST": "ftp://me:SECRET@host", "LINES": "SECRET\nmore"})
	s.Inline = `{"providers": {
		"alien": {"package": "@ai-sdk/alien"},
		"nowhere": {},
		"hosted": {"package": "openai"},
		"moved": {"package": "openai", "settings": {"baseURL": "{env:URL}", "apiKey": "SECRET"}},
		"keyless": {"settings": {"baseURL": "http://127.0.0.1:1", "apiKey": "{env:MY_KEY}"}},
		"pasted": {"package": "openai", "env": ["sk-SECRET"]},
		"lines": {"package": "openai", "env": ["LINES"]}}}`
	c := load(t, s)
	for name, want := range map[string]string{
		"":          NoModelHelp,
		"x/m":       "unknown provider; use one of alien, amazon-bedrock,",
		"p/m":       "add it to providers.p.models, which has: a, off, z/m",
		"p/off":     "disabled",
		"p/z/m#low": "which are: high",
		"openai/m":  "set OPENAI_API_KEY",
		"ollama/m":  "OLLAMA_HOST must be a URL",
		"alien/m":   `unsupported package "alien"`,
		"nowhere/m": "set providers.nowhere.settings.baseURL",
		"hosted/m":  "set providers.hosted.settings.apiKey",
		"moved/m":   `set the variable "URL"`,
		"keyless/m": "set MY_KEY",
		"pasted/m":  "the name of a variable",
		"lines/m":   "line break",
		"openai/" + strings.Repeat("m", maxNameBytes+1): "1 to 512 bytes",
	} {
		_, err := resolve(c, name)
		wantError(t, err, want)
	}
}

func TestDefaultModel(t *testing.T) {
	s := source(t, layered, nil)
	equal(t, load(t, s).Model(), session.ModelRef{Provider: "p", ID: "z/m"})
	s.Inline = `{"model": "absent/m"}`
	equal(t, load(t, s).Model(), session.ModelRef{Provider: "absent", ID: "m"})
	s.Model = "p/z/m#high"
	equal(t, load(t, s).Model(), session.ModelRef{Provider: "p", ID: "z/m", Variant: "high"})
	equal(t, load(t, s).Warnings, nil)
	for _, s.Model = range []string{"absent/m", "openai/m", "m", "p/", "p/a#"} {
		_, err := Load(s)
		wantError(t, err, fmt.Sprintf("--model %q: ", s.Model))
	}
}

func TestEndpointCache(t *testing.T) {
	c := load(t, Source{Getenv: env{}.get})
	var (
		wg  sync.WaitGroup
		got [8]*model.Endpoint
	)
	for i := range got {
		wg.Go(func() { got[i], _ = c.Endpoint(session.ModelRef{Provider: "ollama", ID: "m", Variant: "default"}) })
	}
	wg.Wait()
	for _, e := range got {
		equal(t, e == endpoint(t, c, "ollama/m"), true)
	}
	for i := range 2 * maxEndpoints {
		name := fmt.Sprint("ollama/", i)
		first := endpoint(t, c, name)
		equal(t, first == endpoint(t, c, name), true)
	}
	equal(t, len(c.registry.endpoints), maxEndpoints)
}

func TestSecrets(t *testing.T) {
	c := load(t, Source{
		Inline: `{"providers": {
			"openai": {"env": ["OWN"]},
			"p": {"settings": {"apiKey": "{env:KEY}", "baseURL": "http://me:password@127.0.0.1:1"},
				"headers": {"X-Title": "{env:TITLE}"},
				"models": {"m": {"variants": [{"id": "v", "headers": {"Authorization": "Bearer {env:TOKEN}"}}]}}},
			"q": {"package": "unsupported", "settings": {"apiKey": "literal"}, "headers": {"api-key": "header"}}}}`,
		Getenv: env{"OPENAI_API_KEY": "builtin", "KEY": "key", "TOKEN": "token", "TITLE": "title"}.get,
	})
	vars, values := c.Secrets()
	want := []string{"KEY", "OPENCODE_CONFIG_CONTENT", "OWN", "TOKEN"}
	for _, b := range providers.Builtins {
		want = sortedUnion(want, b.KeyVars)
	}
	equal(t, vars, want)
	equal(t, values, []string{"Bearer token", "builtin", "header", "key", "literal", "password", "token"})
}
