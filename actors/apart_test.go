package actors

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/persistence"
)

// person is a user of a world, who is granted its directory.
type person struct {
	w      *world
	caller identity.Caller
}

func (w *world) person(name string, role users.Role) person {
	w.t.Helper()
	must(w.t, errOf(w.parts.Users.Add(w.ctx, users.User{Name: name, Role: role, Directories: []string{w.dir}})))
	return person{w, identity.Caller{Kind: identity.Client, User: name, Admin: role == users.Admin}}
}

// does calls f while the world's helpers act as the person.
func (p person) does(f func()) {
	ctx := p.w.ctx
	defer func() { p.w.ctx = ctx }()
	p.w.ctx = identity.With(ctx, p.caller)
	f()
}

func (p person) chat() (c chat) {
	p.does(func() { c = p.w.chat() })
	return c
}

// These calls pass no route, so it is the session that refuses them.
func TestASessionServesOnlyThoseWhoSeeItsUser(t *testing.T) {
	w := start(t, script{"go": calls(delegate("child"))})
	alice, bob := w.person("alice", users.Member), w.person("bob", users.Member)
	c := alice.chat().turn("go")
	gone := alice.chat()
	must(t, w.Delete(w.ctx, gone.id))
	before := c.status().Seq
	w.passivateAll()

	bob.does(func() {
		for _, err := range []error{
			errOf(w.Info(w.ctx, c.id)),
			errOf(c.send(Prompt{Text: "mine now"})),
			errOf(w.Interrupt(w.ctx, c.id, Interrupt{})),
			errOf(w.Fork(w.ctx, c.id, "")),
			errOf(w.Create(w.ctx, NewSession{Parent: c.id})),
			w.Change(w.ctx, c.id, session.Changed{Title: new("mine")}),
			w.Delete(w.ctx, c.id),
		} {
			wantErr(t, err, session.ErrNotFound)
		}
		taken := errOf(w.Create(w.ctx, NewSession{ID: c.id, Directory: w.dir}))
		wantErr(t, taken, session.ErrConflict)
		deleted := errOf(w.Create(w.ctx, NewSession{ID: gone.id, Directory: w.dir}))
		equal(t, strings.Replace(taken.Error(), c.id, gone.id, 1), deleted.Error())
	})
	equal(t, c.status().Seq, before)

	// What an admin derives from it is hers too, and an import is its sender's whatever it says.
	must(t, errOf(w.Fork(w.ctx, c.id, "")))
	w.create(NewSession{Parent: c.id})
	claimed := session.Info{ID: "ses_imported", Setup: session.Setup{User: "alice", Directory: w.dir}}
	bob.does(func() { must(t, errOf(w.Import(w.ctx, claimed, nil))) })
	w.restart()
	for user, want := range map[string]int{"alice": 4, "bob": 1, identity.BuiltIn: 0} {
		found, err := w.List(w.ctx, ListQuery{User: user})
		must(t, err)
		equal(t, fmt.Sprint(user, len(found)), fmt.Sprint(user, want))
	}
}

func TestAPauseForTheHostsDayShowsAMemberNoFigures(t *testing.T) {
	w := start(t, nil)
	must(t, w.SetDayBudget(w.ctx, &session.Budget{Steps: 1}))
	w.chat().turn("first")
	c := w.person("alice", users.Member).chat().prompt("second")
	paused := c.paused()
	equal(t, paused.Account, session.Account{Day: paused.Day})
	contains(t, c.status().Reason, "has reached its limit on steps.")
	contains(t, c.status().Next, "An admin can raise it")
	worthWaking := w.parts.Budgets.BeginSweep(1)
	equal(t, worthWaking(c.status().Paused), false)

	must(t, w.SetDayBudget(w.ctx, &session.Budget{Steps: 2}))
	w.eventually("the turn goes on", func() bool { return len(w.requests.all()) == 2 })
}

func TestAMembersImportTakesOnlyTheirOwnDeletedID(t *testing.T) {
	w := start(t, nil)
	alice, bob := w.person("alice", users.Member), w.person("bob", users.Member)
	live, hers, admins := alice.chat().id, alice.chat().id, w.chat().id
	must(t, w.Delete(w.ctx, hers))
	must(t, w.Delete(w.ctx, admins))
	w.restart()
	importAs := func(p person, id string) (err error) {
		p.does(func() { _, err = w.Import(w.ctx, session.Info{ID: id, Setup: session.Setup{Directory: w.dir}}, nil) })
		return err
	}
	for _, id := range []string{live, hers, admins} {
		err := importAs(bob, id)
		wantErr(t, err, session.ErrConflict)
		contains(t, err.Error(), "has been used before")
	}
	must(t, importAs(alice, hers))
}

