package actors

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/plugin"
	"github.com/troupe/troupe/scripted"
)

var askForChanges = configured(`"permissions":[{"action":"shell","resource":"*","effect":"ask"},{"action":"edit","resource":"*","effect":"ask"}]`)

// callOf returns a call of a tool, with its arguments as keys and values.
func callOf(tool string, pairs ...string) scripted.Call {
	args := map[string]any{}
	for i := 0; i < len(pairs); i += 2 {
		args[pairs[i]] = pairs[i+1]
	}
	return scripted.Use(tool, args)
}

func (w *world) fileText(name string) string {
	text, _ := os.ReadFile(filepath.Join(w.dir, name))
	return string(text)
}

// request waits for a request of the session or of one of its subagents.
func (c chat) request() session.Request {
	c.w.t.Helper()
	var open []session.Request
	c.w.eventually("a request", func() bool {
		open = c.status().Requests
		return len(open) > 0
	})
	return open[0]
}

func TestReadingOutsideTheWorkspaceAsks(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "far")
	must(t, os.WriteFile(outside, []byte("distant"), 0o644))
	w := start(t, script{"go": calls(delegate("look", "agent", "explore")), "look": calls(callOf("read", "path", outside))})
	c := w.chat().prompt("go")
	r := c.request()
	equal(t, r.Action, "external_directory")
	must(t, c.answer(r, session.Once))
	contains(t, c.wait().child("look").results()[0], "distant")
}

func TestGrepHeedsReadRulesSavedApprovalsAndPlugins(t *testing.T) {
	w := start(t, script{"go": calls(callOf("grep", "pattern", "x")), "env": calls(callOf("read", "path", ".env"))},
		configured(`"permissions":[{"action":"read","resource":"secrets/*","effect":"deny"}]`),
		withHooks(on(func(e *plugin.PermissionEvaluate) {
			if e.Resources[0] == "guarded" {
				e.Effect = session.Deny
			}
		})))
	for _, name := range []string{"open", "secrets/key", "guarded", ".env"} {
		w.write(name, "x")
	}
	contains(t, w.chat().turn("go").results()[0], "Found 1 matches")
	c := w.chat().prompt("env")
	must(t, c.answer(c.request(), session.Always))
	contains(t, w.chat().turn("go").results()[0], "Found 2 matches")
}

func TestAnApprovedGrepSearchesThoughAPluginAsksAboutEverything(t *testing.T) {
	w := start(t, script{"go": calls(callOf("grep", "pattern", "x"))}, withHooks(on(func(e *plugin.PermissionEvaluate) { e.Effect = session.Ask })))
	w.write("open", "x")
	w.write(".env", "x")
	c := w.chat().prompt("go")
	must(t, c.answer(c.request(), session.Once))
	contains(t, c.wait().results()[0], "Found 1 matches")
}

func TestADescendantIsBoundByItsAncestorsRules(t *testing.T) {
	const agents = `"build":{"permissions":[{"action":"shell","resource":"touch denied*","effect":"deny"},
		{"action":"effect","resource":"*","effect":"ask"},{"action":"read","resource":"secret","effect":"deny"}]},
		"general":{"permissions":[{"action":"*","resource":"*","effect":"allow"}]}`
	w := start(t, script{
		"go":    calls(delegate("child")),
		"child": calls(delegate("grand")),
		"grand": calls(effect("a"), shell("touch denied"), callOf("grep", "pattern", "x"), shell("touch later"), shell("touch allowed")),
	}, withAgents(agents, `"limits":{"subagent_depth":2}`))
	w.write("secret", "x")
	c := w.chat().prompt("go")
	r := c.request()
	w.crash()
	must(t, w.Change(w.ctx, c.id, session.Changed{Rules: &[]session.Rule{{Action: "shell", Resource: "touch later", Effect: session.Deny}}}))
	must(t, c.answer(r, session.Once))
	results := c.wait().child("child").child("grand").results()
	contains(t, results[1], "denies shell")
	contains(t, results[2], "No matches found")
	contains(t, results[3], "denies shell")
	made, err := filepath.Glob(filepath.Join(w.dir, "*"))
	must(t, err)
	equal(t, made, []string{filepath.Join(w.dir, "allowed"), filepath.Join(w.dir, "secret")})
}

func TestAChildThatAClientCreatesIsBoundToo(t *testing.T) {
	w := start(t, script{"go": calls(effect("a"))})
	parent := w.create(NewSession{Rules: []session.Rule{{Action: "effect", Resource: "*", Effect: session.Deny}}})
	child := w.create(NewSession{Parent: parent.id, Rules: []session.Rule{{Action: "*", Resource: "*", Effect: session.Allow}}})
	contains(t, child.turn("go").results()[0], "denies effect")
}

