package config

import (
	"cmp"

	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/providers"
)

// compatibility is what the config, the catalogue or the server says of a model's quirks. It
// overrides the table of quirks wherever it is set.
type compatibility struct {
	temperature                              *bool
	needsReasoning, strictOrder, hasCacheKey *bool
	startsInThinking                         *bool
	cacheFormat                              string
	maxTools                                 int
	// interleaved is the catalogue's field for reasoning that must be sent back.
	interleaved string
}

// compatibility returns t with the keys of a "compatibility" object.
func (r *reader) compatibility(n *node, t template) template {
	r.text(n.get("reasoningField"), &t.ReasoningField)
	if t.ReasoningField == "reasoning_details" {
		t.ReasoningField = "" // Details are always sent back, and are not text.
	}
	r.choice(n.get("maxTokensField"), &t.MaxTokensField, "max_completion_tokens", "max_tokens")
	usage := !t.NoStreamUsage
	r.boolean(n.get("streamUsage"), &usage)
	t.NoStreamUsage = !usage
	t.needsReasoning = cmp.Or(r.optionalBool(n.get("requireReasoning")), t.needsReasoning)
	t.strictOrder = cmp.Or(r.optionalBool(n.get("requireAssistantAfterTool")), t.strictOrder)
	t.hasCacheKey = cmp.Or(r.optionalBool(n.get("supportsPromptCacheKey")), t.hasCacheKey)
	t.startsInThinking = cmp.Or(r.optionalBool(n.get("startsInThinking")), t.startsInThinking)
	r.choice(n.get("cacheFormat"), &t.cacheFormat, "anthropic", "alibaba", "none")
	return t
}

// quirks returns the table's quirks for t at a provider, as its compatibility corrects them.
func (t template) quirks(provider string) model.Quirks {
	q := providers.QuirksOf(t.pkg, provider, t.BaseURL, t.known)
	if q.ReasoningField == "" && t.interleaved == model.ReasoningContent {
		q.ReasoningField = t.interleaved
	}
	q.NeedsReasoning = q.NeedsReasoning || cmp.Or(t.ReasoningField, q.ReasoningField) == model.ReasoningContent
	q.NeedsReasoning = *cmp.Or(t.needsReasoning, &q.NeedsReasoning)
	q.StrictOrder = *cmp.Or(t.strictOrder, &q.StrictOrder)
	q.CacheKey = *cmp.Or(t.hasCacheKey, &q.CacheKey)
	q.StartsInThinking = *cmp.Or(t.startsInThinking, &q.StartsInThinking)
	q.MaxTools = cmp.Or(t.maxTools, q.MaxTools)
	if t.cacheFormat != "" {
		q.Breakpoints = t.cacheFormat != "none"
	}
	if t.temperature != nil {
		q.FixedSampling = !*t.temperature
	}
	thinking := t.thinkingType()
	thinks := thinking == thinkingAdaptive || thinking == thinkingBudget || cmp.Or(t.options.effort, effortNone) != effortNone
	q.FixedSampling = q.FixedSampling || (q.ThinkingFixesSampling && thinks)
	isUnset := thinking == "" && t.options.effort == ""
	q.ThinksSilently = q.HidesThinking && (thinks || (q.ThinksByDefault && isUnset))
	return q
}
