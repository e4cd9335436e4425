package actors

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// scheduled is a schedule whose prompt is "tick".
type scheduled struct {
	chat
	schedule string
}

func (c chat) schedule(n session.NewSchedule) scheduled {
	c.w.t.Helper()
	n.Session, n.Prompt = c.id, "tick"
	made, err := c.w.parts.Schedules.Create(c.w.ctx, n)
	must(c.w.t, err)
	return scheduled{c, made.ID}
}

var (
	hourly   = session.When{Every: "1 hour"}
	inAnHour = session.When{In: "1 hour"}
)

func (s scheduled) get() session.Schedule {
	s.w.t.Helper()
	got, err := s.w.parts.Schedules.Get(s.w.ctx, s.schedule)
	must(s.w.t, err)
	return got
}

// jump moves the time of day and no timer, as a step of the clock or a suspension does.
func (c *fakeClock) jump(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = c.now.Add(d)
	for timer := range c.timers {
		timer.at = timer.at.Add(d)
	}
}

// ring fires the timers that are due within ten seconds, and leaves the time of day as it is.
func (c *fakeClock) ring() {
	c.mu.Lock()
	for _, timer := range slices.Collect(maps.Keys(c.timers)) {
		if timer.at.Sub(c.now) <= 10*time.Second {
			timer.at = c.now
		}
	}
	c.mu.Unlock()
	c.advance(0)
}

// after lets the clock jump, and waits until the schedule is as described.
func (s scheduled) after(d time.Duration, want string) session.Schedule {
	s.w.t.Helper()
	s.w.time.jump(d)
	var got session.Schedule
	var described string
	defer func() {
		if described != want {
			s.w.t.Logf("it is %s: %s", described, got.Output)
		}
	}()
	s.w.eventually(want, func() bool {
		s.w.time.ring()
		got = s.get()
		described = fmt.Sprintf("%s %s runs=%d", got.Status, got.Outcome, got.Runs)
		if got.Due != 0 {
			described += fmt.Sprint(" next=", got.Due.Time().Sub(got.Created.Time()).Hours())
		}
		return described == want
	})
	return got
}

// admitted returns the texts of the session's prompts.
func (c chat) admitted() (texts []string) {
	for _, a := range only[session.Admitted](c.log()) {
		texts = append(texts, a.Input.Text)
	}
	return texts
}

func TestAScheduleFiresOnceForEachSlotWhereverTheClockGoes(t *testing.T) {
	w := start(t, nil)
	s := w.chat().schedule(session.NewSchedule{Name: "n", When: hourly, Ends: session.Ends{Times: new(5)}})
	first := s.get().Due
	s.after(time.Hour, "active fired runs=1 next=2")
	prompt := only[session.Admitted](s.wait().log())[0]
	equal(t, prompt.Item, fmt.Sprintf("msg_%s_%d", s.schedule, first))
	equal(t, gjson.GetBytes(prompt.Input.Metadata, "schedule.[name,run,late]").Raw, `["n",1,false]`)

	// One firing stands for all the slots of a year.
	s.after(8760*time.Hour+time.Minute, "active late runs=2 next=8762")
	s.wait()
	// The clock is put right, to before the two slots that have fired.
	s.after(-8761*time.Hour, "active late runs=2 next=3")
	s.after(3*time.Hour-time.Minute, "active fired runs=3 next=4")
	s.wait()

	// The same, while the host is down.
	must(t, w.Close(w.ctx))
	w.time.jump(100 * time.Hour)
	w.open()
	s.after(0, "active late runs=4 next=104")
	must(t, s.wait().w.Close(w.ctx))
	w.time.jump(-100 * time.Hour)
	w.open()
	s.after(0, "active late runs=4 next=5")
	s.after(2*time.Hour, "done fired runs=5")
	equal(t, len(s.admitted()), 5)
}

func TestASlotSurvivesAPowerCutAtEachOfItsWrites(t *testing.T) {
	// The writes are the start of the check, the firing, its admission and the slot's end.
	for survived, want := range []struct{ state, text string }{
		{"done fired runs=1", "tick\n\nyes"},
		{"done failed runs=1", "cut short"},
		{"done fired runs=1", "tick\n\nyes"},
		{"done fired runs=1", "tick\n\nyes"},
	} {
		w := start(t, nil)
		s := w.chat().schedule(session.NewSchedule{When: inAnHour, If: &session.Condition{Run: "echo ran >> log; echo yes"}})
		var writes atomic.Int32
		w.faults.onAppend(func(c *persistence.Commit, write func() error) error {
			counted := strings.HasPrefix(c.Stream, "record/") || holds(c, session.Admitted{})
			if counted && int(writes.Add(1)) > survived {
				return errInjected
			}
			return write()
		})
		w.time.jump(time.Hour)
		w.eventually("the cut", func() bool {
			w.time.ring()
			return int(writes.Load()) > survived
		})
		w.crash()
		s.after(0, want.state)
		equal(t, len(s.admitted()), 1)
		contains(t, s.admitted()[0], want.text)
		log, err := os.ReadFile(filepath.Join(w.dir, "log"))
		must(t, err)
		equal(t, string(log), "ran\n")
	}
}

