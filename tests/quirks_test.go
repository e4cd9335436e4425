package tests

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// useModel makes the scripted model stand in for a provider's. It costs a dollar for each token of input.
func useModel(site *rig.Site, provider, pkg, name string) {
	site.Config["model"] = provider + "/" + name
	site.Config["providers"] = rig.Object{provider: rig.Object{
		"package":  pkg,
		"settings": rig.Object{"baseURL": site.Model.URL},
		"models":   rig.Object{name: rig.Object{"cost": rig.Object{"input": 1e6, "output": 0}}},
	}}
}

func TestAProviderGetsOneIDForEachConversation(t *testing.T) {
	t.Parallel()
	const header = "X-Opencode-Session"
	site := rig.New(t)
	useModel(site, "opencode-go", "openai-compatible", "deepseek-v4")
	site.Model.Expect(
		scripted.Run(scripted.Use("subagent", rig.Object{"agent": "general", "description": "Help", "prompt": "Help."})),
		scripted.Say("Helped."), scripted.Reply{Text: []string{"<th", "ink>Hm.</think>", "Done."}}, scripted.Say("Again."))
	host := site.Serve()
	s := site.NewSession()
	s.Prompt("Go.")
	site.Model.Await(3)
	s.Await("idle")
	host.Stop()
	site.Serve()
	s.Prompt("More.")

	last := site.Model.Await(4)
	for i, request := range site.Model.Requests() {
		id := request.Header.Get(header)
		isSubagent := i == 1
		if !strings.HasPrefix(id, "ses_") || (id == s.ID) == isSubagent {
			t.Errorf("request %d of %s has the id %q", i, s.ID, id)
		}
	}
	const replies = `messages.#(role=="assistant")#`
	rig.Equal(t, "the reasoning", gjson.GetBytes(last.Body, replies+".reasoning_content").Raw, `["",""]`)
	rig.Equal(t, "the text", gjson.GetBytes(last.Body, replies+"|1.content").Str, "<think>Hm.</think>\n\nDone.")
}

func TestAnAttemptCostsMoneyHoweverItEnds(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	useModel(site, "proxy", "anthropic", "claude-opus-5")
	site.Config["agents"] = rig.Object{"title": rig.Object{"disabled": true}, "build": rig.Object{"temperature": 0.5}}
	site.Model.Expect(scripted.Reply{Text: []string{"Half"}, Cut: true}, rig.Stall("Stalled"))
	host := site.Serve()
	s := site.NewSession()
	cost := func() float64 { return s.Call(http.StatusOK, http.MethodGet, "", nil).Get("data.cost").Num }
	s.Prompt("Go.")
	request := site.Model.Await(2)
	rig.Equal(t, "the settings", gjson.GetBytes(request.Body, "[temperature,thinking.display]").Raw, `["summarized"]`)
	one := cost()
	rig.Equal(t, "the cut attempt has a cost", one > 0, true)

	rig.Until(t, "the text arrives", func() bool { return strings.Contains(s.Messages().Raw, "Stalled") })
	s.Call(http.StatusOK, http.MethodPost, "/interrupt", nil)
	s.Await("idle")
	host.Stop()
	site.Serve()
	rig.Equal(t, "the cost of both attempts", cost(), 2*one)
}

func TestDeepSeekUnderAnotherNameGetsItsReasoning(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	useModel(site, "proxy", "openai-compatible", "coder")
	glob := scripted.Run(scripted.Use("glob", rig.Object{"pattern": "*"}))
	refusal := scripted.Reply{
		Status: http.StatusBadRequest,
		Body:   `{"error":{"message":"The reasoning_content in the thinking mode must be passed back to the API."}}`,
	}
	site.Model.Expect(glob, refusal, glob, scripted.Say("Done."))
	site.Serve()
	s := site.NewSession()
	s.Prompt("Go.")
	s.Await("idle")
	var sent []string
	for _, request := range site.Model.Requests() {
		sent = append(sent, gjson.GetBytes(request.Body, "messages.#.reasoning_content").Raw)
	}
	rig.Equal(t, "the reasoning", strings.Join(sent, " "), `[] [] [""] ["",""]`)
}
