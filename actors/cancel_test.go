package actors

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

// overloaded is no rate limit, whose pause would hold other sessions until the clock is moved.
var overloaded = []scripted.Reply{{Status: http.StatusServiceUnavailable, Body: "slow down"}}

// pidIn waits for a command to write a process id to a file in the workspace.
func (w *world) pidIn(name string) (pid int) {
	w.t.Helper()
	w.eventually("a pid in "+name, func() bool {
		text, _ := os.ReadFile(filepath.Join(w.dir, name))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid != 0
	})
	return pid
}

// alive is false for a zombie, which only waits for a parent to collect it.
func alive(pid int) bool {
	if syscall.Kill(pid, 0) != nil {
		return false
	}
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil {
		return !strings.Contains(string(stat), ") Z ")
	}
	state, err := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
	return err == nil && !strings.Contains(string(state), "Z")
}

func TestCancelMidStreamKeepsTheText(t *testing.T) {
	w := start(t, script{"go": stalls("so ", "far")})
	c := w.chat()
	equal(t, c.interrupt(Interrupt{}), false)
	seen := c.watch()
	c.prompt("go").untilSaid("assistant: so far")
	equal(t, c.interrupt(Interrupt{}), true)
	equal(t, c.wait().status().Receipt.Stream, true)
	wantDeltasAddUp(t, seen.all())
	w.crash()
	c.wantTranscript("user: go", "assistant: so far !aborted", "idle: interrupted")
	c.turn("next")
	equal(t, w.lastRequest().Messages[2].Text, "so far")
}

func TestCancelEndsAStubbornTreeBeforeItSaysSo(t *testing.T) {
	command := `trap '' TERM; echo begun; (sleep 600 & echo $! > orphan); echo $$ > root; exec sleep 600`
	w := start(t, script{"go": calls(shell(command), effect("later"))}, configured(`"lifecycle":{"grace":50}`))
	c := w.chat().prompt("go")
	orphan, root := w.pidIn("orphan"), w.pidIn("root")
	defer w.Watch(c.id, func(events []session.Event) {
		if len(only[session.ToolSettled](events)) > 0 && (alive(root) || alive(orphan)) {
			t.Error("the call settled while its processes ran")
		}
	})()
	c.interrupt(Interrupt{})
	c.wait().wantTranscript("user: go", "assistant: shell!aborted effect!aborted !aborted", "idle: interrupted")
	parts, receipt := c.messages()[1].Parts, c.status().Receipt
	contains(t, parts[0].Result.Output[0], "begun")
	equal(t, *receipt, session.Receipt{
		Requested: w.now(), Joined: w.now(), Processes: 2, Killed: 2,
		Stopped: []session.CallRef{{ID: parts[0].Call.ID, Tool: "shell"}},
		Skipped: []session.CallRef{{ID: parts[1].Call.ID, Tool: "effect"}},
	})
	equal(t, w.effects.all(), nil)
}

func TestNothingIsSaidBeforeTheJoin(t *testing.T) {
	stuck, quick := newGate("stuck"), newGate("quick")
	stuck.ignoreCancel, stuck.Repeatable, quick.Repeatable = true, true, true
	w := start(t, script{"go": calls(use("stuck"), use("quick"))}, stuck.install, quick.install)
	c := w.chat().prompt("go")
	w.awaitCount(&stuck.entered, 1)
	w.awaitCount(&quick.entered, 1)
	seen := c.watch()
	c.interrupt(Interrupt{})
	w.awaitCount(&quick.cancelled, 1)
	c.prompt("meanwhile")
	equal(t, c.status().Stuck, false)

	w.elapse(time.Hour, "a warning", func() bool { return w.logs.FilterMessageSnippet("stuck").Len() > 0 })
	equal(t, c.status().State, session.Cancelling)
	equal(t, c.status().Stuck, true)
	var types []string
	for _, e := range seen.all() {
		types = append(types, e.Data.EventType())
	}
	equal(t, types, []string{"cancelling", "inbox.admitted"})

	stuck.open()
	c.wait().wantTranscript("user: go", "assistant: stuck!aborted quick!aborted !aborted", "idle: interrupted",
		"user: meanwhile", "assistant: done", "idle: succeeded")
}

