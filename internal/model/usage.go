package model

import (
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

// maxCount bounds a provider's figure for tokens or dollars, so that sums of
// them stay finite.
const maxCount = 1 << 40

// usageJSON is a provider's usage object, as JSON.
type usageJSON string

func (f usageJSON) number(path string) float64 {
	if n := gjson.Get(string(f), path).Num; n > 0 {
		return min(n, maxCount)
	}
	return 0
}

func (f usageJSON) count(path string) int64 { return int64(f.number(path)) }

func chatUsage(object string, e *Endpoint) session.Usage {
	return usageJSON(object).split("prompt_tokens", "completion_tokens", e)
}

// split turns OpenAI's totals, which include their details, into counts that
// do not overlap.
func (f usageJSON) split(input, output string, e *Endpoint) session.Usage {
	in := f.count(input)
	out := f.count(output)
	u := session.Usage{
		CacheRead:  max(f.count(input+"_details.cached_tokens"), f.count("prompt_cache_hit_tokens")),
		CacheWrite: f.count(input + "_details.cache_write_tokens"),
		Reasoning:  f.count(output + "_details.reasoning_tokens"),
		Output:     out,
	}
	u.Input = max(in-u.CacheRead-u.CacheWrite, 0)
	// Most providers include reasoning in the output. One whose total is large enough
	// to hold both has counted it separately.
	if f.count("total_tokens") < in+out+u.Reasoning {
		u.Output = max(out-u.Reasoning, 0)
	}
	u.Cost = f.number("cost")
	if u.Cost == 0 {
		u.Cost = e.cost(u)
	}
	return u
}

// cost prices all of u at the highest tier that its input reaches.
func (e *Endpoint) cost(u session.Usage) float64 {
	p := Tier{Price: e.Price}
	for _, tier := range e.Tiers {
		if u.Input+u.CacheRead+u.CacheWrite > int64(tier.Above) && tier.Above > p.Above {
			p = tier
		}
	}
	return (p.Input*float64(u.Input) + p.Output*float64(u.Output+u.Reasoning) +
		p.CacheRead*float64(u.CacheRead) + p.CacheWrite*float64(u.CacheWrite)) / 1e6
}

// estimateUsage estimates the usage for a provider that reports none. Otherwise a
// budget would never be reached. written is the length of the reply's text, in bytes.
func (c *Conversation) estimateUsage(e *Endpoint, p *Prompt, written int, calls []session.Call) session.Usage {
	sent := len(p.System)
	for _, tool := range p.Tools {
		sent += len(tool.Name) + len(tool.Description) + len(tool.Parameters)
	}
	for _, call := range calls {
		written += len(call.Tool) + len(call.Arguments)
	}
	u := session.Usage{Input: int64(c.Tokens() + sent/bytesPerToken), Output: int64(written / bytesPerToken)}
	u.Cost = e.cost(u)
	return u
}