func TestAnImportsOriginOpensNoOtherUsersOutput(t *testing.T) {
	replies := script{}
	w := start(t, replies, configured(`"permissions":[{"action":"*","resource":"*","effect":"allow"}]`))
	alice, bob := w.person("alice", users.Member), w.person("bob", users.Member)
	origin := alice.chat()
	w.parts.Outputs.Folder(origin.id).Save("her long output")
	folder := w.parts.Outputs.Folder(origin.id).Path()
	files, err := os.ReadDir(folder)
	must(t, err)
	replies["read"] = calls(callOf("read", "path", folder+"/"+files[0].Name()))

	for p, want := range map[person]bool{alice: true, bob: false} {
		fork := session.Info{ID: "ses_" + p.caller.User, Setup: session.Setup{
			Directory: w.dir,
			Fork:      &session.Fork{Session: origin.id, Message: "msg_1"},
		}}
		p.does(func() { must(t, errOf(w.Import(w.ctx, fork, nil))) })
		said := strings.Join(chat{w, fork.ID}.turn("read").transcript(), "\n")
		equal(t, fmt.Sprint(p.caller.User, strings.Contains(said, "her long output")), fmt.Sprint(p.caller.User, want))
	}
}

func TestAlwaysAppliesToOneUser(t *testing.T) {
	w := start(t, script{"go": calls(effect("a"))}, configured(`"permissions":[{"action":"effect","resource":"*","effect":"ask"}]`))
	alice, bob := w.person("alice", users.Member), w.person("bob", users.Member)
	hers, his, admins := alice.chat().prompt("go"), bob.chat().prompt("go"), w.chat().prompt("go")
	his.asked()
	request := admins.asked()
	first := hers.asked()
	bob.does(func() {
		open, err := w.Requests(w.ctx, w.dir)
		must(t, err)
		equal(t, len(open), 1)
		equal(t, open[0].Session, his.id)
	})

	must(t, admins.answer(request, session.Always))
	admins.wait()
	alice.chat().prompt("go").asked()
	alice.does(func() { must(t, hers.answer(first, session.Always)) })
	hers.wait()
	w.restart()
	equal(t, alice.chat().turn("go").status().Info.Outcome, session.Succeeded)
	his.asked()
	bob.chat().prompt("go").asked()

	must(t, w.parts.Approvals.EraseUser(w.ctx, "alice"))
	left, err := w.Approvals(w.ctx, "")
	must(t, err)
	equal(t, len(left), 1)
	equal(t, left[0].User, "")
}

