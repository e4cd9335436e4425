package actors

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/internal/usage"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/scripted"
)

// spender is a user with limits. The role admin spares the tests a sandbox, and lifts no limit.
type spender struct {
	w    *world
	name string
}

func (w *world) spender(name string, limits users.OwnLimits) spender {
	w.t.Helper()
	must(w.t, errOf(w.parts.Users.Add(w.ctx, users.User{Name: name, Role: users.Admin, Limits: limits})))
	return spender{w, name}
}

func (s spender) set(limits users.OwnLimits) {
	s.w.t.Helper()
	must(s.w.t, errOf(s.w.parts.Users.Update(s.w.ctx, s.name, func(u *users.User) error {
		u.Limits = limits
		return nil
	})))
}

func (s spender) as(admin bool) context.Context {
	return identity.With(s.w.ctx, identity.Caller{Kind: identity.Client, User: s.name, Admin: admin})
}

func (s spender) chat() chat {
	s.w.t.Helper()
	info, err := s.w.Create(s.as(true), NewSession{Directory: s.w.dir})
	must(s.w.t, err)
	return chat{w: s.w, id: info.ID}
}

func (w *world) usage(q session.UsageQuery) session.UsageReport {
	w.t.Helper()
	report, err := w.Usage(w.ctx, q)
	must(w.t, err)
	return report
}

// stepsBy returns the steps and the unused calls of each row, such as "ann:2+1".
func stepsBy(report session.UsageReport) (rows []string) {
	for _, r := range report.Rows {
		rows = append(rows, fmt.Sprintf("%s%s%s:%d+%d", r.Day, r.User, r.Model, r.Steps, r.Unused))
	}
	return rows
}

var (
	byUser  = session.UsageQuery{Group: []session.UsageKey{session.ByUser}}
	byModel = session.UsageQuery{Group: []session.UsageKey{session.ByModel}}
)

func TestUsageHasEachCallOnceUnderItsOwnModel(t *testing.T) {
	const priced = `,"models":{"m":{"cost":{"input":1000,"output":2000}}}`
	replies := script{"go": calls(delegate("child")), "stall": stalls("half", "a", "thought")}
	w := start(t, replies, twoProviders(priced, `,"small_model":"other/title","agents":{"compaction":{"model":"other/summary"}}`))
	c := w.chat().turn("go")
	w.eventually("a title", func() bool { return c.title() != "" })
	c.prompt("stall")
	w.eventually("the reply's start", func() bool { return strings.Contains(c.text(), "thought") })
	c.interrupt(Interrupt{})
	c.wait()
	must(t, errOf(c.send(compact)))
	c.wait()
	report := w.usage(byModel)
	equal(t, stepsBy(report), []string{"mock/m:3+1", "other/summary:1+0", "other/title:0+0"})
	var sum session.Usage
	for _, info := range w.list(ListQuery{}) {
		sum = sum.Plus(info.Usage)
	}
	equal(t, fmt.Sprintf("%d %d %.6f", report.Total.Input, report.Total.Output, report.Total.Cost),
		fmt.Sprintf("%d %d %.6f", sum.Input, sum.Output, sum.Cost))

	// Nothing that copies, deletes or restores a session changes the report.
	must(t, errOf(w.Fork(w.ctx, c.id, "")))
	info, messages := c.status().Info, c.messages()
	must(t, w.Delete(w.ctx, c.id))
	equal(t, w.usage(byModel), report)
	must(t, errOf(w.Import(w.ctx, info, messages)))
	equal(t, w.usage(byModel), report)
	w.restored()
	equal(t, w.usage(byModel), report)
}

func TestUsageCountsOnceIfADeletionIsCutShort(t *testing.T) {
	w := start(t, nil)
	c := w.chat().turn("go")
	var dead atomic.Bool
	w.faults.onAppend(func(c *persistence.Commit, write func() error) error {
		err := write()
		if store.IsUsageStream(c.Stream) {
			dead.Store(true)
			return errInjected
		}
		return err
	})
	wantErr(t, w.Delete(w.ctx, c.id), session.ErrUnavailable)
	equal(t, dead.Load(), true)
	equal(t, stepsBy(w.usage(byUser)), []string{"admin:1+0"})
	w.crash()
	w.eventually("the deletion", func() bool { return w.parts.Store.Absent(c.id) })
	equal(t, stepsBy(w.usage(byUser)), []string{"admin:1+0"})
}

