package providers

// These map the settings that only some packages have to fields of a request. Both are paths.
var (
	bedrockSettings = map[string]string{
		"additionalModelRequestFields":   "additionalModelRequestFields",
		"anthropicBeta":                  "anthropic_beta",
		"guardrail.identifier":           "guardrailConfig.guardrailIdentifier",
		"guardrail.streamProcessingMode": "guardrailConfig.streamProcessingMode",
		"guardrail.trace":                "guardrailConfig.trace",
		"guardrail.version":              "guardrailConfig.guardrailVersion",
		"guardrailConfig":                "guardrailConfig",
		"requestMetadata":                "requestMetadata",
		"serviceTier":                    "serviceTier.type",
		"topP":                           "top_p",
	}
	googleSettings = map[string]string{
		"cachedContent":  "cachedContent",
		"safetySettings": "safetySettings",
		"serviceTier":    "serviceTier",
	}
	vertexSettings = map[string]string{
		"cachedContent":  "cachedContent",
		"labels":         "labels",
		"safetySettings": "safetySettings",
	}
	mistralSettings = map[string]string{
		"documentImageLimit": "document_image_limit",
		"documentPageLimit":  "document_page_limit",
		"parallelToolCalls":  "parallel_tool_calls",
		"promptCacheKey":     "prompt_cache_key",
		"promptMode":         "prompt_mode",
		"safePrompt":         "safe_prompt",
	}
	vercelSettings = map[string]string{
		"cacheAnchorItems": "cache_anchor_items",
		"cacheTTL":         "cache_ttl",
		"gateway":          "providerOptions.gateway",
		"upstream":         "providerOptions",
		// OpenCode 1 has the gateway's options among the others.
		"models":            "providerOptions.gateway.models",
		"only":              "providerOptions.gateway.only",
		"order":             "providerOptions.gateway.order",
		"sort":              "providerOptions.gateway.sort",
		"zeroDataRetention": "providerOptions.gateway.zeroDataRetention",
	}
)
