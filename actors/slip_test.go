package actors

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/plugin"
	"github.com/troupe/troupe/scripted"
)

// callByPrompt is a model that calls the tool in its prompt's first word, with the rest as arguments.
func callByPrompt(r *scripted.Request) scripted.Reply {
	if r.Step() > 0 {
		return scripted.Say("done")
	}
	name, arguments, _ := strings.Cut(r.Prompt(), " ")
	return scripted.Run(scripted.Call{Tool: name, Arguments: arguments})
}

func TestEveryoneSeesTheRepairedCall(t *testing.T) {
	var hooked recorder[string]
	w := startWith(t, callByPrompt, configured(`"permissions":[`+rule("edit", "a", session.Ask)+`]`),
		withHooks(on(func(e *plugin.ToolBefore) { hooked.add(e.Tool + string(e.Input)) })))
	c := w.chat().prompt(`Write {"input":{"file_path":"a","content":1}}`)
	equal(t, c.asked().Preview.Tool, "write")
	must(t, c.answer(c.asked(), session.Once))
	c.wait()

	const repaired = `write{"path":"a","content":"1"}`
	equal(t, hooked.all(), []string{repaired})
	journaled := only[session.ToolCalled](c.log())[0]
	equal(t, journaled.Call.Tool+journaled.Call.Arguments, repaired)
	equal(t, journaled.Repeatable, false)
	written, err := os.ReadFile(filepath.Join(w.dir, "a"))
	must(t, err)
	equal(t, string(written), "1")

	c = w.chat().turn(`functions.read {"filePath":"a","offset":"1"}`)
	contains(t, c.results()[0], "1: 1")
	equal(t, only[session.ToolCalled](c.log())[0].Repeatable, true)
}

func TestAnotherNameMeetsTheRulesOfItsTool(t *testing.T) {
	rules := rule("shell", "touch *", session.Deny) + "," + rule("edit", "*", session.Deny)
	w := startWith(t, callByPrompt, configured(`"permissions":[`+rules+`]`))
	contains(t, w.chat().turn(`bash {"cmd":"touch a"}`).results()[0], "denies shell for: touch a")
	contains(t, w.chat().turn(`write_file {"path":"a","content":""}`).results()[0], "denies edit for: a")
	contains(t, w.chat().turn(`paint {}`).results()[0], `"paint"; use one of those that you were given: glob, grep, `)
}

func TestARealToolKeepsItsName(t *testing.T) {
	rename := func(deploy *Tool) { deploy.Name = "bash" }
	for rules, want := range map[string]string{"": "deployed", rule("bash*", "*", session.Deny): "denies bash"} {
		deploy, _ := deployTool(rename)
		w := startWith(t, callByPrompt, withTools(deploy), configured(`"permissions":[`+rules+`]`))
		contains(t, w.chat().turn(`bash {"target":"qa"}`).results()[0], want)
	}
}

func TestAProgramsToolGetsRepairedInput(t *testing.T) {
	w, ran := startDeploying(t, "", nil)
	w.chat().turn(`{"Target":"qa","build":"9007199254740993","labels":"{\"a\":1}"}`)
	equal(t, ran.all(), []deployment{{Target: "qa", Build: 9007199254740993, Labels: map[string]string{"a": "1"}}})
}

func TestAToolThatRequiresNothingRunsWithoutArguments(t *testing.T) {
	equal(t, startWith(t, callByPrompt).chat().turn("effect").results(), []string{"did "})
}

func TestNoArgumentsInAReplyThatWasCutRunNothing(t *testing.T) {
	const cut = `data: {"choices":[{"delta":{"tool_calls":[{"id":"a","function":{"name":"effect"}}]},"finish_reason":"length"}]}`
	w := start(t, script{"go": {{Status: 200, Body: cut + "\n\ndata: [DONE]\n\n"}}})
	equal(t, len(only[session.ToolCalled](w.chat().turn("go").log())), 1)
	equal(t, w.effects.all(), nil)
}

func TestSpellingsOfOneCallAreALoop(t *testing.T) {
	spellings := []scripted.Call{
		{Tool: "glob", Arguments: `{"pattern": "*", "limit": 1}`},
		{Tool: "Glob", Arguments: `{"limit": "1", "glob": "*"}`},
	}
	w := startWith(t, func(r *scripted.Request) scripted.Reply {
		if r.Step() == 30 {
			return scripted.Say("done")
		}
		return scripted.Run(spellings[r.Step()%2])
	})
	contains(t, fmt.Sprint(w.chat().turn("go").transcript()), session.FailureLoop)
}

func TestANameInAnotherCaseMeetsTheRulesOfTheRealOne(t *testing.T) {
	w := startWith(t, callByPrompt, configured(`"permissions":[`+rule("subagent", "general", session.Deny)+`]`))
	must(t, os.MkdirAll(filepath.Join(w.dir, ".opencode/skills/pdf"), 0o700))
	w.write(".opencode/skills/pdf/SKILL.md", "---\nname: pdf\ndescription: d\n---\nRun x.")
	contains(t, w.chat().turn(`skill {"name":"PDF"}`).results()[0], "Run x.")
	contains(t, w.chat().turn(`subagent {"agent":"Explore","description":"d","prompt":"glob"}`).results()[0], "done")
	contains(t, w.chat().turn(`subagent {"agent":"General","description":"d","prompt":"glob"}`).results()[0], "denies subagent")
}

func TestAFileURLIsItsPath(t *testing.T) {
	w := startWith(t, callByPrompt, configured(`"permissions":[`+rule("read", "hidden", session.Deny)+`]`))
	w.write("hidden", "")
	result := func(format string) string { return w.chat().turn(fmt.Sprintf(format, w.dir)).results()[0] }
	result(`write {"path":"file://%s/a%%20b#1","content":"file:///text"}`)
	contains(t, result(`read {"path":"%s/a b#1"}`), "1: file:///text")
	contains(t, result(`shell {"command":"ls","workdir":"file://localhost%s"}`), "a b#1")
	contains(t, result(`read {"file_path":"file://%s/%%68idden"}`), "denies read")
}
