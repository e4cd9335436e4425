package actors

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/port/service"
	"github.com/troupe/troupe/scripted"
)

// job is a task in a world, with its session.
type job struct {
	chat
	ref session.TaskRef
}

// task starts a task, in the world's directory unless it has a repository.
func (w *world) task(n session.NewTask) job {
	w.t.Helper()
	started, err := w.parts.Tasks.Start(w.ctx, w.placed(n))
	must(w.t, err)
	return w.jobOf(started)
}

func (w *world) placed(n session.NewTask) session.NewTask {
	if n.Repository == "" {
		n.Directory = cmp.Or(n.Directory, w.dir)
	}
	return n
}

func (w *world) jobOf(t session.Task) job { return job{chat{w: w, id: t.Session}, t.TaskRef} }

func (j job) reaches(state session.TaskState) session.Task {
	j.w.t.Helper()
	t, err := j.w.parts.Tasks.Await(j.w.ctx, j.ref, func(t session.Task) bool { return t.State == state || t.State == session.TaskEnded })
	must(j.w.t, err)
	if t.State != state {
		j.w.t.Fatalf("the task has ended before it was %s: %s %v", state, t.Outcome, t.Failure)
	}
	return t
}

func (j job) running() job { j.w.t.Helper(); j.reaches(session.TaskRunning); return j }

// ends waits for an end such as "succeeded" or "failed timeout".
func (j job) ends(want string) session.Task {
	j.w.t.Helper()
	t := j.reaches(session.TaskEnded)
	if got := endOf(t); got != want {
		j.w.t.Fatalf("the task has ended as %q, want %q: %v", got, want, t.Failure)
	}
	return t
}

func endOf(t session.Task) string {
	if t.Failure == nil {
		return string(t.Outcome)
	}
	return string(t.Outcome) + " " + t.Failure.Type
}

// announcing notes each end of a task that is announced, and the types of the sessions' events.
func announcing(ends *sync.Map, events *recorder[string]) option {
	return func(w *world) {
		w.options.Services = &service.Set{
			AnnounceTask: func(_ port.Journal, key string, t session.Task) error {
				ends.LoadOrStore(key, endOf(t))
				return nil
			},
			Announce: func(_ port.Journal, _ *session.Info, announced []session.Event) error {
				for _, e := range announced {
					events.add(e.Data.EventType())
				}
				return nil
			},
		}
	}
}

func valuesOf(m *sync.Map) (values []string) {
	for _, value := range m.Range {
		values = append(values, value.(string))
	}
	slices.Sort(values)
	return values
}

func TestTheSameIDIsTheSameTask(t *testing.T) {
	w := start(t, nil)
	text := strings.Repeat("a line\n", 60_000) // It takes several records.
	n := w.placed(session.NewTask{
		ID: "ci 12/é?", Prompt: "go", TimeoutMs: 60_000,
		Files: []session.Attachment{{URI: "data:text/plain;base64," + base64.StdEncoding.EncodeToString([]byte(text)), Name: "log"}},
	})
	var sessions recorder[string]
	var racing sync.WaitGroup
	for range 4 {
		racing.Go(func() {
			started, err := w.parts.Tasks.Start(w.ctx, n)
			sessions.add(fmt.Sprint(started.Session, err))
		})
	}
	racing.Wait()
	first := w.task(n).ends("succeeded")
	equal(t, slices.Compact(sessions.all()), []string{first.Session + "<nil>"})
	equal(t, first.Answer, "done")
	contains(t, string(w.lastRequest().Body), `a line\na line`)

	w.crash()
	n.Approvals = session.AwaitPerson
	equal(t, w.task(n).ends("succeeded"), first)
	n.Prompt = "other"
	n.TimeoutMs = 0
	_, err := w.parts.Tasks.Start(w.ctx, n)
	wantErr(t, err, session.ErrConflict)
	contains(t, err.Error(), `its prompt differs, and its timeout is "1m0s" and not unset`)
	equal(t, len(w.requests.all()), 1)
}

