package actors

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/internal/ops/backup"
	"github.com/troupe/troupe/persistence"
)

func ignoreProgress(backup.Progress) {}

func (w *world) verify() []backup.Damage {
	w.t.Helper()
	report, err := w.parts.Backups.Verify(w.ctx, ignoreProgress)
	must(w.t, err)
	return report.Damaged
}

// restored takes a backup, and goes on with a host that is restored from it.
func (w *world) restored() backup.Report {
	w.t.Helper()
	var content bytes.Buffer
	must(w.t, w.parts.Backups.Backup(w.ctx, &content))
	w.kill()
	file := filepath.Join(w.t.TempDir(), "backup")
	must(w.t, errOf(backup.Save(&content, file, ignoreProgress)))
	w.options.DataDir, w.deps.FS = filepath.Join(filepath.Dir(file), "data"), nil
	restored, err := backup.Restore(w.ctx, file, w.options.DataDir, false, ignoreProgress)
	must(w.t, err)
	w.t.Cleanup(w.finish) // before the folder goes
	w.open()
	equal(w.t, w.verify(), nil)
	return restored.Report
}

func TestARestoredHostStartsNothingByItself(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{
		"stream": stalls("hm"), "tool": calls(use("gate"), effect("next")), "ask": calls(question), "retry": overloaded,
		"parent": calls(delegate("stream")), "background": calls(delegate("stream", "background", true)),
		"job": calls(shell("sleep 600 >/dev/null 2>&1 &")),
	}, g.install, configured(`"recovery":{"unknown":"continue"}`))
	finished := w.chat().turn(strings.Repeat("long ", persistence.MaxCommitBytes/4))
	messages := finished.messages()
	tool := w.chat().prompt("tool")
	w.awaitCount(&g.entered, 1)
	parent, background := w.chat().prompt("parent"), w.chat().turn("background")
	busy := []chat{tool, parent, background, w.chat().turn("job")}
	for _, c := range []chat{w.chat().prompt("stream"), parent.child("stream"), background.child("stream")} {
		c.untilSaid("assistant: hm")
		busy = append(busy, c)
	}
	for _, prompt := range []string{"ask", "retry"} {
		busy = append(busy, w.chat().prompt(prompt))
		busy[len(busy)-1].until(session.Waiting)
	}
	deleted := w.chat()
	must(t, w.Delete(w.ctx, deleted.id))
	asked := len(w.requests.all())

	report := w.restored()
	equal(t, []int{report.Sessions, report.UnderWay}, []int{len(busy) + 1, len(busy)})
	notes, err := w.parts.Store.Notes()
	must(t, err)
	equal(t, len(notes), 0)
	for _, c := range busy {
		status := c.status()
		equal(t, fmt.Sprint(status.State, status.Background, status.Subagents, status.Requests), "unknown[] [] []")
		contains(t, status.Reason, "restored from a backup")
	}
	equal(t, finished.messages(), messages)
	equal(t, finished.status().State, session.Idle)
	wantErr(t, errOf(w.Create(w.ctx, NewSession{ID: deleted.id})), session.ErrConflict)
	equal(t, len(w.requests.all()), asked)

	tool.resume().wait()
	contains(t, tool.text(), "gate!unknown effect!unknown")
	contains(t, string(w.lastRequest().Body), "does not show what was done afterwards")
	equal(t, fmt.Sprint(g.entered.Load(), w.effects.all()), "1 []")
}

// tamper appends a record that changes nothing, with the content and the index
// entries that spoil leaves it.
func (c chat) tamper(spoil func(*persistence.Commit)) {
	w := c.w
	var last persistence.Commit
	must(w.t, w.parts.Journal.Export(c.id, func(u *persistence.Update) error { last = u.Commit; return nil }))
	record, err := codec.Encode(session.Event{Time: w.now(), Data: session.Viewed{}})
	must(w.t, err)
	commit := &persistence.Commit{
		Stream: c.id, Epoch: last.Epoch, Seq: last.Seq + uint64(len(last.Records)), Records: [][]byte{record}, Listing: last.Listing,
	}
	spoil(commit)
	must(w.t, w.parts.Journal.Append(commit))
}

