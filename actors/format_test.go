package actors

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/plugin"
	"github.com/troupe/troupe/scripted"
)

// A released format's fixture is never written again.
var writeFixture = flag.Bool("write-fixture", false, "write testdata/format-N for the current format")

// fixtureWorkspace is a directory that every machine has.
const fixtureWorkspace = "/"

// onFolder puts a world on a copy of a real data folder.
func onFolder(data string) option {
	return func(w *world) {
		must(w.t, os.CopyFS(w.options.DataDir, os.DirFS(data)))
		w.deps.FS = nil
	}
}

func TestEveryFormatOpensAndGoesOn(t *testing.T) {
	current := fmt.Sprint("testdata/format-", persistence.FormatVersion)
	if *writeFixture {
		makeFixture(t, current)
	}
	fixtures, err := filepath.Glob("testdata/format-*")
	must(t, err)
	if !slices.Contains(fixtures, current) {
		t.Fatalf("%s is missing; run this test with -write-fixture", current)
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			w := start(t, nil, onFolder(fixture+"/data"), passive(true))
			golden, err := os.ReadFile(fixture + "/golden.jsonl")
			must(t, err)
			equal(t, w.dump(), string(golden))

			w.restart(passive(false))
			wantErr(t, errOf(w.Create(w.ctx, NewSession{ID: "ses_deleted"})), session.ErrConflict)
			w.eventually("the deletion to finish", chat{w, "ses_deleting"}.gone)
			waiting := chat{w, "ses_waiting"}
			must(t, waiting.answer(waiting.asked(), session.Once))
			equal(t, waiting.wait().status().Info.Outcome, session.Succeeded)
			equal(t, w.effects.all(), []string{"asked"})

			c := chat{w, "ses_long"}
			before := c.status().Seq
			must(t, errOf(c.send(fixturePrompt)))
			equal(t, c.status().Seq, before)
			equal(t, c.turn("go on").status().Info.Outcome, session.Succeeded)
			contains(t, string(w.lastRequest().Body), "attached text")

			paused := chat{w, "ses_paused"}
			equal(t, paused.paused().Limit, session.StepLimit)
			equal(t, paused.limit(session.Budget{Steps: 100}).wait().status().Info.Outcome, session.Succeeded)
			stored, err := w.parts.Store.Values("", "p0").Get("key")
			must(t, err)
			equal(t, string(stored), `"value"`)

			chat{w, "ses_compacted"}.turn("go on")
			w.wantContext("done", "kept", "done", "go on")
			contains(t, w.lastRequest().Messages[0].Text, "Be brief.")
			if filepath.Base(fixture) != "format-1" {
				w.checkFixtureInputs()
				w.checkFixtureRecords()
				w.checkFixtureUsers(fixture)
			}
		})
	}
}

// dump returns what a client can read of a host, with one JSON value to a line.
func (w *world) dump() string {
	var text strings.Builder
	add := func(kind string, value any, err error) {
		must(w.t, err)
		line, err := json.Marshal(map[string]any{kind: value})
		must(w.t, err)
		fmt.Fprintf(&text, "%s\n", bytes.ReplaceAll(line, []byte(fixtureBlob), []byte("(the blob)")))
	}
	approvals, err := w.Approvals(w.ctx, "")
	add("approvals", approvals, err)
	requests, err := w.Requests(w.ctx, fixtureWorkspace)
	add("requests", requests, err)
	active, err := w.Active(w.ctx)
	add("active", active, err)
	add("children", w.titles(ListQuery{Parent: new("ses_long")}), nil)
	add("inDirectory", w.titles(ListQuery{Directory: fixtureWorkspace}), nil)
	for _, info := range w.list(ListQuery{OldestFirst: true}) {
		c := chat{w, info.ID}
		status := c.status()
		equal(w.t, status.Info, info)
		status.Reason, status.Next = "", "" // Their wording is free to change.
		status.Total = session.Usage{}      // It is a sum of what the statuses show, and the first release had none.
		add("status", status, nil)
		inbox, err := w.Inbox(w.ctx, c.id)
		add("inbox", inbox, err)
		for _, m := range c.messages() {
			add("message", m, nil)
		}
	}
	return text.String()
}

