package actors

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/scripted"
)

// rows returns a batch with a task for each prompt, whose ids count from 0.
func (w *world) rows(prompts ...string) session.NewBatch {
	b := session.NewBatch{ID: "b", Defaults: session.NewTask{Directory: w.dir}}
	for i, prompt := range prompts {
		b.Tasks = append(b.Tasks, session.NewTask{ID: fmt.Sprint(i), Prompt: prompt})
	}
	return b
}

func (w *world) submit(b session.NewBatch) {
	w.t.Helper()
	must(w.t, errOf(w.parts.Tasks.StartBatch(w.ctx, b)))
}

func (w *world) progress() session.Batch {
	w.t.Helper()
	b, err := w.parts.Tasks.Batch(w.ctx, session.BatchRef{ID: "b"})
	must(w.t, err)
	return b
}

// settles waits for the batch to rest in a state, and returns its tasks.
func (w *world) settles(state session.BatchState) (tasks []session.Task) {
	w.t.Helper()
	w.eventually("the batch to rest", func() bool { return w.progress().State != session.BatchRunning })
	equal(w.t, w.progress().State, state)
	for q := (session.TaskQuery{Batch: "b", Limit: 3}); ; {
		page, err := w.parts.Tasks.List(w.ctx, q)
		must(w.t, err)
		tasks = append(tasks, page.Tasks...)
		if page.Next == "" {
			return tasks
		}
		q.Cursor = page.Next
	}
}

func endsOf(tasks []session.Task) string {
	var ends []string
	for _, t := range tasks {
		ends = append(ends, strings.TrimSpace(t.ID+" "+endOf(t)))
	}
	return strings.Join(ends, ", ")
}

func TestABatchRunsInOrderWithinItsLimitThroughACrash(t *testing.T) {
	release := make(chan struct{})
	w := startWith(t, func(*scripted.Request) scripted.Reply { return scripted.Reply{Text: []string{"done"}, Hold: release} })
	b := w.rows(slices.Repeat([]string{"go"}, 12)...)
	b.Parallel = 2
	w.submit(b)
	for _, asked := range []int{2, 4} {
		w.eventually("two requests", func() bool { return len(w.requests.all()) == asked })
		p := w.progress()
		equal(t, []int{p.Running, p.Queued}, []int{2, 10})
		w.jobOf(session.Task{TaskRef: session.TaskRef{Batch: "b", ID: "1"}}).running()
		w.crash()
	}
	close(release)
	tasks := w.settles(session.BatchEnded)
	for i, task := range tasks {
		equal(t, task.ID+endOf(task), fmt.Sprint(i, "succeeded"))
	}
	equal(t, w.progress().Succeeded, 12)
}

func TestABatchsBudgetStopsItUntilItIsRaised(t *testing.T) {
	w := start(t, script{"long": slices.Repeat(calls(use("glob")), 2), "parent": calls(delegate("long"))})
	b := w.rows("long", "parent", "long", "long", "long", "long")
	b.Parallel = 2
	b.Budget = &session.Budget{Steps: 4}
	w.submit(b)
	tasks := w.settles(session.BatchStopped)
	contains(t, endsOf(tasks), "interrupted budget")
	contains(t, w.progress().Reason, `the batch "b" has reached its limit on steps`)
	if asked := len(w.requests.all()); asked < 4 || asked > 4+2 {
		t.Fatalf("the model was asked %d times, with a budget of 4 and two tasks at once", asked)
	}

	b.Budget = &session.Budget{Steps: 100}
	w.submit(b)
	tasks = w.settles(session.BatchEnded)
	var steps int64
	for _, task := range tasks {
		equal(t, endOf(task), "succeeded")
		steps += task.Spent.Steps
	}
	equal(t, steps, int64(len(w.requests.all())))
	w.eventually("the last charge", func() bool { return w.progress().Spent.Steps == steps })
}

func TestABatchThatIsSentAgainDoesOnlyWhatIsLeft(t *testing.T) {
	w := start(t, script{"fail": {{Status: 400}}, "stall": stalls("hm")})
	b := w.rows("ok", "fail", "stall", "old", "removed")
	b.Parallel = 1
	w.submit(b)
	w.eventually("the third task", func() bool { return len(w.requests.all()) == 3 })
	must(t, errOf(w.parts.Tasks.CancelBatch(w.ctx, session.BatchRef{ID: "b"})))
	tasks := w.settles(session.BatchStopped)
	equal(t, endsOf(tasks), "0 succeeded, 1 failed provider.invalid-request, 2 interrupted aborted, 3, 4")
	must(t, w.Delete(w.ctx, tasks[0].Session)) // The batch remembers that this one is done.

	_, err := w.parts.Tasks.StartBatch(w.ctx, w.rows("changed", "mended", "stall", "old", "removed", "added"))
	wantErr(t, err, session.ErrConflict)
	contains(t, err.Error(), "task 1 (0) has already started, and its prompt differs. Give it another id")
	contains(t, err.Error(), "task 2 (1) has already started, and its prompt differs. To begin it anew")
	b = w.rows("ok", "fail", "stall", "old", "removed", "added", "", "", "late")
	b.Tasks[8].TimeoutMs = -1
	_, err = w.parts.Tasks.StartBatch(w.ctx, b)
	contains(t, err.Error(), "task 7 (6): invalid request: the task has no prompt\ntask 9 (8): invalid request: the timeout")
	equal(t, w.progress().Total, 5)

	b = w.rows("ok", "fail", "stall", "new")
	b.Tasks = append(b.Tasks, session.NewTask{ID: "5", Prompt: "added"})
	b.DropOthers = true
	w.submit(b)
	equal(t, endsOf(w.settles(session.BatchEnded)), "0 succeeded, 1 failed provider.invalid-request, 2 succeeded, 3 succeeded, 5 succeeded")
	equal(t, w.requests.all()[4].Prompt()+w.requests.all()[5].Prompt(), "newadded")

	b.RetryFailed = true
	w.submit(b)
	tasks = w.settles(session.BatchEnded)
	equal(t, w.progress().Succeeded, 5)
	equal(t, len(w.requests.all()), 7)

	must(t, w.parts.Tasks.DeleteBatch(w.ctx, session.BatchRef{ID: "b"}))
	equal(t, w.jobOf(tasks[1]).gone(), true)
	wantErr(t, errOf(w.parts.Tasks.Batch(w.ctx, session.BatchRef{ID: "b"})), session.ErrNotFound)
}

