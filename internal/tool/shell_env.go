package tool

import (
	"slices"
	"strings"
)

// minSecret is the length from which a secret is sought inside other values.
// A shorter one, such as a local server's key "k", occurs there by chance.
const minSecret = 8

// secretVariables are never passed to a command.
var secretVariables = []string{
	"TROUPE_PASSWORD", "TROUPE_CLUSTER_SECRET", "TROUPE_RELAY_TOKEN", "TROUPE_WEBHOOK_SECRET",
	"OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
	"OPENCODE_PASSWORD", "OPENCODE_SERVER_PASSWORD", "OPENCODE_CONFIG_CONTENT", "OPENCODE_API_KEY",

	"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "AZURE_API_KEY",
	"AZURE_OPENAI_API_KEY", "CEREBRAS_API_KEY", "COHERE_API_KEY", "DASHSCOPE_API_KEY",
	"DEEPINFRA_API_KEY", "DEEPSEEK_API_KEY", "FIREWORKS_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY",
	"GOOGLE_GENERATIVE_AI_API_KEY", "GROQ_API_KEY", "MISTRAL_API_KEY", "MOONSHOT_API_KEY",
	"OLLAMA_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY", "PERPLEXITY_API_KEY",
	"TOGETHER_API_KEY", "XAI_API_KEY",
}

// ScrubEnv returns environ without the host's passwords, well-known providers'
// keys, the variables in secretNames, and any variable whose value holds one of
// secretValues. A secret under 8 bytes must be the whole value. The result is
// never nil.
func ScrubEnv(environ, secretNames, secretValues []string) []string {
	kept := make([]string, 0, len(environ))
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		holds := func(secret string) bool {
			return secret != "" && value == secret || len(secret) >= minSecret && strings.Contains(value, secret)
		}
		if !slices.Contains(secretVariables, name) && !slices.Contains(secretNames, name) && !slices.ContainsFunc(secretValues, holds) {
			kept = append(kept, entry)
		}
	}
	return kept
}
