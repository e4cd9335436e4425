package actors

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace/snapshot"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/scripted"
)

// A managedWorld has one managed workspace, in which its sessions work.
type managedWorld struct {
	*world
	workspace session.Workspace
}

// startManaged clones a repository that has the files "a" and "sub/b", and ignores "built".
func startManaged(t *testing.T, s script, options ...option) *managedWorld {
	t.Helper()
	onDisk := func(w *world) { w.deps.FS = vfs.Default }
	w := &managedWorld{world: start(t, s, append(options, onDisk, configured(`"permission":"allow"`))...)}
	git := exec.CommandContext(w.ctx, "sh", "-ec", `git init -qb main; mkdir sub; printf 0 >a; printf 0 >sub/b; echo built >.gitignore
		git add .; git -c user.name=t -c user.email=t@example.com commit -qm first`)
	git.Dir = w.dir
	must(t, git.Run())
	var err error
	w.workspace, err = w.Workspaces().Create(w.ctx, session.NewWorkspace{Repository: w.dir, Setup: new("printf setup >built")})
	must(t, err)
	w.dir = w.workspace.Directory
	return w
}

// failOver goes on with only the journal, in a data folder of another name.
func (w *managedWorld) failOver() {
	w.t.Helper()
	from := w.options.DataDir
	w.t.Cleanup(func() {
		if _, err := os.Stat(from); err == nil {
			w.t.Error("the other data folder was touched")
		}
	})
	w.failOverTo(filepath.Join(w.t.TempDir(), "data"))
}

func (w *managedWorld) failOverTo(to string) {
	w.t.Helper()
	w.faults.onAppend(refuseAll)
	w.kill()
	must(w.t, os.Rename(w.options.DataDir, to))
	for _, cache := range []string{"workspaces", "mirrors", "snapshots"} {
		must(w.t, os.RemoveAll(filepath.Join(to, cache)))
	}
	w.t.Cleanup(w.finish) // Before the new folder is removed.
	w.options.DataDir = to
	w.open()
}

func (w *managedWorld) root() string { return w.parts.Offer.Checkouts.Root(w.workspace.ID) }

func (w *managedWorld) onDisk() bool {
	_, err := os.Stat(w.root())
	return err == nil
}

// wantFile checks a file of the workspace that holds dir.
func (w *managedWorld) wantFile(dir, name, want string) {
	w.t.Helper()
	place := w.parts.Offer.At("", dir)
	checkout, err := place.Open(w.ctx)
	must(w.t, err)
	defer checkout.Release()
	got, _ := os.ReadFile(filepath.Join(place.Directory(), name))
	equal(w.t, string(got), want)
}

// onCheckpoint hooks the appends to the workspace's stream.
func (w *managedWorld) onCheckpoint(hook appendHook) {
	w.faults.onAppend(func(c *persistence.Commit, write func() error) error {
		if c.Stream == w.workspace.ID {
			return hook(c, write)
		}
		return write()
	})
}

func (c chat) notes(cause session.Cause) (texts []string) {
	for _, note := range only[session.Noted](c.log()) {
		if note.Cause == cause {
			texts = append(texts, note.Text)
		}
	}
	return texts
}

// timesTold counts a text in the messages of the latest request to the model.
func (w *world) timesTold(text string) (n int) {
	for _, m := range w.lastRequest().Messages {
		n += strings.Count(m.Text, text)
	}
	return n
}

func TestACallIsSettledAfterItsCheckpoint(t *testing.T) {
	custom := Tool{Name: "custom", Run: func(_ context.Context, call ToolCall) (string, error) {
		return "", errors.Join(os.WriteFile(filepath.Join(call.Directory, "a"), []byte("1"), 0o644), errInjected)
	}}
	for name, call := range map[string]scripted.Call{
		"shell":       shell("printf 1 >a; exit 1"),
		"write":       writes("a", "1"),
		"failed tool": use("custom"),
	} {
		t.Run(name, func(t *testing.T) {
			w := startManaged(t, script{"go": append(calls(call), stalls("next")...)}, withTools(custom), configured(`"snapshots":false`))
			c := w.chat()
			var attempts atomic.Int32
			w.onCheckpoint(func(_ *persistence.Commit, write func() error) error {
				if len(only[session.ToolSettled](c.log())) > 0 {
					t.Error("the call was settled before its checkpoint")
				}
				if attempts.Add(1) == 1 {
					return errInjected
				}
				return write()
			})
			c.prompt("go")
			w.eventually("the next step", func() bool { return len(w.requests.all()) == 2 })
			w.failOver()
			w.wantFile(w.dir, "a", "1")
		})
	}
}

