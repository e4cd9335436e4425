package config

import "github.com/troupe/troupe/internal/model"

// thoughtsOmitted is the display of thinking that asks for no summaries.
const thoughtsOmitted = "omitted"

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
		o.display = "summarized"
		if !*include {
			o.display = thoughtsOmitted
		}
	}
	return o
}

// thinkingConfig returns o as Gemini's field of that name, or nil if it has nothing to say.
// Gemini refuses a level together with a budget, and summaries from a model that is not thinking.
func (o options) thinkingConfig(quirks model.Quirks) map[string]any {
	config := map[string]any{"includeThoughts": o.display != thoughtsOmitted}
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