var (
	fixtureBlob   = strings.Repeat("blob ", persistence.MaxCommitBytes/4)
	fixturePrompt = Prompt{
		ID: "msg_first", Text: "tools", Metadata: json.RawMessage(`{"from":"fixture"}`),
		Files: []session.File{{URI: "data:,attached%20text", Name: "note.txt", Mention: &session.Mention{End: 5, Text: "tools"}}},
	}
)

func makeFixture(t *testing.T, dir string) {
	g := newGate("gate")
	s := script{
		"tools":  {{Reasoning: []string{"think"}, Text: []string{"say"}, Calls: []scripted.Call{effect("a"), question}}},
		"job":    calls(shell("sleep 600 &")),
		"blob":   {scripted.Say(fixtureBlob)},
		"parent": calls(delegate("task")), "one": editing["one"],
		"stream": stalls("so far"), "retry": overloaded, "gate": calls(use("gate")), "ask": calls(effect("asked")),
		"hooked": calls(use("alias")),
	}
	w := startWith(t, func(r *scripted.Request) scripted.Reply {
		if r.Prompt() == "fall back" && r.Model == "m" {
			return overloaded[0]
		}
		if hasPDF(r, "bad.pdf") {
			return scripted.Reply{Status: http.StatusBadRequest, Body: "invalid PDF"}
		}
		if strings.Contains(r.Prompt(), "attached text") {
			return script{r.Prompt(): s["tools"]}.reply(r)
		}
		return s.reply(r)
	}, g.install, askForEffects, func(w *world) { w.dir = fixtureWorkspace })
	w.fillFixtureWithHistory()
	w.fillFixtureWithLimits()
	w.fillFixtureWithInputs()
	w.fillFixtureWithRecords()
	files := w.fillFixtureWithUsers()
	w.fillFixture(g)

	var stored []string
	for _, info := range w.list(ListQuery{}) {
		for _, e := range (chat{w, info.ID}).log() {
			stored = append(stored, e.Data.EventType())
		}
	}
	for _, data := range codec.Types() {
		switch data.(type) {
		case session.Delta, session.Output, session.Deleted: // No decision journals these.
		default:
			if !slices.Contains(stored, data.EventType()) {
				t.Errorf("the fixture has no %s event", data.EventType())
			}
		}
	}
	if snapshot, _ := w.parts.Journal.Snapshot("ses_long"); snapshot == nil {
		t.Error("the fixture has no snapshot")
	}
	golden := w.dump()
	if strings.Contains(golden, os.TempDir()) {
		t.Error("the fixture holds a path of this machine")
	}
	must(t, w.Close(w.ctx))
	must(t, os.RemoveAll(dir))
	must(t, errOf(vfs.Clone(w.disk, vfs.Default, w.options.DataDir, dir+"/data")))
	files["golden.jsonl"] = []byte(golden)
	for name, content := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o666))
	}
	// Locks are made again.
	must(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && strings.EqualFold(d.Name(), "lock") {
			return os.Remove(path)
		}
		return err
	}))
}

// fillFixtureWithHistory adds sessions whose histories were rewritten or copied.
func (w *world) fillFixtureWithHistory() {
	t := w.t
	w.restart(withAgents(`"title":{}`, ""))
	c := w.create(NewSession{ID: "ses_compacted"}).turn("parent")
	w.eventually("a title", func() bool { return c.title() != "" })
	must(t, w.Instruct(w.ctx, c.id, session.Instruction{Key: "tone", Value: json.RawMessage(`"Be brief."`)}))
	c.switchTo("plan", mock("other")).order(Prompt{Kind: session.ShellItem, Text: "echo mine"}).turn("kept").order(compact)
	must(t, w.MarkViewed(w.ctx, c.id, w.now()))
	must(t, w.relayed().Register(w.ctx, c.id, session.Registered{Relay: "https://relay.example"}))
	must(t, w.relayed().Adopt(w.ctx, c.id, c.title()))
	c.fork("")
	must(t, chat{w, "ses_imported"}.importing(c.messages()))
	c.turn("staged").stage("staged")

	// Snapshots need a checkout. The revert takes its path out of the transcript.
	w.dir = t.TempDir()
	checkout(w)
	moved := w.create(NewSession{ID: "ses_reverted", Title: "Reverted"}).turn("one")
	w.dir = fixtureWorkspace
	moved.order(Prompt{Kind: session.MoveItem, Text: w.dir}).stage("one")
	must(t, w.CommitRevert(w.ctx, moved.id))
	must(t, w.relayed().Detach(w.ctx, moved.id))
	w.restart(func(w *world) { w.options.Config = "" })
}

