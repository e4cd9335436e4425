package actors

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/scripted"
)

// checkout makes the workspace one that has snapshots.
func checkout(w *world) { w.write(".git/HEAD", "ref: refs/heads/main\n") }

func writes(name, content string) scripted.Call {
	return scripted.Use("write", map[string]string{"path": name, "content": content})
}

var editing = script{
	"one": calls(writes("a", "1")),
	"two": {scripted.Run(writes("a", "2")), scripted.Run(writes("b", "2"), shell("rm old"))},
}

// edited returns a session after the turns "one" and "two" of editing.
func edited(t *testing.T) (*world, chat) {
	w := startWith(t, summaries(editing), checkout)
	w.write("old", "0")
	return w, w.chat().turn("one").turn("two")
}

func (w *world) wantFiles(want map[string]string) {
	w.t.Helper()
	entries, err := os.ReadDir(w.dir)
	must(w.t, err)
	got := map[string]string{}
	for _, entry := range entries {
		if content, err := os.ReadFile(filepath.Join(w.dir, entry.Name())); err == nil {
			got[entry.Name()] = string(content)
		}
	}
	if len(got)+len(want) > 0 {
		equal(w.t, got, want)
	}
}

// idOf returns the id of the message with a text.
func (c chat) idOf(text string) string {
	messages := c.messages()
	return messages[slices.IndexFunc(messages, func(m session.Message) bool { return m.Input.Text == text })].ID
}

func (c chat) tryStage(prompt string) (session.Revert, error) {
	return c.w.StageRevert(c.w.ctx, c.id, c.idOf(prompt), true)
}

func (c chat) stage(prompt string) session.Revert {
	c.w.t.Helper()
	revert, err := c.tryStage(prompt)
	must(c.w.t, err)
	return revert
}

func (c chat) diff(q DiffQuery) []string {
	c.w.t.Helper()
	diffs, err := c.w.Diff(c.w.ctx, c.id, q)
	must(c.w.t, err)
	return describeDiffs(diffs)
}

func describeDiffs(diffs []session.FileDiff) (lines []string) {
	for _, d := range diffs {
		lines = append(lines, d.Status+" "+d.File)
	}
	return lines
}

func (w *world) hasSnapshots() bool {
	packs, _ := filepath.Glob(filepath.Join(w.options.DataDir, "snapshots", "*.pack"))
	return len(packs) > 0
}

func TestOnlyAnEffectTakesASnapshot(t *testing.T) {
	w := start(t, script{"read": calls(scripted.Use("glob", map[string]string{"pattern": "*"})), "one": editing["one"]}, checkout)
	c := w.chat().turn("hi").turn("read")
	equal(t, only[session.Snapshotted](c.log()), nil)

	equal(t, w.hasSnapshots(), false)

	equal(t, c.turn("one").messages()[8].Snapshot.Files, []string{"a"})
	equal(t, w.hasSnapshots(), true)
}

func TestDiffCoversWholeTurns(t *testing.T) {
	w, c := edited(t)
	w.write("mine", "x")
	w.crash()
	equal(t, c.diff(DiffQuery{}), []string{"modified a", "added b", "deleted old"})
	equal(t, c.diff(DiffQuery{From: c.idOf("one")}), []string{"added a"})
	equal(t, c.diff(DiffQuery{From: c.idOf("one"), To: c.idOf("two")}), []string{"added a", "added b", "deleted old"})
	wantErr(t, errOf(w.Diff(w.ctx, c.id, DiffQuery{From: c.idOf("two"), To: c.idOf("one")})), session.ErrInvalid)
	equal(t, w.chat().diff(DiffQuery{}), nil)
}

func TestARevertIsStagedMovedClearedAndCommitted(t *testing.T) {
	w, c := edited(t)
	w.write("mine", "x")
	afterOne := map[string]string{"a": "1", "old": "0", "mine": "x"}
	equal(t, describeDiffs(c.stage("two").Files), []string{"modified a", "deleted b", "added old"})
	w.wantFiles(afterOne)
	c.stage("one")
	w.wantFiles(map[string]string{"old": "0", "mine": "x"})
	w.crash()
	c.stage("two")
	w.wantFiles(afterOne)
	must(t, w.ClearRevert(w.ctx, c.id))
	w.wantFiles(map[string]string{"a": "2", "b": "2", "mine": "x"})
	equal(t, c.status().Info.Revert, nil)

	c.stage("two")
	c.turn("instead")
	w.wantContext("one", "", w.lastRequest().Messages[3].Text, "done", "instead")
	w.wantFiles(afterOne)
	c.wantPagesToAddUp()

	must(t, errOf(w.StageRevert(w.ctx, c.id, c.idOf("one"), false)))
	must(t, w.CommitRevert(w.ctx, c.id))
	w.crash()
	c.wantTranscript()
	w.wantFiles(afterOne)
}

