package actors

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

// withAgents replaces a world's config with one that has these agents, other keys,
// and a provider for each protocol. Titles are off unless agents names "title".
func withAgents(agents, keys string) option {
	if !strings.Contains(agents, `"title"`) {
		agents = strings.TrimSuffix(`"title":{"disabled":true},`+agents, ",")
	}
	return func(w *world) {
		w.options.Config = fmt.Sprintf(`{"model":"mock/m","trusted_workspaces":[%[2]q],"agents":{%[3]s},"providers":{
			"mock":{"settings":{"baseURL":%[1]q},"models":{
				"m":{},"other":{},"priced":{"cost":{"input":2,"output":1000}},"small":{"limit":{"context":20000}}}},
			"messages":{"package":"anthropic","settings":{"baseURL":%[1]q,"apiKey":"k"}},
			"responses":{"package":"openai/responses","settings":{"baseURL":%[1]q,"apiKey":"k"}}
		},%[4]s}`, w.modelURL, w.dir, agents, keys)
	}
}

func mock(id string) session.ModelRef { return session.ModelRef{Provider: "mock", ID: id} }

func (w *world) write(name, content string) {
	w.t.Helper()
	path := filepath.Join(w.dir, name)
	must(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(w.t, os.WriteFile(path, []byte(content), 0o600))
}

func (c chat) switchTo(agent string, model session.ModelRef) chat {
	c.w.t.Helper()
	must(c.w.t, c.w.Switch(c.w.ctx, c.id, agent, model))
	return c
}

// order admits an input of any kind, and waits for its turn.
func (c chat) order(p Prompt) chat {
	c.w.t.Helper()
	must(c.w.t, errOf(c.send(p)))
	return c.wait()
}

const reviewer = `"review":{"system":"You review.","model":"mock/other","permissions":[{"action":"effect","resource":"*","effect":"deny"}]}`

func TestAnAgentHasItsOwnTextModelAndRules(t *testing.T) {
	w := start(t, script{"go": calls(effect("a"))}, withAgents(reviewer, ""))
	c := w.create(NewSession{Agent: "review"})
	w.crash()
	c.turn("go").wantTranscript("user: go", "assistant: effect!permission.rejected", "assistant: done", "idle: succeeded")
	contains(t, w.lastRequest().Messages[0].Text, "You review.")
	equal(t, w.lastRequest().Model, "other")
	equal(t, slices.Contains(w.lastRequest().Tools, "effect"), false)
	c.switchTo("", mock("m")).turn("hi")
	equal(t, w.lastRequest().Model, "m")

	w.restart(withAgents("", ""))
	c.turn("gone").untilSaid("idle: failed !agent.not-found")
	wantErr(t, w.Switch(w.ctx, c.id, "review", session.ModelRef{}), session.ErrInvalid)
	c.switchTo("build", session.ModelRef{}).turn("back").untilSaid("idle: succeeded")
}

func TestAnAgentsStepLimit(t *testing.T) {
	w := start(t, script{
		"obeys":   calls(effect("a")),
		"insists": {scripted.Run(effect("b")), scripted.Run(effect("never"))},
	}, withAgents(`"build":{"steps":2}`, ""))
	c := w.chat().turn("obeys")
	c.untilSaid("idle: succeeded")
	contains(t, w.lastRequest().Messages[0].Text, "limit on steps")
	c.turn("insists").untilSaid("idle: failed !limit.steps")
	equal(t, w.effects.all(), []string{"a", "b"})
}

func TestSwitchingProtocolsKeepsSignaturesAcrossACrash(t *testing.T) {
	thinks := scripted.Reply{Reasoning: []string{"think"}, Calls: []scripted.Call{effect("a")}}
	w := start(t, script{"go": {thinks}}, withAgents("", ""))
	c := w.chat()
	for _, provider := range []string{"messages", "responses", "mock", "messages"} {
		c.switchTo("", session.ModelRef{Provider: provider, ID: "m"}).turn("go")
		w.crash()
		// The scripted provider refuses reasoning whose signature is wrong.
		equal(t, c.turn("again").status().Info.Outcome, session.Succeeded)
		history := w.lastRequest().Messages
		equal(t, history[len(history)-4].Reasoning, "think")
	}
}

func TestASwitchDuringAStepWaitsBehindIt(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{"go": calls(use("gate"))}, g.install, withAgents(reviewer, ""))
	c := w.chat().prompt("go")
	w.awaitCount(&g.entered, 1)
	c.switchTo("review", mock("priced")).wantTranscript("user: go", "assistant: gate…", "agent-switched:", "model-switched:")
	g.open()
	c.wait().wantTranscript("user: go", "assistant: gate=passed", "agent-switched:", "model-switched:", "assistant: done", "idle: succeeded")
	equal(t, w.lastRequest().Model, "priced")
	equal(t, w.lastRequest().Results(), []string{"passed"})
	c.wantPagesToAddUp()
}

