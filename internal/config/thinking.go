package config

import (
	"cmp"
	"strings"

	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/providers"
)

const (
	effortNone = "none"

	// The types of thinking, as Anthropic names them.
	thinkingBudget   = "enabled"
	thinkingAdaptive = "adaptive"
	thinkingOff      = "disabled"

	// How much of its thinking a model is asked to show.
	displaySummarized = "summarized"
	displayOmitted    = "omitted"
)

// effortBudgets are the budgets that Google itself gives each effort, for a model that has no levels.
var effortBudgets = map[string]int{"minimal": 1024, "low": 1024, "medium": 8192, "high": 24576}

// thinkingConfig returns o with the settings in n, which is Gemini's spelling of them.
func (r *reader) thinkingConfig(n *node, o options) options {
	if level := n.get("thinkingLevel"); level != nil {
		r.text(level, &o.effort)
		o.thinking = thinkingAdaptive
		o.budget = 0
	}
	switch budget := n.get("thinkingBudget"); {
	case budget == nil:
	case r.scalar(budget) == "-1":
		o = options{thinking: thinkingAdaptive}
	case r.scalar(budget) == "0":
		o = options{thinking: thinkingOff}
	default:
		r.count(budget, &o.budget, 0)
		o.thinking = thinkingBudget
	}
	if include := r.optionalBool(n.get("includeThoughts")); include != nil {
		o.display = displaySummarized
		if !*include {
			o.display = displayOmitted
		}
	}
	return o
}

// thinkingConfig returns o as Gemini's field of that name, or nil if it has nothing to say.
// Gemini refuses a level together with a budget, and summaries from a model that is not thinking.
func (o options) thinkingConfig(quirks model.Quirks) map[string]any {
	config := map[string]any{"includeThoughts": o.display != displayOmitted}
	switch {
	case o.thinking == thinkingOff, o.effort == effortNone && o.budget == 0:
		return map[string]any{"thinkingBudget": 0}
	case o.budget > 0:
		config["thinkingBudget"] = o.budget
	case quirks.BudgetOnly && effortBudgets[o.effort] > 0:
		config["thinkingBudget"] = effortBudgets[o.effort]
	case o.effort != "":
		config["thinkingLevel"] = o.effort
	case o.thinking == thinkingAdaptive:
		config["thinkingBudget"] = -1
	case !quirks.ThinksByDefault && o.display == "":
		return nil
	}
	return config
}

// thinkingType returns the type of thinking that the body sets, or else the options.
func (t template) thinkingType() string {
	inBody, _ := t.body["thinking"].(map[string]any)
	value, _ := inBody["type"].(string)
	return cmp.Or(value, t.options.thinking)
}

// showThinking asks a Claude that thinks for a summary, without which its stream has
// only pings for minutes. It does not make a model think that otherwise would not.
func showThinking(t template) template {
	q := t.Quirks
	protocol := providers.Packages[t.pkg].Protocol
	if !q.HidesThinking || (protocol != model.Messages && protocol != model.Converse) {
		return t
	}
	thinking := t.thinkingType()
	if thinking == "" && q.ThinksByDefault {
		thinking = thinkingAdaptive
		t.options.thinking = thinking
	}
	if thinking == thinkingAdaptive || thinking == thinkingBudget {
		t.options.display = cmp.Or(t.options.display, displaySummarized)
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
