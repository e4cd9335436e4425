package actors

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/plugin"
)

// race runs f n times at once.
func race(t *testing.T, n int, f func(i int) error) {
	t.Helper()
	var all sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		all.Go(func() { errs[i] = f(i) })
	}
	all.Wait()
	for _, err := range errs {
		must(t, err)
	}
}

func TestRacingRetriesRequestOneExecution(t *testing.T) {
	w := start(t, nil)
	c := w.chat()
	p := Prompt{ID: "msg_a:1", Text: "hi", Files: []session.File{{URI: "data:,note"}}, AdmitOnly: true}
	race(t, 16, func(int) error { return errOf(c.send(p)) })
	equal(t, c.status().State, session.Idle)
	equal(t, c.status().Pending, 1)

	p.AdmitOnly = false
	race(t, 32, func(int) error { return errOf(c.send(p)) })
	c.wait().wantTranscript("user: hi", "assistant: done", "idle: succeeded")
	equal(t, len(only[session.ExecutionRequested](c.log())), 1)

	w.restart()
	before := c.status().Seq
	item, err := c.send(p)
	must(t, err)
	equal(t, *item.PromotedSeq, c.messages()[0].Seq)
	equal(t, c.status().Seq, before)
}

func TestAnIDWithOtherContentConflictsAndWakesNothing(t *testing.T) {
	w := start(t, nil)
	c := w.chat().turn("first")
	p := Prompt{ID: "msg_1", Text: "hi", Metadata: json.RawMessage(`{"a":1,"b":2}`), AdmitOnly: true}
	must(t, errOf(c.send(p)))
	before := c.status()
	p.Metadata = json.RawMessage(`{ "b": 2, "a": 1 }`)
	must(t, errOf(c.send(p)))
	for _, other := range []Prompt{
		{ID: p.ID, Text: "ho", Metadata: p.Metadata},
		{ID: p.ID, Text: p.Text},
		{ID: p.ID, Text: p.Text, Metadata: p.Metadata, Delivery: session.Queue},
		{ID: c.messages()[1].ID, Text: "the id of a reply"},
	} {
		wantErr(t, errOf(c.send(other)), session.ErrConflict)
	}
	equal(t, c.status(), before)
	must(t, errOf(w.chat().send(Prompt{ID: p.ID, Text: "ids belong to their session"})))
}

func TestBusyFromTheAcknowledgementToTheTurnsEnd(t *testing.T) {
	release := make(chan struct{})
	w := start(t, script{"go": {{Text: []string{"ok"}, Hold: release}}})
	c := w.chat()
	events := w.Subscribe(c.id)
	defer events.Close()
	wantState := func(state session.State, active ...string) {
		t.Helper()
		got, err := w.Active(w.ctx)
		must(t, err)
		equal(t, got, active)
		equal(t, c.status().State, state)
	}
	for range 25 {
		c.prompt("go")
		wantState(session.Running, c.id)
		release <- struct{}{}
		for ended := false; !ended; {
			e, err := events.Next(w.ctx)
			must(t, err)
			_, ended = e.Data.(session.ExecutionEnded)
		}
		wantState(session.Idle)
	}
}

func TestSteeringComesBeforeTheQueue(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{"go": calls(use("gate"))}, g.install)
	c := w.chat().prompt("go")
	w.awaitCount(&g.entered, 1)
	for _, id := range []string{"msg_z", "msg_y", "msg_x", "msg_w"} {
		must(t, errOf(c.send(Prompt{ID: id, Text: id, Delivery: session.Queue})))
	}
	must(t, w.SetDelivery(w.ctx, c.id, "msg_x", session.Steer))
	must(t, w.DropItem(w.ctx, c.id, "msg_w"))
	inbox, err := w.Inbox(w.ctx, c.id)
	must(t, err)
	equal(t, len(inbox), 3)
	g.open()
	c.wait().wantTranscript("user: go", "assistant: gate=passed", "user: msg_x", "assistant: done",
		"user: msg_z", "assistant: done", "user: msg_y", "assistant: done", "idle: succeeded")
	dropped, err := w.Item(w.ctx, c.id, "msg_w")
	must(t, err)
	equal(t, dropped.Dropped, true)
}

func TestAnItemIsNotReadBeforeItsAdmissionIsAdopted(t *testing.T) {
	w := start(t, nil)
	c := w.chat()
	w.faults.onFirst(session.Admitted{}, inDoubt)
	wantErr(t, errOf(c.send(Prompt{ID: "msg_1", Text: "hi"})), session.ErrUnavailable)
	wantErr(t, errOf(w.Item(w.ctx, c.id, "msg_1")), session.ErrNoEntry)
}