// wantPagesToAddUp reads the transcript a message at a time, in both orders.
func (c chat) wantPagesToAddUp() {
	c.w.t.Helper()
	for _, oldest := range []bool{true, false} {
		var paged []session.Message
		for q := (MessageQuery{Limit: 1, OldestFirst: oldest}); ; q.After = paged[len(paged)-1].ID {
			page, err := c.w.Messages(c.w.ctx, c.id, q)
			must(c.w.t, err)
			paged = append(paged, page...)
			if len(page) == 0 {
				break
			}
		}
		if !oldest {
			slices.Reverse(paged)
		}
		equal(c.w.t, paged, c.messages())
	}
}

func TestCostAddsUp(t *testing.T) {
	w := start(t, script{"go": calls(effect("a"))}, withAgents("", ""))
	c := w.create(NewSession{Model: mock("priced")}).turn("go").order(Prompt{Kind: session.CompactionItem})
	w.crash()
	var sum session.Usage
	for _, m := range c.messages() {
		sum = sum.Plus(m.Usage)
	}
	equal(t, c.status().Info.Usage, sum)
	equal(t, w.list(ListQuery{})[0].Usage, sum)
	equal(t, sum.Output, 3)
	equal(t, math.Round(sum.Cost*1e6), float64(2*sum.Input+1000*sum.Output))
}

func TestASlashCommand(t *testing.T) {
	commands := `"commands":{
		"check":{"template":"Check $1: !´printf one´ !´printf two´ @a.txt","agent":"review","model":"mock/priced"},
		"look":{"template":"Look","agent":"explore"}, "denied":{"template":"!´rm a.txt´"}
	},"permissions":[{"action":"shell","resource":"rm *","effect":"deny"}]`
	w := start(t, nil, withAgents(reviewer, strings.ReplaceAll(commands, "´", "`")))
	w.write("a.txt", "attached")
	c := w.chat().order(Prompt{Command: "check", Text: "this"})
	c.wantTranscript("agent-switched:", "model-switched:", "user: Check this: one two @a.txt", "assistant: done", "idle: succeeded")
	contains(t, w.lastRequest().Prompt(), "attached")
	contains(t, w.lastRequest().Messages[0].Text, "You review.")
	equal(t, w.lastRequest().Model, "priced")

	equal(t, c.order(Prompt{Command: "look"}).status().Info.Agent, "review")
	equal(t, c.child("look").status().Info.Agent, "explore")
	contains(t, w.lastRequest().Prompt(), `state="completed"`)
	wantErr(t, errOf(c.send(Prompt{Command: "none"})), session.ErrNoEntry)
	wantErr(t, errOf(c.send(Prompt{Command: "denied"})), session.ErrInvalid)
	must(t, errOf(os.Stat(filepath.Join(w.dir, "a.txt"))))
}

func TestAnInterruptedCommandKeepsAStagedRevert(t *testing.T) {
	w := start(t, nil, withAgents("", "\"commands\":{\"slow\":{\"template\":\"!`echo $$ > pid; exec sleep 600`\"}}"))
	c := w.chat().turn("hi")
	c.stage("hi")
	sent := inBackground(func() error { return errOf(c.send(Prompt{Command: "slow"})) })
	pid := w.pidIn("pid")
	equal(t, c.interrupt(Interrupt{}), true)
	wantErr(t, sent(), session.ErrConflict)
	equal(t, alive(pid), false)
	equal(t, c.wait().status().Info.Revert != nil, true)
	c.wantTranscript("user: hi", "assistant: done", "idle: succeeded")
}

func TestSkillsMentionsAndInstructions(t *testing.T) {
	w := start(t, script{"load": calls(scripted.Use("skill", map[string]string{"id": "tidy"}))})
	w.write(".opencode/skills/tidy/SKILL.md", "---\ndescription: Tidies\n---\nFold the towels.")
	c := w.chat().turn("load")
	contains(t, w.lastRequest().Results()[0], "Fold the towels.")
	wantErr(t, errOf(c.send(Prompt{Skills: []session.Reference{{ID: "none"}}})), session.ErrInvalid)
	wantErr(t, errOf(c.send(Prompt{Agents: []session.Reference{{ID: "none"}}})), session.ErrInvalid)
	must(t, errOf(c.send(Prompt{Text: "use", AdmitOnly: true, Skills: []session.Reference{{ID: "tidy"}}, Agents: []session.Reference{{ID: "general"}}})))
	must(t, w.Instruct(w.ctx, c.id, session.Instruction{Key: "tone", Value: json.RawMessage(`"Be brief."`)}))
	w.crash()
	c.resume().wait()
	contains(t, w.lastRequest().Prompt(), "Fold the towels.")
	contains(t, w.lastRequest().Prompt(), `the agent "general"`)
	contains(t, w.lastRequest().Messages[0].Text, "\nBe brief.\n")

	must(t, w.Instruct(w.ctx, c.id, session.Instruction{Key: "tone"}))
	c.turn("more")
	equal(t, strings.Contains(w.lastRequest().Messages[0].Text, "Be brief."), false)
	wantErr(t, w.Instruct(w.ctx, c.id, session.Instruction{Key: "No key"}), session.ErrInvalid)
}
