package profile

import (
	"fmt"
	"testing"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

// onlyWorkspace is [Sandboxes] at the level "workspace".
type onlyWorkspace struct{ unconfined }

func (onlyWorkspace) Level() policy.Level { return policy.Workspace }

func (onlyWorkspace) PrivateHomes() string { return "/data/sandbox/*/home" }

func (onlyWorkspace) Directory(at workspace.Location) (*policy.Policy, error) {
	root := workspace.FollowLinks(at.Root)
	return &policy.Policy{Level: policy.Workspace, Write: []string{root}, Frozen: []string{root + "/.opencode"}}, nil
}

func TestATrustedWorkspaceReachesNoFurtherThanItsSandbox(t *testing.T) {
	const servers = `{"mcp": {"%[1]s": {"type": "remote", "url": "http://a"}, "%[1]s-local": {"type": "local", "command": ["a"]}}}`
	for _, c := range []struct{ file, text, problem string }{
		{"troupe.json", `{"plugins": ["./.opencode/a.js"]}`, "would run outside the sandbox"},
		{".opencode/troupe.json", `{"plugins": ["../a.js"]}`, "would run outside the sandbox"},
		{"troupe.json", `{"agents": {"a": {"system": "{env:TROUPE_PASSWORD}"}}}`, "one of the host's secrets"},
	} {
		f := newFixture(t, trusting, files{"work/" + c.file: c.text})
		f.Sandboxes = func(string) Sandboxes { return onlyWorkspace{unconfined{f.cfg}} }
		p := f.load("work")
		holds(t, fmt.Sprint(p.Err()), c.problem)
		equal(t, len(p.Plugins), 0)
	}
	f := newFixture(t, trusting, files{
		"work/troupe.json":            fmt.Sprintf(servers, "loose"),
		"work/.opencode/troupe.json":  fmt.Sprintf(servers, "frozen"),
		"work/.opencode/plugins/a.js": "",
		"outside.md":                  "SECRET",
	})
	f.link("work/AGENTS.md", "outside.md")
	f.Sandboxes = func(string) Sandboxes { return onlyWorkspace{unconfined{f.cfg}} }
	p := f.load("work")
	f.must(p.Err())
	equal(t, len(p.Plugins), 1)
	equal(t, []string{p.MCP["loose"].URL, p.MCP["frozen"].URL}, []string{"", "http://a"})
	equal(t, []bool{p.MCP["loose-local"].NoOwnFiles, p.MCP["frozen-local"].NoOwnFiles}, []bool{true, false})
	holds(t, f.prompt(p, "build"), "were left out: the sandbox does not allow reading")
}

func TestAPlanCanBeWrittenInAPrivateHome(t *testing.T) {
	f := newFixture(t, trusting, files{"work/a": ""})
	f.Sandboxes = func(string) Sandboxes { return onlyWorkspace{unconfined{f.cfg}} }
	decides(t, f.load("work"), "plan allow edit /data/sandbox/ses_a/home/.opencode/plan/a.md", "plan deny edit .opencode/plan/a.md")
}
