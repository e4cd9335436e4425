package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/troupe/troupe/internal/model"
)

// A dialect is what a provider package implies.
type dialect struct {
	protocol       model.Protocol
	baseURL        string // the hosted service, if the package has one
	maxTokensField string // the name of the output limit in a chat completions request
}

const (
	packageAnthropic  = "anthropic"
	packageCompatible = "openai-compatible"
	packageOpenAI     = "openai"
	packageOpenAIChat = "openai/chat"
	packageOpenRouter = "openrouter"

	anthropicURL = "https://api.anthropic.com/v1"
	openAIURL    = "https://api.openai.com/v1"
)

// dialects holds OpenCode's packages, each with the protocol that it has there.
var dialects = map[string]dialect{
	packageAnthropic:       {protocol: model.Messages, baseURL: anthropicURL},
	"anthropic-compatible": {protocol: model.Messages},

	packageOpenAI:                 {protocol: model.Responses, baseURL: openAIURL},
	"openai/responses":            {protocol: model.Responses, baseURL: openAIURL},
	"openai-compatible/responses": {protocol: model.Responses},
	"openai-compatible-responses": {protocol: model.Responses},
	"xai":                         {protocol: model.Responses, baseURL: "https://api.x.ai/v1"},

	packageCompatible: {maxTokensField: "max_tokens"},
	packageOpenAIChat: {baseURL: openAIURL, maxTokensField: "max_completion_tokens"},
	packageOpenRouter: {baseURL: "https://openrouter.ai/api/v1", maxTokensField: "max_tokens"},
	"cerebras":        {baseURL: "https://api.cerebras.ai/v1", maxTokensField: "max_completion_tokens"},
	"deepinfra":       {baseURL: "https://api.deepinfra.com/v1/openai", maxTokensField: "max_tokens"},
	"groq":            {baseURL: "https://api.groq.com/openai/v1", maxTokensField: "max_completion_tokens"},
	"togetherai":      {baseURL: "https://api.together.xyz/v1", maxTokensField: "max_tokens"},
}

const (
	packageScope       = "@opencode/ai/providers/"
	unsupportedPackage = "Troupe speaks chat completions (the package " + packageCompatible +
		"), OpenAI's Responses (" + packageOpenAI + ") and Anthropic's Messages (" + packageAnthropic + ")"
)

// packageName reduces the spellings of a package to its key in dialects.
func packageName(s string) string {
	s = strings.TrimPrefix(s, "aisdk:")
	if i := strings.LastIndexByte(s, '@'); i > 0 {
		s = s[:i] // Drop the version.
	}
	for _, scope := range []string{packageScope, "@opencode-ai/ai/providers/", "@ai-sdk/", "@"} {
		s = strings.TrimPrefix(s, scope)
	}
	if s == packageOpenAIChat {
		return s
	}
	return strings.TrimSuffix(strings.TrimSuffix(s, "/chat"), "/ai-sdk-provider")
}

// A builtin is a provider that needs no config.
type builtin struct {
	pkg     string
	keyVars []string
	urlVar  string
	url     func(value string) string // turns urlVar's value into a base URL
	// family is the family of models from which the default model is chosen.
	family string
}

var builtins = map[string]builtin{
	"anthropic": {
		pkg:     packageAnthropic,
		keyVars: []string{"ANTHROPIC_API_KEY"},
		urlVar:  "ANTHROPIC_BASE_URL",
		url:     withVersion,
		family:  "claude-sonnet",
	},
	"openai": {
		pkg:     packageOpenAI,
		keyVars: []string{"OPENAI_API_KEY"},
		urlVar:  "OPENAI_BASE_URL",
		url:     strings.TrimSpace,
		family:  "gpt",
	},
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

// checkURL checks a base URL without quoting it, as it may hold a password.
func checkURL(s string) error {
	u, err := url.Parse(s)
	if err != nil || !isHTTP(u) || u.Hostname() == "" {
		return errors.New("must be a URL that starts with http:// or https://")
	}
	return nil
}

func isHTTP(u *url.URL) bool { return u.Scheme == "http" || u.Scheme == "https" }
