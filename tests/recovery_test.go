package tests

import (
	"net/http"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// begin starts a host and a session, and sends the prompt "Go.".
func begin(site *rig.Site, replies ...scripted.Reply) (*rig.Host, rig.Session) {
	site.Model.Expect(replies...)
	host := site.Serve()
	s := site.NewSession()
	s.Prompt("Go.")
	return host, s
}

func TestAKillMidStreamRepeatsTheStep(t *testing.T) {
	site := newSite(t)
	host, s := begin(site, rig.Stall("Half a thought"), scripted.Say("Done."))
	rig.Until(t, "the text streams", func() bool { return strings.Contains(s.History(), "Half a thought") })
	host.Kill()

	site.Serve()
	// Nothing has asked for the session, so the host found it by itself.
	if again := site.Model.Await(2); strings.Contains(string(again.Body), "Half a thought") {
		t.Error("the model sees the step that was cut short")
	}
	s.AwaitHistory("user: Go. | Done. | succeeded")
	rig.Equal(t, "executions", s.Count("execution.started"), 1)
}

func TestAKillMidEffectWithNoReattachIsUnknownUntilResumed(t *testing.T) {
	site := newSite(t)
	site.Config["lifecycle"] = rig.Object{"reattach": 0}
	host, s := begin(site, rig.Shell(gated))
	site.AwaitFile("effects")
	host.Kill()

	host = site.Serve()
	s.Await("unknown")
	host.Kill()
	site.Serve()
	rig.Contains(t, site.Troupe("session", "show", s.ID).Exits(0).Stdout(), "unknown", "resume")

	site.Model.Expect(scripted.Say("Checked."))
	site.Troupe("session", "resume", s.ID).Exits(0)
	s.AwaitHistory("user: Go. | shell error | failed | Checked. | succeeded")
	rig.Contains(t, strings.Join(site.Model.Await(2).Results(), ""), "unknown")
	rig.Equal(t, "the effects", site.Read("effects"), "ran\n")
}

func TestThePolicyCanGoOnFromUnknown(t *testing.T) {
	site := newSite(t)
	site.UseSingleNode("a cluster may recover the session on another node, which cannot see the tool end")
	site.Config["recovery"] = rig.Object{"unknown": "continue"}
	site.Config["lifecycle"] = rig.Object{"reattach": 0}
	host, s := begin(site, rig.Shell(gated), scripted.Say("Checked."))
	site.AwaitFile("effects")
	host.Kill()

	site.Serve()
	site.Model.Await(2)
	s.Await("idle")
	rig.Contains(t, s.History(), "shell error", "Checked. | succeeded")
	rig.Equal(t, "the effects", site.Read("effects"), "ran\n")
}

func TestAKillDuringACancelQuarantines(t *testing.T) {
	rig.NeedLinux(t)
	site := newSite(t)
	site.Config["lifecycle"] = rig.Object{"grace": "1h"}
	host, s := begin(site, rig.Shell(stubborn))
	awaitSleepers(t, site)
	s.Call(http.StatusOK, "POST", "/interrupt", nil)
	s.Await("cancelling")
	rig.Equal(t, "sleepers in the grace period", sleepers(site), 3)
	rig.Equal(t, "ends before the work has stopped", s.Count("execution.ended"), 0)
	host.Kill()

	site.Serve()
	s.Await("quarantined")
	rig.Equal(t, "sleepers", sleepers(site), 0)
	s.Call(http.StatusConflict, "POST", "/prompt", rig.Object{"text": "Refused."})
	rig.Contains(t, site.Troupe("session", "resume", s.ID).Exits(1).Stderr(), "release")
	site.Troupe("session", "resume", "--release", s.ID).Exits(0)
	s.Await("idle")

	site.Model.Expect(scripted.Say("Done."))
	s.Prompt("Again.")
	s.AwaitHistory("user: Go. | shell error | failed | user: Again. | Done. | succeeded")
}

func TestAnApprovalWaitsAcrossKills(t *testing.T) {
	site := newSite(t)
	site.AskFor("shell")
	host, s := begin(site, rig.Shell("echo ran >> effects"), scripted.Say("Done."))
	s.Await("waiting")
	asked := s.Call(http.StatusOK, "GET", "/permission", nil)
	// More kills than would quarantine a session at work.
	for range 4 {
		host.Kill()
		host = site.Serve()
		rig.Equal(t, "the request", s.Call(http.StatusOK, "GET", "/permission", nil).Raw, asked.Raw)
	}
	rig.Equal(t, "the effects before the approval", site.Read("effects"), "")
	s.Call(http.StatusNoContent, "POST", "/permission/"+asked.Get("data.0.id").Str+"/reply", rig.Object{"decision": "once"})
	s.AwaitHistory("user: Go. | shell completed | Done. | succeeded")
	rig.Equal(t, "the effects", site.Read("effects"), "ran\n")
}

func TestARejectionIsNotResumed(t *testing.T) {
	site := newSite(t)
	site.AskFor("shell")
	host, s := begin(site, rig.Shell("echo ran >> effects"))
	s.Await("waiting")
	site.Troupe("session", "approve", "--reject", s.ID).Exits(0)
	s.Await("idle")
	host.Kill()

	site.Serve()
	s.AwaitHistory("user: Go. | shell error | interrupted")
	rig.Equal(t, "the effects", site.Read("effects"), "")
}

func TestAnAdmitOnlyPromptSleepsThroughAKill(t *testing.T) {
	site := newSite(t)
	host := site.Serve()
	s := site.NewSession()
	s.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_1", "text": "Go.", "resume": false})
	host.Kill()

	site.Serve()
	rig.Equal(t, "the status", s.Status().Get("[state,pending]").Raw, `["idle",1]`)
	s.Call(http.StatusConflict, "POST", "/prompt", rig.Object{"id": "msg_1", "text": "Something else."})
	site.Model.Expect(scripted.Say("Done."))
	for range 3 {
		s.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_1", "text": "Go.", "resume": true})
		s.AwaitHistory("user: Go. | Done. | succeeded")
	}
}

func TestAQueuedPromptRunsAfterAKill(t *testing.T) {
	site := newSite(t)
	host, s := begin(site, rig.Stall(""), scripted.Say("One."), scripted.Say("Two."))
	site.Model.Await(1)
	s.Call(http.StatusOK, "POST", "/prompt", rig.Object{"text": "Next.", "delivery": "queue"})
	host.Kill()

	site.Serve()
	s.AwaitHistory("user: Go. | One. | user: Next. | Two. | succeeded")
}

func TestTheThirdCrashInARowQuarantines(t *testing.T) {
	site := newSite(t)
	host, s := begin(site, rig.Stall(""), rig.Stall(""), rig.Stall(""))
	for crash := 1; crash <= 3; crash++ {
		site.Model.Await(crash)
		host.Kill()
		host = site.Serve()
	}
	s.Await("quarantined")
	rig.Equal(t, "the history", s.History(), "user: Go. | failed")
}

func TestAnOldTurnIsNotResumedUnasked(t *testing.T) {
	site := newSite(t)
	site.Config["recovery"] = rig.Object{"max_age": 1}
	host, s := begin(site, rig.Stall(""))
	site.Model.Await(1)
	host.Kill()

	site.Serve()
	s.Await("unknown")
	site.Model.Expect(scripted.Say("Done."))
	site.Troupe("session", "resume", s.ID).Exits(0)
	s.AwaitHistory("user: Go. | failed | Done. | succeeded")
}
