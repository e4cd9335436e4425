package config

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/permission"
)

const twoProviders = `"providers": {
	"a": {"settings": {"baseURL": "http://a"}, "models": {"m": {}, "n": {}}},
	"b": {"settings": {"baseURL": "http://b"}, "models": {"m": {}}}}`

func policyOf(action, resource, effect string) string {
	return `{"action": "` + action + `", "resource": "` + resource + `", "effect": "` + effect + `"}`
}

// usable returns those of the models that c would send a request to.
func usable(c *Config, models ...string) string {
	var found []string
	for _, name := range models {
		ref, _ := parseRef(name)
		if _, err := c.Endpoint(ref); err == nil {
			found = append(found, name)
		}
	}
	return strings.Join(found, " ")
}

func TestDeniedProvidersAndModels(t *testing.T) {
	denyA := policyOf("provider.use", "a", "deny")
	for _, tc := range []struct{ file, inline, want string }{
		{`"policies": [` + denyA + `]`, ``, "b/m"},
		{`"experimental": {"policies": [` + denyA + `]}`, ``, "b/m"},
		{`"policies": [` + policyOf("provider.use", "*", "deny") + `,` + policyOf("provider.use", "b", "allow") + `]`, ``, "b/m"},
		{`"policies": [` + policyOf("integration.use", "a", "deny") + `,` + policyOf("provider.use", "*", "allow") + `]`, ``, "b/m"},
		{`"policies": [` + denyA + `]`, `{"policies": [` + policyOf("provider.use", "*", "allow") + `]}`, "b/m"},
		{`"disabled_providers": ["a"]`, `{"disabled_providers": []}`, "b/m"},
		{`"disabled_providers": ["A."]`, ``, "b/m"},
		{`"enabled_providers": ["a"]`, ``, "a/m a/n"},
		{`"enabled_providers": ["a", "b"], "disabled_providers": ["b"]`, ``, "a/m a/n"},
		{`"enabled_providers": []`, ``, ""},
		{`"provider": {"a": {"whitelist": ["n"]}}`, ``, "a/n b/m"},
		{`"provider": {"a": {"blacklist": ["n"]}}`, ``, "a/m b/m"},
	} {
		s := source(t, "{"+twoProviders+","+tc.file+"}", nil)
		s.Inline = tc.inline
		c := load(t, s)
		equal(t, usable(c, "a/m", "a/n", "b/m"), tc.want)
		equal(t, c.Warnings, nil)
		if tc.want == "" {
			continue
		}
		var listed []string
		for _, m := range c.Models() {
			listed = append(listed, m.Provider+"/"+m.ID)
		}
		equal(t, strings.Join(listed, " "), tc.want)
		equal(t, c.Model().String(), listed[0])
	}

	s := source(t, "{\n\"disabled_providers\": [\"ollama\"]}", nil)
	s.Model = "ollama/m"
	_, err := Load(s)
	wantError(t, err, "troupe.json:2: disabled_providers[0]: denies it")
}

func TestToolPolicies(t *testing.T) {
	for _, tc := range []struct{ pattern, denies, allows string }{
		{"shell:git push *", "shell git push", "shell git status"},
		{"shell:git\u00a0push *", "shell git push", ""},
		{"shell", "shell ls", "read a"},
		{"*", "db_drop *", ""},
		{"db_*", "db_drop *", "shell ls"},
		{"*.env", "edit a/.env", "edit a.go"},
		{"*:secret/*", "read secret/a", "read a"},
		{"read:~/.ssh/*", "read /me/.ssh/id", "read a"},
	} {
		c := load(t, source(t, `{"policies": [`+policyOf("tool.use", tc.pattern, "deny")+`]}`, env{"HOME": "/me"}))
		for call, want := range map[string]session.Effect{tc.denies: session.Deny, tc.allows: session.Allow} {
			action, resource, _ := strings.Cut(call, " ")
			got, _ := permission.Layers(c.Layer().Policies.Tools()).Evaluate(nil, permission.Access{Action: action, Resources: []string{resource}})
			if call != "" && got != want {
				t.Errorf("%s: %s: got %s", tc.pattern, call, got)
			}
		}
	}
}