func TestAnInterruptedCallHasItsCheckpointOrIsUnknown(t *testing.T) {
	work := script{"go": calls(shell("printf 1 >a; echo $$ >built; sleep 60"))}
	interrupted := func(w *managedWorld) chat {
		must(t, os.Remove(filepath.Join(w.dir, "built")))
		c := w.chat().prompt("go")
		w.pidIn("built")
		return c
	}
	w := startManaged(t, work)
	c := interrupted(w)
	c.interrupt(Interrupt{})
	equal(t, c.wait().status().State, session.Idle)
	w.failOver()
	w.wantFile(w.dir, "a", "1")

	w = startManaged(t, work)
	c = interrupted(w)
	w.onCheckpoint(refuseAll)
	c.interrupt(Interrupt{})
	status := c.wait().status()
	equal(t, status.State, session.Unknown)
	contains(t, status.Reason, "could not be saved")
	contains(t, status.Reason, errInjected.Error())
}

func TestACallWhoseCheckoutWasReplacedIsUnknown(t *testing.T) {
	w := startManaged(t, script{"go": calls(shell(`printf 1 >a; rm -r "$PWD"`))}, configured(`"sandbox":{"level":"off"}`))
	c := w.chat().turn("go")
	equal(t, c.status().State, session.Unknown)
	c.turn("again")
	equal(t, w.timesTold("was restored"), 1)
}

func TestTheEndOfAJobAndOfATurnHaveCheckpoints(t *testing.T) {
	job := scripted.Use("shell", map[string]any{"command": "until [ ! -e built ]; do sleep 0.01; done; printf 1 >a", "background": true})
	w := startManaged(t, script{"job": calls(job)})
	c := w.chat().turn("job")
	c.interrupt(Interrupt{})
	// The job's end is the last that the journal takes.
	var ended atomic.Bool
	w.faults.onAppend(func(commit *persistence.Commit, write func() error) error {
		if ended.Load() || holds(commit, session.JobEnded{}) {
			ended.Store(true)
			return errInjected
		}
		return write()
	})
	must(t, os.Remove(filepath.Join(w.dir, "built")))
	w.eventually("the job's end", ended.Load)
	w.failOver()
	w.wantFile(w.dir, "a", "1")

	must(t, os.WriteFile(filepath.Join(w.root(), "a"), []byte("2"), 0o644))
	w.chat().turn("talk")
	w.failOver()
	w.wantFile(w.dir, "a", "2")
}

func TestTheModelIsToldOnceOfARebuildAndItsOldPathsWork(t *testing.T) {
	s := script{"first": calls(shell("printf mine >built; mkfifo pipe")), "more": calls(shell("printf 1 >more"))}
	w := startManaged(t, s)
	s["old paths"] = calls(writes(w.dir+"/c", w.dir), shell("cp "+w.dir+"/built d"))
	c := w.chat().turn("first").turn("more")
	equal(t, len(c.notes(session.CauseUnsaved)), 1)
	equal(t, w.timesTold(`"pipe" (`), 1)
	equal(t, len(c.notes(session.CauseCheckout)), 0)

	w.failOver()
	c.messages()
	w.chat()
	equal(t, w.onDisk(), false)
	before := len(w.requests.all())
	c.turn("old paths")
	told := slices.IndexFunc(w.requests.all()[before].Messages, func(m scripted.Message) bool { return strings.Contains(m.Text, "was restored") })
	if told < 0 {
		t.Fatal("the first step after the rebuild was not told of it")
	}
	for _, part := range []string{"rebuilt by the setup command", w.root(), `"pipe"`} {
		contains(t, c.notes(session.CauseCheckout)[0], part)
	}
	w.wantFile(w.dir, "c", w.dir)
	w.wantFile(w.dir, "d", "setup")
	equal(t, c.status().Info.Directory, w.workspace.Directory)

	w.restart()
	c.turn("talk")
	equal(t, w.timesTold("was restored"), 1)
	// A revert takes the note away with the turn.
	c.stage("old paths")
	c.turn("talk again")
	equal(t, w.timesTold("was restored"), 1)
}

func TestTheModelIsToldWhenItsWorkspaceIsBackAtItsFirstPath(t *testing.T) {
	w := startManaged(t, script{})
	first := w.options.DataDir
	c := w.chat().turn("talk")
	for _, data := range []string{filepath.Join(t.TempDir(), "data"), first} {
		w.failOverTo(data)
		c.turn("talk")
		equal(t, w.timesTold(fmt.Sprintf("root is now %q", w.root())), 1)
	}
}