func TestCancelInARetryWait(t *testing.T) {
	w := start(t, script{"go": overloaded})
	c := w.chat().prompt("go")
	c.until(session.Waiting)
	equal(t, c.interrupt(Interrupt{}), true)
	equal(t, c.status().State, session.Idle)
	w.time.advance(time.Hour)
	c.wantTranscript("user: go", "assistant: !aborted", "idle: interrupted")
	equal(t, len(w.requests.all()), 1)
}

func TestCancelInPreparationAdmitsNothing(t *testing.T) {
	g := newGate("hook")
	g.ignoreCancel = true
	w := start(t, nil, g.preparing)
	c := w.chat()
	sent := inBackground(func() error { return errOf(c.send(Prompt{ID: "msg_1", Text: "hi"})) })
	w.awaitCount(&g.entered, 1)
	equal(t, c.interrupt(Interrupt{}), true)
	w.awaitCount(&g.cancelled, 1)
	equal(t, c.status().State, session.Cancelling)
	g.open()
	wantErr(t, sent(), session.ErrConflict)
	equal(t, c.wait().status().Receipt.Prompts, 1)
	equal(t, only[session.Admitted](c.log()), nil)
}

func TestCancelWithFollowUps(t *testing.T) {
	for name, test := range map[string]struct {
		how             Interrupt
		parked, dropped int
		asked           []string
	}{
		"park":   {Interrupt{}, 2, 0, []string{"go"}},
		"resume": {Interrupt{Resume: true}, 1, 0, []string{"go", "steer"}},
		"drop":   {Interrupt{Drop: true}, 0, 2, []string{"go"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, script{"go": stalls("hm")})
			c := w.chat().prompt("go")
			c.untilSaid("assistant: hm")
			must(t, errOf(c.send(Prompt{Text: "queue", Delivery: session.Queue})))
			c.prompt("steer").interrupt(test.how)
			c.wait()
			w.crash()
			status := c.status()
			equal(t, status.State, session.Idle)
			equal(t, []int{status.Parked, status.Receipt.Parked, status.Receipt.Dropped}, []int{test.parked, test.parked, test.dropped})
			var asked []string
			for _, r := range w.requests.all() {
				asked = append(asked, r.Prompt())
			}
			equal(t, asked, test.asked)
			equal(t, c.resume().wait().status().Pending, 0)
		})
	}
}

// withJob is a script whose prompt "job" leaves a process running, with its id
// in the file "pid".
func withJob(s script) script {
	s["job"] = calls(shell(`sleep 600 & echo $! > pid`))
	return s
}

func TestABackgroundJobSurvivesAnInterrupt(t *testing.T) {
	for name, end := range map[string]func(c chat){
		"all":    func(c chat) { equal(t, c.interrupt(Interrupt{All: true}), true); c.wait() },
		"delete": func(c chat) { must(t, c.w.Delete(c.w.ctx, c.id)) },
		"close":  func(c chat) { c.w.restart() },
		"exit": func(c chat) {
			must(t, syscall.Kill(c.w.pidIn("pid"), syscall.SIGKILL))
			c.w.eventually("the job's end", func() bool { return len(c.status().Background) == 0 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, withJob(script{"go": stalls("hm")}))
			c := w.chat().turn("job").prompt("go")
			c.untilSaid("assistant: hm")
			c.interrupt(Interrupt{})
			contains(t, c.wait().status().Receipt.Background[0].Command, "sleep 600")
			equal(t, alive(w.pidIn("pid")), true)

			end(c)
			equal(t, alive(w.pidIn("pid")), false)
			notes, err := w.parts.Store.Notes()
			must(t, err)
			equal(t, len(notes), 0)
			equal(t, w.lastRequest().Prompt(), "go")
		})
	}
}