func TestBadRequestsAreRefusedAndChangeNothing(t *testing.T) {
	w := start(t, nil, configured(`"limits":{"request_bytes":1024}`))
	c := w.chat()
	for _, p := range []Prompt{
		{ID: "1"}, {ID: "msg_a b"}, {Delivery: "soon"}, {Metadata: json.RawMessage(`[]`)},
		{Text: strings.Repeat("x", 1025)}, {Files: []session.File{{URI: "file://" + w.dir + "/none"}}},
	} {
		wantErr(t, errOf(c.send(p)), session.ErrInvalid)
	}
	equal(t, c.status().Seq, 0)
	for _, n := range []NewSession{
		{ID: "x"}, {Agent: "nobody"}, {Model: session.ModelRef{Provider: "none", ID: "m"}}, {Directory: "relative"},
		{Title: strings.Repeat("x", op.MaxTitleBytes+1)}, {Rules: []session.Rule{{Action: "*", Resource: "*", Effect: "maybe"}}},
	} {
		wantErr(t, errOf(w.Create(w.ctx, n)), session.ErrInvalid)
	}
	wantErr(t, errOf(w.Create(w.ctx, NewSession{Directory: w.dir + "/none"})), session.ErrNoDirectory)
	wantErr(t, errOf(w.Create(w.ctx, NewSession{Parent: "ses_none"})), session.ErrNotFound)
	wantErr(t, errOf(chat{w, "ses_none"}.send(Prompt{Text: "hi"})), session.ErrNotFound)
	equal(t, w.titles(ListQuery{}), []string{""})

	for _, tool := range []Tool{{Name: "no-run"}, {Name: "read", Run: w.effectTool().Run}, {Name: "a b", Run: w.effectTool().Run}} {
		wantErr(t, errOf(Open(Options{DataDir: t.TempDir(), Tools: []Tool{tool}})), session.ErrInvalid)
	}
}

func TestAttachmentsAreReadOnceAndReachTheModel(t *testing.T) {
	w := start(t, nil)
	c := w.chat()
	path := filepath.Join(w.dir, "notes.txt")
	must(t, os.WriteFile(path, []byte("the content"), 0o600))
	p := Prompt{ID: "msg_1", Text: "look", Files: []session.File{{URI: "file://" + path}, {URI: dataURI(noisyPNG(1, 1))}}}
	must(t, errOf(c.send(p)))
	c.wait()
	must(t, os.Remove(path))
	w.restart()
	item, err := c.send(p)
	must(t, err)
	equal(t, string(item.Input.Files[0].Data), "the content")
	c.turn("again")
	contains(t, string(w.lastRequest().Body), "the content")
	contains(t, string(w.lastRequest().Body), dataURI(noisyPNG(1, 1)))

	must(t, os.MkdirAll(w.options.DataDir, 0o700))
	must(t, os.WriteFile(w.options.DataDir+"/format", []byte("1"), 0o600))
	_, err = c.send(Prompt{Files: []session.File{{URI: "file://" + w.options.DataDir + "/format"}}})
	contains(t, fmt.Sprint(err), "data folder")
}

func TestTheInboxIsBounded(t *testing.T) {
	w := start(t, nil, configured(`"limits":{"inbox_items":2}`))
	c := w.chat()
	admit := func(id string) error { return errOf(c.send(Prompt{ID: id, Text: id, AdmitOnly: true})) }
	must(t, admit("msg_1"))
	must(t, admit("msg_2"))
	wantErr(t, admit("msg_3"), session.ErrLimit)
	must(t, admit("msg_2"))
	c.resume().wait()
	must(t, admit("msg_3"))
}

type gaugedDisk struct {
	vfs.FS
	free atomic.Uint64
}

func (d *gaugedDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.free.Load()}, nil
}

func TestALowDiskRefusesNewWorkAndFinishesTheOld(t *testing.T) {
	disk, g := &gaugedDisk{FS: vfs.NewMem()}, newGate("gate")
	disk.free.Store(1 << 30)
	w := start(t, script{"go": calls(use("gate"))}, g.install, func(w *world) { w.deps.FS = disk })
	c, doomed := w.chat().prompt("go"), w.chat()
	disk.free.Store(1 << 20)
	w.time.advance(time.Second)

	_, err := c.send(Prompt{Text: "more"})
	wantErr(t, err, session.ErrUnavailable)
	contains(t, err.Error(), "limits.min_free_bytes")
	wantErr(t, errOf(w.Create(w.ctx, NewSession{})), session.ErrUnavailable)
	must(t, w.Delete(w.ctx, doomed.id))
	g.open()
	equal(t, c.wait().status().Info.Outcome, session.Succeeded)

	disk.free.Store(1 << 30)
	w.time.advance(time.Second)
	c.turn("more")
}

// preparing is the option that makes every prompt's preparation pass through g.
func (g *gate) preparing(w *world) {
	g.install(w)
	withHooks(gated[*plugin.SessionPrompt](g))(w)
}
