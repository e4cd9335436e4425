package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/credentials"
)

const cloudModels = `{
	"amazon-bedrock": {"npm": "@ai-sdk/amazon-bedrock", "env": ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"], "models": {
		"anthropic.claude-sonnet-4-5-v1:0": {` + chatty + `, "reasoning": true, "limit": {"context": 200000, "output": 64000}},
		"openai.gpt-5.5": {` + chatty + `, "provider": {"npm": "@ai-sdk/amazon-bedrock/mantle", "shape": "responses",
			"api": "https://elsewhere.${AWS_REGION}.invalid/openai/v1"}}}},
	"azure": {"npm": "@ai-sdk/azure", "env": ["AZURE_RESOURCE_NAME", "AZURE_API_KEY"], "models": {
		"fable": {` + chatty + `, "provider": {"npm": "@ai-sdk/anthropic", "api": "https://${AZURE_RESOURCE_NAME}.services.ai.azure.com/anthropic/v1"}},
		"kimi": {` + chatty + `, "provider": {"npm": "@ai-sdk/openai-compatible", "shape": "completions"}}}}}`

// loadClouds loads providers beside the catalogue cloudModels. AWS's files have only the profile "work".
func loadClouds(t *testing.T, providers string, e env) *Config {
	t.Helper()
	profile := "[profile work]\nregion=ap-south-1\naws_access_key_id=id\naws_secret_access_key=SECRET in a file"
	t.Setenv("AWS_CONFIG_FILE", write(t, t.TempDir(), "config", profile))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", write(t, t.TempDir(), "credentials", ""))
	t.Setenv("AWS_PROFILE", "")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, cloudModels) }))
	defer server.Close()
	vars := env{"TROUPE_MODELS_URL": server.URL}
	maps.Copy(vars, e)
	s := source(t, `{"model": "ollama/m", "providers": {`+providers+`}}`, vars)
	s.CacheDir = t.TempDir()
	if _, err := (&catalog.Cache{Dir: s.CacheDir, URL: server.URL}).Fetch(t.Context()); err != nil {
		t.Fatal(err)
	}
	c := load(t, s)
	equal(t, c.Warnings, nil)
	return c
}

func settings(id, members string) string { return fmt.Sprintf(`%q: {"settings": {%s}}`, id, members) }

// route describes where e's requests go, and what authorizes them.
func route(e *model.Endpoint) string {
	protocols := map[model.Protocol]string{model.Chat: "chat", model.Messages: "messages", model.Responses: "responses", model.Converse: "converse"}
	authority := e.APIKey
	switch c := e.Credentials.(type) {
	case credentials.AWSSigner:
		authority += c.Service + "@" + c.Region
	case *credentials.Entra:
		authority += "entra"
	}
	return strings.TrimSpace(strings.Join([]string{protocols[e.Protocol], e.BaseURL, authority, e.InferenceProfile}, " "))
}

