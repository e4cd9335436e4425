package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model"
)

const (
	// minBudget is the least that Anthropic's models think with.
	minBudget = 1024
	// answerTokens is what is left for the answer beside a thinking budget.
	answerTokens = 4096

	effortNone      = "none"
	thinkingBudget  = "enabled"
	thinkingAdapted = "adaptive"
	thinkingOff     = "disabled"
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
	return o
}

func (o options) over(base options) options {
	if o.thinking == "" { // Otherwise its budget and display go with it.
		o.thinking, o.display, o.budget = base.thinking, cmp.Or(o.display, base.display), cmp.Or(o.budget, base.budget)
	}
	o.effort, o.summary, o.verbosity = cmp.Or(o.effort, base.effort), cmp.Or(o.summary, base.summary), cmp.Or(o.verbosity, base.verbosity)
	return o
}

// body returns the request fields that o means to a package.
func (o options) body(pkg string) map[string]any {
	body := map[string]any{}
	set := func(path string, value any) {
		if value == "" || value == 0 {
			return
		}
		key, inner, nested := strings.Cut(path, ".")
		if nested {
			value = overlay(body[key], map[string]any{inner: value})
		}
		body[key] = value
	}
	switch protocol := dialects[pkg].protocol; {
	case protocol == model.Messages:
		set("output_config.effort", o.effort)
		set("thinking.type", o.thinking)
		set("thinking.display", o.display)
		set("thinking.budget_tokens", o.budget)
	case protocol == model.Responses:
		set("reasoning.effort", o.effort)
		set("reasoning.summary", o.summary)
		set("text.verbosity", o.verbosity)
	case pkg == packageOpenRouter:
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

// A variant is what one changes in a model's requests.
type variant struct {
	id      string
	options options
	headers map[string]string
	body    map[string]any
}

func (v variant) over(t template) template {
	if len(v.headers) > 0 {
		inherited := t.Headers
		t.Headers = map[string]string{}
		maps.Copy(t.Headers, inherited)
		maps.Copy(t.Headers, v.headers)
	}
	t.options, t.body = v.options.over(t.options), overlay(t.body, v.body).(map[string]any)
	return t
}

func findVariant(variants []variant, id string) int {
	return slices.IndexFunc(variants, func(v variant) bool { return v.id == id })
}

func variantIDs(variants []variant) []string {
	ids := make([]string, len(variants))
	for i, v := range variants {
		ids[i] = v.id
	}
	return ids
}

// mergeVariants lets each of own replace the generated variant of its id.
func mergeVariants(generated, own []variant) []variant {
	for _, v := range own {
		if i := findVariant(generated, v.id); i >= 0 {
			generated[i] = v
		} else {
			generated = append(generated, v)
		}
	}
	return generated
}

var effortName = regexp.MustCompile(`^[a-z]{1,16}$`)

// generateVariants returns the levels of reasoning of a model that has some.
// Without facts, it guesses the three that most models have.
func generateVariants(t template, name string, facts *catalog.Model) []variant {
	controls := []catalog.Option{{Type: "effort"}}
	if facts != nil {
		controls = facts.Controls
	}
	var effort, budget *catalog.Option
	for i, control := range controls {
		switch control.Type {
		case "effort":
			effort = &controls[i]
		case "budget_tokens":
			budget = &controls[i]
		}
	}
	protocol := dialects[t.pkg].protocol
	switch {
	case protocol == model.Messages && claudeOf(name).needsBudget():
		return budgetVariants(t, *cmp.Or(budget, &catalog.Option{}))
	case effort != nil:
		return effortVariants(protocol, orElse(effort.Values, []string{"low", "medium", "high"}))
	case budget != nil && (protocol == model.Messages || t.pkg == packageOpenRouter):
		return budgetVariants(t, *budget)
	}
	return nil
}

func effortVariants(protocol model.Protocol, efforts []string) []variant {
	var variants []variant
	for _, effort := range efforts {
		o := options{effort: effort}
		switch {
		case !effortName.MatchString(effort) || effort == noVariant || effort == "null":
			continue
		case protocol == model.Messages && effort == effortNone:
			o = options{thinking: thinkingOff}
		case protocol == model.Messages:
			o.thinking, o.display = thinkingAdapted, "summarized"
		case protocol == model.Responses && effort != effortNone:
			o.summary = "auto"
		}
		variants = append(variants, variant{id: effort, options: o})
	}
	return variants
}

func budgetVariants(t template, bounds catalog.Option) []variant {
	least := max(bounds.Min, minBudget)
	most := cmp.Or(t.MaxOutput, model.DefaultMaxOutput) - answerTokens
	if most = min(most, cmp.Or(bounds.Max, most)); most < least {
		return nil
	}
	return []variant{
		{id: "high", options: options{thinking: thinkingBudget, budget: max(most/2, least)}},
		{id: "max", options: options{thinking: thinkingBudget, budget: most}},
	}
}

// A claude is the version of one of Anthropic's models, as in 405 for 4.5, or
// zero for any other model.
type claude int

var claudeName = regexp.MustCompile(`claude-(?:[a-z]+-)?(\d{1,2})(?:[.-](\d{1,2})\b)?`)

func claudeOf(name string) claude {
	m := claudeName.FindStringSubmatch(name)
	if m == nil {
		return 0
	}
	major, _ := strconv.Atoi(m[1])
	minor, _ := strconv.Atoi(m[2])
	return claude(100*major + minor)
}

// needsBudget reports a model from before adaptive thinking.
func (c claude) needsBudget() bool { return c > 0 && c < 406 }

// bindsThinking reports a model that refuses its own thinking once the system
// prompt, the tools or the history before it have changed.
func (c claude) bindsThinking() bool { return c >= 501 }

// dropStaleThinking asks the provider to drop such thinking instead. A switch
// of agent and a compaction both make some.
func dropStaleThinking(t template) template {
	const header, beta = "Anthropic-Beta", "thinking-binding-controls-2026-08-01"
	if _, own := t.body["thinking"]; own || cmp.Or(t.options.thinking, thinkingAdapted) != thinkingAdapted {
		return t
	}
	return variant{
		headers: map[string]string{header: strings.TrimPrefix(t.Headers[header]+","+beta, ",")},
		body: map[string]any{"thinking": map[string]any{
			"type": thinkingAdapted, "block_binding": map[string]any{"prefix_mismatch_behavior": "drop_block"},
		}},
	}.over(t)
}