func TestABadTaskMakesNothing(t *testing.T) {
	w := start(t, nil)
	for problem, n := range map[string]session.NewTask{
		"no prompt":         {Prompt: " "},
		"one line":          {Prompt: "go", ID: "a\nb"},
		"more than dots":    {Prompt: "go", ID: ".."},
		"need a repository": {Prompt: "go", Push: "fix"},
		"names both":        {Prompt: "go", Repository: w.dir, Directory: w.dir},
		"--force":           {Prompt: "go", Repository: w.dir, Push: "--force"},
		"not reject":        {Prompt: "go", Approvals: "auto"},
		"timeout":           {Prompt: "go", TimeoutMs: -1},
		"budget's limits":   {Prompt: "go", Budget: session.Budget{Cost: -1}},
		"no price":          {Prompt: "go", Model: "mock/m", Budget: session.Budget{Cost: 1}},
		"provider/name":     {Prompt: "go", Model: "m"},
		"nobody":            {Prompt: "go", Agent: "nobody"},
		"schema is not":     {Prompt: "go", Schema: json.RawMessage(`{"type": 1}`)},
		"broken":            {Prompt: "go", Files: []session.Attachment{{URI: "data:text/plain;base64,!", Name: "broken"}}},
	} {
		_, err := w.parts.Tasks.Start(w.ctx, w.placed(n))
		wantErr(t, err, session.ErrInvalid)
		contains(t, err.Error(), problem)
	}
	page, err := w.parts.Tasks.List(w.ctx, session.TaskQuery{})
	must(t, err)
	equal(t, len(page.Tasks), 0)
}

func TestATaskAnswersItsRequestsAndThoseOfItsSubagents(t *testing.T) {
	var events recorder[string]
	w := start(t, script{
		"go":    {scripted.Run(question), scripted.Run(shell("touch denied")), scripted.Run(delegate("child"))},
		"child": calls(shell("touch asked")),
	}, announcing(&sync.Map{}, &events), configured(`"permissions":[{"action":"shell","resource":"*","effect":"ask"},
		{"action":"shell","resource":"touch denied","effect":"deny"}]`))
	rejected := func(task session.Task) (calls []string) {
		for _, call := range task.Rejected {
			calls = append(calls, fmt.Sprint(call.Tool, call.Session == task.Session))
		}
		return calls
	}
	ended := w.task(session.NewTask{Prompt: "go"}).ends("succeeded")
	equal(t, rejected(ended), []string{"questiontrue", "shelltrue", "shellfalse"})
	contains(t, ended.Rejected[2].Input+ended.Rejected[2].Reason, `touch asked"}This task runs unattended`)
	equal(t, ended.Spent.Steps, 6)

	ended = w.task(session.NewTask{Prompt: "go", Approvals: session.ApproveRequests}).ends("succeeded")
	equal(t, rejected(ended), []string{"questiontrue", "shelltrue"})
	asked := session.Asked{}.EventType()
	equal(t, slices.Contains(events.all(), asked), false)

	waiting := w.task(session.NewTask{Prompt: "child", Approvals: session.AwaitPerson}).running()
	must(t, waiting.answer(waiting.asked(), session.Reject))
	equal(t, rejected(waiting.ends("interrupted aborted")), []string{"shelltrue"})
	equal(t, slices.Contains(events.all(), asked), true)
}

func TestATaskWaitsForBackgroundSubagentsAndEndsItsJobs(t *testing.T) {
	g := newGate("gate")
	w := startWith(t, func(r *scripted.Request) scripted.Reply {
		if strings.Contains(r.Prompt(), "<subagent") {
			return scripted.Say("all done")
		}
		return script{
			"go":    calls(shell("sleep 600 >/dev/null 2>&1 &"), delegate("child", "background", true)),
			"child": calls(use("gate")),
		}.reply(r)
	}, g.install)
	j := w.task(session.NewTask{Prompt: "go"}).running()
	w.awaitCount(&g.entered, 1)
	equal(t, len(j.until(session.Idle).Background), 1)
	g.open()
	equal(t, j.ends("succeeded").Answer, "all done")
	equal(t, j.status().Background, nil)
}

func TestAnAnswerIsCorrectedUntilItPassesTheSchema(t *testing.T) {
	const schema = `{"type": "object", "required": ["n"]}`
	w := startWith(t, func(r *scripted.Request) scripted.Reply {
		if strings.Contains(r.Prompt(), "missing property 'n'") {
			return scripted.Say("```json\n{\"n\": 12345678901234567890.10}\n```")
		}
		return script{"go": {scripted.Say("{}")}}.reply(r)
	})
	ended := w.task(session.NewTask{Prompt: "go", Schema: json.RawMessage(schema)}).ends("succeeded")
	equal(t, string(ended.Result), `{"n":12345678901234567890.10}`)
	contains(t, w.requests.all()[0].Messages[0].Text, `{"type":"object","required":["n"]}`)
	equal(t, len(w.requests.all()), 2)

	ended = w.task(session.NewTask{Prompt: "prose", Schema: json.RawMessage(schema)}).ends("failed schema")
	equal(t, ended.Result, nil)
	equal(t, len(w.requests.all()), 2+4)
}

