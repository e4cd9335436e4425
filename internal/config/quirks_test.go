package config

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/model"
)

func TestCatalogAndConfigCorrectTheQuirks(t *testing.T) {
	s, _ := withCatalog(t, `{"providers": {"picky": {}, "mine": {"settings": {"baseURL": "http://127.0.0.1:1"}, "models": {
		"o3": {"temperature": true, "interleaved": {"field": "reasoning_content"}, "cost": {"input": 2, "cache": {"read": 0}}},
		"m": {"capabilities": {"temperature": false}, "cost": {"input": 2},
			"compatibility": {"cacheFormat": "anthropic", "supportsPromptCacheKey": true, "requireAssistantAfterTool": true}},
		"deepseek": {"compatibility": {"requireReasoning": false, "startsInThinking": true}}}}}}`, env{"PICKY_API_KEY": "k"})
	c := load(t, s)
	refresh(t, c)
	equal(t, c.Warnings, []string(nil))
	for ref, want := range map[string]model.Quirks{
		"picky/fixed":        {FixedSampling: true, NeedsReasoning: true, ReasoningField: model.ReasoningContent},
		"picky/gpt-5.1":      {ThinkingFixesSampling: true},
		"picky/gpt-5.1#high": {ThinkingFixesSampling: true, FixedSampling: true},
		"picky/detailed":     {},
		"mine/o3":            {NeedsReasoning: true},
		"mine/m":             {FixedSampling: true, Breakpoints: true, CacheKey: true, StrictOrder: true},
		"mine/deepseek":      {StartsInThinking: true},
	} {
		equal(t, []any{ref, endpoint(t, c, ref).Quirks}, []any{ref, want})
	}
	for ref, read := range map[string]float64{"picky/fixed": 2, "picky/gpt-5.1": 0, "mine/m": 2, "mine/o3": 0} {
		price := endpoint(t, c, ref).Price
		equal(t, []any{ref, price.CacheRead, price.CacheWrite}, []any{ref, read, 2.0})
	}
}

func TestHiddenThinkingIsSummarized(t *testing.T) {
	const summarized = `{"display":"summarized","type":"adaptive"}`
	c := load(t, source(t, `{"providers": {"proxy": {"package": "anthropic", "settings": {"baseURL": "http://127.0.0.1:1"}, "models": {
		"claude-opus-4-6": {}, "claude-opus-4-7": {}, "claude-opus-5": {},
		"claude-opus-4-8": {"body": {"thinking": {"type": "adaptive"}}},
		"claude-sonnet-5": {"body": {"thinking": {"type": "disabled"}}},
		"claude-fable-5": {"settings": {"thinking": {"display": "omitted"}}}}}}}`, env{}))
	for name, want := range map[string]string{
		"claude-opus-4-6": "", "claude-opus-4-7": "", "claude-opus-4-8": summarized, "claude-opus-5": summarized,
		"claude-sonnet-5": `{"type":"disabled"}`, "claude-fable-5": `{"display":"omitted","type":"adaptive"}`,
	} {
		e := endpoint(t, c, "proxy/"+name)
		equal(t, name+string(e.Body["thinking"]), name+want)
		equal(t, []any{name, e.Quirks.ThinksSilently}, []any{name, strings.Contains(want, "adaptive")})
	}
}
