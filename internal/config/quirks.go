package config

import (
	"cmp"
	"strings"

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
	thinking := t.thinking("type", t.options.thinking)
	thinks := thinking == thinkingAdaptive || thinking == thinkingBudget || cmp.Or(t.options.effort, effortNone) != effortNone
	q.FixedSampling = q.FixedSampling || (q.ThinkingFixesSampling && thinks)
	isUnset := thinking == "" && t.options.effort == ""
	q.ThinksSilently = q.HidesThinking && (thinks || (q.ThinksByDefault && isUnset))
	return q
}

// thinking returns a member of the request's "thinking" as the body sets it, or else its option.
func (t template) thinking(member, option string) string {
	inBody, _ := t.body["thinking"].(map[string]any)
	value, _ := inBody[member].(string)
	return cmp.Or(value, option)
}

// showThinking asks a Claude that thinks for a summary, without which its stream has
// only pings for minutes. It does not make a model think that otherwise would not.
func showThinking(t template) template {
	q := t.Quirks
	protocol := providers.Packages[t.pkg].Protocol
	if !q.HidesThinking || (protocol != model.Messages && protocol != model.Converse) {
		return t
	}
	thinking := t.thinking("type", t.options.thinking)
	if thinking == "" && q.ThinksByDefault {
		thinking = thinkingAdaptive
		t.options.thinking = thinking
	}
	if thinking == thinkingAdaptive || thinking == thinkingBudget {
		t.options.display = cmp.Or(t.options.display, "summarized")
	}
	return t
}

// dropStaleThinking asks the provider to drop thinking that is bound to an earlier history,
// instead of refusing the request. Switching agents and compacting both make thinking stale.
func dropStaleThinking(t template) template {
	const header, beta = "Anthropic-Beta", "thinking-binding-controls-2026-08-01"
	_, setInBody := t.body["thinking"]
	isAdaptive := t.options.thinking == "" || t.options.thinking == thinkingAdaptive
	if setInBody || !isAdaptive {
		return t
	}
	return variant{
		headers: map[string]string{header: strings.TrimPrefix(t.Headers[header]+","+beta, ",")},
		body: map[string]any{"thinking": map[string]any{
			"type":          thinkingAdaptive,
			"block_binding": map[string]any{"prefix_mismatch_behavior": "drop_block"},
		}},
	}.over(t)
}
