package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity/users"
)

type env map[string]string

func (e env) get(name string) string { return e[name] }

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func source(t *testing.T, text string, e env) Source {
	t.Helper()
	return Source{File: write(t, t.TempDir(), "troupe.json", text), Getenv: e.get}
}

func load(t *testing.T, s Source) *Config {
	t.Helper()
	c, err := Load(s)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// wantError also holds every error to never showing the text SECRET.
func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
		t.Errorf("got error %v\nwant %q and no secret", err, want)
	}
}

func TestFind(t *testing.T) {
	home := t.TempDir()
	equal(t, Find(env{"HOME": home}.get), "")
	for _, name := range []string{
		"opencode/opencode.jsonc", "opencode/opencode.json",
		"troupe.jsonc", "troupe.json", "troupe/troupe.jsonc", "troupe/troupe.json",
	} {
		want := write(t, home, ".config/"+name, "")
		equal(t, Find(env{"HOME": home}.get), want)
		equal(t, Find(env{"HOME": "/nowhere", "XDG_CONFIG_HOME": home + "/.config"}.get), want)
	}
	t.Chdir(home)
	equal(t, Find(env{"XDG_CONFIG_HOME": ".config"}.get), "")
}

func TestDefaults(t *testing.T) {
	c := load(t, Source{Getenv: env{"HOME": "/nowhere"}.get})
	c.registry, c.secrets, c.host = nil, secrets{}, hostSettings{}
	equal(t, c, &Config{
		Dir:          "/nowhere/.config/troupe",
		Shell:        Shell{Timeout: 2 * time.Minute},
		Sandbox:      Sandbox{Level: defaultLevel()},
		Limits:       Limits{32 << 20, 128 << 20, 1024, 16 << 20, 50 << 10, 1000, 8, 32 << 20, 4096, 64, 50 * time.Millisecond, 64 << 20, 3, 16, 64, 2000, 64},
		Home:         "/nowhere",
		WorktreeHome: "/nowhere/.local/share/troupe-worktrees",
		Snapshots:    true,
		Titles:       true,
		Compaction:   Compaction{Auto: true},
		Retry:        Retry{7, 500 * time.Millisecond, time.Minute, 15 * time.Minute},
		Recovery:     Recovery{false, 24 * time.Hour},
		Lifecycle:    Lifecycle{2 * time.Second, 25 * time.Second, time.Minute, time.Minute},
		Workspaces:   Workspaces{SetupTimeout: 15 * time.Minute, Idle: time.Hour},
		Users:        users.Defaults{Limits: users.Limits{Running: 32}},
	})
}

