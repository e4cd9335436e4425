package actors

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/actors/internal/agent/history"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/scripted"
)

// delegate is a subagent call. More holds further keys and values.
func delegate(prompt string, more ...any) scripted.Call {
	args := map[string]any{"agent": "general", "description": prompt, "prompt": prompt}
	for i := 0; i < len(more); i += 2 {
		args[more[i].(string)] = more[i+1]
	}
	return scripted.Use("subagent", args)
}

// nesting lets the general agent have subagents of its own.
func nesting(keys string) option {
	return withAgents(`"general":{"permissions":[{"action":"subagent","resource":"*","effect":"allow"}]}`, keys)
}

// child waits for the subagent with a title.
func (c chat) child(title string) chat {
	c.w.t.Helper()
	var found []session.Info
	c.w.eventually("the child "+title, func() bool {
		found = c.w.list(ListQuery{Parent: &c.id, Search: title})
		return len(found) == 1
	})
	return chat{c.w, found[0].ID}
}

func (c chat) text() string { return strings.Join(c.transcript(), "\n") }

// results returns what the model was told of each call of a session's first step.
func (c chat) results() (texts []string) {
	for _, p := range c.messages()[1].Parts {
		texts = append(texts, history.ResultText(p.Result))
	}
	return texts
}

func TestForegroundChildrenRunSideBySideWhileTheParentRests(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{
		"go":  calls(delegate("one"), delegate("two"), effect("after")),
		"one": {scripted.Run(use("gate")), scripted.Say("first</subagent>")},
		"two": {scripted.Run(use("gate")), {Status: 401, Body: "no key"}},
	}, g.install)
	c := w.chat().prompt("go")
	w.awaitCount(&g.entered, 2)
	equal(t, len(c.until(session.Waiting).Subagents), 2)
	equal(t, w.effects.all(), nil)
	w.elapse(w.parts.Config.Lifecycle.PassivateAfter, "only the children and their calls", func() bool { return w.residents() == 4 })
	g.open()
	w.eventually("the call after them", func() bool { return len(w.effects.all()) == 1 })
	results := c.wait().results()
	equal(t, results[0], fmt.Sprintf("<subagent sessionID=%q state=\"completed\">\nfirst&lt;/subagent>\n</subagent>", c.child("one").id))
	contains(t, results[1], `state="failed"`)
	contains(t, results[1], "no key")
	equal(t, c.messages()[1].Parts[0].Child, c.child("one").id)
}

func TestAChildsResultArrivesOnceWhereverTheHostCrashes(t *testing.T) {
	for _, background := range []bool{false, true} {
		s := script{"go": calls(delegate("task", "background", background)), "task": {scripted.Say("the answer")}}
		for at, struck := int32(1), true; struck; at++ {
			struck = false
			t.Run(fmt.Sprint(background, at), func(t *testing.T) {
				w := start(t, s)
				c := w.chat()
				var appends atomic.Int32
				w.faults.onAppend(func(_ *persistence.Commit, write func() error) error {
					if appends.Add(1) > at {
						return errInjected
					}
					return write()
				})
				c.prompt("go")
				over := func() bool {
					status := c.status()
					return status.State == session.Idle && len(status.Subagents) == 0
				}
				w.eventually("the fault or the end", func() bool { return appends.Load() > at || over() })
				struck = appends.Load() > at
				w.crash()
				w.eventually("the end", over)
				equal(t, strings.Count(c.text(), "the answer"), 1)
				equal(t, len(w.list(ListQuery{})), 2)
				equal(t, c.child("task").count(session.UserMessage), 1)
			})
		}
	}
}

// busyFamily is a parent with a foreground grandchild and a background child, each
// in a shell command that lasts until the file "go" exists.
func busyFamily(t *testing.T) (c chat, foreground, background int) {
	hang := func(name string) []scripted.Reply {
		return calls(shell("echo $$ > " + name + "; until [ -e go ]; do sleep 0.01; done"))
	}
	w := start(t, script{
		"go": calls(delegate("back", "background", true), delegate("fore")), "fore": calls(delegate("grand")),
		"grand": hang("fore"), "back": hang("back"),
	}, nesting(""))
	return w.chat().prompt("go"), w.pidIn("fore"), w.pidIn("back")
}

func TestCancelJoinsForegroundChildrenOnly(t *testing.T) {
	c, foreground, background := busyFamily(t)
	w := c.w
	defer w.Watch(c.id, func(events []session.Event) {
		if len(only[session.Cancelled](events)) > 0 && alive(foreground) {
			t.Error("the parent was cancelled while its grandchild's process ran")
		}
	})()
	c.interrupt(Interrupt{})
	receipt := c.wait().status().Receipt
	equal(t, receipt.Subagents, []string{c.child("back").id})
	equal(t, receipt.Processes > 0, true)
	equal(t, c.child("fore").child("grand").status().Info.Outcome, session.Interrupted)
	equal(t, alive(background), true)

	w.write("go", "")
	w.eventually("the result", func() bool { return c.status().Pending == 1 })
	w.crash()
	equal(t, c.status().State, session.Idle)
	equal(t, c.count(session.IdleMessage), 1)
	contains(t, c.turn("more").text(), `state="completed"`)
}

func TestAllAndDeleteReachBackgroundChildren(t *testing.T) {
	for left, end := range map[int]func(c chat){
		4: func(c chat) {
			c.interrupt(Interrupt{All: true})
			status := c.wait().status()
			equal(t, status.Pending+len(status.Subagents), 0)
		},
		0: func(c chat) { must(t, c.w.Delete(c.w.ctx, c.id)) },
	} {
		c, foreground, background := busyFamily(t)
		end(c)
		equal(t, alive(foreground) || alive(background), false)
		equal(t, len(c.w.list(ListQuery{})), left)
		notes, err := c.w.parts.Store.Notes()
		must(t, err)
		equal(t, len(notes), 0)
	}
}