func TestNoRestrictionIsIgnored(t *testing.T) {
	for members, want := range map[string]string{
		`"policies": [` + policyOf("provider.us", "a", "deny") + `]`:   "policies[0].action: must be one of",
		`"policies": [` + policyOf("tool.use", "bash:*", "deny") + `]`: `policies[0].resource: unknown action; did you mean "shell"?`,
		`"policies": [` + policyOf("tool.use", "*", "ask") + `]`:       "policies[0].effect: must be one of allow, deny",
		`"policies": [{"action": "tool.use"}]`:                         "policies[0]: needs an action",
		`"polices": []`:                                                `polices: unknown key; did you mean "policies"?`,
		`"disabledProviders": ["a"]`:                                   `disabledProviders: unknown key; did you mean "disabled_providers"?`,
		`"disabled_providers": "a"`:                                    "disabled_providers: must be a list",
		`"disabled_providers": ["a, b"]`:                               "disabled_providers[0]: must be one name",
		`"permission": {"bash": {"rm\u200b *": "deny"}}`:               `permission.bash."rm\u200b *": holds the invisible character U+200B`,
		`"permission": {"web search tool": "deny"}`:                    `permission."web search tool": unknown action`,
		`"agnets": {}`:                                          `agnets: unknown key; did you mean "agents"?`,
		`"agents": {"a": {"policies": []}}`:                     "agents.a.policies: this looks like a restriction",
		`"agents": {"a": {"enabled": false}}`:                   "agents.a.enabled: this looks like a restriction",
		`"agents": {"a": {"disallowedTools": "Bash"}}`:          "agents.a.disallowedTools: this looks like",
		`"commands": {"a": {"template": "x", "tools": {}}}`:     "commands.a.tools: this looks like",
		`"rules": {"bash": "deny"}`:                             "rules: this looks like",
		`"budget": {"day": {"dollars": 5}}`:                     "budget.day.dollars: this looks like",
		`"experimental": {"primary_tools": ["bash"]}`:           "experimental.primary_tools: this looks like",
		`"media": {"image": {"max_width": 0}}`:                  "media.image.max_width: must be a whole number",
		`"provider": {"ollama": {"baseURL": "http://h"}}`:       "provider.ollama.baseURL: this looks like",
		`"provider": {"ollama": {"options": {"baseUrl": "h"}}}`: `provider.ollama.options.baseUrl: unknown key; did you mean "baseURL"?`,
		`"provider": {}, "provider": {}`:                        "provider: is already set",
		`"model": "{env:UNSET}"`:                                `model: the variable "UNSET" is not set`,
	} {
		_, err := Load(source(t, "{\n"+members+"}", nil))
		wantError(t, err, "troupe.json:2: "+want)
	}
	for text, want := range map[string]string{
		"---\npermission:\nedit: deny\n---\n":               "a.md:3: edit: this looks like",
		"---\ntools:\nwrite: false\n---\n":                  "a.md:3: write: this looks like",
		"# Review\n---\npermission:\n  edit: deny\n---\nHi": "a.md:3: front matter must come first",
		"mode: all\ntools:\n  bash: false\n---\nHi":         "a.md:2: front matter must come first",
		"---\nmode: all\npermission:\n  a: b\n c: d\n---\n": "a.md:5: front matter: did not find",
	} {
		_, err := readAgent(t, text)
		wantError(t, err, want)
	}
}

func TestOpenCode1Rules(t *testing.T) {
	c := load(t, source(t, `{"tools": {"write": false, "edit": true},
		"permission": {"read": {"{env:HOME}/keys/*": "deny"}},
		"mode": {"plan": {"tools": {"bash": false}}}}`, env{"HOME": "/me"}))
	equal(t, c.Rules, []session.Rule{
		{Action: "edit", Resource: "*", Effect: session.Deny},
		{Action: "read", Resource: "/me/keys/*", Effect: session.Deny},
	})
	equal(t, c.Layer().Agents[0].Rules, []session.Rule{{Action: "shell", Resource: "*", Effect: session.Deny}})
}