func TestDamageIsNamedAndStopsNoOtherSession(t *testing.T) {
	w := start(t, nil)
	sound := w.chat().turn("hi")
	sound.tamper(func(*persistence.Commit) {})
	type harm struct {
		problem string
		spoil   func(*persistence.Commit)
	}
	ended, err := codec.Encode(session.Event{Data: session.StepEnded{}})
	must(t, err)
	lostFile := session.File{Blob: &session.Blob{Session: sound.id, Digest: "absent", Size: 1}}
	admitted, err := codec.Encode(session.Event{Data: session.Admitted{Input: session.Input{Files: []session.File{lostFile}}}})
	must(t, err)
	harms := map[string]harm{}
	for _, h := range []harm{
		{"damaged: event", func(c *persistence.Commit) { c.Records[0] = []byte("noise") }},
		{"damaged: ses", func(c *persistence.Commit) { c.Records[0] = []byte("@absent") }},
		{"blob absent", func(c *persistence.Commit) { c.Records[0] = admitted }},
		{"does not replay", func(c *persistence.Commit) { c.Records[0] = ended }},
		{"index of messages", func(c *persistence.Commit) { c.Names = []persistence.Name{{Name: "mstray", Seq: c.Seq}} }},
		{"recovery index", func(c *persistence.Commit) { c.Recovery = json.RawMessage(`{"dormant":true}`) }},
		{"in the lists", func(c *persistence.Commit) { c.Listing.Data = []byte("noise") }},
		{"in the lists", func(c *persistence.Commit) { c.Listing.Scopes = c.Listing.Scopes[:1] }},
		{"state cache", func(c *persistence.Commit) {
			state, _, err := w.parts.Store.Load(c.Stream, persistence.Head{Next: c.Seq})
			must(t, err)
			state.Crashes++
			must(t, w.parts.Store.SaveStateCache(store.Owner{Session: c.Stream, Epoch: c.Epoch}, state))
		}},
	} {
		c := w.chat().turn("hi")
		c.tamper(h.spoil)
		harms[c.id] = h
	}
	w.restart()
	equal(t, len(w.list(ListQuery{})), len(harms)+1)
	sound.turn("again")

	damaged := w.verify()
	equal(t, len(damaged), len(harms))
	for _, d := range damaged {
		contains(t, d.Problem, harms[d.Stream].problem)
		equal(t, harms[d.Stream].problem != "", true)
	}
	equal(t, w.restored().Damaged, damaged)
	for _, d := range damaged {
		equal(t, chat{w, d.Stream}.gone(), d.Lost)
	}
	equal(t, len(slices.DeleteFunc(damaged, func(d backup.Damage) bool { return !d.Lost })), 4)
	sound.turn("and again")
}

// exportHook calls after once the first stream has been exported.
type exportHook struct {
	store.Journal
	after *func()
}

func (j exportHook) Export(stream string, visit func(*persistence.Update) error) error {
	err := j.Journal.Export(stream, visit)
	if after := *j.after; after != nil {
		*j.after = nil
		after()
	}
	return err
}

func TestTreesThatChangeDuringABackupStayWhole(t *testing.T) {
	var meanwhile func()
	w := start(t, script{"go": calls(delegate("part"))}, func(w *world) {
		w.deps.Journal = func(j store.Journal) store.Journal { return exportHook{j, &meanwhile} }
	})
	// Streams are copied in the order of their names.
	root := w.create(NewSession{ID: "ses_b"})
	w.create(NewSession{ID: "ses_a", Parent: root.id})
	parent := w.create(NewSession{ID: "ses_c", Title: "parent"})
	meanwhile = func() {
		must(t, w.Delete(w.ctx, root.id))
		parent.turn("go")
	}
	w.restored()
	equal(t, slices.Sorted(slices.Values(w.titles(ListQuery{}))), []string{"parent", "part"})
}

// A webhook's outbox is erased whenever it is empty, and begins anew with the next notice.
func TestAStreamThatBeginsAnewDuringABackupIsRestored(t *testing.T) {
	var meanwhile func()
	w := start(t, nil, func(w *world) {
		w.deps.Journal = func(j store.Journal) store.Journal { return exportHook{j, &meanwhile} }
	})
	begin := func(stream string, epoch uint64) {
		must(t, w.parts.Cluster.Journal.Append(&persistence.Commit{Stream: stream, Epoch: epoch, Revive: true, Records: [][]byte{{'1'}}}))
	}
	begin("outbox", 1)
	meanwhile = func() {
		must(t, w.parts.Cluster.Journal.Erase("outbox", 1))
		begin("other", 1) // The second walk takes it before the tombstones.
		meanwhile = func() { begin("outbox", 2) }
	}
	w.restored()
	head, err := w.parts.Store.Head("outbox")
	must(t, err)
	equal(t, head, persistence.Head{Epoch: 2, Next: 1})
}
