package config

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/mcp"
)

func TestMCP(t *testing.T) {
	c := load(t, source(t, `{"mcp": {
		"timeout": {"startup": 1000},
		"old": {"type": "local", "command": ["x"], "enabled": false, "timeout": 5},
		"servers": {
			"web": {"type": "remote", "url": "http://h/mcp", "oauth": false, "headers": {"authorization": "Bearer {env:KEY}"}},
			"my.db": {"type": "local", "command": ["~/db", "-v"], "cwd": "sub", "environment": {"A": "{env:KEY}"},
				"timeout": {"execution": "1m"}}}},
		"permissions": [{"action": "web_fetch", "resource": "*", "effect": "ask"},
			{"action": "my_db_drop", "resource": "*", "effect": "deny"}]}`, env{"KEY": "k", "HOME": "/me"}))
	const ms = time.Millisecond
	equal(t, c.Warnings, nil)
	equal(t, c.Layer().MCP, map[string]mcp.Config{
		"old":   {Command: []string{"x"}, Env: map[string]string{}, Disabled: true, Startup: time.Second, Catalog: 5 * ms, Execution: 5 * ms},
		"web":   {URL: "http://h/mcp", Headers: map[string]string{"Authorization": "Bearer k"}, Startup: time.Second, Secrets: []string{"Bearer k", "k"}},
		"my.db": {Command: []string{"/me/db", "-v"}, Dir: "sub", Env: map[string]string{"A": "k"}, Startup: time.Second, Execution: time.Minute, Secrets: []string{"k"}},
	})

	server, err := ParseMCP([]byte(`{"type": "local", "command": ["x", "{env:PATH}", "{file:/x}", "~/a"], "future": 1}`))
	equal(t, err, nil)
	equal(t, server.Command, []string{"x", "{env:PATH}", "{file:/x}", "~/a"})
	for _, bad := range []string{``, `[]`, `{"type": "remote"}`, `{"type": "ws", "url": "http://h"}`, `{"command": [""]}`} {
		if _, err := ParseMCP([]byte(bad)); !errors.Is(err, session.ErrInvalid) {
			t.Errorf("%s: got error %v", bad, err)
		}
	}
}

func TestTrusts(t *testing.T) {
	home := t.TempDir()
	for _, dir := range []string{"one/inner", "one2", "all/a/b", "each/a/b", "[odd]", "other"} {
		write(t, home, dir+"/file", "")
	}
	for name, to := range map[string]string{"all/escape": "../other", "alias": "one"} {
		equal(t, os.Symlink(to, filepath.Join(home, name)), nil)
	}
	c := load(t, source(t, `{"trusted_workspaces": ["~/one/", "~/all/**", "~/each/*", "~/[odd]"]}`, env{"HOME": home}))
	for dir, want := range map[string]bool{
		"one": true, "alias": true, "all": true, "all/a/b": true, "each/a": true, "[odd]": true,
		"one/inner": false, "one2": false, "each": false, "each/a/b": false, "all/escape": false, "all/gone": false, ".": false,
	} {
		if got := c.Trusts(filepath.Join(home, dir)); got != want {
			t.Errorf("Trusts(%q) = %v", dir, got)
		}
	}
}

func readAgent(t *testing.T, text string) (*Layer, error) {
	t.Helper()
	return load(t, Source{Getenv: env{"KEY": "SECRET"}.get}).ReadAgent(write(t, t.TempDir(), "a.md", text), "a", nil)
}

func TestAgentFileAsPeopleSaveIt(t *testing.T) {
	const clean = `---
description: "Café: reviews"
mode: subagent
model: p/m
variant: high
color: "#ff00aa"
hidden: true
steps: 5
temperature: 0.1
tools:
  write: false
permission:
  bash:
    "*": ask
    git diff*: allow
---
Use {env:KEY}.

---
More.
`
	want := Agent{
		ID: "a", Description: "Café: reviews", Mode: "subagent", Color: "#ff00aa", System: "Use {env:KEY}.\n\n---\nMore.",
		Hidden: new(true), Steps: 5, Model: session.ModelRef{Provider: "p", ID: "m", Variant: "high"},
		Headers: map[string]string{}, Body: map[string]json.RawMessage{"temperature": []byte("0.1")},
		Rules: []session.Rule{
			{Action: "edit", Resource: "*", Effect: session.Deny},
			{Action: "shell", Resource: "*", Effect: session.Ask},
			{Action: "shell", Resource: "git diff*", Effect: session.Allow},
		},
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean":     clean,
		"Windows":   "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":    utf16,
		"no quotes": strings.ReplaceAll(clean, `"`, ""),
		"tabs":      strings.ReplaceAll(clean, "  ", "\t"),
		"no space":  strings.Replace(clean, "mode: ", "mode:", 1),
		"padding":   "\n\n" + strings.Replace(clean, "---\n", "--- \n", 2),
		"yes":       strings.NewReplacer("true", "Yes", "false", "off").Replace(clean),
	} {
		t.Run(name, func(t *testing.T) {
			l, err := readAgent(t, text)
			if err != nil {
				t.Fatal(err)
			}
			l.Agents[0].ModelAt = ""
			equal(t, l.Agents, []Agent{want})
			equal(t, l.Warnings, nil)
		})
	}
}

func TestBrokenAgentFile(t *testing.T) {
	for text, want := range map[string]string{
		"---\nmode: all\n":                               `no line of "---" closes it`,
		"---\njust words\n---\n":                         `must be lines of "key: value"`,
		"\n---\nsteps: 1\nmode: boss\n---\n":             "a.md:4: mode: must be one of",
		"---\ntools: Read, Grep\n---\n":                  "a.md:2: tools: must be an object",
		"---\nPermission:\n  edit: deny\n---\n":          "a.md:2: Permission: unknown key",
		"---\npermission: deny\npermission: ask\n---\n":  "a.md:3: permission: is already set",
		"---\ntemperature: 0,2\n---\n":                   "must be a number from 0 to 2",
		"---\na: &a [*a, *a]\n---\n":                     "more than 16384 values or 64 levels",
		"---\n" + strings.Repeat("#\n", 1<<16) + "---\n": "larger than the limit of 64 KiB",
	} {
		_, err := readAgent(t, text)
		wantError(t, err, want)
	}
}
