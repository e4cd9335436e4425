package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"
)

// A dialect is what a provider package implies.
type dialect struct {
	baseURL        string // the hosted service, if the package has one
	maxTokensField string
}

const (
	packageCompatible = "openai-compatible"
	packageOpenAI     = "openai"
	packageOpenRouter = "openrouter"
)

var dialects = map[string]dialect{
	packageCompatible: {maxTokensField: "max_tokens"},
	packageOpenAI:     {baseURL: "https://api.openai.com/v1", maxTokensField: "max_completion_tokens"},
	packageOpenRouter: {baseURL: "https://openrouter.ai/api/v1", maxTokensField: "max_tokens"},
}

const unsupportedPackage = "Troupe speaks only OpenAI's chat completions, with the package " +
	packageCompatible + ", " + packageOpenAI + " or " + packageOpenRouter

// packageName reduces the spellings of a package to its key in dialects.
func packageName(s string) string {
	s = strings.TrimPrefix(s, "aisdk:")
	if i := strings.LastIndexByte(s, '@'); i > 0 {
		s = s[:i] // A version.
	}
	for _, scope := range []string{"@opencode/ai/providers/", "@opencode-ai/ai/providers/", "@ai-sdk/", "@"} {
		s = strings.TrimPrefix(s, scope)
	}
	return strings.TrimSuffix(strings.TrimSuffix(s, "/chat"), "/ai-sdk-provider")
}

// A builtin is a provider that needs no config.
type builtin struct {
	pkg     string
	keyVars []string
	urlVar  string
	url     func(value string) string // turns urlVar's value into a base URL
}

var builtins = map[string]builtin{
	"openai":     {pkg: packageOpenAI, keyVars: []string{"OPENAI_API_KEY"}, urlVar: "OPENAI_BASE_URL", url: strings.TrimSpace},
	"openrouter": {pkg: packageOpenRouter, keyVars: []string{"OPENROUTER_API_KEY"}},
	"ollama":     {pkg: packageCompatible, urlVar: "OLLAMA_HOST", url: ollamaURL},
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
	return strings.TrimSuffix(strings.TrimRight(value, "/"), "/v1") + "/v1"
}

// checkURL checks a base URL without quoting it, as it may hold a password.
func checkURL(s string) error {
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return errors.New("must be a URL that starts with http:// or https://")
	}
	return nil
}