func TestUndoWorksAfterAFailover(t *testing.T) {
	w := startManaged(t, script{"one": calls(writes("a", "1")), "two": calls(shell("printf 2 >a; rm sub/b"))})
	c := w.chat().turn("one").turn("two")
	w.failOver()
	equal(t, c.diff(DiffQuery{}), []string{"modified a", "deleted sub/b"})
	c.stage("two")
	w.failOver()
	w.wantFile(w.dir, "a", "1")
	must(t, w.ClearRevert(w.ctx, c.id))
	w.failOver()
	w.wantFile(w.dir, "a", "2")
}

func TestARevertThatCannotBeSavedChangesNothing(t *testing.T) {
	w := startManaged(t, script{"one": calls(writes("a", "1"))})
	c := w.chat().turn("one")
	w.onCheckpoint(func(*persistence.Commit, func() error) error { return snapshot.ErrTooLarge }) // It is not tried again.
	_, err := c.tryStage("one")
	wantErr(t, err, session.ErrUnavailable)
	equal(t, c.status().Info.Revert, nil)
	w.faults.onAppend(nil)
	w.wantFile(w.dir, "a", "1")
}

func TestAnApprovalOutlastsAFailover(t *testing.T) {
	s := script{}
	w := startManaged(t, s)
	s["go"] = calls(shell("printf 1 >" + w.dir + "/a"))
	c := w.create(NewSession{Rules: []session.Rule{{Action: "shell", Resource: "*", Effect: session.Ask}}}).prompt("go")
	request := c.asked()
	w.failOver()
	must(t, c.answer(request, session.Once))
	c.wait()
	w.wantFile(w.dir, "a", "1")
}

func TestSessionsComeToAWorkspaceThatIsOffTheDisk(t *testing.T) {
	w := startManaged(t, script{"go": calls(writes("b", "1"))})
	w.failOver()
	wantErr(t, errOf(w.Create(w.ctx, NewSession{Directory: w.dir + "/none"})), session.ErrNoDirectory)
	wantErr(t, errOf(w.Create(w.ctx, NewSession{Directory: w.parts.Offer.Checkouts.Root("wsp_00000000000000000000000000")})), session.ErrUnknownWorkspace)
	info := w.create(NewSession{Directory: w.root() + "/sub"}).turn("go").status().Info
	equal(t, []string{info.Directory, info.Subpath}, []string{w.dir + "/sub", "sub"})
	w.wantFile(w.dir, "sub/b", "1")

	w.failOver()
	moved := w.create(NewSession{Directory: t.TempDir()})
	_, err := moved.send(Prompt{Kind: session.MoveItem, Text: w.dir})
	must(t, err)
	moved.wait().turn("go")
	w.wantFile(w.dir, "b", "1")
}

func TestAForkCanTakeTheFilesOfItsStep(t *testing.T) {
	s := script{"one": calls(writes("a", "1")), "two": calls(writes("a", "2"))}
	w := startManaged(t, s)
	s["old path"] = calls(writes(w.dir+"/a", "3"))
	c := w.chat().turn("one").turn("two")
	w.failOver()
	prompts := slices.DeleteFunc(c.messages(), func(m session.Message) bool { return m.Kind != session.UserMessage })
	var fork session.Info
	for i, before := range []string{prompts[0].ID, prompts[1].ID, ""} {
		var err error
		fork, err = w.ForkWithFiles(w.ctx, c.id, before)
		must(t, err)
		w.wantFile(fork.Directory, "a", "012"[i:i+1])
	}
	forked := chat{w: w.world, id: fork.ID}
	forked.turn("old path")
	equal(t, w.timesTold("This session is a fork"), 1)
	w.wantFile(fork.Directory, "a", "3")
	forked.stage("two")
	w.wantFile(fork.Directory, "a", "1")
	w.wantFile(w.dir, "a", "2")

	plain := w.create(NewSession{Directory: t.TempDir()}).turn("talk")
	wantErr(t, errOf(w.ForkWithFiles(w.ctx, plain.id, "")), session.ErrInvalid)
}

func TestARefusedSnapshotIsShownOnce(t *testing.T) {
	w := start(t, script{"go": calls(writes("a", "1"), writes("b", "1"))}, checkout)
	must(t, os.MkdirAll(w.options.DataDir, 0o700))
	must(t, os.WriteFile(filepath.Join(w.options.DataDir, "snapshots"), nil, 0o600))
	c := w.chat().turn("go").turn("go")
	equal(t, len(c.notes(session.CauseUnsaved)), 1)
	equal(t, w.timesTold("No snapshot"), 0)
}
