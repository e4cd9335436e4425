package actors

import (
	"context"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/scripted"
)

func TestAUsersCommandAsksNobody(t *testing.T) {
	w := start(t, nil, configured(`"permissions":[{"action":"shell","resource":"*","effect":"ask"}]`))
	c := w.chat().order(Prompt{Kind: session.ShellItem, Text: "echo mine"})
	equal(t, len(w.requests.all()), 0)
	c.order(Prompt{Kind: session.SyntheticItem, Text: "news"})
	c.wantTranscript("assistant: shell=mine", "idle: succeeded", "synthetic: news", "assistant: done", "idle: succeeded")
	contains(t, string(w.lastRequest().Body), `$ echo mine\nmine`)
}

func TestAUsersCommandIsStoppedLikeAnyEffect(t *testing.T) {
	for want, stop := range map[string]func(chat){
		"assistant: shell!aborted !aborted": func(c chat) { c.interrupt(Interrupt{}) },
		"assistant: shell!unknown !unknown": func(c chat) { c.w.crash() },
	} {
		w := start(t, nil)
		c := w.chat()
		must(t, errOf(c.send(Prompt{Kind: session.ShellItem, Text: "echo $$ > pid; exec sleep 600"})))
		pid := w.pidIn("pid")
		stop(c)
		equal(t, c.wait().resume().wait().transcript()[0], want)
		equal(t, alive(pid), false)
		equal(t, len(w.requests.all()), 0)
	}
}

func TestAMoveTakesTheNextStepAlong(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{"go": {scripted.Run(use("gate")), scripted.Run(shell("cat here"))}}, g.install)
	w.write("sub/here", "moved")
	w.write("sub/opencode.json", `{"model":"mock/there"}`)
	to := filepath.Join(w.dir, "sub")
	c := w.chat().prompt("go")
	w.awaitCount(&g.entered, 1)
	wantErr(t, errOf(c.send(Prompt{Kind: session.MoveItem, Text: to + "/none"})), session.ErrNoDirectory)
	must(t, errOf(c.send(Prompt{Kind: session.MoveItem, Text: to})))
	g.open()
	c.wait().wantTranscript("user: go", "assistant: gate=passed", "location-switched:", "assistant: shell=moved", "assistant: done", "idle: succeeded")
	equal(t, w.requests.all()[1].Model, "there")
	w.crash()
	equal(t, len(w.list(ListQuery{Directory: to})), 1)
	equal(t, len(w.list(ListQuery{Directory: w.dir})), 0)
}

func TestABackgroundShellsNews(t *testing.T) {
	job := scripted.Use("shell", map[string]any{"command": "until [ -e go ]; do sleep 0.01; done; echo over", "background": true})
	for name, stopped := range map[string]bool{"wakes": false, "waits after an interrupt": true} {
		t.Run(name, func(t *testing.T) {
			w := start(t, script{"job": calls(job), "stall": stalls("hm")})
			c := w.chat().turn("job")
			if stopped {
				c.prompt("stall").untilSaid("assistant: hm")
				c.interrupt(Interrupt{})
				c.wait()
			}
			w.write("go", "")
			w.eventually("the job's end", func() bool { return len(c.status().Background) == 0 })
			c.wait()
			if stopped {
				equal(t, w.lastRequest().Prompt(), "stall")
				w.crash()
				c.resume().wait()
			}
			contains(t, w.lastRequest().Prompt(), "\n\nover")
			equal(t, c.count(session.SyntheticMessage), 1)
		})
	}
}

func (c chat) count(kind session.MessageKind) int {
	c.w.t.Helper()
	messages, err := c.w.Messages(c.w.ctx, c.id, MessageQuery{Kind: kind, Limit: read.MaxPage})
	must(c.w.t, err)
	return len(messages)
}

// stubbornExecutor cannot end a previous owner's processes until mortal is set.
type stubbornExecutor struct {
	exec.Executor
	tries  atomic.Int32
	mortal atomic.Bool
}

func (*stubbornExecutor) Held(context.Context, ...string) (map[string]exec.State, error) {
	return nil, nil
}

func (*stubbornExecutor) Release(...string) {}

func (e *stubbornExecutor) Reap(context.Context, ...string) (exec.Ended, error) {
	e.tries.Add(1)
	if e.mortal.Load() {
		return exec.Ended{}, nil
	}
	return exec.Ended{}, errInjected
}

func TestASweepEndsAJobThatRecoveryCouldNot(t *testing.T) {
	w := start(t, withJob(script{}))
	c := w.chat().turn("job")
	executor := &stubbornExecutor{}
	w.crash(func(w *world) { w.deps.Executor = executor })
	w.elapse(upkeep.SweepInterval, "more tries", func() bool { return executor.tries.Load() >= 3 })
	equal(t, len(c.status().Background), 1)
	executor.mortal.Store(true)
	w.elapse(upkeep.SweepInterval, "the job's end", func() bool { return len(c.status().Background) == 0 })
}