func TestTheIDsOfTasksAndBatchesBelongToTheirUser(t *testing.T) {
	w := start(t, script{"hold": stalls()})
	alice, bob, carol := w.person("alice", users.Member), w.person("bob", users.Member), w.person("carol", users.Admin)
	tasks := &w.parts.Tasks
	for _, p := range []person{alice, bob, {w: w}} {
		p.does(func() {
			must(t, errOf(tasks.Start(w.ctx, session.NewTask{ID: "t", Prompt: "hold", Title: p.caller.User, Directory: w.dir})))
			b := w.rows("for "+p.caller.User, "too")
			b.Budget = &session.Budget{Steps: 3}
			w.submit(b)
			for _, row := range w.settles(session.BatchEnded) {
				equal(t, chat{w, row.Session}.status().Info.User, p.caller.User)
			}
			equal(t, fmt.Sprint(w.progress().Succeeded, w.progress().Spent.Steps), "2 2")
		})
	}
	w.restart()
	tasks = &w.parts.Tasks
	usersOf := func(q session.TaskQuery) (found []string) {
		for q.Limit = 1; ; {
			page, err := tasks.List(w.ctx, q)
			must(t, err)
			for _, task := range page.Tasks {
				found = append(found, task.User)
			}
			if page.Next == "" {
				return found
			}
			q.Cursor = page.Next
		}
	}
	bob.does(func() { equal(t, usersOf(session.TaskQuery{}), []string{"bob"}) })
	carol.does(func() {
		equal(t, usersOf(session.TaskQuery{}), []string{"alice", "bob", "admin"})
		equal(t, usersOf(session.TaskQuery{User: "admin"}), []string{"admin"})
		wantErr(t, errOf(tasks.Task(w.ctx, session.TaskRef{ID: "t"})), session.ErrNotFound)
	})
	bob.does(func() {
		for _, ref := range []session.TaskRef{{ID: "t", User: "alice"}, {ID: "t", User: "admin"}} {
			wantErr(t, errOf(tasks.Cancel(w.ctx, ref)), session.ErrNotFound)
		}
	})
	wantErr(t, errOf(tasks.Task(w.ctx, session.TaskRef{ID: "alice\tt"})), session.ErrNotFound)

	must(t, tasks.Delete(w.ctx, session.TaskRef{ID: "t"}))
	must(t, tasks.DeleteBatch(w.ctx, session.BatchRef{ID: "b"}))
	wantErr(t, errOf(tasks.Batch(w.ctx, session.BatchRef{ID: "b", User: session.AnyUser})), session.ErrConflict)

	must(t, tasks.StopUser(w.ctx, "alice"))
	hers := session.TaskRef{ID: "t", User: "alice"}
	stopped, err := tasks.Await(w.ctx, hers, func(t session.Task) bool { return t.State == session.TaskEnded })
	must(t, err)
	equal(t, stopped.Outcome, session.Interrupted)
	must(t, tasks.EraseUser(w.ctx, "alice"))
	equal(t, usersOf(session.TaskQuery{}), []string{"bob"})
	only, err := tasks.Batch(w.ctx, session.BatchRef{ID: "b", User: session.AnyUser})
	must(t, err)
	equal(t, only.User, "bob")
	left, err := w.List(w.ctx, ListQuery{User: "alice"})
	must(t, err)
	equal(t, len(left), 0)
}

func TestAnAdminsScheduleInAnothersSessionEndsWithTheRole(t *testing.T) {
	w := start(t, nil)
	alice, carol := w.person("alice", users.Member), w.person("carol", users.Admin)
	c := alice.chat()
	var s, own scheduled
	carol.does(func() { s = c.schedule(session.NewSchedule{When: hourly}) })
	s.after(time.Hour, "active fired runs=1 next=2")
	c.wait()
	must(t, errOf(w.parts.Users.Update(w.ctx, "carol", func(u *users.User) error {
		u.Role = users.Member
		return nil
	})))
	contains(t, s.after(time.Hour, "paused fired runs=1 next=2").Output, "no longer an admin")

	alice.does(func() { own = c.schedule(session.NewSchedule{When: hourly}) })
	w.person("bob", users.Member).does(func() {
		wantErr(t, errOf(w.parts.Schedules.Pause(w.ctx, own.schedule)), session.ErrUnknownSchedule)
		wantErr(t, w.parts.Schedules.Delete(w.ctx, own.schedule), session.ErrUnknownSchedule)
	})
	equal(t, own.get().Status, session.ScheduleActive)
	must(t, w.parts.Schedules.StopUser(w.ctx, "alice"))
	equal(t, own.get().Status, session.SchedulePaused)
}

func TestOneUsersSchedulesHoldUpNobodyElses(t *testing.T) {
	w := start(t, nil)
	slow := w.person("alice", users.Member).chat()
	for range 70 {
		slow.schedule(session.NewSchedule{When: inAnHour})
	}
	later := w.person("bob", users.Member).chat().schedule(session.NewSchedule{When: session.When{In: "2 hours"}})
	release := make(chan struct{})
	defer close(release)
	w.faults.onAppend(func(c *persistence.Commit, write func() error) error {
		if strings.HasPrefix(c.Stream, "record/schedule/") && !strings.HasSuffix(c.Stream, later.schedule) {
			<-release
		}
		return write()
	})
	later.after(2*time.Hour, "done fired runs=1")
}

func TestASharedDirectoryNamesNoOtherUsersSession(t *testing.T) {
	w := start(t, neighbourly, checkout)
	theirs := w.person("alice", users.Member).chat()
	c := w.during("slow", func() { theirs.turn("write") })
	overlaps := c.messages()[1].Snapshot.Spans[0].Overlaps
	equal(t, len(overlaps), 1)
	equal(t, overlaps[0].Session, "")
	equal(t, c.diff(DiffQuery{}), []string{"added mine"})
}
