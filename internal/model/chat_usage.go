package model

import (
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

// maxCount bounds a provider's figure for tokens or dollars, so that sums of
// them stay finite.
const maxCount = 1 << 40

// chatUsage splits a usage object, whose totals include their details, into
// counts that do not overlap.
func chatUsage(object string, price Price) session.Usage {
	figure := func(path string) float64 {
		if n := gjson.Get(object, path).Num; n > 0 {
			return min(n, maxCount)
		}
		return 0
	}
	count := func(path string) int64 { return int64(figure(path)) }

	prompt, completion := count("prompt_tokens"), count("completion_tokens")
	u := session.Usage{
		CacheRead:  max(count("prompt_tokens_details.cached_tokens"), count("prompt_cache_hit_tokens")),
		CacheWrite: count("prompt_tokens_details.cache_write_tokens"),
		Reasoning:  count("completion_tokens_details.reasoning_tokens"),
		Output:     completion,
	}
	u.Input = max(prompt-u.CacheRead-u.CacheWrite, 0)
	// A total that has room for the reasoning shows that it was counted apart.
	if count("total_tokens") < prompt+completion+u.Reasoning {
		u.Output = max(completion-u.Reasoning, 0)
	}
	if u.Cost = figure("cost"); u.Cost == 0 {
		u.Cost = price.of(u)
	}
	return u
}