func TestCloudRoutes(t *testing.T) {
	const (
		local   = "http://127.0.0.1:1"
		own     = `"baseURL": "` + local + `"`
		runtime = "converse https://bedrock-runtime."
		openAI  = " https://r.openai.azure.com/openai"
		foundry = "messages https://r.services.ai.azure.com/anthropic/v1 "
		gateway = " https://ai-gateway.vercel.sh/v1 "
	)
	bedrock := func(members string) string { return settings("amazon-bedrock", members) }
	azure := func(members string) string { return settings("azure", members) }
	token := env{"AWS_BEARER_TOKEN_BEDROCK": "k", "AWS_REGION": "eu-west-1"}
	resource := env{"AZURE_RESOURCE_NAME": "r", "AZURE_API_KEY": "k"}
	for _, tc := range []struct {
		ref, providers string
		env            env
		want           string
	}{
		{"amazon-bedrock/meta.m", "", nil, runtime + "us-east-1.amazonaws.com bedrock@us-east-1 us.meta.m"},
		{"amazon-bedrock/global.meta.m", "", token, runtime + "eu-west-1.amazonaws.com k"},
		{"amazon-bedrock/meta.m", bedrock(`"profile": "work"`), nil, runtime + "ap-south-1.amazonaws.com bedrock@ap-south-1 apac.meta.m"},
		{"amazon-bedrock/us.m", bedrock(`"auth": "sigv4", "region": "us-west-2", ` + own), token, "converse " + local + " bedrock@us-west-2"},
		{"amazon-bedrock/us.m", "", env{"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": local}, "converse " + local + " bedrock@us-east-1"},
		{"amazon-bedrock/arn:aws:bedrock:us-west-2:1:application-inference-profile/x", "", token, runtime + "us-west-2.amazonaws.com k"},
		{"amazon-bedrock/openai.gpt-5.5", "", nil, "responses https://bedrock-mantle.us-east-1.api.aws/openai/v1 bedrock-mantle@us-east-1"},
		{"p/anthropic.m", `"p": {"package": "@ai-sdk/amazon-bedrock/mantle"}`, token, "messages https://bedrock-mantle.eu-west-1.api.aws/anthropic/v1 k"},
		{"p/us.m", `"p": {"npm": "@ai-sdk/amazon-bedrock", "options": {"endpoint": "https://vpc.${AWS_REGION}.invalid", "bearerToken": "own"},
			"models": {"us.m": {"options": {"region": "us-west-1"}}}}`, token, "converse https://vpc.us-west-1.invalid own"},

		{"azure/m", "", resource, "responses" + openAI + "/v1 k"},
		{"azure/m", "", env{"AZURE_RESOURCE_NAME": "r"}, "responses" + openAI + "/v1 entra"},
		{"azure/m", "", env{"AZURE_OPENAI_ENDPOINT": local + "/", "AZURE_OPENAI_API_KEY": "k"}, "responses " + local + "/openai/v1 k"},
		{"azure/kimi", "", resource, "chat" + openAI + "/v1 k"},
		{"azure/fable", azure(`"apiVersion": "preview"`), resource, foundry + "k"},
		{"azure/claude-x", azure(`"baseURL": "https://r.openai.azure.com/openai/v1"`), nil, foundry + "entra"},
		{"azure/m", azure(`"baseURL": "https://r.openai.azure.com/openai/v1/"`), resource, "responses" + openAI + "/v1 k"},
		{"azure/m", azure(`"baseURL": "https://${AZURE_RESOURCE_NAME}.openai.azure.com"`), resource, "responses" + openAI + "/v1 k"},
		{"azure/m", azure(`"baseURL": "https://r.openai.azure.com/openai/responses?api-version=2025-01-01"`), resource, "responses" + openAI + "?api-version=2025-01-01 k"},
		{"azure/m", azure(`"baseURL": "https://r.openai.azure.com/openai/deployments/d/chat/completions?api-version=2025-01-01"`), resource,
			"chat" + openAI + "/deployments/d?api-version=2025-01-01 k"},
		{"azure/m", azure(`"baseURL": "https://r.openai.azure.com/openai/deployments/d"`), resource, "chat" + openAI + "/deployments/d?api-version=" + deploymentsVersion + " k"},
		{"azure/claude-x", azure(`"baseURL": "https://r.services.ai.azure.com/anthropic"`), resource, foundry + "k"},
		{"azure/claude-x", azure(`"baseURL": "https://r.services.ai.azure.com/anthropic/v1/messages"`), resource, foundry + "k"},
		{"azure/m", azure(`"baseURL": "https://r.services.ai.azure.com/api/projects/p"`), resource, "responses https://r.services.ai.azure.com/api/projects/p/openai/v1 k"},
		{"azure/m", "", env{"AZURE_OPENAI_ENDPOINT": local + "/team", "AZURE_API_KEY": "k"}, "responses " + local + "/team/openai/v1 k"},
		{"p/fable", `"p": {"package": "azure"}`, resource, foundry + "k"},
		{"azure/m", azure(`"apiVersion": "2025-01-01"`), resource, "responses" + openAI + "?api-version=2025-01-01 k"},
		{"azure/a?b", azure(`"apiVersion": "2025-01-01", "useCompletionUrls": true`), resource, "chat" + openAI + "/deployments/a%3Fb?api-version=2025-01-01 k"},
		{"azure/m", azure(own + `, "useDeploymentBasedUrls": true, "queryParams": {"a": "&"}`), resource,
			"responses " + local + "/deployments/m?a=%26&api-version=" + deploymentsVersion + " k"},
		{"azure/m", `"azure": {"settings": {` + own + `}, "headers": {"Ocp-Apim-Subscription-Key": "k"}}`, nil, "responses " + local},
		{"p/m", `"p": {"package": "@opencode/ai/providers/azure/chat", "settings": {"resourceName": "r", "apiKey": "own"}}`, resource, "chat" + openAI + "/v1 own"},
		{"azure-cognitive-services/m", "", env{"AZURE_COGNITIVE_SERVICES_RESOURCE_NAME": "r", "AZURE_API_KEY": "other"}, "responses" + openAI + "/v1 entra"},

		{"mistral/m", "", env{"MISTRAL_API_KEY": "k"}, "chat https://api.mistral.ai/v1 k"},
		{"vercel/anthropic/m", "", env{"VERCEL_OIDC_TOKEN": "t"}, "messages" + gateway + "t"},
		{"vercel/openai/gpt-5", "", env{"VERCEL_OIDC_TOKEN": "t", "AI_GATEWAY_API_KEY": "k"}, "responses" + gateway + "k"},
		{"p/meta/muse-1", `"p": {"npm": "@ai-sdk/gateway", "options": {"apiKey": "k", ` + own + `}}`, nil, "chat " + local + " k"},
	} {
		if got := route(endpoint(t, loadClouds(t, tc.providers, tc.env), tc.ref)); got != tc.want {
			t.Errorf("%s with %s:\n got %s\nwant %s", tc.ref, tc.providers, got, tc.want)
		}
	}
}