func TestFiringsNeitherPileUpNorEndAHold(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{"tool": calls(use("gate"))}, g.install)
	c := w.chat().prompt("tool")
	w.awaitCount(&g.entered, 1)
	s := c.schedule(session.NewSchedule{When: hourly})
	s.after(time.Hour, "active fired runs=1 next=2")
	contains(t, s.after(time.Hour, "active skipped runs=1 next=3").Output, "previous firing")

	w.crash()
	c.until(session.Unknown)
	single := c.schedule(session.NewSchedule{When: inAnHour, If: &session.Condition{Run: "touch ran"}})
	contains(t, s.after(time.Hour, "active skipped runs=1 next=4").Output, "unknown")
	single.after(0, "active skipped runs=0 next=1")
	equal(t, c.status().State, session.Unknown)
	wantErr(t, errOf(os.Stat(filepath.Join(w.dir, "ran"))), os.ErrNotExist)

	c.resume().wait()
	single.after(time.Minute, "done late runs=1")
	equal(t, c.admitted(), []string{"tool", "tick", "tick"})
}

func TestConditions(t *testing.T) {
	type slot struct{ file, want string }
	const read = "echo noise >&2; cat answer"
	for name, c := range map[string]struct {
		schedule session.NewSchedule
		slots    []slot
		prompts  []string
	}{
		"an exit code": {
			session.NewSchedule{If: &session.Condition{Run: "grep yes answer"}},
			[]slot{{"no", "active checked runs=0 next=2"}, {"yes\n", "active fired runs=1 next=3"}},
			[]string{"tick\n\nyes"},
		},
		"a change": {
			session.NewSchedule{If: &session.Condition{Run: read, Changes: true}},
			[]slot{{"new", "active fired runs=1 next=2"}, {"new", "active checked runs=1 next=3"}},
			[]string{"tick\n\nnew"},
		},
		"until a match": {
			session.NewSchedule{Until: &session.Condition{Run: read, Matches: "^ok$"}},
			[]slot{{"not ok", "active checked runs=0 next=2"}, {"ok\n", "done fired runs=1"}},
			[]string{"tick\n\nok"},
		},
		"until the end": {
			session.NewSchedule{Until: &session.Condition{Run: "cat answer", Is: new("ok")}, Ends: session.Ends{After: "1 hour"}},
			[]slot{{"no", "done expired runs=1"}},
			[]string{"tick\n\n[This schedule has ended, and its condition never held: cat answer]"},
		},
		"until what holds already": {
			session.NewSchedule{Until: &session.Condition{Run: read, Is: new("first")}},
			[]slot{{"no", "done fired runs=1"}},
			nil,
		},
		"failures": {
			session.NewSchedule{If: &session.Condition{Run: "echo broken >&2; exit 7", Is: new("")}},
			[]slot{{"", "active failed runs=0 next=2"}, {"", "active failed runs=0 next=3"}, {"", "paused failed runs=1 next=4"}},
			[]string{"tick\n\n[This schedule is paused, since its condition has failed 3 times in a row: the command exited with code 7: broken]"},
		},
		"a secret, a flood and a process that stays": {
			session.NewSchedule{If: &session.Condition{Run: "sleep 600 & cat answer; yes '' | head -c 1000000"}},
			[]slot{{"the-hosts-password", "active fired runs=1 next=2"}},
			[]string{"tick\n\n[redacted]"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, nil)
			w.parts.Secrets.AddPassword("the-hosts-password")
			answer := filepath.Join(w.dir, "answer")
			must(t, os.WriteFile(answer, []byte("first"), 0o600))
			c.schedule.When = hourly
			s := w.chat().schedule(c.schedule)
			for _, slot := range c.slots {
				must(t, os.WriteFile(answer, []byte(slot.file), 0o600))
				s.after(time.Hour, slot.want)
				s.wait()
			}
			equal(t, s.admitted(), c.prompts)
		})
	}
}

