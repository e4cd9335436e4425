package profile

import (
	"fmt"
	"testing"

	"github.com/troupe/troupe/internal/base/media"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/tool/permission"
)

// checkModel returns the text of the verdict on an agent's request.
func checkModel(p *Profile, agent, model string, picked bool) string {
	ref, _ := config.ParseModel(model)
	return fmt.Sprint(p.CheckModel(p.Agent(agent), ref, picked))
}

func deny(action, resource string) string {
	return fmt.Sprintf(`{"action": %q, "resource": %q, "effect": "deny"}`, action, resource)
}

func TestABrokenFileStopsEveryAgent(t *testing.T) {
	for _, tc := range []struct{ path, text, want string }{
		{"work/opencode.json", "{\n\"permission\": {\"bash\": \"deny\"", "work/opencode.json:2: permission.bash: the text ends early"},
		{"work/.troupe/troupe.jsonc", `{"permission": {"bash": "dney"}}`, "troupe.jsonc:1: permission.bash: must be one of"},
		{"work/opencode.json", `{"permission": {"read": {"{env:HOME}/*": "deny"}}}`, `cannot replace "{env:HOME}"`},
		{"work/opencode.json", `{"budget": {"session": {"cost": 1}}}`, "budget: only the host's config can set this"},
		{"work/opencode.json", `{"shell": {"wrapper": ["box"]}}`, "shell.wrapper: only the host's config can set this"},
		{"work/.opencode/agents/a.md", "---\npermission:\n  edit: dney\n---\n", "a.md:3: permission.edit: must be one of"},
		{"work/.opencode/agents/1/2/3/4/5/6/7/a.md", "", "the limit is 6 levels"},
		{"cfg/agents/build.md", "---\ntools: [\n  x\n", "cfg/agents/build.md:1: front matter"},
		{".config/opencode/agents/build.md", "---\nsteps: many\n---", "opencode/agents/build.md:2: steps"},
		{"opencode.json", "{,}", "opencode.json:1: "},
	} {
		f := newFixture(t, `"mcp": {"servers": {"on": {"command": ["x"]}}}`, files{tc.path: tc.text})
		holds(t, fmt.Sprint(f.load("work").CheckAgent("plan")), tc.want)
		f.put(tc.path, "")
		if tc.text != "" {
			equal(t, f.load("work").CheckAgent("plan"), nil) // at once, whatever is cached
		}
	}
}

func TestABrokenConfigStartsNothing(t *testing.T) {
	p := newFixture(t, trusting+`"mcp": {"servers": {"on": {"command": ["x"]}}}`, files{
		"work/opencode.json": `{"mcp": {"on": {"enabled": false}},,}`, "work/.opencode/plugins/a.ts": "",
	}).load("work")
	equal(t, []int{len(p.MCP), len(p.Plugins)}, []int{0, 0})
}

func TestABrokenCommandFailsAlone(t *testing.T) {
	p := newFixture(t, "", files{"work/.opencode/commands/init.md": "---\nmodel: gpt\n---\nhello"}).load("work")
	equal(t, p.Err(), nil)
	_, _, err := p.Command("init").Expand("", "", nil)
	holds(t, fmt.Sprint(err), "init.md:2: model: must be")
}

