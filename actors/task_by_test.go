package actors

import (
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity/users"
)

// acts returns who has prompted and who has interrupted, in order.
func (c chat) acts() (acts []string) {
	for _, e := range c.log() {
		switch data := e.Data.(type) {
		case session.Admitted:
			acts = append(acts, "prompt:"+data.By)
		case session.CancelRequested:
			acts = append(acts, "interrupt:"+data.By)
		}
	}
	return acts
}

func TestTheJournalNamesWhoHasSteeredAnothersTask(t *testing.T) {
	w := start(t, script{"hold": stalls()})
	alice, carol := w.person("alice", users.Member), w.person("carol", users.Admin)
	tasks := &w.parts.Tasks
	var cancelled, late job
	var row chat
	alice.does(func() {
		cancelled = w.task(session.NewTask{ID: "cancelled", Prompt: "hold"}).running()
		late = w.task(session.NewTask{ID: "late", Prompt: "hold", TimeoutMs: time.Hour.Milliseconds()}).running()
		w.submit(w.rows("hold"))
		first, err := tasks.Task(w.ctx, session.TaskRef{ID: "0", Batch: "b"})
		must(t, err)
		row = w.jobOf(first).running().chat
	})

	carol.does(func() {
		must(t, errOf(tasks.Cancel(w.ctx, cancelled.ref)))
		must(t, errOf(tasks.Resume(w.ctx, cancelled.ref)))
		cancelled.reaches(session.TaskEnded)
		equal(t, cancelled.acts(), []string{"prompt:alice", "interrupt:carol", "prompt:carol"})

		batch := session.BatchRef{ID: "b", User: "alice"}
		must(t, errOf(tasks.CancelBatch(w.ctx, batch)))
		equal(t, row.wait().acts(), []string{"prompt:alice", "interrupt:carol"})

		must(t, tasks.Delete(w.ctx, cancelled.ref))
		must(t, tasks.DeleteBatch(w.ctx, batch))
	})
	deletions, err := w.parts.Audit.List(w.ctx, session.AuditQuery{Action: "session.delete"})
	must(t, err)
	equal(t, len(deletions), 2)
	for _, entry := range deletions {
		equal(t, entry.User, "carol")
	}

	w.elapse(time.Hour, "the timeout", func() bool { return late.status().State == session.Idle })
	equal(t, late.acts(), []string{"prompt:alice", "interrupt:"})
}
