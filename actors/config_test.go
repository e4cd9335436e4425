package actors

import (
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

// twoProviders serves mock, the default provider, and other from the world's model. The
// keys go to mock and to the top level. Titles are on.
func twoProviders(mockKeys, keys string) option {
	return func(w *world) {
		address := fmt.Sprintf(`"settings":{"baseURL":%q}`, w.modelURL)
		w.options.Config = `{"model":"mock/m","providers":{"other":{` + address + `},"mock":{` + address + mockKeys + `}}` + keys + `}`
	}
}

// failure returns why the last turn failed.
func (c chat) failure() string {
	c.w.t.Helper()
	ended := only[session.ExecutionEnded](c.log())
	if f := ended[len(ended)-1].Failure; f != nil {
		return f.Type + ": " + f.Message
	}
	return ""
}

// modelsAsked returns the model of each request, once all sessions are at rest.
func (w *world) modelsAsked() (models []string) {
	w.passivateAll()
	for _, r := range w.requests.all() {
		models = append(models, r.Model)
	}
	return models
}

func TestABrokenConfigFailsTheTurnUntilItIsMended(t *testing.T) {
	w := start(t, script{"go": calls(effect("ran"))}, twoProviders("", ""))
	w.write(".opencode/agents/careful.md", "---\npermission:\n  effect: dney\n---\n")
	c := w.create(NewSession{Agent: "careful"}).turn("go")
	contains(t, c.failure(), "config: "+w.dir+"/.opencode/agents/careful.md:3: permission.effect: must be one of")
	contains(t, c.status().Reason, "careful.md:3")
	_, err := c.send(Prompt{Command: "init"})
	contains(t, fmt.Sprint(err), "careful.md:3")
	equal(t, w.modelsAsked(), nil)

	w.crash()
	w.write(".opencode/agents/careful.md", "---\npermission:\n  effect: deny\n---\n")
	c.resume().wait().wantTranscript("user: go", "assistant: !config", "idle: failed !config",
		"assistant: effect!permission.rejected", "assistant: done", "idle: succeeded")
	equal(t, w.effects.all(), nil)
	resumed, err := w.Resume(w.ctx, c.id, false)
	equal(t, []any{resumed, err}, []any{false, nil})
}

func TestAToolPolicyOutranksEveryRule(t *testing.T) {
	w := start(t, script{"go": calls(shell("echo a && touch m"), shell("echo b"), effect("ran"))},
		configured(`"policies":[{"action":"tool.use","resource":"shell:touch *","effect":"deny"}]`))
	w.write("opencode.json", `{"policies":[{"action":"tool.use","resource":"effect:*","effect":"deny"}]}`)
	c := w.create(NewSession{Rules: []session.Rule{{Action: "*", Resource: "*", Effect: session.Allow}}}).turn("go")
	equal(t, c.transcript()[1], "assistant: shell!permission.rejected shell=b effect!permission.rejected")
	equal(t, strings.Contains(fmt.Sprint(w.lastRequest().Tools), "effect"), false)
}

func TestNoRequestGoesToADeniedProvider(t *testing.T) {
	const agents = `,"agents":{"title":{"model":"other/x"},"compaction":{"model":"other/x"},"general":{"model":"other/x"}}`
	const denial = `"disabled_providers":["other"]`
	for _, host := range []bool{true, false} {
		keys := agents + `,"retry":{"attempts":1}`
		if host {
			keys += "," + denial
		}
		w := start(t, script{"go": calls(delegate("child")), "fail": overloaded}, twoProviders(`,"fallback":["other/x"]`, keys))
		if !host {
			w.write("opencode.json", "{"+denial+"}")
		}
		c := w.chat().turn("go")
		contains(t, strings.Join(w.lastRequest().Results(), ""), "disabled_providers[0]: denies it")
		must(t, errOf(c.send(compact)))
		contains(t, fmt.Sprint(only[session.CompactionEnded](c.wait().log())[0].Failure), "disabled_providers[0]: denies it")
		contains(t, c.turn("fail").failure(), "provider.")
		equal(t, w.modelsAsked(), []string{"m", "m", "m"})
	}
}

func TestAPromptGoesOnlyWhereTheFilesSay(t *testing.T) {
	for file, want := range map[string]string{
		`{"model":"other/x"}`:                                                `opencode.json:1: model: "other/x" changes the provider`,
		`{"agent":{"build":{"model":"other/x"}}}`:                            `agent.build.model: "other/x" changes the provider`,
		`{"provider":{"mock":{"options":{"baseURL":"http://127.0.0.1:9"}}}}`: "provider.mock.options.baseURL: differs",
	} {
		w := start(t, nil, twoProviders("", ""))
		w.write("opencode.json", file)
		contains(t, w.chat().turn("hi").failure(), want)
		// OpenCode's clients name the default model themselves.
		contains(t, w.create(NewSession{Model: session.ModelRef{Provider: "mock", ID: "m"}}).turn("hi").failure(), want)
		equal(t, w.modelsAsked(), nil)
		equal(t, w.create(NewSession{Model: session.ModelRef{Provider: "other", ID: "x"}}).turn("hi").failure(), "")
	}
}

func TestAModelCannotSendASubagentToAnotherProviderThanItsOwn(t *testing.T) {
	w := start(t, script{"go": calls(delegate("child", "model", "mock/m"))},
		twoProviders("", `,"agents":{"general":{"model":"other/x"},"title":{"disabled":true}}`))
	w.chat().turn("go")
	contains(t, w.lastRequest().Results()[0], "a model of the provider other")
}

func TestAWorkspaceLowersLimitsAndTurnsTitlesOff(t *testing.T) {
	w := start(t, script{"go": calls(shell("seq 5"), delegate("child"))}, twoProviders("", ""))
	w.write("opencode.json", `{"tool_output":{"max_lines":2},"experimental":{"subagent_depth":0},"agents":{"title":{"disabled":true}}}`)
	w.chat().turn("go")
	equal(t, w.modelsAsked(), []string{"m", "m"})
	results := w.lastRequest().Results()
	contains(t, results[0], "1\n2\n[Output truncated to 2 lines. To see all of it, grep or read ")
	contains(t, results[1], "nested 0 deep")
}
