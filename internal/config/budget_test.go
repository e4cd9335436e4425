package config

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func TestBudgetsAndSharing(t *testing.T) {
	c := load(t, source(t, `{
		"budget": {"session": {"cost": 2.5, "tokens": 5e9, "steps": 30, "time": "2h"}, "day": {"cost": 200}},
		"providers": {"ollama": {"concurrency": 4, "fallback": ["ollama/small", "nobody/has"]}, "other": {}},
	}`, nil))
	equal(t, c.Budgets, Budgets{
		Session: session.Budget{Cost: 2.5, Tokens: 5e9, Steps: 30, TimeMs: 7_200_000}, Day: session.Budget{Cost: 200},
	})
	equal(t, c.Sharing, map[string]Sharing{
		"ollama": {Concurrency: 4, Fallbacks: []session.ModelRef{{Provider: "ollama", ID: "small"}, {Provider: "nobody", ID: "has"}}},
	})
	if len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0], "nobody/has") {
		t.Errorf("want one warning, on the fallback that cannot be used, got %q", c.Warnings)
	}
}

func TestBrokenBudgetsAndSharing(t *testing.T) {
	for text, want := range map[string]string{
		`{"budget": {"day": {"cost": -1}}}`:                                                           "must be a number from 0",
		`{"budget": {"session": {"steps": 1.5}}}`:                                                     "must be a whole number",
		`{"providers": {"p": {"concurrency": "many"}}}`:                                               "must be a whole number",
		`{"providers": {"p": {"fallback": ["bare"]}}}`:                                                `must be "provider/name"`,
		`{"providers": {"p": {"fallback": ["ollama/a", "ollama/a"]}}}`:                                "is in the list twice",
		`{"providers": {"p": {"fallback": ["p/1","p/2","p/3","p/4","p/5","p/6","p/7","p/8","p/9"]}}}`: "at most 8",
	} {
		_, err := Load(source(t, text, nil))
		wantError(t, err, want)
	}
}