func TestOtherMakersOnAzureGetPlainChat(t *testing.T) {
	e := endpoint(t, loadClouds(t, "", env{"AZURE_RESOURCE_NAME": "r"}), "azure/kimi")
	equal(t, []any{e.MaxTokensField, e.Quirks.CacheKey}, []any{"max_tokens", false})
	e = endpoint(t, loadClouds(t, settings("azure", `"resourceName": "r", "useCompletionUrls": true`), nil), "azure/Mistral-small")
	equal(t, e.Quirks.NoStreamOptions, true)
}

// None of these may fall back to another identity or address.
func TestUnusableClouds(t *testing.T) {
	for _, tc := range []struct{ id, settings, want string }{
		{"amazon-bedrock", `"region": "evil.invalid/"`, "is not an AWS region"},
		{"amazon-bedrock", `"auth": "bearer"`, "set AWS_BEARER_TOKEN_BEDROCK"},
		{"amazon-bedrock", `"apiKey": "{env:UNSET}"`, "set UNSET"},
		{"amazon-bedrock", `"credentials": {"accessKeyId": "{env:UNSET}", "secretAccessKey": "SECRET"}`, "needs a value for both"},
		{"amazon-bedrock", `"baseURL": "{env:UNSET}"`, `set the variable "UNSET"`},
		{"azure", `"apiKey": "SECRET"`, "set AZURE_RESOURCE_NAME"},
		{"azure", `"resourceName": "evil.invalid/SECRET"`, "only letters, digits and hyphens"},
		{"azure", `"resourceName": "r", "apiKey": "{env:UNSET}"`, "set UNSET"},
	} {
		_, err := resolve(loadClouds(t, settings(tc.id, tc.settings), nil), tc.id+"/m")
		wantError(t, err, tc.want)
	}
}

func TestCloudSettingsBecomeFields(t *testing.T) {
	const arn = `"amazon-bedrock": {"models": {"anthropic.claude-sonnet-4-5-v1:0": {"id": "arn:aws:bedrock:us-east-1:1:application-inference-profile/x"}}}`
	keys := env{"MISTRAL_API_KEY": "k", "AI_GATEWAY_API_KEY": "k", "AZURE_RESOURCE_NAME": "r"}
	for _, tc := range []struct{ ref, providers, want string }{
		{"amazon-bedrock/anthropic.claude-sonnet-4-5-v1:0#high", arn, `{"thinking":{"budget_tokens":13952,"type":"enabled"}}`},
		{"amazon-bedrock/us.anthropic.claude-opus-4-6#low", "", `{"output_config":{"effort":"low"},"thinking":{"display":"summarized","type":"adaptive"}}`},
		{"amazon-bedrock/us.amazon.nova-2-lite#low", "", `{"reasoningConfig":{"maxReasoningEffort":"low","type":"enabled"}}`},
		{"amazon-bedrock/openai.gpt-oss-20b#low", "", `{"reasoning_effort":"low"}`},
		{"amazon-bedrock/us.xai.grok#low", "", `{"reasoning":{"effort":"low"}}`},
		{"amazon-bedrock/m", settings("amazon-bedrock", `"reasoningConfig": {"type": "enabled", "budgetTokens": 2000}, "serviceTier": "flex",
			"guardrail": {"identifier": "g", "version": "1"}`), `{"guardrailConfig":{"guardrailIdentifier":"g","guardrailVersion":"1"},` +
			`"serviceTier":{"type":"flex"},"thinking":{"budget_tokens":2000,"type":"enabled"}}`},
		{"azure/m#low", "", `{"reasoning":{"effort":"low","summary":"auto"}}`},
		{"mistral/m#high", settings("mistral", `"safePrompt": true`), `{"reasoning_effort":"high","safe_prompt":true}`},
		{"vercel/a/m#v", `"vercel": {"settings": {"gateway": {"only": ["a"]}, "upstream": {"a": {"b": 1}}},
			"models": {"a/m": {"options": {"order": ["a"]}, "variants": {"v": {"sort": "cost"}}}}}`,
			`{"providerOptions":{"a":{"b":1},"gateway":{"only":["a"],"order":["a"],"sort":"cost"}}}`},
	} {
		body, _ := json.Marshal(endpoint(t, loadClouds(t, tc.providers, keys), tc.ref).Body)
		equal(t, string(body), tc.want)
	}
}