func TestTheTimeoutSurvivesARestartAndStopsEverything(t *testing.T) {
	w := start(t, script{"go": calls(delegate("stall", "background", true), delegate("stall")), "stall": stalls("hm")})
	j := w.task(session.NewTask{Prompt: "go", TimeoutMs: time.Hour.Milliseconds()}).running()
	w.eventually("the subagents", func() bool { return len(w.requests.all()) == 3 })
	w.time.advance(59 * time.Minute)
	w.restart()
	equal(t, j.reaches(session.TaskRunning).Deadline, w.now()+session.Millis(time.Minute.Milliseconds()))
	w.elapse(time.Second, "the timeout", func() bool { return j.status().State == session.Idle })
	j.ends("failed timeout")
	active, err := w.Active(w.ctx)
	must(t, err)
	equal(t, len(active), 0)
}

func TestATaskThatHasNotSucceededGoesOnWhenItIsResumed(t *testing.T) {
	var ends sync.Map
	g := newGate("gate")
	w := start(t, script{
		"steps": {scripted.Run(effect("1")), scripted.Run(effect("2"))},
		"stall": stalls("hm"),
		"gate":  calls(use("gate")),
		"fail":  {{Status: 400, Body: "no such thing"}},
	}, g.install, announcing(&ends, &recorder[string]{}))

	spent := w.task(session.NewTask{Prompt: "steps", Budget: session.Budget{Steps: 1}})
	contains(t, spent.ends("failed budget").Failure.Message, "troupe session budget "+spent.id)
	equal(t, w.effects.all(), []string{"1"})
	spent.limit(session.Budget{Steps: 5})
	spent.ends("succeeded")

	n := w.placed(session.NewTask{ID: "retried", Prompt: "steps", Budget: session.Budget{Steps: 1}})
	w.task(n).ends("failed budget")
	n.Budget.Steps = 5
	wantErr(t, errOf(w.parts.Tasks.Start(w.ctx, n)), session.ErrConflict)
	must(t, errOf(w.parts.Tasks.Retry(w.ctx, n)))
	w.task(n).ends("succeeded")

	stopped := w.task(session.NewTask{Prompt: "stall"}).running()
	stopped.interrupt(Interrupt{})
	stopped.ends("interrupted aborted")
	stopped.resume()
	stopped.ends("succeeded")

	refused := w.task(session.NewTask{Prompt: "fail"})
	contains(t, refused.ends("failed provider.invalid-request").Failure.Message, "no such thing")
	refused.turn("What went wrong?") // A person's own prompt leaves the task as it is.
	refused.ends("failed provider.invalid-request")

	cut := w.task(session.NewTask{Prompt: "gate"})
	w.awaitCount(&g.entered, 1)
	w.crash()
	cut.ends("failed unknown")
	cut.resume()
	cut.ends("succeeded")
	cut.wantTranscript("user: gate", "assistant: gate!unknown !unknown", "idle: failed !unknown", "assistant: done", "idle: succeeded")

	want := []string{
		"failed budget", "failed budget", "failed provider.invalid-request", "failed unknown", "interrupted aborted",
		"succeeded", "succeeded", "succeeded", "succeeded",
	}
	w.eventually("each end to be announced", func() bool { return slices.Equal(valuesOf(&ends), want) })
}

func TestDeletingItsSessionEndsATaskAndFreesItsID(t *testing.T) {
	w := start(t, script{"stall": stalls("hm")})
	j := w.task(session.NewTask{ID: "a", Prompt: "stall"}).running()
	must(t, w.Delete(w.ctx, j.id))
	j.ends("interrupted deleted")
	wantErr(t, errOf(w.parts.Tasks.Task(w.ctx, j.ref)), session.ErrNotFound)

	again := w.task(session.NewTask{ID: "a", Prompt: "other"})
	again.ends("succeeded")
	fork, err := w.Fork(w.ctx, again.id, "")
	must(t, err)
	equal(t, fork.Task, session.TaskRef{})
	must(t, w.parts.Tasks.Delete(w.ctx, again.ref))
	equal(t, again.gone(), true)
}
