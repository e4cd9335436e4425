//go:build realclients

package realclients

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestRunFixesACheckoutAndGoesOnAfterAKill(t *testing.T) {
	s := newFixture(t)
	check := s.ExpectFix()
	host := s.Serve()
	rig.Contains(t, s.opencode("Fix.").Exits(0).Stdout(), "Fixed.")
	check()
	host.Kill()

	s.Serve()
	s.Model.Expect(scripted.Say("It subtracted."))
	rig.Contains(t, s.opencode("--continue", "Why?").Exits(0).Stdout(), "It subtracted.")
	rig.Contains(t, string(s.Model.Await(6).Body), "Fix.", "FAIL", "PASS", "Fixed.")
	s.OnlySession().AwaitHistory(rig.FixHistory + " | user: Why? | It subtracted. | succeeded")
}

func TestRunAsJSONWithAMembersToken(t *testing.T) {
	s := newFixture(t)
	s.Model.Expect(rig.Shell("echo hello"), scripted.Say("Done."))
	s.Serve()
	ada := s.Member("ada", s.Dir)
	s.Env["OPENCODE_PASSWORD"] = ada.Password()
	out := s.opencode("--format", "json", "Go.").Exits(0).Stdout()
	rig.Contains(t, gjson.Get(out, `..#(type=="tool_use").part.state.output`).Str, "hello")
	rig.Equal(t, "the texts", gjson.Get(out, `..#(type=="text")#.part.text`).Raw, `["Done."]`)
	ada.OnlySession()
}

func TestRunRejectsAPermissionUnlessAuto(t *testing.T) {
	s := newFixture(t)
	s.AskFor("shell")
	s.Serve()
	s.Model.Expect(rig.Shell("echo ran >> effects"), scripted.Say("Refused."))
	s.opencode("Go.").Exits(0)
	s.OnlySession().AwaitHistory("user: Go. | shell error | Refused. | succeeded")
	rig.Equal(t, "the effects of a rejected call", s.Read("effects"), "")

	s.Model.Expect(rig.Shell("echo ran >> effects"), scripted.Say("Done."))
	s.opencode("--auto", "Go.").Exits(0)
	rig.Equal(t, "the effects with --auto", s.Read("effects"), "ran\n")
}

func TestRunReportsAFailedExecution(t *testing.T) {
	s := newFixture(t)
	s.Model.Expect(rig.Refuse("the quota is spent"))
	s.Serve()
	rig.Contains(t, s.opencode("Go.").Exits(1).Stderr(), "the quota is spent")
}

func TestRunPrintsARetriedTextOnce(t *testing.T) {
	s := newFixture(t)
	s.Model.Expect(scripted.Reply{Text: []string{"The answer "}, Cut: true}, scripted.Say("The answer is five."))
	s.Serve()
	rig.Equal(t, "stdout", strings.TrimSpace(s.opencode("Go.").Exits(0).Stdout()), "The answer is five.")
}

func TestRunGoesOnAfterARefusedFileAndACutOrEmptyReply(t *testing.T) {
	s := newFixture(t)
	s.Write("bad.pdf", "%PDF-1.4\n1 0 obj")
	half := scripted.Reply{Text: []string{"It is"}, OutputLimit: true}
	s.Model.Expect(rig.Refuse("The PDF is not valid."), half, scripted.Reply{}, scripted.Say("unreadable."))
	s.Serve()
	rig.Contains(t, s.opencode("--file", "bad.pdf", "Read it.").Exits(0).Stdout(), "It is", "unreadable.")
	rig.Contains(t, string(s.Model.Await(4).Body), "was left out", "output token limit", "was empty")
}

// "opencode run" gives up when its connection breaks, but its turn goes on.
func TestATurnOfRunCrossesARestart(t *testing.T) {
	s := newFixture(t)
	s.Model.Expect(rig.Stall("Half a thought"), scripted.Say("Done."))
	host := s.Serve()
	run := s.opencode("Go.")
	s.Model.Await(1)
	host.Kill()
	run.Exits(1)

	s.Serve()
	s.OnlySession().AwaitHistory("user: Go. | Done. | succeeded")
	s.Model.Expect(scripted.Say("Still here."))
	rig.Contains(t, s.opencode("--continue", "And?").Exits(0).Stdout(), "Still here.")
}
