package model

import (
	"cmp"
	"strings"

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

func chatUsage(object usageJSON, e *Endpoint) session.Usage {
	return object.split("prompt_tokens", "completion_tokens", e)
}

func responsesUsage(object usageJSON, e *Endpoint) session.Usage {
	return object.split("input_tokens", "output_tokens", e)
}

// largest returns the largest count at any of the paths, which are providers' names for one thing.
func (f usageJSON) largest(paths ...string) (n int64) {
	for _, path := range paths {
		n = max(n, f.count(path))
	}
	return n
}

// split turns OpenAI's totals, which include their details, into counts that
// do not overlap.
func (f usageJSON) split(input, output string, e *Endpoint) session.Usage {
	in := f.count(input)
	out := f.count(output)
	u := session.Usage{
		CacheRead: f.largest(input+"_details.cached_tokens", "prompt_cache_hit_tokens", "cached_tokens",
			"num_cached_tokens", "prompt_token_details.cached_tokens", "cache_read_input_tokens"),
		CacheWrite: f.largest(input+"_details.cache_write_tokens", input+"_details.cache_creation_input_tokens",
			"cache_creation_input_tokens", "cache_created_input_tokens"),
		Reasoning: f.largest(output+"_details.reasoning_tokens", "reasoning_tokens"),
	}
	cached := u.CacheRead + u.CacheWrite
	// What the total has beyond the input and the output was counted beside them. That is
	// the cache at some gateways, and otherwise reasoning, which Gemini does not even name.
	extra := max(f.count("total_tokens")-in-out, 0)
	if cached > 0 && extra >= cached && (cached > in || (extra == cached && extra != u.Reasoning)) {
		in += cached
		extra -= cached
	}
	if in == 0 {
		in, extra = extra, 0
	}
	u.Input = max(in-cached, 0)
	u.Reasoning = max(u.Reasoning, extra)
	u.Output = max(out+extra-u.Reasoning, 0)
	u.Cost = f.bill(e, u)
	return u
}

// bill returns what the provider says that u has cost, or else its cost at e's prices.
func (f usageJSON) bill(e *Endpoint, u session.Usage) float64 {
	const ticksPerDollar = 1e10 // xAI's unit
	charged := cmp.Or(f.number("cost"), f.number("cost.total_cost"), f.number("cost_in_usd_ticks")/ticksPerDollar)
	if gjson.Get(string(f), "is_byok").Bool() {
		// The gateway has used the user's own key upstream, and charges only its fee.
		return charged + cmp.Or(f.number("cost_details.upstream_inference_cost"), e.cost(u))
	}
	return cmp.Or(charged, e.cost(u))
}

// gatewayBill returns the cost that Vercel's gateway has put in an event, or zero. It is the
// price of whichever provider served the request, which the catalogue cannot know.
func gatewayBill(event string) float64 {
	if !strings.Contains(event, `"provider_metadata"`) {
		return 0
	}
	for _, holder := range []string{"", "response.", "choices.0.delta."} {
		gateway := gjson.Get(event, holder+"provider_metadata.gateway")
		// With the user's own key upstream, the gateway charges nothing and the provider its market price.
		if cost := cmp.Or(gateway.Get("cost").Float(), gateway.Get("marketCost").Float()); cost > 0 {
			return min(cost, maxCount)
		}
	}
	return 0
}

// usageSoFar completes the usage that was reported before an attempt failed. Most
// providers count the output only at the end, so that is estimated from its length in bytes.
func (e *Endpoint) usageSoFar(reported session.Usage, written int) session.Usage {
	uncounted := int64(written/bytesPerToken) - reported.Output - reported.Reasoning
	if reported == (session.Usage{}) || uncounted <= 0 {
		return reported
	}
	u := reported
	u.Output += uncounted
	u.Cost += e.cost(u) - e.cost(reported)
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

// estimateUsage estimates the usage that a provider has not reported. Otherwise a
// budget would never be reached. written is the length of the reply's text, in bytes.
func (c *Conversation) estimateUsage(e *Endpoint, p *Prompt, written int, calls []session.Call) session.Usage {
	for _, call := range calls {
		written += len(call.Tool) + len(call.Arguments)
	}
	input := int64(c.Tokens() + p.tokens())
	cached := min(c.cached, input)
	u := session.Usage{Input: input - cached, CacheRead: cached, Output: int64(written / bytesPerToken)}
	u.Cost = e.cost(u)
	return u
}

// Most estimates the most that a request can use: its input with no cache hit, and all the
// output that it may get.
func (c *Conversation) Most(p *Prompt) session.Spend {
	const assumedOutput = 32_000
	u := session.Usage{Input: int64(c.Tokens() + p.tokens()), Output: int64(cmp.Or(c.endpoint.MaxOutput, assumedOutput))}
	return session.Spend{Cost: c.endpoint.cost(u), Tokens: u.Input + u.Output, Steps: 1}
}

// tokens estimates the size of the system prompt and the tools.
func (p *Prompt) tokens() int {
	sent := len(p.System)
	for _, tool := range p.Tools {
		sent += len(tool.Name) + len(tool.Description) + len(tool.Parameters)
	}
	return sent / bytesPerToken
}
