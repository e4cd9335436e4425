//go:build slow

package actors

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/scripted"
)

// remote is a bare repository with one commit on main, and another on the branch "taken".
type remote struct {
	t    *testing.T
	path string
}

func newRemote(t *testing.T) remote {
	dir := t.TempDir()
	runIn(t, dir, "", "sh", "-ec", `git init -qb main work; cd work; echo a >a; git add a
		commit() { git -c user.name=t -c user.email=t@example.com commit -qam "$1"; }
		commit first; git checkout -qb taken; echo b >a; commit theirs; git checkout -q main; git clone -q --bare . ../remote.git`)
	return remote{t, filepath.Join(dir, "remote.git")}
}

func (r remote) git(args ...string) string {
	r.t.Helper()
	output, err := exec.Command("git", append([]string{"-C", r.path}, args...)...).CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %q: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func (r remote) branches() string { return r.git("for-each-ref", "--format=%(refname:short)") }

func (w *world) hasWorkspace(t session.Task) bool {
	return errOf(w.parts.Workspaces.Get(w.ctx, t.Workspace)) == nil
}

func TestOnlyATaskThatHasSucceededIsPushed(t *testing.T) {
	r := newRemote(t)
	w := start(t, script{"write": calls(writes("new", "x\n")), "fail": {scripted.Run(writes("new", "x\n")), {Status: 400}}})
	task := func(prompt, branch string) job {
		return w.task(session.NewTask{Prompt: prompt, Repository: r.path, Push: branch})
	}
	pushed := task("write", "fix").ends("succeeded")
	equal(t, pushed.Branch+" "+pushed.Commit, "fix "+r.git("rev-parse", "fix"))
	added := []session.ChangedFile{{File: "new", Status: "added", Additions: 1}}
	equal(t, pushed.Files, added)
	equal(t, task("nothing", "empty").ends("succeeded").Branch, "")
	failing := task("fail", "late")
	failed := failing.ends("failed provider.invalid-request")
	equal(t, failed.Files, added)
	refusing := task("write", "taken")
	refused := refusing.ends("failed push")
	equal(t, r.branches(), "fix\nmain\ntaken")
	equal(t, r.git("log", "-1", "--format=%s", "taken"), "theirs")

	w.time.advance(time.Second)
	w.eventually("retention to free the pushed task", func() bool {
		must(t, w.parts.Retention.Expire(w.ctx, w.now()))
		return !w.hasWorkspace(pushed)
	})
	wantErr(t, errOf(w.parts.Tasks.Task(w.ctx, pushed.TaskRef)), session.ErrNotFound)
	equal(t, failing.gone() || refusing.gone(), false)

	failing.resume()
	equal(t, failing.ends("succeeded").Branch, "late")
	r.git("branch", "-D", "taken")
	asked := len(w.requests.all())
	refusing.resume()
	equal(t, refusing.ends("succeeded").Answer, refused.Answer)
	equal(t, r.git("show", "taken:new"), "x")
	equal(t, len(w.requests.all()), asked)
}

func TestATaskWithoutAWorkspaceLeavesNothing(t *testing.T) {
	r := newRemote(t)
	w := start(t, nil)
	noRef := w.task(session.NewTask{Prompt: "go", Repository: r.path, Ref: "later"})
	contains(t, noRef.ends("failed workspace").Failure.Message, "later")
	badSetup := w.task(session.NewTask{Prompt: "go", Repository: r.path, Setup: "echo no compiler; false"})
	contains(t, badSetup.ends("failed workspace").Failure.Message, "no compiler")
	slow := w.task(session.NewTask{Prompt: "go", Repository: r.path, Setup: "touch begun; sleep 600", TimeoutMs: 1000})
	w.eventually("the setup", func() bool {
		found, _ := filepath.Glob(filepath.Join(w.parts.DataDir, "workspaces", "*", "begun"))
		return len(found) > 0
	})
	w.time.advance(time.Second)
	slow.ends("failed timeout")
	left, err := filepath.Glob(filepath.Join(w.parts.DataDir, "workspaces", "wsp_*"))
	must(t, err)
	equal(t, left, nil)
	equal(t, len(w.requests.all()), 0)

	r.git("branch", "later", "main")
	must(t, errOf(w.parts.Tasks.Resume(w.ctx, noRef.ref)))
	noRef.ends("succeeded")
}

// Each pass crashes at a later one of the task's own writes, after the step that it records.
func TestATaskRepeatsNothingWhereverTheHostCrashes(t *testing.T) {
	r := newRemote(t)
	var ends sync.Map
	w := startWith(t, func(r *scripted.Request) scripted.Reply {
		if strings.Contains(r.Prompt(), "is not JSON") {
			return scripted.Say("1")
		}
		return script{"write": calls(writes("new", "x\n"))}.reply(r)
	}, announcing(&ends, &recorder[string]{}))
	// They are: made, workspace, sent, correction, sent, verdict, ended and announced.
	const taskWrites = 8
	for lost := int32(2); lost <= taskWrites; lost++ {
		var written atomic.Int32
		w.faults.onAppend(func(c *persistence.Commit, write func() error) error {
			if !strings.HasPrefix(c.Stream, "record/task/") || written.Add(1) < lost {
				return write()
			}
			return errInjected
		})
		branch := fmt.Sprint("fix", lost)
		j := w.task(session.NewTask{Prompt: "write", Repository: r.path, Push: branch, Schema: json.RawMessage("{}")})
		w.eventually("the write to be lost", func() bool { return written.Load() >= lost })
		if !j.gone() {
			j.wait() // A crash during a call would make the session unknown.
		}
		w.crash()
		ended := j.ends("succeeded")
		equal(t, string(ended.Result), "1")
		equal(t, r.git("rev-list", "main.."+branch), ended.Commit)
		equal(t, len(only[session.Admitted](j.log())), 2)
		equal(t, len(w.requests.all()), 3*int(lost-1))
		w.eventually("the announcement", func() bool { return len(valuesOf(&ends)) == int(lost-1) })
		must(t, w.parts.Tasks.Delete(w.ctx, j.ref)) // The next pass must count only its own task's writes.
		w.eventually("the erasure", func() bool {
			return errOf(w.parts.Tasks.Await(w.ctx, j.ref, func(session.Task) bool { return true })) != nil
		})
	}
}

func TestATasksPatchAppliesToItsRefWhateverItsSetupHasChanged(t *testing.T) {
	r := newRemote(t)
	w := start(t, script{"edit": calls(shell("echo task | tee -a a >>lock; rm made"))})
	j := w.task(session.NewTask{Prompt: "edit", Repository: r.path, Setup: "echo setup | tee -a a made other >lock"})
	j.ends("succeeded")
	changes := j.changes()
	equal(t, changes.Omitted, nil)
	equal(t, describeDiffs(changes.Files), []string{"modified a", "added lock"})

	clone := t.TempDir()
	runIn(t, clone, "", "git", "clone", "-q", r.path, ".")
	runIn(t, clone, changes.Files[0].Patch+changes.Files[1].Patch, "git", "apply")
	runIn(t, clone, "a\nsetup\ntask\n", "cmp", "a", "-")
}
