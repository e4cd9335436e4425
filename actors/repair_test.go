package actors

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/ops/backup"
	"github.com/troupe/troupe/persistence"
)

// repaired kills the host, spoils the newest of the journal's files that match a
// pattern, and goes on after a repair.
func (w *world) repaired(pattern string, spoil func([]byte) []byte) backup.Repaired {
	t, dir := w.t, filepath.Join(w.t.TempDir(), "data")
	disk := w.disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(1, 1))})
	must(t, errOf(vfs.Clone(disk, vfs.Default, w.options.DataDir, dir)))
	w.kill()
	paths, err := filepath.Glob(filepath.Join(dir, "journal", pattern))
	must(t, err)
	content, err := os.ReadFile(slices.Max(paths))
	must(t, err)
	must(t, os.WriteFile(slices.Max(paths), spoil(content), 0o600))
	w.options.DataDir, w.deps.FS = dir, nil
	_, err = Open(w.options)
	wantErr(t, err, persistence.ErrCorrupt)
	contains(t, err.Error(), "troupe repair --data "+dir)

	r, err := Repair(w.ctx, dir, ignoreProgress)
	must(t, err)
	again, err := Repair(w.ctx, dir, nil)
	must(t, err)
	equal(t, again.Kept, "")
	t.Cleanup(w.finish) // before the folder goes
	w.open()
	equal(t, w.verify(), nil)
	return r
}

func flipAt(text string) func([]byte) []byte {
	return func(content []byte) []byte {
		content[bytes.Index(content, []byte(text))] ^= 1
		return content
	}
}

func TestARepairKeepsWhatFollowsTheDamageAndRepeatsNothing(t *testing.T) {
	w := start(t, script{"go": calls(effect("once"))}, configured(`"recovery":{"unknown":"continue"}`))
	must(t, w.parts.Approvals.Add([]session.Approval{{ID: "psv_1", Project: "p", Action: "shell", Resource: "*"}}))
	harmed := w.chat().turn("go")
	must(t, w.SetDayBudget(w.ctx, &session.Budget{Steps: 100}))
	later := w.chat().turn("later")
	messages, asked := later.messages(), len(w.requests.all())

	r := w.repaired("*.log", flipAt(session.ToolStarted{}.EventType()))
	equal(t, r.Unknown, []string{harmed.id})
	equal(t, []string{r.Losses[0].Stream, r.Losses[1].Stream}, []string{"approvals", harmed.id})
	equal(t, fmt.Sprint(len(r.Losses), r.LostWrites, r.Sessions), "2 true 2")
	equal(t, harmed.status().State, session.Unknown)
	contains(t, harmed.status().Reason, "damaged journal")
	equal(t, later.messages(), messages)
	equal(t, len(w.requests.all()), asked)
	equal(t, len(w.savedApprovals()), 0)
	must(t, w.parts.Approvals.Add([]session.Approval{{ID: "psv_2"}}))
	equal(t, w.spentToday().Steps, int64(2))

	harmed.resume().wait()
	contains(t, harmed.text(), "effect!unknown")
	equal(t, w.effects.all(), []string{"once"})
}

func TestARepairOfALostTableNamesItsSessionsAndLiftsNoBudget(t *testing.T) {
	w := start(t, nil)
	must(t, w.SetDayBudget(w.ctx, &session.Budget{Steps: 100}))
	lost := w.chat().turn("hi")
	must(t, w.Delete(w.ctx, w.chat().turn("hi").id))
	w.restart() // A start writes the log into a table.
	must(t, w.Change(w.ctx, lost.id, session.Changed{Title: new("Lost")}))
	r := w.repaired("*.sst", func(content []byte) []byte { return content[:100] })
	equal(t, slices.Contains(r.Losses, backup.Loss{Stream: lost.id, Problem: "the whole session is lost"}), true)
	contains(t, fmt.Sprint(r.Losses), "some usage of deleted sessions may be lost")
	w.wantPauseUntilReset()
}

func (w *world) wantPauseUntilReset() {
	asked := len(w.requests.all())
	c := w.chat().prompt("hi")
	equal(w.t, c.paused().Limit, session.DamageLimit)
	contains(w.t, c.status().Next, "troupe budget --reset")
	equal(w.t, len(w.requests.all()), asked)
	must(w.t, w.SetDayBudget(w.ctx, &session.Budget{Steps: 100}))
	equal(w.t, c.wait().status().Info.Outcome, session.Succeeded)
	w.eventually("the charge", func() bool { return w.spentToday().Steps == 1 })
}

func TestADamagedDayPausesWork(t *testing.T) {
	w := start(t, nil)
	must(t, w.SetDayBudget(w.ctx, &session.Budget{Steps: 100}))
	must(t, w.parts.Journal.Append(&persistence.Commit{Stream: store.BudgetStream, Seq: 1, Records: [][]byte{[]byte("junk")}}))
	w.restart()
	w.wantPauseUntilReset()
}

func TestADamagedAncestorPausesItsChild(t *testing.T) {
	w := start(t, nil)
	parent := w.chat().limit(session.Budget{Steps: 1})
	child := w.create(NewSession{Parent: parent.id}).turn("hi")
	w.passivateAll()
	parent.tamper(func(c *persistence.Commit) { c.Records[0] = []byte("junk") })
	p := child.prompt("again").paused()
	equal(t, fmt.Sprint(p.Limit, p.Session), fmt.Sprint(session.DamageLimit, parent.id))
	equal(t, len(w.requests.all()), 1)
	must(t, w.Delete(w.ctx, parent.id))
}

// unlistable is a journal whose damage hides the budget's stream.
type unlistable struct{ store.Journal }

func (unlistable) Streams(func(string, bool) bool) error { return persistence.ErrCorrupt }

func (j unlistable) Export(stream string, visit func(*persistence.Update) error) error {
	if store.IsBudgetStream(stream) {
		return persistence.ErrCorrupt
	}
	return j.Journal.Export(stream, visit)
}

func TestABackupOfADamagedBudgetLiftsNoLimit(t *testing.T) {
	w := start(t, nil)
	must(t, w.SetDayBudget(w.ctx, &session.Budget{Steps: 100}))
	wrap := w.deps.Journal
	w.restart(func(w *world) {
		w.deps.Journal = func(j store.Journal) store.Journal { return wrap(unlistable{j}) }
	})
	w.deps.Journal = wrap
	w.restored()
	w.wantPauseUntilReset()
}