func TestARevertRefusesOverAnothersChanges(t *testing.T) {
	refused := func(err error, names string) {
		t.Helper()
		wantErr(t, err, session.ErrConflict)
		contains(t, err.Error(), "has changed "+names)
	}
	w, c := edited(t)
	w.write("b", "mine")
	w.write("old", "mine")
	refused(errOf(c.tryStage("two")), "b, old")
	w.wantFiles(map[string]string{"a": "2", "b": "mine", "old": "mine"})
	equal(t, c.status().Info.Revert, nil)

	w.write("a", "mine")
	c.turn("one")
	refused(errOf(c.tryStage("one")), "a")

	w, c = edited(t)
	c.stage("two")
	w.write("a", "mine")
	refused(w.ClearRevert(w.ctx, c.id), "a")
	equal(t, c.status().Info.Revert.Message, c.idOf("two"))
}

func TestCancelledAndDelegatedChangesCanBeReverted(t *testing.T) {
	for name, s := range map[string]script{
		"call":     {"go": calls(shell("echo $$ > pid; exec sleep 600"))},
		"subagent": {"go": calls(delegate("task")), "task": calls(shell("echo $$ > pid; exec sleep 600"))},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, s, checkout)
			c := w.chat().prompt("go")
			w.pidIn("pid")
			wantErr(t, errOf(c.tryStage("go")), session.ErrBusy)
			c.interrupt(Interrupt{})
			equal(t, c.wait().diff(DiffQuery{}), []string{"added pid"})
			c.stage("go")
			w.wantFiles(nil)
		})
	}
	w := start(t, script{"go": calls(delegate("one"), delegate("b")), "one": editing["one"], "b": calls(writes("b", "1"))}, checkout)
	equal(t, w.chat().turn("go").diff(DiffQuery{}), []string{"added a", "added b"})
}

func TestAnotherCallsHalfSavedFileIsNoChange(t *testing.T) {
	w := start(t, script{"go": calls(shell("mv .troupe-* saved"))}, checkout)
	w.write(".troupe-"+rand.Text(), "x")
	c := w.chat().turn("go")
	equal(t, c.messages()[1].Snapshot.Files, []string{"saved"})
	c.stage("go")
	w.wantFiles(nil)
}

func TestARevertThatACrashCutsShortIsFinished(t *testing.T) {
	w, c := edited(t)
	b, kept := filepath.Join(w.dir, "b"), filepath.Join(t.TempDir(), "b")
	must(t, os.Link(b, kept))
	w.faults.onFirst(session.RevertBegan{}, func(_ *persistence.Commit, write func() error) error {
		w.faults.onAppend(refuseAll)
		return write()
	})
	wantErr(t, errOf(c.tryStage("two")), session.ErrUnavailable)
	must(t, os.Rename(kept, b)) // as if its turn had not come
	w.crash()
	w.eventually("the revert", func() bool { return w.list(ListQuery{})[0].Revert != nil })
	w.wantFiles(map[string]string{"a": "1", "old": "0"})
}

func TestARevertOverACompactionBringsTheHistoryBack(t *testing.T) {
	w := startWith(t, summaries(nil))
	c := w.chat().turn("one").turn("two").order(compact).turn("three")
	c.stage("three")
	c.turn("four")
	w.wantContext("the gist", "two", "done", "four")
	c.stage("two")
	c.turn("five")
	w.wantContext("one", "done", "five")
}

func TestARevertLeavesWhatAUserDidDuringAnApproval(t *testing.T) {
	w := start(t, script{"go": calls(writes("a", "1"), effect("asked"), writes("b", "1"))}, checkout, askForEffects)
	c := w.chat().prompt("go")
	request := c.asked()
	w.write("mine", "kept")
	must(t, c.answer(request, session.Once))
	c.wait().stage("go")
	w.wantFiles(map[string]string{"mine": "kept"})
}

func TestARevertRefusesOverACallThatACrashCutShort(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{"go": calls(writes("a", "1"), use("gate"))}, checkout, g.install)
	c := w.chat().prompt("go")
	w.awaitCount(&g.entered, 1)
	w.crash()
	c.until(session.Unknown)
	_, err := c.tryStage("go")
	wantErr(t, err, session.ErrConflict)
	contains(t, err.Error(), "cut short")
	w.wantFiles(map[string]string{"a": "1"})
}

func TestALargeRevertCountsTheFilesThatItDoesNotList(t *testing.T) {
	const files = 300
	w := start(t, script{"go": calls(shell(fmt.Sprintf("for i in $(seq %d); do echo $i > $i; done", files)))}, checkout)
	revert := w.chat().turn("go").stage("go")
	equal(t, len(revert.Files) < files, true)
	equal(t, len(revert.Files)+revert.Unlisted, files)
	w.wantFiles(nil)
}
