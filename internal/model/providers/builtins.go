package providers

import (
	"cmp"
	"net"
	"path"
	"strings"
)

// A Builtin is a provider that needs no config.
type Builtin struct {
	Package string
	KeyVars []string
	URLVar  string
	URL     func(value string) string // turns URLVar's value into a base URL
}

// Builtins holds the built-in providers by id.
var Builtins = map[string]Builtin{
	"anthropic": {
		Package: PackageAnthropic,
		KeyVars: []string{"ANTHROPIC_API_KEY"},
		URLVar:  "ANTHROPIC_BASE_URL",
		URL:     withVersion,
	},
	"openai": {
		Package: PackageOpenAI,
		KeyVars: []string{"OPENAI_API_KEY"},
		URLVar:  "OPENAI_BASE_URL",
		URL:     strings.TrimSpace,
	},
	"openrouter": {Package: PackageOpenRouter, KeyVars: []string{"OPENROUTER_API_KEY"}},
	"ollama":     {Package: PackageCompatible, URLVar: "OLLAMA_HOST", URL: ollamaURL},

	"google": {
		Package: PackageGoogle,
		// The last may be a key for any of Google's services.
		KeyVars: []string{"GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY"},
		URLVar:  "GOOGLE_GEMINI_BASE_URL",
		URL:     geminiURL,
	},
	"google-vertex":           {Package: PackageVertex, KeyVars: []string{"GOOGLE_VERTEX_API_KEY"}},
	"google-vertex-anthropic": {Package: PackageVertexMessages},

	"amazon-bedrock": {Package: PackageBedrock, KeyVars: []string{"AWS_BEARER_TOKEN_BEDROCK"}},
	"azure": {
		Package: PackageAzure,
		KeyVars: []string{"AZURE_API_KEY", "AZURE_OPENAI_API_KEY", "AZURE_COGNITIVE_SERVICES_API_KEY"},
	},
	"azure-cognitive-services": {Package: PackageAzure, KeyVars: []string{"AZURE_COGNITIVE_SERVICES_API_KEY"}},
	"mistral":                  {Package: PackageMistral, KeyVars: []string{"MISTRAL_API_KEY"}},
	"vercel":                   {Package: PackageVercel, KeyVars: []string{"AI_GATEWAY_API_KEY", "VERCEL_OIDC_TOKEN"}},
}

// Locals repeats the catalogue's entries for servers on this machine, so that they work without it.
var Locals = map[string]struct{ URL, KeyVar string }{
	"lmstudio": {"http://127.0.0.1:1234/v1", "LMSTUDIO_API_KEY"},
}

// ollamaURL reads OLLAMA_HOST, which may be a URL, a host, a port or both. It
// is also what the server binds to, so 0.0.0.0 is common and means this machine.
func ollamaURL(value string) string {
	value = strings.Trim(value, " \t\r\n\"'")
	if !strings.Contains(value, "://") {
		address, path, _ := strings.Cut(value, "/")
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			host = strings.Trim(address, "[]")
		}
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host = "localhost"
		}
		value = "http://" + net.JoinHostPort(host, cmp.Or(port, "11434")) + "/" + path
	}
	return withVersion(value)
}

// withVersion ends an address in /v1, which some SDKs add and others expect.
func withVersion(value string) string {
	value = strings.TrimSpace(value)
	if value == "" {
		return ""
	}
	return strings.TrimSuffix(strings.TrimRight(value, "/"), "/v1") + "/v1"
}

// geminiURL ends an address in a version of the API, as Google's SDKs do, unless it has one.
func geminiURL(value string) string {
	value = strings.TrimRight(strings.TrimSpace(value), "/")
	if value == "" || strings.HasPrefix(path.Base(value), "v1") {
		return value
	}
	return value + "/v1beta"
}
