package tests

import (
	"net/http"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func awaitPause(t *testing.T, s rig.Session) (paused gjson.Result) {
	t.Helper()
	rig.Until(t, "the session is paused", func() bool { paused = s.Status().Get("paused"); return paused.Exists() })
	return paused
}

// awayFromMidnight keeps midnight UTC out of a test, since a day's budget starts afresh then.
func awayFromMidnight() {
	const day = 24 * time.Hour
	if left := time.Until(time.Now().Truncate(day).Add(day)); left < rig.Timeout {
		time.Sleep(left)
	}
}

func spentSteps(site *rig.Site, path string) int64 {
	return site.Call(http.StatusOK, "GET", "/api/troupe"+path+"/budget", nil).Get("data.spent.steps").Int()
}

func TestABudgetPausesASubagentAcrossAKillUntilItIsRaised(t *testing.T) {
	site := newSite(t)
	site.Model.Expect(
		scripted.Run(scripted.Use("subagent", rig.Object{"agent": "general", "description": "Help", "prompt": "Help."})),
		rig.Shell("echo ran >> effects"),
	)
	host := site.Serve()
	s := site.NewSession()
	site.Troupe("session", "budget", s.ID, "--steps", "2").Exits(0)
	s.Prompt("Go.")
	rig.Equal(t, "the limit", awaitPause(t, s).Get("limit").Str, "steps")
	host.Kill()

	site.Serve()
	awaitPause(t, s)
	rig.Contains(t, site.Troupe("session", "show", s.ID).Exits(0).Stdout(),
		"waiting", "limit on steps (2 of 2)", "troupe session budget "+s.ID+" --steps")
	rig.Contains(t, site.Troupe("session", "budget", s.ID, "--cost", "5").Exits(0).Stdout(), "of $5.0000", "2 of 2, reached")

	site.Model.Expect(scripted.Say("Helped."), scripted.Say("Done."))
	site.Troupe("session", "budget", s.ID, "--steps", "4", "--cost", "0").Exits(0) // The model has no price.
	s.AwaitHistory("user: Go. | subagent completed | Done. | succeeded")
	rig.Equal(t, "the steps", spentSteps(site, "/session/"+s.ID), 4)
	rig.Equal(t, "the effects", site.Read("effects"), "ran\n")

	s.Prompt("More.")
	awaitPause(t, s)
	site.Troupe("session", "interrupt", s.ID).Exits(0)
	rig.Equal(t, "the parked prompts", s.Await("idle").Get("parked").Int(), 1)
}

func TestTheDaysBudgetOutlastsAKillAndADeletion(t *testing.T) {
	site := newSite(t)
	awayFromMidnight()
	site.Config["budget"] = rig.Object{"day": rig.Object{"steps": 1}}
	host, first := begin(site, scripted.Say("One."))
	first.AwaitHistory("user: Go. | One. | succeeded")
	first.Prompt("More.")
	awaitPause(t, first)
	site.Troupe("session", "delete", first.ID).Exits(0)
	host.Kill()

	site.Serve()
	second := site.NewSession()
	second.Prompt("Go.")
	rig.Equal(t, "the day's steps", awaitPause(t, second).Get("spent.steps").Int(), 1)
	rig.Contains(t, second.Status().Get("next").Str, "troupe budget --steps")

	site.Model.Expect(scripted.Say("Two."))
	site.Troupe("budget", "--steps", "5").Exits(0)
	second.AwaitHistory("user: Go. | Two. | succeeded")
	rig.Equal(t, "the day's steps", spentSteps(site, ""), 2)
	rig.Contains(t, site.Troupe("budget", "--reset").Exits(0).Stdout(), "2 of 1, reached")

	site.Troupe("budget", "--cost", "-1").Exits(2)
	site.Call(http.StatusBadRequest, "PUT", "/api/troupe/budget", rig.Object{"budget": rig.Object{"steps": -1}})
	site.Call(http.StatusBadRequest, "PUT", "/api/troupe/budget", rig.Object{"budget": rig.Object{"costs": 5}})
	site.Call(http.StatusNotFound, "GET", "/api/troupe/session/"+first.ID+"/budget", nil)
}

func TestRunTellsOfAPauseAndLeavesTheTurnToGoOn(t *testing.T) {
	site := newSite(t)
	site.Config["budget"] = rig.Object{"session": rig.Object{"cost": 0.01}}
	site.Config["providers"] = rig.Object{"test": rig.Object{
		"settings": rig.Object{"baseURL": site.Model.URL},
		"models":   rig.Object{"scripted": rig.Object{"cost": rig.Object{"input": 1000, "output": 1000}}},
	}}
	site.Model.Expect(rig.Shell("true"))
	site.Serve()
	rig.Contains(t, site.Troupe("run", "Go.").Exits(1).Stderr(), "limit on cost", "of $0.0100", "troupe session budget")

	site.Model.Expect(scripted.Say("Done."))
	s := site.OnlySession()
	site.Troupe("session", "budget", s.ID, "--cost", "0").Exits(0)
	s.AwaitHistory("user: Go. | shell completed | Done. | succeeded")
}

func TestWaitingForASlotCanBeCancelledAndOutlastsAKill(t *testing.T) {
	site := newSite(t)
	site.UseSingleNode("each node has slots of its own")
	site.Config["providers"] = rig.Object{"test": rig.Object{"settings": rig.Object{"baseURL": site.Model.URL}, "concurrency": 1}}
	host, holder := begin(site, rig.Stall("Thinking"))
	site.Model.Await(1)
	cancelled, patient := site.NewSession(), site.NewSession()
	cancelled.Prompt("Never.")
	patient.Prompt("Later.")
	site.Troupe("session", "interrupt", cancelled.ID).Exits(0)
	cancelled.AwaitHistory("user: Never. | interrupted")
	rig.Equal(t, "the requests", len(site.Model.Requests()), 1)
	host.Kill()

	site.Model.Expect(scripted.Say("Done."), scripted.Say("Done."))
	site.Serve()
	holder.AwaitHistory("user: Go. | Done. | succeeded")
	patient.AwaitHistory("user: Later. | Done. | succeeded")
}

func TestAFallbackKeepsTheTurnAcrossAKill(t *testing.T) {
	site := newSite(t)
	site.Config["retry"] = rig.Object{"attempts": 2, "min_delay": 1, "max_delay": 10}
	site.Config["providers"] = rig.Object{"test": rig.Object{"settings": rig.Object{"baseURL": site.Model.URL}, "fallback": []string{"test/spare"}}}
	overloaded := scripted.Reply{Status: http.StatusServiceUnavailable}
	host, s := begin(site, overloaded, overloaded, rig.Stall("Thinking"), scripted.Say("Done."), scripted.Say("Again."))
	site.Model.Await(3)
	host.Kill()

	site.Serve()
	s.AwaitHistory("user: Go. | Done. | succeeded")
	s.Prompt("More.")
	for i, model := range []string{"scripted", "scripted", "spare", "spare", "scripted"} {
		rig.Equal(t, "the model", site.Model.Await(i+1).Model, model)
	}
	rig.Equal(t, "the fallbacks", s.Count("model.fallback"), 1)
}