func TestEveryKey(t *testing.T) {
	s := source(t, `{
		"$schema": "x",
		"model": {"providerID": "ollama", "model": "a/b", "variant": "default"},
		"permissions": [
			{"action": "shell", "resource": "~/bin/x *", "effect": "deny"},
			{"action": "read", "resource": "~/.ssh/*", "effect": "ask"},
			{"action": "*", "resource": "$HOME/x", "effect": "allow"}],
		"instructions": ["~/me.md", "docs/*.md"],
		"shell": {"path": "~/sh", "wrapper": ["box", "--"], "timeout": "1h30m"},
		"sandbox": {"level": "workspace", "read": ["~/docs/"], "write": ["/srv"], "network": ["*.Example.com:443", "::1"]},
		"tool_output": {"max_bytes": 1},
		"limits": {"request_bytes": "1.5 MiB", "in_flight_bytes": "9MiB", "inbox_items": 2, "model_line_bytes": "3kB", "tool_output_bytes": 4,
			"steps": 5e0, "repeats": "6", "subscriber_bytes": 7000, "resident_sessions": 8.0, "min_free_bytes": 0,
			"subagents": 10, "tree_subagents": 11, "tree_steps": 12, "tree_jobs": 13, "plugin_processes": 14},
		"experimental": {"subagent_depth": 9},
		"compaction": {"auto": false, "keep": {"tokens": 11}, "buffer": "12.5%"},
		"snapshots": false,
		"agents": {"title": {"disabled": true}},
		"retry": {"attempts": 1, "min_delay": 10, "max_delay": "0.5s"},
		"recovery": {"unknown": "continue", "max_age": "7d"},
		"lifecycle": {"grace": 0, "drain": "250ms", "reattach": 0, "passivate_after": "2m"}
	}`, env{"HOME": "/me"})
	dir := filepath.Dir(s.File)
	agents := write(t, dir, "AGENTS.md", "")
	c := load(t, s)
	equal(t, c.Model(), session.ModelRef{Provider: "ollama", ID: "a/b"})
	c.registry, c.secrets, c.host = nil, secrets{}, hostSettings{}
	equal(t, c, &Config{
		Dir: dir,
		Rules: []session.Rule{
			{Action: "shell", Resource: "~/bin/x *", Effect: session.Deny},
			{Action: "read", Resource: "/me/.ssh/*", Effect: session.Ask},
			{Action: "*", Resource: "/me/x", Effect: session.Allow},
		},
		Instructions: []string{"/me/me.md", "docs/*.md", agents},
		Shell:        Shell{"/me/sh", []string{"box", "--"}, 90 * time.Minute},
		Sandbox:      Sandbox{Level: "workspace", Read: []string{"/me/docs"}, Write: []string{"/srv"}, Network: []string{"*.example.com:443", "::1"}},
		Limits:       Limits{3 << 19, 9 << 20, 2, 3000, 4, 5, 6, 7000, 8, 14, 50 * time.Millisecond, 0, 9, 10, 11, 12, 13},
		Home:         "/me",
		WorktreeHome: "/me/.local/share/troupe-worktrees",
		Compaction:   Compaction{KeepTokens: 11, BufferPercent: 12.5},
		Retry:        Retry{1, 10 * time.Millisecond, 500 * time.Millisecond, 0},
		Recovery:     Recovery{true, 7 * 24 * time.Hour},
		Lifecycle:    Lifecycle{0, 250 * time.Millisecond, 0, 2 * time.Minute},
		Workspaces:   Workspaces{SetupTimeout: 15 * time.Minute, Idle: time.Hour},
		Users:        users.Defaults{Limits: users.Limits{Running: 32}},
	})

	c = load(t, source(t, `{"shell": "/bin/zsh", "tool_output": {"max_bytes": 99}}`, nil))
	equal(t, c.Shell.Path, "/bin/zsh")
	equal(t, c.Limits.ToolOutputBytes, 99)
}

func TestInline(t *testing.T) {
	s := source(t, `{"limits": {"steps": 1, "repeats": 2, "inbox_items": 3}, "shell": {"wrapper": ["a"]},
		"permissions": [{"action": "shell", "resource": "rm *", "effect": "deny"}]}`, nil)
	s.Inline = `{"limits": {"steps": 9, "inbox_items": null}, "shell": {"wrapper": ["b"]},
		"permissions": [{"action": "edit", "resource": "*", "effect": "ask"}]}`
	c := load(t, s)
	equal(t, []int{c.Limits.Steps, c.Limits.Repeats, c.Limits.InboxItems}, []int{9, 2, 1024})
	equal(t, c.Shell.Wrapper, []string{"b"})
	equal(t, c.Rules, []session.Rule{
		{Action: "shell", Resource: "rm *", Effect: session.Deny},
		{Action: "edit", Resource: "*", Effect: session.Ask},
	})

	for inline, want := range map[string]string{
		"{\"limits\":\n{\"steps\": 0}}":      "inline config:2: limits.steps: must be",
		`{"limits": {}, "limits": {}}`:       "inline config:1: limits: is already set",
		`{"permissions": [{"action": "*"}]}`: "inline config:1: permissions[0]: needs",
	} {
		s.Inline = inline
		_, err := Load(s)
		wantError(t, err, want)
	}
}