func TestUsageOfALongLifeAndOfALongTurn(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{"long": calls(use("gate"), use("gate"))}, g.install)
	c := w.chat()
	const days = 9 // more than a list entry has
	for range days {
		c.turn("go")
		w.time.advance(24 * time.Hour)
	}
	report := w.usage(session.UsageQuery{})
	equal(t, len(report.Rows), days)
	third := report.Rows[2].Day
	equal(t, stepsBy(w.usage(session.UsageQuery{From: third, To: third, Model: "mock"})), []string{third + "adminmock/m:1+0"})

	// A reply counts while its calls run.
	c.prompt("long")
	w.eventually("the reply", func() bool { return w.usage(byUser).Total.Steps == days+1 })
	c.interrupt(Interrupt{})
	c.wait()
}

func TestUsageRefusesABadQuery(t *testing.T) {
	w := start(t, nil)
	for _, q := range []session.UsageQuery{
		{From: "yesterday"}, {To: "2026-02-30"}, {From: "2026-02-02", To: "2026-02-01"},
		{Group: []session.UsageKey{"session"}}, {Group: []session.UsageKey{"day", "day"}},
	} {
		wantErr(t, errOf(w.Usage(w.ctx, q)), session.ErrInvalid)
	}
}

func TestAUsersBudgetCountsAllThatTheyHaveSpentAndNobodyElses(t *testing.T) {
	w := start(t, script{"go": calls(delegate("child")), "stall": stalls("nearly all")})
	ann, bob := w.spender("ann", users.OwnLimits{}), w.spender("bob", users.OwnLimits{})
	must(t, w.Delete(w.ctx, ann.chat().turn("go").id))
	ann.set(users.OwnLimits{Day: &session.Budget{Steps: 4}})
	c := ann.chat().prompt("stall")
	w.eventually("the reply's start", func() bool { return strings.Contains(c.text(), "nearly") })
	c.interrupt(Interrupt{})
	c.wait()

	equal(t, c.limit(session.Budget{Steps: 100}).prompt("more").paused().Spent.Steps, 4)
	contains(t, c.status().Reason, "the budget of the user ann")
	contains(t, c.status().Next, "troupe user set ann --day-steps")
	equal(t, bob.chat().turn("hi").failure(), "")
	own, err := w.Usage(bob.as(false), byUser)
	must(t, err)
	equal(t, stepsBy(own), []string{"bob:1+0"})
	equal(t, stepsBy(w.usage(byUser)), []string{"ann:3+1", "bob:1+0"})

	w.crash()
	ann.set(users.OwnLimits{Month: &session.Budget{Steps: 5}})
	equal(t, c.wait().status().Info.Outcome, session.Succeeded)
	equal(t, c.prompt("again").paused().Month, w.time.Now().UTC().Format("2006-01"))
	now := w.time.Now().UTC()
	w.passivateAll()
	w.restart(configured(`"recovery":{"max_age":"1000h"}`))
	w.time.advance(time.Date(now.Year(), now.Month()+1, 1, 0, 0, 0, 0, time.UTC).Sub(now))
	w.elapse(upkeep.SweepInterval, "the next month", func() bool { return c.status().State == session.Idle })
	equal(t, c.failure(), "")
}

func TestAPauseEndsIfTheDaysSpendHasFallen(t *testing.T) {
	w := start(t, nil, configured(`"budget":{"day":{"steps":1}}`))
	first := w.chat().turn("first")
	w.chat().prompt("second").paused()

	// Format 1 kept no usage of a session that it deleted, so an upgrade can lower the day's spend.
	w.faults.onAppend(func(c *persistence.Commit, write func() error) error {
		if store.IsUsageStream(c.Stream) {
			return nil
		}
		return write()
	})
	must(t, w.Delete(w.ctx, first.id))
	w.restart()
	w.eventually("the turn goes on", func() bool { return len(w.requests.all()) == 2 })
}