func TestTheRoomThatACancelMakesStartsNoTask(t *testing.T) {
	w := start(t, script{"stall": stalls("hm")})
	b := w.rows("stall", "next")
	b.Parallel = 1
	w.submit(b)
	first := w.jobOf(session.Task{TaskRef: session.TaskRef{Batch: "b", ID: "0"}}).running()

	// The leader is held after it has read the batch, and before it counts the running tasks.
	var held, released, nextPass atomic.Bool
	release := make(chan struct{})
	w.faults.beforeList.Store(new(func(scope string) {
		if !strings.Contains(scope, "/running") {
			return
		}
		nextPass.Store(released.Load())
		if held.CompareAndSwap(false, true) {
			select {
			case <-release:
			case <-t.Context().Done():
			}
			released.Store(true)
		}
	}))
	w.task(session.NewTask{Prompt: "wake the leader"})
	w.eventually("the leader to be held", held.Load)
	must(t, errOf(w.parts.Tasks.CancelBatch(w.ctx, session.BatchRef{ID: "b"})))
	first.ends("interrupted aborted")
	close(release)
	w.eventually("the leader's next pass", nextPass.Load)
	equal(t, w.progress().Queued, 1)
}

func TestAStoppedTaskThatHasLeftItsBatchDoesNotGoOn(t *testing.T) {
	w := start(t, script{"stall": stalls("hm")})
	b := w.rows("stall", "next")
	b.Parallel = 1
	w.submit(b)
	w.eventually("the first request", func() bool { return len(w.requests.all()) == 1 })
	must(t, errOf(w.parts.Tasks.CancelBatch(w.ctx, session.BatchRef{ID: "b"})))
	b.Tasks = b.Tasks[1:]
	b.DropOthers = true
	w.submit(b)
	equal(t, endsOf(w.settles(session.BatchEnded)), "0 interrupted aborted, 1 succeeded")
}

func TestABatchThatIsDeletedWhileItIsSentLeavesNoTask(t *testing.T) {
	w := start(t, script{})
	var deleted atomic.Bool
	w.faults.onAppend(func(c *persistence.Commit, write func() error) error {
		if strings.HasPrefix(c.Stream, "record/task/") && !deleted.Swap(true) {
			if err := w.parts.Tasks.DeleteBatch(w.ctx, session.BatchRef{ID: "b"}); err != nil {
				return err
			}
		}
		return write()
	})
	wantErr(t, errOf(w.parts.Tasks.StartBatch(w.ctx, w.rows("late"))), session.ErrConflict)
	wantErr(t, errOf(w.parts.Tasks.Task(w.ctx, session.TaskRef{Batch: "b", ID: "0"})), session.ErrNotFound)
}

func TestABatchBeginsAnewAfterItWasDeletedWithNoHost(t *testing.T) {
	w := start(t, script{"stall": stalls("hm")})
	w.submit(w.rows("stall"))
	w.eventually("the first request", func() bool { return len(w.requests.all()) == 1 })
	w.crash(passive(true))
	must(t, w.parts.Tasks.DeleteBatch(w.ctx, session.BatchRef{ID: "b"}))
	equal(t, w.progress().State, session.BatchStopped)
	_, err := w.parts.Tasks.StartBatch(w.ctx, w.rows("new"))
	contains(t, fmt.Sprint(err), "needs a host that runs")
	w.restart(passive(false))
	w.submit(w.rows("new"))
	equal(t, endsOf(w.settles(session.BatchEnded)), "0 succeeded")
}

func TestARestoredHostStartsNoTask(t *testing.T) {
	w := start(t, script{"stall": stalls("hm")})
	b := w.rows("stall", "next")
	b.Parallel = 1
	w.submit(b)
	w.jobOf(session.Task{TaskRef: session.TaskRef{Batch: "b", ID: "0"}}).running()
	w.restored()
	equal(t, endsOf(w.settles(session.BatchStopped)), "0 failed unknown, 1")
	w.submit(b)
	equal(t, endsOf(w.settles(session.BatchEnded)), "0 failed unknown, 1 succeeded")
}