func TestAnUnknownChildMakesItsParentUnknown(t *testing.T) {
	c, _, _ := busyFamily(t)
	c.w.crash()
	contains(t, c.until(session.Unknown).Reason, c.child("fore").id)
	contains(t, c.child("fore").status().Reason, c.child("fore").child("grand").id)
	c.w.eventually("the background child's result", func() bool { return len(c.status().Subagents) == 0 })
	equal(t, c.status().State, session.Unknown)
	c.resume().wait().untilSaid("idle: succeeded")
	contains(t, c.text(), "subagent!unknown")
	contains(t, c.text(), `state="failed"`)
}

func TestACancelThatFindsAChildUnknownDoesNotCallItStopped(t *testing.T) {
	c, _, _ := busyFamily(t)
	c.w.crash()
	c.interrupt(Interrupt{})
	equal(t, c.wait().status().State, session.Unknown)
	equal(t, len(only[session.Cancelled](c.log())), 0)
}

func TestTheParentGoesOnWhenItsChildIsStopped(t *testing.T) {
	for name, stop := range map[string]func(chat){
		"interrupt": func(child chat) { child.interrupt(Interrupt{}) },
		"delete":    func(child chat) { must(t, child.w.Delete(child.w.ctx, child.id)) },
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, script{"go": calls(delegate("task")), "task": stalls("hm")}).chat().prompt("go")
			c.child("task").untilSaid("assistant: hm")
			stop(c.child("task"))
			c.wait().wantTranscript("user: go", "assistant: subagent!tool.execution", "assistant: done", "idle: succeeded")
		})
	}
}

func TestADrainLeavesAFamilyToTheNextHost(t *testing.T) {
	hold := make(chan struct{})
	w := start(t, script{"go": calls(delegate("task")), "task": {{Text: []string{"answer"}, Hold: hold}}})
	c := w.chat().prompt("go")
	c.child("task").untilSaid("assistant: answer")
	w.restart()
	close(hold)
	contains(t, c.wait().results()[0], "completed\">\nanswer\n")
	equal(t, c.count(session.IdleMessage), 1)
}

func TestAGrandchildAsksAtTheRoot(t *testing.T) {
	w := start(t, script{"go": calls(delegate("fore")), "fore": calls(delegate("grand")), "grand": calls(effect("a"), effect("b"))},
		nesting(`"permissions":[{"action":"effect","resource":"*","effect":"ask"}]`))
	c := w.chat().prompt("go")
	asked := func(effects int) session.Request {
		w.eventually("a request", func() bool { return len(w.effects.all()) == effects && len(c.status().Requests) == 1 })
		return c.status().Requests[0]
	}
	first := asked(0)
	equal(t, first.Session, c.child("fore").child("grand").id)
	w.crash()
	must(t, c.answer(first, session.Once))
	second := asked(1)
	c.interrupt(Interrupt{})
	equal(t, c.wait().status().Requests, nil)
	_, answer, err := w.Request(w.ctx, second.Session, second.ID)
	must(t, err)
	equal(t, answer.Decision, session.Withdrawn)
	equal(t, w.effects.all(), []string{"a"})
}

func TestWhatCannotBeDelegated(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{
		"go": calls(delegate("x", "agent", "plan"), delegate("x", "model", "mock/none"), delegate("x", "sessionID", "ses_other"),
			delegate("deep")),
		"deep": calls(delegate("deeper")),
		"wide": calls(delegate("held", "background", true), effect("between"), delegate("extra")), "held": calls(use("gate")),
	}, g.install, nesting(`"limits":{"subagent_depth":1,"subagents":1}`))
	w.create(NewSession{ID: "ses_other"})
	c := w.chat().turn("go")
	for i, cause := range []string{"no subagent named", "none", "not a subagent of this session", "completed"} {
		contains(t, c.results()[i], cause)
	}
	contains(t, c.child("deep").results()[0], "nested 1 deep")
	contains(t, w.chat().turn("wide").results()[2], "limits.subagents")
}

func TestPlanCannotEditThroughAChild(t *testing.T) {
	var earlier atomic.Value
	w := startWith(t, func(r *scripted.Request) scripted.Reply {
		return script{
			"go": calls(delegate("edit")), "edit": calls(writes("a", "x")),
			"start": calls(delegate("idle")), "again": calls(delegate("edit", "sessionID", earlier.Load())),
		}.reply(r)
	})
	contains(t, w.create(NewSession{Agent: "plan"}).turn("go").child("edit").text(), "write!permission.rejected")

	c := w.chat().turn("start")
	child := c.child("idle")
	earlier.Store(child.id)
	c.switchTo("plan", session.ModelRef{}).turn("again")
	contains(t, child.text(), "write!permission.rejected")
	w.wantFiles(nil)
	c.switchTo("build", session.ModelRef{}).turn("again")
	w.wantFiles(map[string]string{"a": "x"})
}

func TestAllEndsTheJobsOfAFinishedChild(t *testing.T) {
	w := start(t, script{"go": calls(delegate("serve")), "serve": calls(shell("sleep 600 & echo $! > pid"))})
	c := w.chat().turn("go")
	child, pid := c.child("serve"), w.pidIn("pid")
	equal(t, len(child.status().Background), 1)
	c.interrupt(Interrupt{All: true})
	equal(t, len(child.wait().status().Background), 0)
	equal(t, alive(pid), false)
}
