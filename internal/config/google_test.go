package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/model"
)

const googleKeyFile = `{"type": "authorized_user", "quota_project_id": "filed", "refresh_token": "a-long-refresh-token"}`

// access describes where an endpoint is, and how it signs in.
func access(e *model.Endpoint) string {
	signIn := e.APIKey + e.Headers["Authorization"]
	if e.Credentials != nil {
		signIn += "adc"
	}
	protocol := map[model.Protocol]string{model.Chat: "chat", model.Messages: "messages", model.Responses: "responses", model.Gemini: "gemini"}[e.Protocol]
	if e.Quirks.RawPredict {
		protocol += "/raw"
	}
	return fmt.Sprint(protocol, " ", e.BaseURL, " ", signIn)
}

func TestGoogleAccess(t *testing.T) {
	const local, studio = "http://127.0.0.1:1", "https://generativelanguage.googleapis.com/v1beta"
	const global, parent = "https://aiplatform.googleapis.com", "/projects/p/locations/global"
	gcloud := t.TempDir()
	file := write(t, gcloud, "application_default_credentials.json", googleKeyFile)
	project := env{"GOOGLE_CLOUD_PROJECT": "p"}
	express := env{"GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_VERTEX_API_KEY": "k"}
	for _, tc := range []struct {
		ref, provider string
		env           env
		want          string
	}{
		{"google/m", ``, env{"GEMINI_API_KEY": "k", "GOOGLE_API_KEY": "maps"}, "gemini " + studio + " k"},
		{"google/m", ``, env{"GOOGLE_API_KEY": "k", "GOOGLE_GEMINI_BASE_URL": local + "/"}, "gemini " + local + "/v1beta k"},
		{"google/m", ``, env{"GOOGLE_API_KEY": "k", "GOOGLE_GEMINI_BASE_URL": local + "/v1"}, "gemini " + local + "/v1 k"},
		{"google/m", `"settings": {"baseURL": "` + studio + `/openai/"}`, env{"GEMINI_API_KEY": "k"}, "chat " + studio + "/openai k"},
		{"google/m", `"headers": {"x-goog-api-key": "k"}`, nil, "gemini " + studio + " "},
		{"own/m", `"npm": "@ai-sdk/google", "options": {"baseURL": "` + local + `"}`, env{"GEMINI_API_KEY": "not its own"}, "gemini " + local + " "},

		{"google-vertex/gemini-3", ``, project, "gemini " + global + "/v1beta1" + parent + "/publishers/google adc"},
		{"google-vertex/endpoints/1", ``, project, "gemini " + global + "/v1beta1" + parent + " adc"},
		{"google-vertex/claude-opus-4-5@1", ``, express, "messages/raw " + global + "/v1" + parent + "/publishers/anthropic/models adc"},
		{"google-vertex-anthropic/m", ``, project, "messages/raw " + global + "/v1" + parent + "/publishers/anthropic/models adc"},
		{"google-vertex/codestral-2", ``, project, "chat/raw " + global + "/v1" + parent + "/publishers/mistralai/models adc"},
		{"google-vertex/openai/gpt-oss", ``, project, "chat " + global + "/v1" + parent + "/endpoints/openapi adc"},
		{"google-vertex/m", `"models": {"m": {"package": "@ai-sdk/openai"}}`, project, "responses " + global + "/v1" + parent + "/endpoints/openapi adc"},
		{"google-vertex/m", ``, express, "gemini " + global + "/v1/publishers/google k"},
		{"google-vertex/m", `"settings": {"project": "p"}`, express, "gemini " + global + "/v1beta1" + parent + "/publishers/google adc"},
		{"google-vertex/m", ``, env{"CLOUDSDK_CONFIG": gcloud, "GOOGLE_CLOUD_LOCATION": "eu"},
			"gemini https://aiplatform.eu.rep.googleapis.com/v1beta1/projects/filed/locations/eu/publishers/google adc"},
		{"google-vertex/m", `"settings": {"location": "eu"}, "models": {"m": {"settings": {"location": "us-east5"}}}`, env{"GOOGLE_APPLICATION_CREDENTIALS": file},
			"gemini https://us-east5-aiplatform.googleapis.com/v1beta1/projects/filed/locations/us-east5/publishers/google adc"},
		{"google-vertex/m", ``, env{"GOOGLE_VERTEX_PROJECT": "p", "GOOGLE_VERTEX_BASE_URL": local + "/"}, "gemini " + local + "/v1beta1" + parent + "/publishers/google adc"},
		{"google-vertex/claude-x", `"settings": {"baseURL": "` + local + `", "accessToken": "t"}`, nil, "messages/raw " + local + " Bearer t"},
		{"own/m", `"npm": "@ai-sdk/google-vertex/anthropic", "options": {"baseURL": "` + local + `", "apiKey": "k"}`, nil, "messages/raw " + local + " k"},
		{"own/m", `"package": "@opencode/ai/providers/google-vertex/chat", "settings": {"baseURL": "https://${GOOGLE_VERTEX_ENDPOINT}/${GOOGLE_VERTEX_PROJECT}"}`,
			project, "chat " + global + "/p adc"},
	} {
		text := "{}"
		if id, _, _ := strings.Cut(tc.ref, "/"); tc.provider != "" {
			text = `{"providers": {"` + id + `": {` + tc.provider + `}}}`
		}
		c := load(t, source(t, text, tc.env))
		equal(t, c.Warnings, nil)
		equal(t, access(endpoint(t, c, tc.ref)), tc.want)
	}
}

