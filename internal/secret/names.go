package secret

import (
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
)

var (
	// plainVariables each hold one secret.
	plainVariables = []string{
		"TROUPE_PASSWORD", "TROUPE_CLUSTER_SECRET", "TROUPE_RELAY_TOKEN", "TROUPE_WEBHOOK_SECRET",
		KeyVariable, OldKeyVariable,
		"OPENCODE_PASSWORD", "OPENCODE_SERVER_PASSWORD", "OPENCODE_API_KEY", "LORE_GATEWAY_AUTH_TOKEN",

		"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "AZURE_API_KEY",
		"AZURE_OPENAI_API_KEY", "CEREBRAS_API_KEY", "COHERE_API_KEY", "DASHSCOPE_API_KEY",
		"DEEPINFRA_API_KEY", "DEEPSEEK_API_KEY", "FIREWORKS_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY",
		"GOOGLE_GENERATIVE_AI_API_KEY", "GOOGLE_VERTEX_API_KEY",
		"GROQ_API_KEY", "MISTRAL_API_KEY", "MOONSHOT_API_KEY",
		"OLLAMA_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY", "PERPLEXITY_API_KEY",
		"TOGETHER_API_KEY", "XAI_API_KEY",
	}
	// headerVariables hold the headers for an OpenTelemetry collector, as name=value pairs.
	headerVariables = []string{
		"OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
		"OTEL_EXPORTER_OTLP_METRICS_HEADERS", "OTEL_EXPORTER_OTLP_LOGS_HEADERS",
	}
	credentialName = regexp.MustCompile(`(?i)auth|key|token|secret|passw|credential|cookie|signature`)
)

// configVariable holds a whole config. It is kept from child processes, and package config
// finds the secrets inside it.
const configVariable = "OPENCODE_CONFIG_CONTENT"

// IsCredential reports whether a header or a query parameter of this name holds a secret.
func IsCredential(name string) bool { return credentialName.MatchString(name) }

// IsVariable reports whether name is one of the variables that always hold a secret.
func IsVariable(name string) bool { return slices.Contains(variableNames(), name) }

func variableNames() []string {
	return slices.Concat(plainVariables, headerVariables, []string{configVariable})
}

func variableValues() (values []string) {
	for _, name := range plainVariables {
		// A webhook's secret is the same key with and without its prefix.
		values = append(values, strings.TrimPrefix(strings.TrimSpace(os.Getenv(name)), "whsec_"))
	}
	for _, name := range headerVariables {
		for header := range strings.SplitSeq(os.Getenv(name), ",") {
			_, value, _ := strings.Cut(header, "=")
			decoded, _ := url.PathUnescape(value) // The exporter skips one that does not decode.
			// The last word leaves out a scheme such as Bearer.
			if words := strings.Fields(decoded); len(words) > 0 {
				values = append(values, strings.TrimSpace(value), words[len(words)-1])
			}
		}
	}
	return values
}