// fillFixtureWithLimits adds budgets, a fallback, a hook's change and a plugin's value.
func (w *world) fillFixtureWithLimits() {
	t := w.t
	w.restart(sharing(`"fallback":["mock/spare"]`), func(w *world) {
		w.options.Config = strings.Replace(w.options.Config, `"max_delay":"1h"`, `"attempts":1`, 1)
	}, withHooks(on(func(e *plugin.ToolBefore) {
		if e.Tool == "alias" {
			e.Tool, e.Input = "effect", json.RawMessage(`{"name":"hooked"}`)
		}
	})))
	must(t, w.parts.Store.Values("", "p0").Set("key", json.RawMessage(`"value"`)))
	must(t, w.SetDayBudget(w.ctx, &session.Budget{Steps: 1000}))
	w.create(NewSession{ID: "ses_hooked", Title: "Hooked"}).turn("hooked").turn("fall back")
	c := w.create(NewSession{ID: "ses_paused", Title: "Paused"}).limit(session.Budget{Steps: 3}).turn("parent")
	c.prompt("over").paused()
	c.limit(session.Budget{Steps: 4}).wait().prompt("over again").paused()
	must(t, w.SetDayBudget(w.ctx, nil))
	w.restart(func(w *world) { w.options.Config, w.options.Plugins = "", nil })
}

var (
	fixtureCommand    = Prompt{ID: "msg_command", Command: "do"}
	fixtureAttachment = strings.Repeat("large", 10_000)
)

// fillFixtureWithInputs adds a plugin's command, an attachment that is stored apart, and one that is refused.
func (w *world) fillFixtureWithInputs() {
	w.restart(withCommand(func(context.Context, plugin.Input) error { return nil }))
	c := w.create(NewSession{ID: "ses_inputs", Title: "Inputs"})
	must(w.t, errOf(c.send(fixtureCommand)))
	must(w.t, errOf(c.send(Prompt{Text: "look", Files: []session.File{{URI: "data:," + fixtureAttachment, Name: "large.txt"}}})))
	c.wait()
	w.restart(withAgents("", ""))
	w.create(NewSession{ID: "ses_refused", Title: "Refused"}).attach("look", "bad.pdf").wait()
	w.restart(func(w *world) { w.options.Config, w.options.Plugins = "", nil })
}

func (w *world) checkFixtureInputs() {
	w.restart(withCommand(func(context.Context, plugin.Input) error { return errors.New("the command ran again") }))
	c := chat{w, "ses_inputs"}
	must(w.t, errOf(c.send(fixtureCommand)))
	c.turn("go on")
	contains(w.t, string(w.lastRequest().Body), fixtureAttachment)
}

// A real workspace would hold this machine's paths, so the fixture has only what keeps one's files.
const (
	fixtureChain      = "wsp_fixture"
	fixtureRepository = "https://example.com/repository"
)

func writing(text string) checkpoint.Content {
	return func(to io.Writer) error { return errOf(io.WriteString(to, text)) }
}

// fillFixtureWithRecords adds a batch with its task, a schedule, a chain of checkpoints and a base.
func (w *world) fillFixtureWithRecords() {
	t := w.t
	row := w.placed(session.NewTask{ID: "row", Prompt: "hi"})
	must(t, errOf(w.parts.Tasks.StartBatch(w.ctx, session.NewBatch{ID: "fixture", Tasks: []session.NewTask{row}})))
	done := job{chat{w: w}, session.TaskRef{ID: row.ID, Batch: "fixture"}}.ends("succeeded")
	schedule := chat{w, done.Session}.schedule(session.NewSchedule{When: hourly})
	must(t, errOf(w.parts.Schedules.Pause(w.ctx, schedule.schedule)))

	must(t, w.parts.Checkpoints.Create(w.ctx, fixtureChain))
	chain, err := w.parts.Checkpoints.Open(w.ctx, fixtureChain)
	must(t, err)
	must(t, errOf(chain.Append(w.ctx, nil, writing("replaced"))))
	must(t, errOf(chain.Rewrite(w.ctx, nil, writing(fixtureBlob))))
	must(t, errOf(chain.Append(w.ctx, nil, writing(" small"))))
	base := w.parts.Checkpoints.Base(fixtureRepository)
	must(t, errOf(base.Hold(w.ctx, fixtureChain)))
	must(t, errOf(base.Add(w.ctx, "commit", nil, writing(" pack"))))
}

