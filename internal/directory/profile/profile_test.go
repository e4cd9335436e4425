package profile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/tool/permission"
)

type files = map[string]string

// A fixture is a home with the host's config in "cfg" and a checkout in "work".
type fixture struct {
	*Loader
	t    *testing.T
	home string
	logs *observer.ObservedLogs
}

const trusting = `"trusted_workspaces": ["~/work"],`

func newFixture(t *testing.T, hostKeys string, tree files) *fixture {
	t.Helper()
	f := &fixture{t: t, home: t.TempDir()}
	f.put("cfg/troupe.json", "{"+hostKeys+"}")
	f.put("work/.git/HEAD", "")
	for name, text := range tree {
		f.put(name, text)
	}
	env := files{"HOME": f.home, "TOKEN": "SECRET"}
	cfg, err := config.Load(config.Source{File: f.at("cfg/troupe.json"), Inherit: true, Getenv: func(name string) string { return env[name] }})
	f.must(err)
	core, logs := observer.New(zap.WarnLevel)
	f.Loader, f.logs = NewLoader(cfg, zap.New(core)), logs
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) at(name string) string { return filepath.Join(f.home, name) }

func (f *fixture) put(name, text string) {
	f.t.Helper()
	f.must(os.MkdirAll(filepath.Dir(f.at(name)), 0o700))
	f.must(os.WriteFile(f.at(name), []byte(text), 0o600))
}

func (f *fixture) link(name, to string) {
	f.t.Helper()
	f.must(os.MkdirAll(filepath.Dir(f.at(name)), 0o700))
	f.must(os.Symlink(f.at(to), f.at(name)))
}

func (f *fixture) load(dir string) *Profile {
	f.t.Helper()
	p, err := f.Load(identity.Scope{Directory: f.at(dir)})
	f.must(err)
	return p
}

func (f *fixture) prompt(p *Profile, agent string) string {
	f.t.Helper()
	text, err := p.SystemPrompt(p.Agent(agent), p.Agent(agent).Rules, time.Time{})
	f.must(err)
	return text
}

func (f *fixture) warnings() string {
	var b strings.Builder
	for _, entry := range f.logs.TakeAll() {
		fmt.Fprintln(&b, entry.ContextMap()["warning"])
	}
	return b.String()
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// holds checks that text has each part, or lacks it if it starts with "!".
func holds(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if rest, absent := strings.CutPrefix(part, "!"); strings.Contains(text, rest) == absent {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// decides checks lines of "agent effect action resource".
func decides(t *testing.T, p *Profile, lines ...string) {
	t.Helper()
	for _, line := range lines {
		w := strings.SplitN(line, " ", 4)
		access := permission.Access{Action: w[2], Resources: w[3:], Roots: []string{p.Location.Root}}
		if w[2] == "shell" {
			access = permission.Command(w[3]).Access
		}
		if got, _ := permission.Evaluate(p.Agent(w[0]).Rules, nil, access); string(got) != w[1] {
			t.Errorf("%s: got %s", line, got)
		}
	}
}

func agentIDs(p *Profile) (ids string) {
	for _, a := range p.Agents {
		ids += a.ID + " "
	}
	return strings.TrimSpace(ids)
}

func TestBuiltins(t *testing.T) {
	f := newFixture(t, "", nil)
	p := f.load("work")
	equal(t, agentIDs(p), "build plan general explore compaction title")
	decides(t, p, "build allow edit a", "build ask read .env",
		"plan deny edit a", "plan allow edit "+f.at(".opencode/plan/a.md"), "plan allow subagent explore",
		"general allow edit a", "general deny question *", "general deny subagent explore",
		"explore deny edit a", "explore allow shell ls", "explore ask read .env", "explore deny db_drop *")
	holds(t, f.prompt(p, "build"), "# How to work", "# Environment", "- general: ", "- explore: ", "!- plan", "!# Skills")
	holds(t, f.prompt(p, "explore"), "code explorer", "# Environment", "!# Tools", "!# Subagents")
	holds(t, p.Command("init").Template, "AGENTS.md")
	equal(t, f.warnings(), "")
}

func TestPrecedence(t *testing.T) {
	f := newFixture(t, trusting+`"default_agent": "plan", "permission": {"edit": {"*.md": "allow"}},
		"agents": {"review": {"description": "host", "steps": 3, "permission": {"bash": "deny"}}, "general": {"disabled": true}}`, files{
		"cfg/agents/review.md":                 "---\ncolor: '#112233'\n---\nhost prompt",
		"cfg/commands/init.md":                 "host init",
		"work/opencode.jsonc":                  `{"agents": {"review": {"description": "root", "mode": "subagent"}}, "permission": {"bash": "ask"}}`,
		"work/sub/troupe.json":                 `{"agent": {"review": {"description": "sub"}}, "default_agent": "team/lead"}`,
		"work/.opencode/agent/review.md":       "workspace prompt",
		"work/.opencode/agents/team/lead.md":   "lead",
		"work/.troupe/command/git/look.md":     "---\nagent: review\n---\nlook",
		"work/sub/.opencode/commands/here.md":  "---\nagent: review\nsubtask: false\n---\nhere",
		"work/other/.opencode/agents/other.md": "other",
	})
	p := f.load("work/sub")
	equal(t, agentIDs(p), "team/lead build plan explore compaction title review")
	equal(t, f.load("work").DefaultAgent, "plan")
	a := p.Agent("review")
	equal(t, []any{a.Description, a.Mode, a.Steps, a.Color, a.System}, []any{"sub", "subagent", 3, "#112233", "workspace prompt"})
	decides(t, p, "review deny shell ls", "build ask shell ls", "plan allow edit a.md", "plan deny edit a.go")
	equal(t, []any{p.Command("init").Template, p.Command("git/look").Subagent, p.Command("here").Subagent}, []any{"host init", true, false})
	equal(t, len(p.Documents), 3)
	equal(t, f.warnings(), "")
}

func TestSkills(t *testing.T) {
	skill := func(front string) string { return "---\n" + front + "\n---\ntext" }
	f := newFixture(t, `"skills": ["~/extra", "local"], "permission": {"skill": {"secret*": "deny"}}`, files{
		".claude/skills/pdf/SKILL.md":              skill("description: from home"),
		"extra/group/deep/SKILL.md":                skill("description: >\n  two\n  lines\nlicense: MIT"),
		"work/local/flat.md":                       skill("name: Flat\ndescription: Use when: flat"),
		"work/.opencode/skills/pdf/SKILL.md":       skill("description: from work"),
		"work/.opencode/skills/pdf/notes.md":       skill("description: no skill"),
		"work/.agents/skills/secret-one/SKILL.md":  skill("description: denied"),
		"work/.troupe/skill/manual/SKILL.md":       skill("description: manual\ndisable-model-invocation: true"),
		"work/.opencode/skills/broken/SKILL.md":    "---\n",
		"work/.opencode/skills/.hidden/x/SKILL.md": skill("description: hidden"),
	})
	f.link("work/.opencode/skills/pdf/loop", "work/.opencode/skills")
	p := f.load("work")
	equal(t, len(p.Skills), 6)
	holds(t, fmt.Sprint(p.Skill("broken").Err), "broken/SKILL.md:1: front matter")
	s := p.Skill("flat")
	equal(t, []string{s.Name, s.Path, s.Content}, []string{"Flat", f.at("work/local/flat.md"), "text"})
	holds(t, f.prompt(p, "build"), "- deep: two lines\n- flat: Use when: flat\n- pdf: from work\n\n# Subagents")
	holds(t, f.prompt(p, "explore"), "!# Skills")
	holds(t, f.warnings(), "broken/SKILL.md:1: front matter", "!license")
}

func TestCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "", files{"work/opencode.json": `{"lsp": {}}`, "work/.opencode/agents/a.md": "one", "work/.opencode/commands/c.md": "c"})
		f.must(syscall.Mkfifo(f.at("work/.opencode/commands/pipe.md"), 0o600))
		first := f.load("work")
		holds(t, f.warnings(), "opencode.json:1", "pipe.md: not a regular file")
		time.Sleep(freshFor)
		equal(t, f.load("work") == first, true)

		f.put("work/.opencode/agents/a.md", "two")
		f.put("cfg/agents/b.md", "new")
		dir := f.at("work")
		equal(t, testing.AllocsPerRun(10, func() { _, _ = f.Load(identity.Scope{Directory: dir}) }), 0)
		equal(t, f.load("work") == first, true)
		time.Sleep(freshFor)
		p := f.load("work")
		equal(t, []string{first.Agent("a").System, p.Agent("a").System, p.Agent("b").System}, []string{"one", "two", "new"})
		equal(t, f.warnings(), "")

		if _, err := f.Load(identity.Scope{Directory: f.at("later")}); !errors.Is(err, session.ErrNoDirectory) {
			t.Errorf("got error %v", err)
		}
		f.put("later/file", "")
		f.load("later")
	})
}