func TestWarnings(t *testing.T) {
	s := source(t, `{
		"lsp": {"a": {"command": "{file:missing}"}},
		"mcp": {"servers": {"a": {"type": "remote", "url": "{env:MCP_URL}"}}},
		"provider": {},
		"//": "one", "//": "two",
		"recovery": {"maxAge": 1},
		"providers": {"p": {
			"package": "@ai-sdk/alien",
			"options": {"apiKey": "SECRET"},
			"headers": {"X-Team": "{env:TEAM}"},
			"models": {"m": {"cost": [{"tier": {}, "input": 9}, {"input": 1}]}}}},
		"instructions": ["https://example.invalid/a.md"],
		"permissions": [{"action": "deploy", "resource": "*", "effect": "ask"}],
		"model": "nobody/x"
	}`, nil)
	c := load(t, s)
	want := []string{
		`:2: lsp: ignored`,
		`:3: mcp.servers.a.url: the server is disabled: the variable "MCP_URL" is not set`,
		`:5: "//": ignored`,
		`:6: recovery.maxAge: ignored: did you mean "max_age"?`,
		`:8: providers.p.package: not supported`,
		`:10: providers.p.headers.X-Team: not sent: the variable "TEAM" is not set`,
		`:12: instructions[0]: ignored`,
		`:13: permissions[0].action: not a built-in action`,
		`:14: model: cannot use model "nobody/x": unknown provider`,
	}
	all := strings.Join(c.Warnings, "\n")
	for _, w := range want {
		if !strings.Contains(all, s.File+w) {
			t.Errorf("no warning %q", w)
		}
	}
	if len(c.Warnings) != len(want) || strings.Contains(all, "SECRET") {
		t.Errorf("want %d warnings and no secret, got:\n%s", len(want), all)
	}
}