func TestASubagentsRequestCarriesTheWholeCommandAndItsFolder(t *testing.T) {
	w := start(t, script{"go": calls(delegate("task")), "task": calls(callOf("shell", "command", "echo a > notes.txt", "workdir", "link"))},
		askForChanges, withHooks(on(func(e *plugin.ShellCreate) { e.Command, e.Env["ADDED"] = e.Command+"; true", "1" })))
	w.write("sub/notes.txt", "precious")
	must(t, os.Symlink("sub", filepath.Join(w.dir, "link")))
	sub, err := filepath.EvalSymlinks(filepath.Join(w.dir, "sub"))
	must(t, err)
	c := w.chat().prompt("go")
	c.request()
	w.crash()
	r := c.request()
	equal(t, r.Preview, &session.Preview{Tool: "shell", Directory: sub, Command: "echo a > notes.txt; true", Variables: []string{"ADDED"}})
	must(t, c.answer(r, session.Once))
	c.wait()
	equal(t, w.fileText("sub/notes.txt"), "a\n")
}

func TestACommandApprovedWithoutAPreviewAsksAgain(t *testing.T) {
	w := start(t, script{"go": calls(shell("echo a > notes.txt"))}, askForChanges)
	w.write("notes.txt", "precious")
	sinceFormatTwo := regexp.MustCompile(`,"(preview":\{.*?\}|digest":"\w+")`)
	w.faults.onFirst(session.Asked{}, func(c *persistence.Commit, write func() error) error {
		for i, record := range c.Records {
			c.Records[i] = sinceFormatTwo.ReplaceAll(record, nil)
		}
		return write()
	})
	c := w.chat().prompt("go")
	c.request()
	w.crash()
	old := c.request()
	equal(t, old.Preview, nil)
	must(t, c.answer(old, session.Once))
	r := c.request()
	equal(t, r.Preview.Command, "echo a > notes.txt")
	equal(t, w.fileText("notes.txt"), "precious")
	must(t, c.answer(r, session.Once))
	c.wait()
	equal(t, w.fileText("notes.txt"), "a\n")
}

func TestARequestCarriesTheTrueDiff(t *testing.T) {
	long := strings.Repeat("a long line\n", 30_000)
	for name, tc := range map[string]struct {
		old, shown, after string
		call              scripted.Call
		replaces, omitted bool
	}{
		"new":      {"", "+new\n", "new\n", callOf("write", "path", "f", "content", "new\n"), false, false},
		"replaced": {"old\n", "-old\n+new\n", "new\n", callOf("write", "path", "f", "content", "new\n"), true, false},
		"binary":   {"\x00", "+new\n", "new\n", callOf("write", "path", "f", "content", "new\n"), true, true},
		"long":     {long, "+new\n", "new\n", callOf("write", "path", "f", "content", "new\n"), true, true},
		"all": {"a\nb\na\n", "-a\n+c\n b\n-a\n+c\n", "c\nb\nc\n",
			scripted.Use("edit", map[string]any{"path": "f", "oldString": "a", "newString": "c", "replaceAll": true}), false, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, script{"go": calls(tc.call)}, askForChanges)
			if tc.old != "" {
				w.write("f", tc.old)
			}
			c := w.chat().prompt("go")
			r := c.request()
			contains(t, r.Preview.Files[0].Patch, tc.shown)
			equal(t, []bool{r.Preview.Replaces, r.Preview.OldOmitted}, []bool{tc.replaces, tc.omitted})
			must(t, c.answer(r, session.Once))
			c.wait()
			equal(t, w.fileText("f"), tc.after)
		})
	}
}

func TestWhatRunsIsWhatWasShown(t *testing.T) {
	for name, call := range map[string]scripted.Call{
		"a file appears":      callOf("write", "path", "new", "content", "x"),
		"a file changes":      callOf("write", "path", "a/f", "content", "x"),
		"a match moves":       callOf("edit", "path", "a/f", "oldString", "old", "newString", "x"),
		"a folder's link":     callOf("shell", "command", "echo x > f", "workdir", "link"),
		"a link to be edited": callOf("edit", "path", "link/f", "oldString", "old", "newString", "x"),
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, script{"go": calls(call)}, askForChanges)
			link := filepath.Join(w.dir, "link")
			w.write("a/f", "old")
			w.write("b/f", "old")
			must(t, os.Symlink("a", link))
			c := w.chat().prompt("go")
			r := c.request()
			w.write("new", "mine")
			w.write("a/f", "mine\nold")
			must(t, os.Remove(link))
			must(t, os.Symlink("b", link))
			w.restart()
			must(t, c.answer(r, session.Once))
			contains(t, c.wait().results()[0], "changed while it waited for approval")
			equal(t, []string{w.fileText("new"), w.fileText("a/f"), w.fileText("b/f")}, []string{"mine", "mine\nold", "old"})
		})
	}
}
