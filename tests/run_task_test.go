package tests

import (
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// obeying runs the first line of each prompt as a command, and then answers in JSON. A
// prompt that begins with "refuse" fails instead.
func obeying(r *scripted.Request) scripted.Reply {
	command, _, _ := strings.Cut(r.Prompt(), "\n")
	switch {
	case len(r.Tools) == 0:
		return scripted.Say("A title")
	case strings.HasPrefix(command, "refuse"):
		return rig.Refuse("No.")
	case r.Step() == 0:
		return rig.Shell(command)
	}
	return scripted.Say(`{"fixed": true}`)
}

func lastLine(p *rig.Process) string {
	lines := strings.Split(strings.TrimSpace(p.Stdout()), "\n")
	return lines[len(lines)-1]
}

func TestRunFollowsOneTaskHoweverOftenItIsAsked(t *testing.T) {
	site := newSite(t)
	site.Model.Script(obeying)
	site.Write("result.json", "\ufeff"+`{"required": ["fixed"]}`)
	site.Serve()
	run := []string{"run", "--id", "ci/1", "--repo", ".", "--push", "fix/{id}", "--timeout", "1h", "--schema", "result.json", "echo x >>new"}
	asJSON := slices.Concat(run, []string{"--format", "json"})

	first, second := site.Troupe(asJSON...), site.Troupe(asJSON...)
	last := lastLine(first.Exits(0))
	rig.Equal(t, "the second's last line", lastLine(second.Exits(0)), last)
	rig.Equal(t, "the result", gjson.Get(last, "[outcome,result,branch,files.#.file,rejected]").Raw,
		`["succeeded",{"fixed":true},"fix/ci/1",["new"],[]]`)
	rig.Equal(t, "the branch's file", site.Git("show", "fix/ci/1:new"), "x\n")

	rig.Equal(t, "stdout", site.Troupe(run...).Exits(0).Stdout(), `{"fixed":true}`+"\n")
	for _, id := range []string{"ci/1", gjson.Get(last, "sessionID").Str} {
		wait := site.Troupe("session", "wait", id, "--format", "json").Exits(0)
		rig.Equal(t, "the last line of wait", lastLine(wait), last)
		rig.Contains(t, wait.Stdout(), `"type":"call"`)
	}
	rig.Contains(t, site.Troupe("session", "diff", "ci/1").Exits(0).Stdout(), "+++ b/new\n@@ -0,0 +1 @@\n+x\n")
	rig.Contains(t, site.Troupe("run", "--id", "ci/1", "Something else").Exits(1).Stderr(), "ci/1")
}

func TestADetachedTaskWaitsForAHostAndOutlivesItsFollowers(t *testing.T) {
	site := newSite(t)
	site.Model.Script(obeying)
	detached := site.Troupe("run", "--detach", gated).Exits(0)
	rig.Contains(t, detached.Stderr(), "No host is running", "only queued")
	rig.Equal(t, "the model's requests", len(site.Model.Requests()), 0)

	id := strings.TrimSpace(detached.Stdout())
	host := site.Troupe("session", "wait", id)
	site.AwaitFile("effects")
	other := site.Troupe("session", "wait", id)
	rig.Until(t, "the other shows the call", func() bool { return strings.Contains(other.Stderr(), "› shell") })
	host.Kill()
	rig.Until(t, "the other runs the host", func() bool { return strings.Contains(other.Stderr(), "runs it now") })
	site.Write("gate", "")
	rig.Equal(t, "stdout", other.Exits(0).Stdout(), `{"fixed": true}`+"\n")
	rig.Equal(t, "the effects", site.Read("effects"), "ran\n")
}

func TestCtrlCCancelsATaskAndRetryGoesOn(t *testing.T) {
	site := newSite(t)
	site.Model.Expect(rig.Stall("Half"), scripted.Say("Done."))
	site.Serve()
	run := []string{"run", "--id", "a", "--format", "json", "Go."}
	first := site.Troupe(run...)
	site.Model.Await(1)
	first.Signal(syscall.SIGINT)
	last := lastLine(first.Exits(130))
	rig.Equal(t, "the outcome", gjson.Get(last, "outcome").Str, "interrupted")
	rig.Equal(t, "the last line", lastLine(site.Troupe(run...).Exits(1)), last)
	rig.Equal(t, "the answer", gjson.Get(lastLine(site.Troupe(append(run, "--retry")...).Exits(0)), "answer").Str, "Done.")
}

func TestABatchDoesOnlyWhatIsLeft(t *testing.T) {
	site := newSite(t)
	site.Model.Script(obeying)
	site.Serve()
	effects := filepath.Join(site.Dir, "effects")
	one, two := "echo 1 >>"+effects, "echo 2 >>"+effects
	batch := []string{"batch", "tasks.csv", "--parallel", "1"}

	site.Write("tasks.csv", "Prompt;Timeout\n"+one+";\n"+two+";soon\n;1h\n")
	rig.Contains(t, site.Troupe(batch...).Exits(1).Stderr(), "line 3: timeout", "line 4: the task has no prompt")
	rig.Equal(t, "the model's requests", len(site.Model.Requests()), 0)

	site.Write("tasks.csv", "prompt\n"+one+"\nrefuse\n")
	table := site.Troupe(batch...).Exits(1).Stdout()
	rig.Contains(t, table, "succeeded", "failed", "1 of 2 succeeded")

	site.Write("tasks.csv", "prompt,timeout\n"+two+",\n"+one+",1h\n")
	result := site.Troupe(append(batch, "--format", "json")...).Exits(0).Stdout()
	rig.Equal(t, "the result", gjson.Get(result, "[total,succeeded,tasks.#.outcome]").Raw, `[2,2,["succeeded","succeeded"]]`)
	rig.Equal(t, "the effects", site.Read("effects"), "1\n2\n")
	rig.Contains(t, site.Troupe("batch", "list").Exits(0).Stdout(), gjson.Get(result, "id").Str)
}

func TestABatchThatWaitsForAHostStartsAsItsFileIsNow(t *testing.T) {
	site := newSite(t)
	site.UseSingleNode("the command is the host")
	site.Model.Script(obeying)
	site.Write("tasks.csv", "id,prompt\na,echo typo >>effects\nb,echo removed >>effects\n")
	site.Troupe("batch", "tasks.csv", "--detach").Exits(0)
	site.Write("tasks.csv", "id,prompt\na,echo mended >>effects\n")
	site.Troupe("batch", "tasks.csv").Exits(0)
	rig.Equal(t, "the effects", site.Read("effects"), "mended\n")
}

func TestTheHostOfARunStaysForABatchThatUsesIt(t *testing.T) {
	site := newSite(t)
	site.Model.Script(obeying)
	run := site.Troupe("run", "--id", "a", "echo >started; until [ -e first ]; do sleep 0.05; done")
	site.AwaitFile("started")
	site.Write("tasks.jsonl", `{"prompt": "`+gated+`"}`)
	batch := site.Troupe("batch", "tasks.jsonl")
	site.AwaitFile("effects")
	site.Write("first", "")
	rig.Until(t, "the run stays", func() bool { return strings.Contains(run.Stderr(), "Another client") })
	site.Write("gate", "")
	batch.Exits(0)
	run.Exits(0)
}

func TestCtrlCLeavesABatchRunning(t *testing.T) {
	site := newSite(t)
	site.Model.Script(obeying)
	site.Serve()
	site.Write("tasks.jsonl", `{"prompt": "`+gated+`"} {"prompt": "true"}`)
	batch := site.Troupe("batch", "tasks.jsonl", "--id", "b", "-j", "1")
	rig.Until(t, "it shows progress", func() bool { return strings.Contains(batch.Stderr(), "1 running, 1 queued") })
	batch.Signal(syscall.SIGINT)
	rig.Contains(t, batch.Exits(130).Stderr(), "goes on in the host", "troupe batch wait b")
	site.Write("gate", "")
	rig.Contains(t, site.Troupe("batch", "wait", "b").Exits(0).Stdout(), "2 of 2 succeeded")
}
