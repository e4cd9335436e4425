package tests

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestRunFixesACheckout(t *testing.T) {
	site := newSite(t)
	check := site.ExpectFix()
	run := site.Troupe("run", "Fix.").Exits(0)
	check()
	rig.Equal(t, "stdout", run.Stdout(), "Fixed.\n")
	rig.Contains(t, run.Stderr(), "sh test.sh", "add.sh")
	site.AwaitNoProcesses()
}

func TestASessionGoesOnAfterAKill(t *testing.T) {
	site := newSite(t)
	check := site.ExpectFix()
	host := site.Serve()
	site.Troupe("run", "Fix.").Exits(0)
	check()
	s := site.OnlySession()
	before := s.Messages().Raw
	host.Kill()

	site.Serve()
	rig.Equal(t, "the messages", s.Messages().Raw, before)
	site.Model.Expect(scripted.Say("It subtracted."))
	site.Troupe("run", "--continue", "Why?").Exits(0)
	rig.Contains(t, string(site.Model.Await(6).Body), "Fix.", "FAIL", "PASS", "Fixed.")
	s.AwaitHistory(rig.FixHistory + " | user: Why? | It subtracted. | succeeded")
}

func TestRunAsJSON(t *testing.T) {
	site := newSite(t)
	site.Model.Expect(rig.Shell("echo hello"), scripted.Reply{Text: []string{"Do"}, Cut: true}, scripted.Say("Done."))
	out := site.Troupe("run", "--format", "json", "Go.").Exits(0).Stdout()
	for line := range strings.Lines(out) {
		if !gjson.Valid(line) || !strings.HasPrefix(gjson.Get(line, "sessionID").Str, "ses_") {
			t.Errorf("not a JSON line with a session: %s", line)
		}
	}
	rig.Equal(t, "the types", gjson.Get(out, "..#.type").Raw, `["start","call","result","retry","text","end"]`)
	rig.Contains(t, gjson.Get(out, "..2.output").String(), "hello")
	rig.Equal(t, "the text", gjson.Get(out, "..4.text").Str, "Done.")
	rig.Equal(t, "the outcome", gjson.Get(out, "..5.outcome").Str, "succeeded")
}

func TestRunWithNoTerminalNeverAsks(t *testing.T) {
	site := newSite(t)
	site.AskFor("shell")
	site.Model.Expect(rig.Shell("echo ran >> effects"), scripted.Say("Refused."))
	// A pipe that stays open and silent, as under many job runners.
	stdin, writer, err := os.Pipe()
	rig.Must(t, err)
	defer stdin.Close()
	defer writer.Close()
	cmd := site.Command(rig.Binary(), "run", "Go.")
	cmd.Stdin = stdin
	rig.Equal(t, "stdout", site.Start(cmd).Exits(0).Stdout(), "Refused.\n")
	rig.Equal(t, "the effects of a rejected call", site.Read("effects"), "")

	site.Model.Expect(rig.Shell("echo ran >> effects"), scripted.Say("Done."))
	site.Troupe("run", "--auto", "Go.").Exits(0)
	rig.Equal(t, "the effects with --auto", site.Read("effects"), "ran\n")
}

func TestRunReadsAPipedPrompt(t *testing.T) {
	site := newSite(t)
	site.Model.Expect(scripted.Say("Fine."))
	cmd := site.Command(rig.Binary(), "run", "Review:", "-")
	cmd.Stdin = strings.NewReader("a piped diff")
	site.Start(cmd).Exits(0)
	rig.Contains(t, site.Model.Await(1).Prompt(), "Review:", "a piped diff")
}

func TestCtrlCStopsTheWork(t *testing.T) {
	rig.NeedLinux(t)
	for _, served := range []bool{false, true} {
		t.Run(fmt.Sprint("served=", served), func(t *testing.T) {
			site := newSite(t)
			site.Config["lifecycle"] = rig.Object{"grace": 100}
			site.Model.Expect(rig.Shell(stubborn))
			if served {
				site.Serve()
			}
			run := site.Troupe("run", "--format=json", "Go.")
			awaitSleepers(t, site)
			run.SignalGroup(syscall.SIGINT)
			run.Exits(130)
			rig.Equal(t, "sleepers", sleepers(site), 0)
			end := gjson.Get(run.Stdout(), `..#(type=="end")`)
			rig.Equal(t, "the outcome", end.Get("outcome").Str, "interrupted")
			rig.Equal(t, "the stopped call", end.Get("receipt.stopped.0.tool").Str, "shell")
		})
	}
}

func TestExitCodes(t *testing.T) {
	site := newSite(t)
	site.Model.Expect(rig.Refuse("the quota is spent"))
	host := site.Serve()
	for _, c := range []struct {
		line, stderr string
		code         int
	}{
		{"run Go.", "the quota is spent", 1},
		{"run --model nobody/nothing Go.", "nobody", 1},
		{"run --session ses_absent Go.", "not found", 1},
		{"session show ses_absent", "not found", 1},
		{"serve --port=0 --config absent.json --data other", "absent.json", 1},
		{"serve --data other --port " + host.URL[strings.LastIndex(host.URL, ":")+1:], "--port", 1},
		{"run", "--help", 2},
		{"run --format xml Go.", "xml", 2},
		{"frobnicate", "frobnicate", 2},
	} {
		p := site.Troupe(strings.Fields(c.line)...).Exits(c.code)
		rig.Contains(t, p.Stderr(), c.stderr)
		rig.Equal(t, "stdout of "+c.line, p.Stdout(), "")
	}
	site.Env["TROUPE_PASSWORD"] = "wrong"
	rig.Contains(t, site.Troupe("session", "list", "--server", host.URL).Exits(1).Stderr(), "refused the password")
}

func TestOfflineSessionCommandsWakeNothing(t *testing.T) {
	site := newSite(t)
	site.UseSingleNode("a node's data folder cannot be read alone")
	site.AskFor("shell")
	site.Model.Expect(rig.Shell("echo ran >> effects"), rig.Stall("Thinking"))
	host := site.Serve()
	asking, streaming := site.NewSession(), site.NewSession()
	asking.Prompt("Go.")
	asking.Await("waiting")
	streaming.Prompt("Think.")
	site.Model.Await(2)
	host.Kill()

	list := site.Troupe("session", "list", "--format=json").Exits(0).Stdout()
	rig.Equal(t, "sessions listed", gjson.Get(list, "#").Int(), 2)
	// Looking at a session three times is not three crashes.
	for _, command := range []string{"show", "log", "show"} {
		site.Troupe("session", command, streaming.ID).Exits(0)
	}
	site.Troupe("session", "approve", asking.ID).Exits(0)
	rig.Equal(t, "model requests", len(site.Model.Requests()), 2)
	rig.Equal(t, "the effects with no host", site.Read("effects"), "")

	site.Model.Expect(scripted.Say("Done."), scripted.Say("Done."))
	site.Serve()
	asking.AwaitHistory("user: Go. | shell completed | Done. | succeeded")
	streaming.AwaitHistory("user: Think. | Done. | succeeded")
	rig.Equal(t, "the effects", site.Read("effects"), "ran\n")
}