func TestPoliciesOfEveryFileHold(t *testing.T) {
	f := newFixture(t, trusting+`"mcp": {"servers": {"a": {"command": ["x"]}, "b": {"command": ["x"]}}},
		"plugins": ["good", "bad@1.2"], "disabled_providers": ["openai"]`, files{
		"work/opencode.json": `{"enabled_providers": ["openai", "ollama"], "subagent_depth": 1, "tool_output": {"max_lines": 7},
			"media": {"image": {"max_width": 9, "max_height": 9000, "auto_resize": false}}, "attachment": {"image": {"max_base64_bytes": 99}},
			"policies": [` + deny("mcp.use", "a") + `,` + deny("integration.use", "skill:s*") + `,` + deny("plugin.use", "bad") + `,` + deny("tool.use", "shell:rm *") + `]}`,
		"work/.opencode/opencode.json":        `{"policies": [{"action": "tool.use", "resource": "*", "effect": "allow"}]}`,
		"work/.opencode/skills/secret.md":     "x",
		"work/.opencode/skills/open/SKILL.md": "x",
	})
	p := f.load("work")
	equal(t, p.Err(), nil)
	holds(t, checkModel(p, "build", "openai/m", true), "cfg/troupe.json:2: disabled_providers[0]: denies it")
	holds(t, checkModel(p, "title", "anthropic/m", false), "work/opencode.json:1: enabled_providers: does not list it")
	equal(t, checkModel(p, "build", "ollama/m", true), "<nil>")
	equal(t, []any{len(p.MCP), len(p.Skills), p.Skills[0].ID, len(p.Plugins), p.Plugins[0].Target}, []any{1, 1, "open", 1, "good"})
	images := media.Limits{Width: 9, Height: 2000, Base64Bytes: 99, NoResize: true}
	equal(t, p.Ceilings, config.Ceilings{SubagentDepth: 1, OutputBytes: 50 << 10, OutputLines: 7, Images: images})
	effect, _ := permission.Layers(p.ToolPolicies).Evaluate(nil, permission.Command("ls && /bin/rm x").Access)
	equal(t, effect, "deny")
}

func TestAnUntrustedWorkspaceCannotQuietlyKeepOrDropAHostPlugin(t *testing.T) {
	for _, members := range []string{`"plugins": ["-guard"]`, `"policies": [` + deny("plugin.use", "*") + `]`} {
		p := newFixture(t, `"plugins": ["guard"]`, files{"work/opencode.json": "{" + members + "}"}).load("work")
		equal(t, len(p.Plugins), 1)
		holds(t, fmt.Sprint(p.Err()), "opencode.json:1: p", `the host's plugin "guard"`)
	}
}

func TestAnotherProvidersModelIsRefusedNotReplaced(t *testing.T) {
	f := newFixture(t, `"model": "openai/big", "agents": {"private": {"model": "ollama/p"}}`, files{
		"work/opencode.json":             "{\n\"model\": \"ollama/m\"}",
		"work/.opencode/agents/a.md":     "---\nmodel: anthropic/m\n---",
		"work/.opencode/agents/same.md":  "---\nmodel: openai/small\n---",
		"work/.opencode/commands/c.md":   "---\nmodel: ollama/m\n---\nhi",
		"work/sub/.troupe/troupe.json":   `{"model": "openai/big", "agents": {"private": {"model": "openai/big"}}}`,
		"work/sub/.troupe/agents/own.md": "",
	})
	p := f.load("work")
	holds(t, checkModel(p, "build", "openai/big#high", true), `opencode.json:2: model: "ollama/m" changes the provider`, "trusted_workspaces")
	holds(t, checkModel(p, "a", "openai/big", true), "a.md:2: model: ")
	holds(t, checkModel(p, "a", "ollama/m", false), "a.md:2: model: ")
	for _, allowed := range [][2]string{{"build", "ollama/m"}, {"a", "anthropic/m"}, {"a", "ollama/m"}, {"same", "openai/small"}} {
		equal(t, checkModel(p, allowed[0], allowed[1], true), "<nil>")
	}
	_, _, err := p.Command("c").Expand("", "", nil)
	holds(t, fmt.Sprint(err), "c.md:2: model: ")

	p = f.load("work/sub")
	equal(t, checkModel(p, "own", "openai/big", true), "<nil>")
	holds(t, checkModel(p, "private", "ollama/p", true), `agents.private.model: "openai/big" changes the provider`)
}