func TestBrokenConfig(t *testing.T) {
	rule := func(members string) string { return `"permissions": [{` + members + `}]` }
	provider := func(members string) string { return `"providers": {"p": {` + members + `}}` }
	key := func(value string) string { return provider(`"settings": {"apiKey": ` + value + `}`) }
	for _, tc := range []struct{ members, want string }{
		{key(`sk-SECRET`), "providers.p.settings.apiKey: bad value"},
		{key(`'SECRET'`), "providers.p.settings.apiKey: invalid character"},
		{key(`"SECRET\q"`), "providers.p.settings.apiKey: bad string"},
		{key(`"SECRET`), "providers.p.settings.apiKey: a string is not closed"},
		{key(`"SECRET":x"`), "providers.p.settings.apiKey: a string is not closed"},
		{key("\"SECRET\xe9\""), "providers.p.settings.apiKey: the text is not UTF-8"},
		{key(`["SECRET"]`), "providers.p.settings.apiKey: must be a string"},
		{key(`"{file:{env:KEY}}"`), `providers.p.settings.apiKey: cannot read "{env:KEY}": no such file`},
		{key(`"{file:.}"`), `providers.p.settings.apiKey: cannot read ".": not a regular file`},
		{provider(`"settings": {"baseURL": "me:SECRET@host"}`), "providers.p.settings.baseURL: must be a URL"},
		{provider(`"settings": {"timeout": true}`), "providers.p.settings.timeout: must be a duration"},
		{provider(`"headers": {"A": "SECRET\r\nB: c"}`), "providers.p.headers.A: a header must not hold a line break"},
		{provider(`"headers": {"Authorization: SECRET": ""}`), "providers.p.headers: the key on line 2"},
		{provider(`"body": {"a": {"b": 1, "b": 2}}`), "providers.p.body.a.b: is already set"},
		{provider(`"compatibility": {"streamUsage": "no"}`), "providers.p.compatibility.streamUsage: must be one of"},
		{provider(`"models": ["m"]`), "providers.p.models: must be an object"},
		{provider(`"models": {"m": {"cost": {"input": -1}}}`), "providers.p.models.m.cost.input: must be a number"},
		{provider(`"models": {"m": {"variants": [{"id": "a"}, {"id": "a"}]}}`), "providers.p.models.m.variants[1]: needs an id"},
		{`"providers": {"a/b": {}}`, `providers."a/b": a provider's id`},
		{`"instructions": ["a", "b" "c"]`, "instructions[1]: invalid character"},
		{`"instructions": ["~/a"]`, "instructions[0]: cannot expand ~"},
		{`"model": "gpt"`, `model: must be "provider/name"`},
		{`"model": {"providerID": "p"}`, "model: needs"},
		{`"limits": {"steps": 0}`, "limits.steps: must be a whole number from 1"},
		{`"limits": {"inbox_items": 4097}`, "limits.inbox_items: must be a whole number from 1 to 4096"},
		{`"compaction": {"buffer": "100%"}`, "compaction.buffer: must be a number of tokens"},
		{`"trusted_workspaces": ["work"]`, "trusted_workspaces[0]: must be an absolute path"},
		{`"workspaces": {"repositories": ["example.test/org"]}`, "workspaces.repositories[0]: must be an absolute path, or an https"},
		{`"agents": {"a": {"mode": "main"}}`, "agents.a.mode: must be one of"},
		{`"agents": {"a": {"Permissions": []}}`, "agents.a.Permissions: unknown key"},
		{`"agents": {"": {}}`, `agents."": a name must be`},
		{`"commands": {"a": {}}`, "commands.a: a command needs a template"},
		{`"permission": {"shel": "deny"}`, "permission.shel: unknown action"},
		{`"mcp": {"a": {"type": "local", "command": "x SECRET"}}`, "mcp.a.command: must be a list"},
		{`"mcp": {"a": {"url": "ftp://SECRET"}}`, "mcp.a: a remote server needs"},
		{`"limits": {"steps": 1.5}`, "limits.steps: must be"},
		{`"limits": {"steps": 1e999}`, "limits.steps: must be"},
		{`"limits": {"steps": "1 000"}`, "limits.steps: must be"},
		{`"limits": {"steps": "{env:KEY}"}`, "limits.steps: must be"},
		{`"limits": {"steps": {env:UNSET}}`, `limits.steps: the variable "UNSET" is not set`},
		{`"limits": {"request_bytes": "2GiB"}`, "limits.request_bytes: must be a size from 1 KiB to 1 GiB"},
		{`"lifecycle": {"grace": -1}`, "lifecycle.grace: must be a duration"},
		{`"lifecycle": {"grace": "1m30"}`, "lifecycle.grace: must be a duration"},
		{`"recovery": {"max_age": "999999999d"}`, "recovery.max_age: must be a duration"},
		{`"recovery": {"unknown": "go"}`, "recovery.unknown: must be one of stop, continue"},
		{`"retry": {"min_delay": "2m"}`, "retry: min_delay (2m0s) must not exceed"},
		{`"shell": {"wrapper": "box --"}`, "shell.wrapper: must be a list"},
		{`"shell": {"wrapper": ["{env:UNSET}"]}`, "shell.wrapper[0]: the variable"},
		{`"permissions": [], "permissions": []`, "permissions: is already set on line 2"},
		{`"permissoins": []`, `permissoins: unknown key; did you mean "permissions"?`},
		{`"permissions": {"shell": "deny"}`, "permissions: must be a list of rules"},
		{`"permissions": ["deny"]`, "permissions[0]: needs an action"},
		{`"permissions": [null]`, "permissions[0]: needs an action"},
		{rule(`"action": "shell", "effect": "deny"`), "permissions[0]: needs an action"},
		{rule(`"action": "shell", "resource": "", "effect": "deny"`), "permissions[0]: "},
		{rule(`"action": "shell", "pattern": "*", "effect": "deny"`), "permissions[0].pattern: not part of a rule"},
		{rule(`"action": "shell", "resource": "*", "effect": "Deny"`), "permissions[0].effect: must be one of"},
		{rule(`"action": "shell", "resource": "*", "effect": "deny", "effect": "allow"`), "permissions[0].effect: is already set"},
		{rule(`"action": "bash", "resource": "*", "effect": "deny"`), `permissions[0].action: unknown action; did you mean "shell"?`},
		{rule(`"action": "Shel ", "resource": "*", "effect": "deny"`), `permissions[0].action: unknown action; did you mean "shell"?`},
		{rule(`"action": "eidt", "resource": "*", "effect": "deny"`), `permissions[0].action: unknown action; did you mean "edit"?`},
		{rule(`"action": "read", "resource": "{env:UNSET}/*", "effect": "deny"`), "permissions[0].resource: the variable"},
	} {
		for _, newline := range []string{"\n", "\r\n", "\r"} {
			_, err := Load(source(t, "{ // \"{["+newline+tc.members+newline+"}", env{"KEY": "SECRET"}))
			wantError(t, err, "troupe.json:2: "+tc.want)
		}
	}
	_, err := Load(Source{File: filepath.Join(t.TempDir(), "gone.json"), Getenv: env{}.get})
	wantError(t, err, "gone.json: no such file")
}
