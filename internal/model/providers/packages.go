package providers

import (
	"cmp"
	"strings"

	"github.com/troupe/troupe/internal/model"
)

// A Package is what one of OpenCode's provider packages implies.
type Package struct {
	Protocol       model.Protocol
	BaseURL        string // the hosted service, if the package has one
	MaxTokensField string // the name of the output limit in a chat completions request
	// Settings maps the package's own settings to the fields of a request.
	Settings map[string]string

	delegates []delegate
}

// The packages that are named outside the table.
const (
	PackageAnthropic  = "anthropic"
	PackageCompatible = "openai-compatible"
	PackageGoogle     = "google"
	PackageOpenAI     = "openai"
	PackageOpenAIChat = "openai/chat"
	PackageOpenRouter = "openrouter"

	PackageAzure          = "azure"
	PackageAzureChat      = "azure/chat"
	PackageAzureMessages  = "azure/messages"
	PackageAzureResponses = "azure/responses"
	PackageBedrock        = "amazon-bedrock"
	PackageMantle         = "amazon-bedrock/mantle"
	PackageMistral        = "mistral"
	PackageVercel         = "vercel-ai-gateway"

	PackageVertex          = "google-vertex"
	PackageVertexChat      = "google-vertex/chat"
	PackageVertexMessages  = "google-vertex/messages"
	PackageVertexMistral   = "google-vertex/mistral"
	PackageVertexResponses = "google-vertex/responses"
)

const (
	anthropicURL = "https://api.anthropic.com/v1"
	openAIURL    = "https://api.openai.com/v1"
	vercelURL    = "https://ai-gateway.vercel.sh/v1"
)

// Packages holds OpenCode's packages, each with the protocol that it has there.
var Packages = map[string]Package{
	PackageAnthropic:       {Protocol: model.Messages, BaseURL: anthropicURL},
	"anthropic-compatible": {Protocol: model.Messages},

	PackageOpenAI:                 {Protocol: model.Responses, BaseURL: openAIURL},
	"openai/responses":            {Protocol: model.Responses, BaseURL: openAIURL},
	"openai-compatible/responses": {Protocol: model.Responses},
	"openai-compatible-responses": {Protocol: model.Responses},
	"xai":                         {Protocol: model.Responses, BaseURL: "https://api.x.ai/v1"},

	PackageGoogle: {Protocol: model.Gemini, BaseURL: "https://generativelanguage.googleapis.com/v1beta", Settings: googleSettings},
	PackageVertex: {Protocol: model.Gemini, Settings: vertexSettings, delegates: []delegate{
		{words{"claude"}, PackageVertexMessages}, {words{"mistral", "codestral"}, PackageVertexMistral},
	}},
	PackageVertexChat:      {MaxTokensField: "max_tokens"},
	PackageVertexMessages:  {Protocol: model.Messages},
	PackageVertexMistral:   {MaxTokensField: "max_tokens"},
	PackageVertexResponses: {Protocol: model.Responses},

	PackageCompatible: {MaxTokensField: "max_tokens"},
	PackageOpenAIChat: {BaseURL: openAIURL, MaxTokensField: "max_completion_tokens"},
	PackageOpenRouter: {BaseURL: "https://openrouter.ai/api/v1", MaxTokensField: "max_tokens"},
	"cerebras":        {BaseURL: "https://api.cerebras.ai/v1", MaxTokensField: "max_completion_tokens"},
	"deepinfra":       {BaseURL: "https://api.deepinfra.com/v1/openai", MaxTokensField: "max_tokens"},
	"groq":            {BaseURL: "https://api.groq.com/openai/v1", MaxTokensField: "max_completion_tokens"},
	"togetherai":      {BaseURL: "https://api.together.xyz/v1", MaxTokensField: "max_tokens"},
	PackageMistral:    {BaseURL: "https://api.mistral.ai/v1", MaxTokensField: "max_tokens", Settings: mistralSettings},

	PackageAzure:          {Protocol: model.Responses, delegates: []delegate{{words{"claude"}, PackageAzureMessages}}},
	PackageAzureChat:      {MaxTokensField: "max_completion_tokens"},
	PackageAzureMessages:  {Protocol: model.Messages},
	PackageAzureResponses: {Protocol: model.Responses},

	PackageBedrock: {Protocol: model.Converse, Settings: bedrockSettings},
	PackageMantle: {Protocol: model.Responses, delegates: []delegate{
		{words{"anthropic."}, PackageMantle + "/messages"}, {words{"gpt-oss"}, PackageMantle + "/chat"},
	}},
	PackageMantle + "/chat":      {MaxTokensField: "max_completion_tokens"},
	PackageMantle + "/messages":  {Protocol: model.Messages},
	PackageMantle + "/responses": {Protocol: model.Responses},

	// The gateway translates between protocols. Each model gets one that carries its reasoning from step to step.
	PackageVercel: {Protocol: model.Messages, BaseURL: vercelURL, Settings: vercelSettings, delegates: []delegate{
		{words{"openai/gpt-", "xai/grok-", "spacexai/grok-"}, PackageVercel + "/responses"},
		{words{"meta/muse-"}, PackageVercel + "/chat"},
	}},
	PackageVercel + "/chat":      {BaseURL: vercelURL, MaxTokensField: "max_tokens", Settings: vercelSettings},
	PackageVercel + "/messages":  {Protocol: model.Messages, BaseURL: vercelURL, Settings: vercelSettings},
	PackageVercel + "/responses": {Protocol: model.Responses, BaseURL: vercelURL, Settings: vercelSettings},
}

// A delegate is the package that serves some of another package's models.
type delegate struct {
	models words
	pkg    string
}

// PackageFor returns the package that serves the model name in place of pkg, or pkg.
func PackageFor(pkg, name string) string {
	for _, d := range Packages[pkg].delegates {
		if d.models.in(strings.ToLower(name)) {
			return d.pkg
		}
	}
	return pkg
}

// Scope is what OpenCode 2 puts before the name of a package.
const Scope = "@opencode/ai/providers/"

var packageAliases = map[string]string{
	"gateway":                 PackageVercel,
	"amazon-bedrock-mantle":   PackageMantle,
	"google-vertex/anthropic": PackageVertexMessages,
	"google-vertex/gemini":    PackageVertex,
	"google-vertex/maas":      PackageVertexChat,
	"google-vertex-chat":      PackageVertexChat,
	"google-vertex-messages":  PackageVertexMessages,
	"google-vertex-mistral":   PackageVertexMistral,
	"google-vertex-responses": PackageVertexResponses,
}

// PackageName reduces the spellings of a package to its key in Packages.
func PackageName(s string) string {
	s = strings.TrimPrefix(s, "aisdk:")
	if i := strings.LastIndexByte(s, '@'); i > 0 {
		s = s[:i] // Drop the version.
	}
	for _, scope := range []string{Scope, "@opencode-ai/ai/providers/", "@ai-sdk/", "@"} {
		s = strings.TrimPrefix(s, scope)
	}
	s = cmp.Or(packageAliases[s], s)
	if _, known := Packages[s]; known {
		return s
	}
	return strings.TrimSuffix(strings.TrimSuffix(s, "/chat"), "/ai-sdk-provider")
}
