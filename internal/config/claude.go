package config

import (
	"regexp"
	"strconv"
	"strings"
)

// A claudeVersion is the version of one of Anthropic's models, as in 405 for 4.5, or
// zero for any other model.
type claudeVersion int

var claudeName = regexp.MustCompile(`claude-(?:[a-z]+-)?(\d{1,2})(?:[.-](\d{1,2})\b)?`)

func claudeVersionOf(name string) claudeVersion {
	m := claudeName.FindStringSubmatch(name)
	if m == nil {
		return 0
	}
	major, _ := strconv.Atoi(m[1])
	minor, _ := strconv.Atoi(m[2])
	return claudeVersion(100*major + minor)
}

// needsBudget reports whether the model is too old for adaptive thinking.
func (c claudeVersion) needsBudget() bool { return c > 0 && c < 406 }

// bindsThinking reports whether the model refuses its earlier thinking once the system
// prompt, the tools or the history before it have changed.
func (c claudeVersion) bindsThinking() bool { return c >= 501 }

// dropStaleThinking asks the provider to drop such thinking instead of refusing the
// request. Switching agents and compacting both make earlier thinking stale.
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
