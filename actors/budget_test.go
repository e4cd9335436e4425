package actors

import (
	"math"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/fair"
	"github.com/troupe/troupe/internal/model/slots"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/scripted"
)

func (c chat) limit(b session.Budget) chat {
	c.w.t.Helper()
	must(c.w.t, c.w.SetBudget(c.w.ctx, c.id, &b))
	return c
}

func (c chat) spent() session.Spend {
	c.w.t.Helper()
	account, err := c.w.Budget(c.w.ctx, c.id)
	must(c.w.t, err)
	return account.Spent
}

func (c chat) paused() (p *session.Paused) {
	c.w.t.Helper()
	c.w.eventually("a pause", func() bool { p = c.status().Paused; return p != nil })
	return p
}

func (w *world) spentToday() session.Spend {
	w.t.Helper()
	account, err := w.DayBudget(w.ctx)
	must(w.t, err)
	return account.Spent
}

// nested is a turn of five steps, in three sessions.
var nested = script{"go": calls(delegate("middle")), "middle": calls(delegate("leaf"))}

func TestABudgetCoversGrandchildrenAndOutlastsPassivation(t *testing.T) {
	w := start(t, nested, nesting(""))
	c := w.chat().limit(session.Budget{Steps: 2}).prompt("go")
	equal(t, c.paused().Session, c.id)
	w.passivateAll()
	notes, err := w.parts.Store.Notes()
	must(t, err)
	var limits []session.Limit
	for _, note := range notes {
		if note.Paused != nil {
			limits = append(limits, note.Paused.Limit)
		}
	}
	equal(t, limits, []session.Limit{session.StepLimit})
	equal(t, len(w.requests.all()), 2)

	equal(t, c.limit(session.Budget{Steps: 5}).wait().status().Info.Outcome, session.Succeeded)
	var tokens int64
	for _, info := range w.list(ListQuery{}) {
		tokens += info.Usage.Input + info.Usage.Output
	}
	equal(t, c.spent(), session.Spend{Steps: 5, Tokens: tokens})
}

func TestABudgetCountsWhatWasSpentBeforeItAndByDeletedChildren(t *testing.T) {
	w := start(t, nested, nesting(""))
	c := w.chat().turn("go")
	equal(t, len(only[session.Charged](c.log())), 0)
	equal(t, c.spent().Steps, 5)

	c.limit(session.Budget{Steps: 6})
	for _, child := range w.list(ListQuery{Parent: &c.id}) {
		must(t, w.Delete(w.ctx, child.ID))
	}
	w.create(NewSession{Parent: c.id}).turn("one more")
	equal(t, c.prompt("again").paused().Spent.Steps, 6)
}

func TestAChargeCountsOnceWhereverTheHostDies(t *testing.T) {
	for name, last := range map[string]func(*persistence.Commit) bool{
		"charged": func(c *persistence.Commit) bool { return holds(c, session.Charged{}) },
		"parent":  func(c *persistence.Commit) bool { return holds(c, session.ChildCharged{}) },
	} {
		for _, deleted := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				w := start(t, nil, configured(`"budget":{"session":{"steps":9},"day":{"steps":9}}`))
				parent := w.chat()
				child := w.create(NewSession{Parent: parent.id})
				var dead atomic.Bool
				w.faults.onAppend(func(c *persistence.Commit, write func() error) error {
					if dead.Load() {
						return errInjected
					}
					err := write()
					if last(c) {
						dead.Store(true)
						return errInjected
					}
					return err
				})
				child.prompt("go")
				w.eventually("the last append", dead.Load)
				w.crash(func(w *world) { w.options.Passive = deleted })
				if deleted {
					must(t, w.Delete(w.ctx, child.id))
				} else {
					child.wait()
				}
				equal(t, []int64{parent.spent().Steps, w.spentToday().Steps, int64(len(w.requests.all()))}, []int64{1, 1, 1})
			})
		}
	}
}

func TestTheNextDayHasRoomAgain(t *testing.T) {
	w := start(t, nil)
	must(t, w.SetDayBudget(w.ctx, &session.Budget{Steps: 1}))
	w.chat().turn("first")
	c := w.chat().prompt("second")
	day := c.paused().Day
	w.passivateAll()
	w.time.advance(24 * time.Hour)
	w.elapse(upkeep.SweepInterval, "a sweep wakes the session", func() bool { return len(w.requests.all()) == 2 })
	equal(t, c.wait().status().Info.Outcome, session.Succeeded)
	report, err := w.Usage(w.ctx, session.UsageQuery{From: day, To: day})
	must(t, err)
	equal(t, report.Total.Steps, 1)
}

func TestARaiseInTheConfigReachesAPausedSessionUnasked(t *testing.T) {
	w := start(t, script{"go": calls(effect("a"))}, configured(`"budget":{"session":{"steps":1}}`))
	w.chat().prompt("go").paused()
	w.restart(func(w *world) { w.config = "" })
	w.eventually("the turn goes on", func() bool { return len(w.requests.all()) == 2 })
}