func TestAWorkspacesProvidersMustAgreeWithTheHosts(t *testing.T) {
	const host = `"providers": {"p": {"settings": {"baseURL": "http://p/v1"}, "headers": {"A": "b"}}}`
	for _, tc := range []struct{ providers, model, want string }{
		{`"ollama": {"options": {"baseURL": "http://gpu:11434/v1"}}`, "ollama/m", "provider.ollama.options.baseURL: differs"},
		{`"ollama": {"options": {"baseURL": "http://gpu:11434/v1"}}`, "p/m", "<nil>"},
		{`"ollama": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "http://localhost:11434/v1"}}`, "ollama/m", "<nil>"},
		{`"p": {"options": {"baseURL": "http://p/v1/", "headers": {"A": "b"}}, "models": {"m": {"name": "M"}}}`, "p/m", "<nil>"},
		{`"p": {"options": {"headers": {"A": "c"}}}`, "p/m", "provider.p.options.headers.A: differs"},
		{`"p": {"models": {"m": {"options": {"provider": {"only": ["x"]}}}}}`, "p/m", "provider.p.models.m.options.provider.only: differs"},
		{`"p": {"models": {"m": {"id": "other"}}}`, "p/m", "provider.p.models.m.id: differs"},
		{`"p": {"models": {"m": {"disabled": true}}}`, "p/m", "provider.p.models.m.disabled: denies it"},
		{`"p": {"whitelist": ["n"]}`, "p/m", "provider.p.whitelist: does not list it"},
	} {
		p := newFixture(t, trusting+host, files{"work/opencode.json": `{"provider": {` + tc.providers + `}}`}).load("work")
		equal(t, p.Err(), nil)
		holds(t, checkModel(p, "build", tc.model, true), tc.want)
	}
}

func TestFilesThatOpenCodeObeysStillRestrict(t *testing.T) {
	p := newFixture(t, trusting+`"permission": {"*": "allow", "webfetch": "deny"}`, files{
		".config/opencode/opencode.json": `{"permission": {"bash": {"git *": "deny", "git log *": "allow"}, "webfetch": "allow"},
			"agent": {"general": {"disable": true}, "title": {"disable": true}, "theirs": {}}}`,
		".config/opencode/agent/plan.md": "---\nsteps: 4\ntools:\n  bash: false\n---",
		"opencode.json":                  `{"permission": {"bash": {"git *": "allow"}, "edit": "ask"}, "disabled_providers": ["ollama"]}`,
		"work/opencode.json":             `{"permission": "allow"}`,
	}).load("work")
	equal(t, p.Err(), nil)
	equal(t, agentIDs(p), "build plan explore compaction title")
	decides(t, p, "build deny shell git push", "build allow shell git log", "build allow shell ls", "plan deny shell ls", "build ask edit a")
	equal(t, []any{p.Agent("plan").Steps, p.NoTitles}, []any{4, true})
	holds(t, checkModel(p, "build", "ollama/m", true), "disabled_providers[0]")
}

func TestADisabledAgentStaysDisabled(t *testing.T) {
	p := newFixture(t, trusting+`"agents": {"general": {"disabled": true}, "explore": {"disabled": true}}`, files{
		"work/opencode.json": `{"agents": {"general": {"steps": 3}, "explore": {"disabled": false}, "compaction": {"disabled": true}}}`,
	}).load("work")
	equal(t, agentIDs(p), "build plan explore compaction title")
	equal(t, p.NoAutoCompact, true)
}

func TestAHostThatAsksBeforeReadingStillLearnsTheWorkspacesRules(t *testing.T) {
	f := newFixture(t, `"permission": "ask"`, files{"work/opencode.json": `{"permission": {"bash": "deny"}}`, "work/notes": "{}"})
	p := f.load("work")
	equal(t, p.Err(), nil)
	decides(t, p, "build deny shell ls")

	f.link("work/sub/.opencode/agents/a.md", "work/notes")
	holds(t, fmt.Sprint(f.load("work/sub").Err()), `a.md: the host's rule for reading it is "ask"`)
}