func TestLimits(t *testing.T) {
	tree := files{}
	for i := range maxFiles + 1 {
		tree[fmt.Sprintf("many/.opencode/agents/%04d.md", i)] = "---\nmode: all\ndescription: " + strings.Repeat("x", 2000) + "\n---"
	}
	f := newFixture(t, "", tree)
	p := f.load("many")
	equal(t, len(p.Agents), maxAgents)
	holds(t, f.warnings(), "the limits are 1024 files", "the limit is 256")
	holds(t, fmt.Sprint(p.Err()), "the limits are 1024 files", " more")
	holds(t, f.prompt(p, "build"), "The rest are left out", "!"+strings.Repeat("x", maxDescription+1))

	for i := range maxCached + 1 {
		f.entry(identity.Scope{Directory: fmt.Sprint(i)})
	}
	equal(t, len(f.cache), maxCached)
}

func TestDocumentsHoldNoSecrets(t *testing.T) {
	const secrets = `"mcp": {"servers": {"a": {"url": "http://h/SECRET"}, "b": {"command": ["x", "SECRET"], "environment": {"A": "SECRET"}}}},
		"commands": {"c": {"template": "{env:TOKEN}"}},
		"agents": {"a": {"steps": 2, "system": "{env:TOKEN}", "request": {"headers": {"A": "SECRET"}, "body": {"b": "SECRET"}}}}`
	f := newFixture(t, trusting+`"model": "p/m", "providers": {"p": {"settings": {"baseURL": "http://h", "apiKey": "SECRET"}}},`+secrets,
		files{"work/opencode.json": `{"model": "q/n#v",` + secrets + "}"})
	p := f.load("work")
	equal(t, p.Documents, []Document{
		{f.at("cfg/troupe.json"), []byte(`{"model":{"providerID":"p","model":"m"},"agents":{"a":{"steps":2}}}`)},
		{f.at("work/opencode.json"), []byte(`{"model":{"providerID":"q","model":"n","variant":"v"},"agents":{"a":{"steps":2}}}`)},
	})
	equal(t, p.Model.String(), "q/n")
}