func TestOpenCode1Providers(t *testing.T) {
	c := load(t, source(t, `{
		"provider": {
			"ollama": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "http://gpu:11434/v1", "headers": {"A": "b"}},
				"models": {
					"m": {"id": "m:7b", "cost": {"input": 1, "output": 2, "cache_read": 3}, "options": {"provider": {"only": ["x"]}},
						"variants": {"deep": {"reasoningEffort": "high"}, "low": {"disabled": true}}},
					"away": {"provider": {"api": "http://other"}}}},
			"gate": {"api": "http://gate/v1", "options": {"apiKey": "k"}}},
		"providers": {"ollama": {"concurrency": 2}}}`, nil))
	equal(t, c.Warnings, nil)
	e, err := c.Endpoint(session.ModelRef{Provider: "ollama", ID: "m", Variant: "deep"})
	equal(t, err, nil)
	equal(t, []any{e.BaseURL, e.Name, e.Headers["A"], e.Price.CacheRead}, []any{"http://gpu:11434/v1", "m:7b", "b", 3.0})
	equal(t, []string{string(e.Body["provider"]), string(e.Body["reasoning_effort"])}, []string{`{"only":["x"]}`, `"high"`})
	equal(t, c.Sharing["ollama"].Concurrency, 2)
	equal(t, usable(c, "ollama/m#low", "ollama/away", "gate/any"), "gate/any")
}

func TestWhichModelsHaveAPrice(t *testing.T) {
	c := load(t, source(t, `{"providers": {"ollama": {"models": {
		"free": {"cost": {"input": 0, "output": 0}}, "half": {"cost": {"input": 1}}, "none": {},
		"long": {"cost": [{"tier": {"type": "context", "size": 9}, "input": 1, "output": 1}]}}}}}`, nil))
	for id, want := range map[string]bool{"free": true, "half": false, "none": false, "long": false} {
		if e, err := c.Endpoint(session.ModelRef{Provider: "ollama", ID: id}); err != nil || e.Priced != want {
			t.Errorf("%s: got %+v, %v", id, e, err)
		}
	}
}

func TestOwnConfigKeepsOpenCodesRestrictions(t *testing.T) {
	home := t.TempDir()
	e := env{"HOME": home, "OPENCODE_CONFIG": write(t, home, "extra.json", `{"provider": {"a": {"blacklist": ["n"]}}}`)}
	write(t, home, ".config/opencode/opencode.jsonc", `{"disabled_providers": ["b"], "model": "ollama/m", "mcp": {"x": {"command": 1}},
		"provider": {"ollama": {"options": {"baseURL": "http://gpu/v1"}}, "a": {"options": {"baseURL": "http://old"}}}}`)
	own := func(text string) Source {
		write(t, home, ".config/troupe/troupe.json", text)
		return Source{File: Find(e.get), Getenv: e.get, Inherit: true}
	}
	c := load(t, own("{"+twoProviders+"}"))
	equal(t, usable(c, "a/m", "a/n", "b/m", "ollama/m"), "a/m")
	equal(t, c.Model().String(), "a/m")
	equal(t, c.Warnings, nil)

	c = load(t, own("{}"))
	_, err := c.Endpoint(c.Model())
	wantError(t, err, "opencode.jsonc:2: provider.ollama.options.baseURL: differs from the host's config")

	write(t, home, ".config/opencode/opencode.json", "{\n\"permission\": 1}")
	_, err = Load(own("{}"))
	wantError(t, err, "opencode.json:2: permission: must be")
}

func TestHarmlessKeysAreOnlyWarnedOf(t *testing.T) {
	c := load(t, source(t, `{"share": "disabled", "autoupdate": false, "theme": "x", "tools": {"Read": true, "web_search": true}, "websearch": {"provider": "exa"},
		"lsp": {"gopls": {"disabled": true}}, "watcher": {"ignore": ["a"]},
		"command": {"c": {"template": "x", "mode": "agent", "allowed-tools": "Bash"}},
		"agent": {"a": {"enabled": true, "skills": ["s"]}},
		"provider": {"ollama": {"models": {"m": {"tool_call": true, "tools": true, "variants": {"default": {}}}}}}}`, nil))
	equal(t, len(c.Warnings), 14)
}

func TestRefusalsOfOtherProgramsForms(t *testing.T) {
	for text, want := range map[string]string{
		`{"tools": {"Write": false}}`:       `did you mean "edit"?`,
		`{"permissions": {"bash": "deny"}}`: `rename the key to "permission"`,
	} {
		_, err := Load(source(t, text, nil))
		wantError(t, err, want)
	}
}

func TestPluginsUnderOpenCode1sKeyAreLoaded(t *testing.T) {
	c := load(t, source(t, `{"plugins": ["last"], "plugin": ["/guard.js", ["notes", {"limit": 2}]]}`, nil))
	equal(t, c.Warnings, nil)
	var got []string
	for _, p := range c.Layer().Plugins {
		got = append(got, p.Target+string(p.Options))
	}
	equal(t, got, []string{"/guard.js", `notes{"limit":2}`, "last"})
}
