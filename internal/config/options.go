package config

import (
	"cmp"
	"strings"

	"github.com/troupe/troupe/internal/model"
)

// options are the settings that each protocol spells in its own way.
type options struct {
	effort, summary, verbosity string
	thinking, display          string
	budget                     int
}

// options returns o with the settings in n.
func (r *reader) options(n *node, o options) options {
	r.text(n.get("reasoningEffort"), &o.effort)
	r.text(n.get("effort"), &o.effort)
	r.text(n.get("reasoningSummary"), &o.summary)
	r.text(n.get("textVerbosity"), &o.verbosity)
	thinking := r.object(n.get("thinking"))
	r.text(thinking.get("type"), &o.thinking)
	r.text(thinking.get("display"), &o.display)
	r.count(thinking.get("budgetTokens"), &o.budget, minBudget)
	v1 := r.object(n.get("reasoningConfig")) // OpenCode 1's spelling for Bedrock
	r.text(v1.get("type"), &o.thinking)
	r.text(v1.get("display"), &o.display)
	r.text(v1.get("maxReasoningEffort"), &o.effort)
	r.count(v1.get("budgetTokens"), &o.budget, minBudget)
	return r.thinkingConfig(r.object(n.get("thinkingConfig")), o)
}

// over returns o, with its unset fields taken from base.
func (o options) over(base options) options {
	// The budget and the display belong to a type of thinking, so a new type inherits neither.
	if o.thinking == "" {
		o.thinking = base.thinking
		o.display = cmp.Or(o.display, base.display)
		o.budget = cmp.Or(o.budget, base.budget)
	}
	o.effort = cmp.Or(o.effort, base.effort)
	o.summary = cmp.Or(o.summary, base.summary)
	o.verbosity = cmp.Or(o.verbosity, base.verbosity)
	return o
}

// body returns o as fields of a request, in the spelling of a protocol.
func (o options) body(protocol model.Protocol, quirks model.Quirks) map[string]any {
	body := map[string]any{}
	set := func(path string, value any) {
		if value == "" || value == 0 {
			return
		}
		body = overlay(body, nested(path, value)).(map[string]any)
	}
	switch {
	// Only Claude has a budget or adaptive thinking on Bedrock, whatever an ARN may hide.
	case quirks.EffortField != "" && o.budget == 0 && o.thinking != thinkingAdaptive:
		set(quirks.EffortField, o.effort)
		if o.effort != "" && strings.HasPrefix(quirks.EffortField, "reasoningConfig.") {
			set("reasoningConfig.type", cmp.Or(o.thinking, "enabled"))
		}
	case protocol == model.Messages, protocol == model.Converse:
		set("output_config.effort", o.effort)
		set("thinking.type", o.thinking)
		set("thinking.display", o.display)
		set("thinking.budget_tokens", o.budget)
	case protocol == model.Gemini:
		for key, value := range o.thinkingConfig(quirks) {
			body = overlay(body, nested("generationConfig.thinkingConfig."+key, value)).(map[string]any)
		}
	case protocol == model.Responses:
		set("reasoning.effort", o.effort)
		set("reasoning.summary", o.summary)
		set("text.verbosity", o.verbosity)
	case quirks.ReasoningObject:
		set("reasoning.effort", o.effort)
		set("reasoning.max_tokens", o.budget)
		set("verbosity", o.verbosity)
	default:
		set("reasoning_effort", o.effort)
		set("thinking.type", o.thinking)
		set("verbosity", o.verbosity)
	}
	return body
}
