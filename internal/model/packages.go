package model

// A Package is what one of OpenCode's provider packages implies.
type Package struct {
	Protocol       Protocol
	BaseURL        string // the hosted service, if the package has one
	MaxTokensField string // the name of the output limit in a chat completions request
}

// The packages that are named outside the table.
const (
	PackageAnthropic  = "anthropic"
	PackageAzure      = "azure"
	PackageAzureChat  = "azure/chat"
	PackageBedrock    = "amazon-bedrock"
	PackageCompatible = "openai-compatible"
	PackageGoogle     = "google"
	PackageOpenAI     = "openai"
	PackageOpenAIChat = "openai/chat"
	PackageOpenRouter = "openrouter"

	PackageVertex          = "google-vertex"
	PackageVertexChat      = "google-vertex/chat"
	PackageVertexMessages  = "google-vertex/messages"
	PackageVertexMistral   = "google-vertex/mistral"
	PackageVertexResponses = "google-vertex/responses"
)

const (
	anthropicURL = "https://api.anthropic.com/v1"
	openAIURL    = "https://api.openai.com/v1"
)

// Packages holds OpenCode's packages, each with the protocol that it has there.
var Packages = map[string]Package{
	PackageAnthropic:       {Protocol: Messages, BaseURL: anthropicURL},
	"anthropic-compatible": {Protocol: Messages},

	PackageOpenAI:                 {Protocol: Responses, BaseURL: openAIURL},
	"openai/responses":            {Protocol: Responses, BaseURL: openAIURL},
	"openai-compatible/responses": {Protocol: Responses},
	"openai-compatible-responses": {Protocol: Responses},
	"xai":                         {Protocol: Responses, BaseURL: "https://api.x.ai/v1"},

	PackageGoogle: {Protocol: Gemini, BaseURL: "https://generativelanguage.googleapis.com/v1beta"},

	PackageCompatible: {MaxTokensField: "max_tokens"},
	PackageOpenAIChat: {BaseURL: openAIURL, MaxTokensField: "max_completion_tokens"},
	PackageOpenRouter: {BaseURL: "https://openrouter.ai/api/v1", MaxTokensField: "max_tokens"},
	"cerebras":        {BaseURL: "https://api.cerebras.ai/v1", MaxTokensField: "max_completion_tokens"},
	"deepinfra":       {BaseURL: "https://api.deepinfra.com/v1/openai", MaxTokensField: "max_tokens"},
	"groq":            {BaseURL: "https://api.groq.com/openai/v1", MaxTokensField: "max_completion_tokens"},
	"togetherai":      {BaseURL: "https://api.together.xyz/v1", MaxTokensField: "max_tokens"},
}
