package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/providers"
)

const (
	// minBudget is the smallest thinking budget that Anthropic's models accept.
	minBudget = 1024
	// answerTokens is what is left for the answer beside a thinking budget.
	answerTokens = 4096
)

// A variant is a named set of changes to a model's requests, such as "high" for more reasoning.
type variant struct {
	id      string
	options options
	headers map[string]string
	body    map[string]any
}

// over returns t with v's changes applied.
func (v variant) over(t template) template {
	if len(v.headers) > 0 {
		inherited := t.Headers
		t.Headers = map[string]string{}
		maps.Copy(t.Headers, inherited)
		maps.Copy(t.Headers, v.headers)
	}
	t.options = v.options.over(t.options)
	t.body = overlay(t.body, v.body).(map[string]any)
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
	protocol := providers.Packages[t.pkg].Protocol
	if protocol == model.Converse && providers.ClaudeVersion(name) > 0 {
		protocol = model.Messages // Bedrock passes Claude's own fields on.
	}
	switch {
	case protocol == model.Messages && t.Quirks.NeedsBudget:
		return budgetVariants(t, *cmp.Or(budget, &catalog.Option{}))
	case effort != nil:
		return effortVariants(protocol, orElse(effort.Values, []string{"low", "medium", "high"}))
	case budget != nil && (protocol == model.Messages || protocol == model.Gemini || t.Quirks.ReasoningObject):
		return budgetVariants(t, *budget)
	}
	return nil
}

// effortVariants returns one variant for each level of reasoning effort.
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
			o.thinking = thinkingAdaptive
			o.display = displaySummarized
		case protocol == model.Gemini:
			o.thinking = thinkingAdaptive // It replaces a budget.
		case protocol == model.Responses && effort != effortNone:
			o.summary = "auto"
		}
		variants = append(variants, variant{id: effort, options: o})
	}
	return variants
}

// budgetVariants returns the variants "high" and "max" for a model that takes a thinking budget.
func budgetVariants(t template, bounds catalog.Option) []variant {
	least := max(bounds.Min, minBudget)
	most := cmp.Or(t.MaxOutput, model.DefaultMaxOutput) - answerTokens
	most = min(most, cmp.Or(bounds.Max, most))
	if most < least {
		return nil
	}
	return []variant{
		{id: "high", options: options{thinking: thinkingBudget, budget: max(most/2, least)}},
		{id: "max", options: options{thinking: thinkingBudget, budget: most}},
	}
}