func TestUnusableVertex(t *testing.T) {
	for settings, want := range map[string]string{
		``: "set GOOGLE_CLOUD_PROJECT",
		`"project": "p", "location": "example.com/"`:                                 "not a location",
		`"project": "p", "location": "{env:UNSET}"`:                                  "location: is empty",
		`"project": "p", "accessToken": "{env:UNSET}"`:                               "accessToken: is empty",
		`"project": "p", "googleAuthOptions": {"credentials": {"private_key": "k"}}`: "give its path as keyFilename",
	} {
		c := load(t, source(t, `{"providers": {"google-vertex": {"settings": {`+settings+`}}}}`, nil))
		if _, err := resolve(c, "google-vertex/m"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}

func TestVertexIsOfferedOnlyIfItIsMeant(t *testing.T) {
	gcloud := t.TempDir()
	file := write(t, gcloud, "application_default_credentials.json", googleKeyFile)
	for _, tc := range []struct {
		env  env
		want bool
	}{
		{env{"GOOGLE_CLOUD_PROJECT": "p"}, false},
		{env{"CLOUDSDK_CONFIG": gcloud}, false},
		{env{"GOOGLE_CLOUD_PROJECT": "p", "CLOUDSDK_CONFIG": gcloud}, true},
		{env{"GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_GENAI_USE_VERTEXAI": "true"}, true},
		{env{"GOOGLE_APPLICATION_CREDENTIALS": file}, true},
		{env{"GOOGLE_VERTEX_API_KEY": "k"}, true},
	} {
		reg := load(t, source(t, "{}", tc.env)).registry
		equal(t, []bool{reg.provider(nil, "google-vertex").active(), reg.provider(nil, "google-vertex-anthropic").active()}, []bool{tc.want, false})
	}
}

func TestVertexSecretsAreHiddenOnceItIsUsed(t *testing.T) {
	c := load(t, source(t, `{"model": "ollama/m"}`, env{googleFileVar: write(t, t.TempDir(), "key.json", googleKeyFile)}))
	for _, want := range []bool{false, true} {
		names, values := c.Secrets()
		equal(t, []bool{slices.Contains(names, googleFileVar), slices.Contains(values, "a-long-refresh-token")}, []bool{want, want})
		endpoint(t, c, "google-vertex/m")
	}
}

func TestGeminiThinking(t *testing.T) {
	const summaries = `"includeThoughts":true`
	for _, tc := range []struct{ name, settings, want string }{
		{"gemini-3-pro", ``, summaries},
		{"gemini-2.0-flash", ``, ``},
		{"gemini-2.5-flash-lite", ``, ``},
		{"gemini-3-pro#low", `"thinkingConfig": {"thinkingBudget": 99}`, summaries + `,"thinkingLevel":"low"`},
		{"gemini-2.5-pro#medium", ``, summaries + `,"thinkingBudget":8192`},
		{"gemini-3-pro", `"thinkingConfig": {"thinkingLevel": "high", "includeThoughts": false}`, `"includeThoughts":false,"thinkingLevel":"high"`},
		{"gemini-2.5-pro", `"thinkingConfig": {"thinkingBudget": 128}`, summaries + `,"thinkingBudget":128`},
		{"gemini-2.5-flash-lite", `"thinkingConfig": {"thinkingBudget": -1}`, summaries + `,"thinkingBudget":-1`},
		{"gemini-2.5-flash", `"thinkingConfig": {"thinkingBudget": 0}`, `"thinkingBudget":0`},
		{"gemini-2.5-flash", `"reasoningEffort": "none"`, `"thinkingBudget":0`},
	} {
		c := load(t, source(t, `{"providers": {"google": {"settings": {`+tc.settings+`}}}}`, env{"GEMINI_API_KEY": "k"}))
		if tc.want != "" {
			tc.want = `{"thinkingConfig":{` + tc.want + `}}`
		}
		equal(t, string(endpoint(t, c, "google/"+tc.name).Body["generationConfig"]), tc.want)
	}
}

func TestGeminiSettingsSpareOtherMakers(t *testing.T) {
	c := load(t, source(t, `{"providers": {"google-vertex": {"settings": {"project": "p", "labels": {"a": "b"}}}}}`, nil))
	for _, tc := range [][2]string{{"claude-x", ""}, {"gemini-3", `{"a":"b"}`}} {
		equal(t, string(endpoint(t, c, "google-vertex/"+tc[0]).Body["labels"]), tc[1])
	}
}