func (w *world) checkFixtureRecords() {
	t := w.t
	must(t, errOf(w.parts.Tasks.Batch(w.ctx, session.BatchRef{ID: "fixture"})))
	done := job{chat{w: w}, session.TaskRef{ID: "row", Batch: "fixture"}}.ends("succeeded")
	schedules, err := w.parts.Schedules.List(w.ctx, done.Session)
	must(t, err)
	equal(t, schedules[0].Status, session.SchedulePaused)

	entries, err := w.parts.Checkpoints.Entries(fixtureChain)
	must(t, err)
	base := w.parts.Checkpoints.Base(fixtureRepository)
	must(t, base.Release(w.ctx, "wsp_other")) // The fixture's own hold keeps the base.
	packs, err := base.Packs()
	must(t, err)
	var content strings.Builder
	for _, e := range append(entries, packs[0].Entry) {
		must(t, errOf(io.Copy(&content, w.parts.Checkpoints.Content(w.ctx, e))))
	}
	equal(t, content.String() == fixtureBlob+" small pack", true)
}

// fillFixture ends with a passive host.
func (w *world) fillFixture(g *gate) {
	t := w.t
	named := func(id, parent string) chat {
		w.time.advance(time.Second)
		return w.create(NewSession{ID: id, Title: id, Parent: parent})
	}
	long := named("ses_long", "")
	must(t, errOf(long.send(fixturePrompt)))
	must(t, long.answer(long.asked(), session.Always))
	must(t, w.Answer(w.ctx, long.id, long.asked().ID, session.Answer{Decision: session.Once, Choices: [][]string{{"teal"}}}))
	long.wait().turn("blob").turn("job").prompt("retry").until(session.Waiting)
	long.interrupt(Interrupt{All: true})
	for _, id := range []string{"msg_dropped", "msg_moved", "msg_woken"} {
		must(t, errOf(long.wait().send(Prompt{ID: id, Text: id, AdmitOnly: true})))
	}
	must(t, w.DropItem(w.ctx, long.id, "msg_dropped"))
	must(t, w.SetDelivery(w.ctx, long.id, "msg_moved", session.Queue))
	must(t, errOf(long.send(Prompt{ID: "msg_woken", Text: "msg_woken"})))
	must(t, w.Change(w.ctx, long.wait().id, session.Changed{Title: new("Long"), Metadata: json.RawMessage(`{"a":1}`), Archived: new(true)}))

	streaming := named("ses_child", long.id).prompt("stream")
	streaming.untilSaid("assistant: so far")
	w.restart()
	streaming.untilSaid("assistant: so far")
	must(t, errOf(streaming.send(Prompt{Text: "parked", Delivery: session.Queue})))
	streaming.interrupt(Interrupt{})
	streaming.wait()

	resumed := named("ses_resumed", "").prompt("gate")
	named("ses_unknown", "").prompt("gate")
	w.awaitCount(&g.entered, 2)
	w.crash()
	resumed.resume().wait()
	chat{w, "ses_unknown"}.until(session.Unknown)

	elsewhere := session.Approval{ID: "psv_kept", Project: "other", Action: "shell", Resource: "git *", Created: w.now()}
	must(t, w.RemoveApproval(w.ctx, w.savedApprovals()[0].ID))
	must(t, w.parts.Approvals.Add([]session.Approval{elsewhere}))
	named("ses_waiting", "").prompt("ask").asked()
	must(t, w.Delete(w.ctx, named("ses_deleted", "").turn("hi").id))

	deleting := named("ses_deleting", "")
	w.faults.onFirst(session.DeleteRequested{}, func(_ *persistence.Commit, write func() error) error {
		w.faults.onAppend(refuseAll)
		return inDoubt(nil, write)
	})
	wantErr(t, w.Delete(w.ctx, deleting.id), session.ErrUnavailable)
	w.crash(passive(true))
}
