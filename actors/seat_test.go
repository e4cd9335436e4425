package actors

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/users"
)

// as makes the world's calls from now on those of a user, who is added with so many seats if new.
// They are an admin, so that they need no sandbox.
func (w *world) as(name string, seats int) *world {
	w.t.Helper()
	if _, err := w.parts.Users.Get(name); err != nil {
		must(w.t, errOf(w.parts.Users.Add(w.ctx, users.User{Name: name, Role: users.Admin})))
	}
	must(w.t, errOf(w.parts.Users.Update(w.ctx, name, func(u *users.User) error {
		u.Limits.Running = &seats
		return nil
	})))
	w.ctx = identity.With(w.ctx, identity.Caller{User: name, Admin: true})
	return w
}

// queue prompts a new session for each text, a moment apart, and returns once each is queued.
func (w *world) queue(texts ...string) (chats []chat) {
	w.t.Helper()
	for _, text := range texts {
		w.time.advance(time.Millisecond)
		c := w.chat().prompt(text)
		equal(w.t, c.until(session.Waiting).Queued != nil, true)
		chats = append(chats, c)
	}
	return chats
}

// wantAsked waits until the model has had as many requests as there are prompts, and compares them.
func (w *world) wantAsked(prompts ...string) {
	w.t.Helper()
	w.eventually(fmt.Sprint(prompts), func() bool { return len(w.requests.all()) >= len(prompts) })
	var got []string
	for _, r := range w.requests.all() {
		got = append(got, r.Prompt())
	}
	if !slices.Equal(got, prompts) {
		w.t.Fatalf("the model was asked %q, want %q", got, prompts)
	}
}

func TestWorkPastTheLimitWaitsOutOfMemoryAndStartsInOrder(t *testing.T) {
	w := start(t, script{"stall": stalls("Half")}).as("alice", 1)
	first := w.chat().prompt("stall")
	w.wantAsked("stall")
	queued := w.queue("1", "2", "3", "4", "5")
	contains(t, queued[0].status().Reason, "limit on running sessions, which is 1")
	w.eventually("the queued to leave memory", func() bool { return w.parts.Supervisor.Resident() == 1 })

	w.as("bob", 1).chat().turn("other")
	equal(t, queued[1].interrupt(Interrupt{}), true)
	equal(t, queued[1].wait().status().Info.Outcome, session.Interrupted)
	must(t, w.Delete(w.ctx, queued[3].id))

	w.crash()
	w.wantAsked("stall", "other", "stall") // The turn that had begun has its seat back.
	first.interrupt(Interrupt{})
	queued[4].wait()
	w.wantAsked("stall", "other", "stall", "1", "3", "5")
}

func TestAHigherLimitStartsTheWorkThatWaits(t *testing.T) {
	w := start(t, script{"stall": stalls("Half")}).as("alice", 1)
	w.chat().prompt("stall")
	queued := w.queue("stall", "1")
	w.as("alice", 2).wantAsked("stall", "stall")
	equal(t, queued[1].status().State, session.Waiting)
	w.as("alice", 0).wantAsked("stall", "stall", "1")
}

func TestOneSeatServesATreeAndIsNotHeldForAPerson(t *testing.T) {
	w := start(t, script{"go": calls(delegate("one"), delegate("ask")), "ask": calls(effect("x")), "stall": stalls("Half")},
		configured(`"permissions":[{"action":"effect","resource":"*","effect":"ask"}]`)).as("alice", 1)
	tree := w.chat().prompt("go")
	w.eventually("the request", func() bool { return len(tree.status().Requests) > 0 })
	request := tree.status().Requests[0]
	w.time.advance(time.Millisecond)
	running := w.chat().prompt("stall")
	running.untilSaid("assistant: Half")
	later := w.queue("stall")[0]

	// The subagent goes before the work that has not begun, though it asks for a seat after that.
	child := chat{w, request.Session}
	must(t, child.answer(request, session.Once))
	w.eventually("the subagent to queue", func() bool { return child.status().Queued != nil })
	running.interrupt(Interrupt{})
	child.wait()
	later.interrupt(Interrupt{})
	equal(t, tree.wait().status().Info.Outcome, session.Succeeded)
}

func TestAnOverloadDoesNotHoldABystander(t *testing.T) {
	w := start(t, nil, configured(`"limits":{"max_lag":0}`))
	for range 300 {
		w.parts.Gate.RunnerStarted("flooder")
	}
	w.parts.Gate.Lag.Observe(time.Now(), time.Minute)
	flooded := w.as("flooder", 0).chat()
	ctx := w.ctx
	held := inBackground(func() error { return errOf(w.Prompt(ctx, flooded.id, Prompt{Text: "held"})) })
	w.as("other", 0).chat().turn("go")
	w.wantAsked("go")
	w.parts.Gate.Lag.Open()
	must(t, held())
}

func TestTasksPastTheLimitStayQueuedAndStartInOrder(t *testing.T) {
	w := start(t, script{"stall": stalls("Half"), "ask": calls(effect("x"))}, askForEffects).as("alice", 1)
	asking := w.task(session.NewTask{Prompt: "ask", Approvals: session.AwaitPerson})
	first := w.task(session.NewTask{Prompt: "stall"}).running() // The wait for a person has left room.
	w.wantAsked("ask", "stall")
	asking.asked()

	var line []job
	for _, id := range []string{"c", "b", "a"} {
		line = append(line, w.task(session.NewTask{ID: id, Prompt: id, TimeoutMs: 1000}))
	}
	w.submit(w.rows("row"))
	queued := line[0].reaches(session.TaskQueued)
	contains(t, queued.Reason, "limit on running sessions")
	equal(t, line[0].gone(), true)
	must(t, errOf(w.parts.Tasks.Cancel(w.ctx, line[1].ref)))
	line[1].ends("interrupted aborted")
	w.time.advance(time.Minute) // A timeout begins when its task does.

	w.as("bob", 1).task(session.NewTask{Prompt: "other"}).ends("succeeded")
	w.as("alice", 1).restart()
	w.wantAsked("ask", "stall", "other", "stall")
	first.interrupt(Interrupt{})
	line[2].ends("succeeded")
	w.settles(session.BatchEnded)
	w.wantAsked("ask", "stall", "other", "stall", "c", "a", "row")
}