func TestAFloodOvershootsAUsersBudgetByAFewCalls(t *testing.T) {
	hold := make(chan struct{})
	w := startWith(t, func(*scripted.Request) scripted.Reply { return scripted.Reply{Text: []string{"done"}, Hold: hold} })
	const budget = usage.FreeCalls + 2
	ann := w.spender("ann", users.OwnLimits{Day: &session.Budget{Steps: budget}, Running: new(0)})
	var flood []chat
	for range 5 * budget {
		flood = append(flood, ann.chat().prompt("go"))
	}
	// Every session has started its step by now, and nothing is spent yet.
	w.eventually("the calls that have room", func() bool { return len(w.requests.all()) >= budget })
	close(hold)
	for _, c := range flood {
		w.eventually("an end or a pause", func() bool { s := c.status(); return s.Paused != nil || s.State == session.Idle })
	}
	equal(t, len(w.requests.all()) < budget+usage.FreeCalls, true)

	ann.set(users.OwnLimits{Running: new(0)})
	for _, c := range flood {
		equal(t, c.wait().status().Info.Outcome, session.Succeeded)
		equal(t, len(only[session.StepEnded](c.log())), 1) // A call that was refused leaves no failed step.
	}
	equal(t, len(w.requests.all()), len(flood))
}

func TestAMemberCannotLiftASessionsBudget(t *testing.T) {
	w := start(t, nil, configured(`"budget":{"session":{"steps":2}}`))
	ann := w.spender("ann", users.OwnLimits{})
	c := ann.chat()
	wantErr(t, w.SetBudget(ann.as(false), c.id, &session.Budget{Steps: 3}), session.ErrForbidden)
	must(t, w.SetBudget(ann.as(false), c.id, &session.Budget{Tokens: 1e6}))
	equal(t, c.turn("one").turn("two").prompt("three").paused().Budget, session.Budget{Steps: 2, Tokens: 1e6})

	equal(t, c.limit(session.Budget{Steps: 3}).wait().failure(), "")
	wantErr(t, w.SetBudget(ann.as(false), c.id, nil), session.ErrForbidden)
}

func TestAFullDiskStopsWritersAndNewWorkUntilThereIsRoom(t *testing.T) {
	const writer = `while head -c 100000 /dev/urandom >> "$(cat target)"; do sleep 0.05; done`
	w := start(t, script{"write": calls(shell(writer))},
		configured(`"sandbox":{"level":"off"},"permissions":[{"action":"*","resource":"*","effect":"allow"}]`))
	ann, bob := w.spender("ann", users.OwnLimits{DiskBytes: new(int64(200_000))}), w.spender("bob", users.OwnLimits{})
	old, c := ann.chat(), ann.chat()
	kept := w.parts.Outputs.Folder(old.id).Path()
	must(t, os.MkdirAll(kept, 0o700))
	must(t, os.WriteFile(filepath.Join(w.dir, "target"), []byte(filepath.Join(kept, "big")), 0o600))

	equal(t, c.prompt("write").paused().Limit, session.DiskLimit)
	contains(t, fmt.Sprint(only[session.ToolSettled](c.log())), "The host has stopped this command: the user ann has")
	wantErr(t, errOf(w.Create(ann.as(true), NewSession{Directory: w.dir})), session.ErrForbidden)
	wantErr(t, errOf(w.Prompt(ann.as(false), old.id, Prompt{Text: "hi"})), session.ErrForbidden)
	wantErr(t, errOf(w.Fork(ann.as(true), c.id, "")), session.ErrForbidden)
	equal(t, bob.chat().turn("hi").failure(), "")

	asked := len(w.requests.all())
	w.restart()
	equal(t, c.paused().Limit, session.DiskLimit)
	equal(t, len(w.requests.all()), asked)

	must(t, w.Delete(ann.as(false), old.id))
	ann.chat()
	equal(t, c.wait().failure(), "")
}

func TestTheSessionsOfFormat1AreTheAdminsUsage(t *testing.T) {
	w := start(t, nil, onFolder("testdata/format-1/data"), passive(true))
	var want int64
	for _, info := range w.list(ListQuery{}) {
		for _, streamed := range only[session.StepStreamed](chat{w, info.ID}.log()) {
			want += streamed.Usage.Output
		}
	}
	always := session.UsageQuery{From: "2000-01-01", To: "2100-01-01", Group: byUser.Group}
	report := w.usage(always)
	equal(t, len(report.Rows), 1)
	equal(t, report.Rows[0].User, "admin")
	equal(t, want > 0 && report.Total.Output >= want, true) // Titles and summaries come on top.

	// Only the first report replays them.
	w.faults.replayed.Store(0)
	equal(t, w.usage(always), report)
	equal(t, w.faults.replayed.Load(), 0)
}
