package permission

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

// rules reads lines of the form "effect action resource".
func rules(lines ...string) (list []session.Rule) {
	for _, line := range lines {
		parts := strings.SplitN(line, " ", 3)
		list = append(list, session.Rule{Effect: session.Effect(parts[0]), Action: parts[1], Resource: parts[2]})
	}
	return list
}

func TestEvaluate(t *testing.T) {
	list := append(Defaults(), rules("deny read secret/*", "allow read secret/public")...)
	saved := []session.Approval{{Action: "read", Resource: "saved.env"}, {Action: "read", Resource: "secret/*"}, {Action: "edit", Resource: "*"}}
	for _, tc := range []struct {
		action, resources string
		effect            session.Effect
		cause             string
	}{
		{"read", "a a/.env.example secret/public saved.env", session.Allow, "a a/.env.example secret/public saved.env"},
		{"read", "a .env sub/.env.local", session.Ask, ".env sub/.env.local"},
		{"read", ".env secret/a/b", session.Deny, "secret/a/b"},
		{"edit", ".env", session.Allow, ".env"},
		{"external_directory", "", session.Ask, "*"},
	} {
		effect, cause := Evaluate(list, saved, Access{Action: tc.action, Resources: strings.Fields(tc.resources)})
		if effect != tc.effect || strings.Join(cause, " ") != tc.cause {
			t.Errorf("%s %s: got %s for %q", tc.action, tc.resources, effect, cause)
		}
	}
	if effect, _ := Evaluate(nil, nil, Access{Action: "read", Resources: []string{"a"}}); effect != session.Ask {
		t.Errorf("with no rule: got %s", effect)
	}
}

func TestCovers(t *testing.T) {
	for _, tc := range []struct {
		pattern, resource string
		want              bool
	}{
		{"a*z", "a/b\nz", true},
		{"a?c", "aéc", true},
		{"*??", "€", false},
		{"a.[b]", "a.[b]", true},
		{"*ab", "aab", true},
		{"touch *", "touch", true},
		{"touch *", "touchy", false},
		{"a", "ab", false},
		{strings.Repeat("*a", 50) + "b", strings.Repeat("a", 100_000), false},
	} {
		if got := Covers(tc.pattern, tc.resource); got != tc.want {
			t.Errorf("Covers(%q, %.20q) = %v", tc.pattern, tc.resource, got)
		}
	}
}

func TestOffered(t *testing.T) {
	for list, want := range map[string]bool{
		"allow * *,deny edit *":              false,
		"deny * *,allow read *":              false,
		"deny edit *,deny edit a":            false,
		"deny edit *,ask edit plan/*":        true,
		"allow * *,deny edit *.go,deny sh *": true,
		"deny edit a":                        true,
	} {
		if got := Offered(rules(strings.Split(list, ",")...), "edit"); got != want {
			t.Errorf("%s: got %v", list, got)
		}
	}
}

func TestValidate(t *testing.T) {
	if err := Validate(Defaults()); err != nil {
		t.Error(err)
	}
	for want, list := range map[string][]session.Rule{
		`rule 2: effect "block"`: rules("allow * *", "block * *"),
		"action is empty":        rules("allow  *"),
		"resource is empty":      rules("allow * "),
		"longer than":            rules("allow * " + strings.Repeat("a", maxPattern+1)),
		"the limit is":           slices.Repeat(rules("allow * *"), maxRules+1),
	} {
		if err := Validate(list); !errors.Is(err, session.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