func TestProfilesAndARNsHaveTheirModelsFacts(t *testing.T) {
	const id = "anthropic.claude-sonnet-4-5-v1:0"
	c := loadClouds(t, "", nil)
	for _, name := range []string{id, "jp." + id, "arn:aws:bedrock:eu-west-1:1:inference-profile/eu." + id} {
		e := endpoint(t, c, "amazon-bedrock/"+name)
		equal(t, []any{e.Name, e.Context, e.Quirks.Breakpoints}, []any{name, 200000, true})
	}
}

func TestACloudUnderAnotherIdHasItsFacts(t *testing.T) {
	c := loadClouds(t, `"work": {"package": "amazon-bedrock"}`, nil)
	equal(t, endpoint(t, c, "work/anthropic.claude-sonnet-4-5-v1:0").Context, 200000)
}

func TestACloudUnderAnotherIdNeedsNoCatalogue(t *testing.T) {
	const text = `{"providers": {"work": {"package": "azure", "settings": {"resourceName": "r", "apiKey": "k"}}}}`
	s, fetches := servingCatalog(t, text, env{}, func() string { return "<html>" })
	s.Await = t.Context()
	c := load(t, s)
	c.AwaitCatalog(t.Context(), session.ModelRef{Provider: "work", ID: "m"})
	equal(t, fetches.Load() > 0, true)
	endpoint(t, c, "work/m")
}

func TestCloudSecretsAreHiddenOnlyInUse(t *testing.T) {
	e := env{"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "SECRET of AWS", "AZURE_CLIENT_SECRET": "SECRET of Azure", "AZURE_RESOURCE_NAME": "r"}
	hidden := func(c *Config) string {
		_, values := c.Secrets()
		return strings.Join(slices.DeleteFunc(values, func(v string) bool { return !strings.HasPrefix(v, "SECRET") }), ", ")
	}
	for providers, want := range map[string]string{
		"": "",
		settings("amazon-bedrock", `"apiKey": "k"`):                                      "",
		settings("azure", `"apiKey": "k"`):                                               "",
		settings("azure", ""):                                                            "SECRET of Azure",
		settings("amazon-bedrock", `"profile": "work"`):                                  "SECRET in a file, SECRET of AWS",
		settings("amazon-bedrock", `"accessKeyId": "id", "secretAccessKey": "SECRET 2"`): "SECRET 2",
		settings("vercel", `"gateway": {"byok": {"a": [{"apiKey": "SECRET 3"}]}}`):       "SECRET 3",
	} {
		equal(t, hidden(loadClouds(t, providers, e)), want)
	}

	c := loadClouds(t, "", e)
	var told string
	c.OnNewSecrets(func() { told = hidden(c) })
	equal(t, slices.Contains(modelNames(c), "amazon-bedrock/openai.gpt-5.5"), true)
	equal(t, hidden(c), "")
	endpoint(t, c, "amazon-bedrock/m")
	equal(t, told, "SECRET of AWS")
}

// A prompt that another file keeps in one region or at one upstream must not go elsewhere.
func TestAnotherFilesCloudMustBeTheHosts(t *testing.T) {
	for members, id := range map[string]string{
		`"region": "eu-west-1"`: "amazon-bedrock", `"guardrail": {"identifier": "g"}`: "amazon-bedrock",
		`"resourceName": "r"`: "azure", `"gateway": {"only": ["a"]}`: "vercel",
	} {
		home := t.TempDir()
		e := env{"HOME": home, "AWS_REGION": "us-east-1", "AZURE_RESOURCE_NAME": "other", "AI_GATEWAY_API_KEY": "k"}
		text := `{"providers": {` + settings(id, members) + "}}"
		write(t, home, ".config/opencode/opencode.json", text)
		beside := func(own string) *Config {
			return load(t, Source{File: write(t, home, ".config/troupe/troupe.json", own), Getenv: e.get, Inherit: true})
		}
		endpoint(t, beside(text), id+"/m")
		_, err := resolve(beside("{}"), id+"/m")
		wantError(t, err, "differs from the host's config")
	}
}