func TestABudgetIsMadeOfNumbersInRange(t *testing.T) {
	w := start(t, nil)
	c := w.chat()
	for _, b := range []session.Budget{{Cost: -1}, {Cost: math.NaN()}, {Cost: math.Inf(1)}, {Steps: -1}, {TimeMs: math.MaxInt64}} {
		wantErr(t, w.SetBudget(w.ctx, c.id, &b), session.ErrInvalid)
		wantErr(t, w.SetDayBudget(w.ctx, &b), session.ErrInvalid)
	}
}

// sharing gives the provider these keys, and turns titles on.
func sharing(keys string) option {
	return func(w *world) {
		w.options.Config = `{"model":"mock/m","retry":{"max_delay":"1h"},"lifecycle":{"passivate_after":"1h"},` +
			`"providers":{"mock":{"settings":{"baseURL":"` + w.modelURL + `"},` + keys + `}}}`
	}
}

func TestOneSlotServesAWholeTreeWithItsTitleAndCompaction(t *testing.T) {
	var open, overlaps atomic.Int32
	w := startWith(t, func(r *scripted.Request) scripted.Reply {
		overlaps.Add(open.Add(1) - 1)
		defer open.Add(-1)
		return script{"go": calls(delegate("one"), delegate("other"))}.reply(r)
	}, sharing(`"concurrency":1`))
	c := w.chat().turn("go")
	w.eventually("a title", func() bool { return c.title() != "" })
	equal(t, c.status().Info.Outcome, session.Succeeded)
	equal(t, overlaps.Load(), 0)

	// With the slot taken, a title and a compaction wait as a step does.
	slot := w.parts.Slots.Ask("provider mock", 1, fair.Claim{}, func(slots.Standing) {})
	asked := len(w.requests.all())
	untitled := w.chat().prompt("hello")
	must(t, errOf(c.send(compact)))
	for _, waiting := range []chat{c, untitled} {
		equal(t, waiting.interrupt(Interrupt{}), true)
		equal(t, waiting.wait().status().Info.Outcome, session.Interrupted)
	}
	slot.Drop()
	equal(t, len(w.requests.all()), asked)
}

// refusingOnce starts a host whose provider refuses its first request, and waits for that.
func refusingOnce(t *testing.T, keys string, refusal scripted.Reply) *world {
	var refused atomic.Bool
	w := startWith(t, func(*scripted.Request) scripted.Reply {
		if refused.Swap(true) {
			return scripted.Say("done")
		}
		refusal.Status = http.StatusTooManyRequests
		return refusal
	}, sharing(keys))
	c := w.create(NewSession{Title: "met it"}).prompt("go")
	w.eventually("the refusal", func() bool { return c.status().State != session.Running })
	return w
}

func TestOneRefusalHoldsEverySessionBackForAMinuteAtMost(t *testing.T) {
	for _, keys := range []string{`"concurrency":4`, `"concurrency":0`} {
		w := refusingOnce(t, keys, scripted.Reply{Header: http.Header{"Retry-After": {"600"}}})
		other := w.create(NewSession{Title: "did not"}).prompt("go")
		w.eventually("the pause", func() bool { return w.time.pending(time.Minute) })
		other.interrupt(Interrupt{})
		other.wait()
		equal(t, len(w.requests.all()), 1)

		w.time.advance(time.Minute)
		equal(t, other.turn("again").status().Info.Outcome, session.Succeeded)
	}
}

func TestARefusalThatNoWaitWouldMendFreezesNobody(t *testing.T) {
	for pause, refusal := range map[time.Duration]scripted.Reply{
		0:                      {Body: `{"error":{"code":"insufficient_quota"}}`, Header: http.Header{"Retry-After": {"600"}}},
		500 * time.Millisecond: {Header: http.Header{"Retry-After": {"86400"}}},
	} {
		w := refusingOnce(t, `"concurrency":0`, refusal)
		w.time.advance(pause)
		equal(t, w.create(NewSession{Title: "other"}).turn("go").status().Info.Outcome, session.Succeeded)
	}
}

// In a cluster that read may wait for other nodes, which a status or a delta must not.
func TestOnlyAStepReadsTheDaysBudget(t *testing.T) {
	w := start(t, nil)
	c := w.chat()
	readsOfBudget := func() (n int) {
		for _, stream := range w.faults.opened.all() {
			if store.IsBudgetStream(stream) {
				n++
			}
		}
		return n
	}
	w.parts.Meter.Refresh()
	before := readsOfBudget()
	c.status()
	c.status() // The coordinator has finished with the first.
	equal(t, readsOfBudget(), before)

	c.turn("go")
	equal(t, readsOfBudget() > before, true)
}