func TestAConditionObeysDenyRules(t *testing.T) {
	w := start(t, nil)
	n := session.NewSchedule{When: hourly, If: &session.Condition{Run: "true && touch ran"}}
	s := w.chat().schedule(n)
	w.restart(configured(`"permissions":[{"action":"shell","resource":"touch *","effect":"deny"}]`))
	contains(t, s.after(time.Hour, "active failed runs=0 next=2").Output, "denies")
	n.Session, n.Prompt = s.id, "tick"
	wantErr(t, errOf(w.parts.Schedules.Create(w.ctx, n)), session.ErrForbidden)
	wantErr(t, errOf(os.Stat(filepath.Join(w.dir, "ran"))), os.ErrNotExist)
}

func TestAResumeMakesUpOnlyForASingleSlot(t *testing.T) {
	w := start(t, nil)
	c := w.chat()
	repeating, single := c.schedule(session.NewSchedule{When: hourly}), c.schedule(session.NewSchedule{When: inAnHour})
	for _, s := range []scheduled{repeating, single} {
		must(t, errOf(w.parts.Schedules.Pause(w.ctx, s.schedule)))
	}
	w.chat().schedule(session.NewSchedule{When: inAnHour}).after(5*time.Hour, "done late runs=1")
	equal(t, c.admitted(), nil)
	for _, s := range []scheduled{repeating, single} {
		must(t, errOf(w.parts.Schedules.Resume(w.ctx, s.schedule)))
	}
	single.after(0, "done late runs=1")
	repeating.after(0, "active  runs=0 next=6")
}

func TestAScheduleKeepsItsSessionAndGoesWithIt(t *testing.T) {
	w := start(t, nil)
	s, other := w.chat().schedule(session.NewSchedule{When: session.When{In: "9 weeks"}}), w.chat()
	w.time.jump(time.Hour)
	must(t, w.parts.Retention.Expire(w.ctx, w.now()))
	equal(t, []bool{s.gone(), other.gone()}, []bool{false, true})
	must(t, w.Delete(w.ctx, s.id))
	wantErr(t, errOf(w.parts.Schedules.Get(w.ctx, s.schedule)), session.ErrUnknownSchedule)
}

func TestABadScheduleIsRefusedInWords(t *testing.T) {
	w := start(t, nil, configured(`"timezone":"Asia/Tokyo","experimental":{"schedules":true}`))
	equal(t, w.logs.Len(), 0)
	c := w.chat()
	equal(t, c.schedule(session.NewSchedule{When: session.When{Cron: "0 9 * * *"}}).get().Due.Time().UTC().Hour(), 0)
	run := func(c session.Condition) *session.Condition { c.Run = "true"; return &c }
	for want, n := range map[string]session.NewSchedule{
		"when is required":  {},
		"exactly one":       {When: session.When{In: "1 hour", Every: "1 hour"}},
		"is no duration":    {When: session.When{In: "5m"}},
		"must be positive":  {When: session.When{Every: "0 seconds"}},
		"100 years":         {When: session.When{In: "99999999999999999999 weeks"}},
		"in the past":       {When: session.When{At: "2001-01-01T00:00Z"}},
		"is no time":        {When: session.When{At: "2099-02-30"}},
		"unknown time zone": {When: session.When{In: "1 hour", Zone: "Local"}},
		"is wrong":          {When: session.When{Cron: "61 * * * *"}},
		"once a minute":     {When: session.When{Cron: "* * * * * *"}},
		"never fires":       {When: session.When{Cron: "0 0 30 2 *"}},
		"1 minute":          {When: session.When{Every: "59 seconds"}},
		"15 seconds":        {When: session.When{Every: "14 seconds"}, If: run(session.Condition{})},
		"not both":          {When: hourly, If: run(session.Condition{}), Until: run(session.Condition{})},
		"at most one":       {Until: run(session.Condition{Is: new(""), Changes: true})},
		"RE2":               {Until: run(session.Condition{Matches: "(?=a)"})},
		"needs a command":   {Until: &session.Condition{Run: " "}},
		"ends before":       {When: hourly, Ends: session.Ends{After: "1 minute"}},
		"at least 1":        {When: hourly, Ends: session.Ends{Times: new(0)}},
		"the limit is":      {When: hourly, Name: strings.Repeat("n", 1<<16)},
	} {
		n.Session, n.Prompt = c.id, "tick"
		_, err := w.parts.Schedules.Create(w.ctx, n)
		wantErr(t, err, session.ErrInvalid)
		contains(t, err.Error(), want)
	}
}
