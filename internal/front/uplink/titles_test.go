package uplink

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/relay/wire"
)

// generated is what the model's long answer is cut to.
var generated = strings.Repeat("Long ", 20)[:99] + "…"

func (r *rig) awaitTitle(id, title string) {
	r.Helper()
	r.until("the title "+title, func() bool { return r.info(id).Title == title })
}

// renameRemotely renames a session to "Theirs", and returns when the host has adopted that.
func (r *rig) renameRemotely(id string) {
	r.Helper()
	const title = "Theirs"
	r.relay.with(func(s *relayState) { s.rename(id, title) })
	r.until("the adoption", func() bool { return r.info(id).Remote.Synced == title })
}

// settle returns when the uplink has reported all that it was going to.
func (r *rig) settle() {
	r.Helper()
	for range 2 { // The first may be in a round that began before.
		r.awaitSynced(r.create("Marker"))
	}
}

// failTitles gives title posts the status that f returns, unless that is 0.
func (r *rig) failTitles(f func(post) int) {
	r.relay.with(func(s *relayState) {
		s.answer = func(p post) int {
			if p.kind != "title" {
				return 0
			}
			return f(p)
		}
	})
}

func TestRule1AnOriginIsWrittenWithItsTitleAndOutlivesNothing(t *testing.T) {
	r, id := connected(t)
	r.renameRemotely(id)
	equal(t, r.info(id).Remote.Origin, session.Adopted)
	r.restart()
	r.settle()
	equal(t, r.relay.reports(id), "Mine")

	// An adoption that could not be written leaves nothing that would swallow a rename.
	const creating = "ses_unborn"
	r.relay.with(func(s *relayState) { s.notify(creating, "Early") })
	r.caughtUp()
	_, err := r.host.Import(r.ctx, session.Info{ID: creating, Setup: r.info(id).Setup}, nil)
	must(t, err)
	r.rename(creating, "Early")
	r.until("the report", func() bool { return r.relay.title(creating) == "Early" })

	// Nor does a deletion, and what it was owed goes with it.
	r.stop()
	r.rename(id, "Doomed")
	must(t, r.host.Delete(r.ctx, id))
	r.start()
	r.settle()
	equal(t, r.relay.reports(id), "Mine")
}

func TestRule2OnlyLocalTitlesAreReportedAndOnlyAModelsAsGenerated(t *testing.T) {
	r, _ := connected(t)
	id := r.createRemotely("", bare)
	r.say(id, "hi")
	r.awaitTitle(id, generated)
	r.awaitSynced(id)
	r.renameRemotely(id)
	r.settle()
	r.rename(id, generated)
	r.awaitSynced(id)
	equal(t, r.relay.reports(id), "generated "+generated+", "+generated)
	equal(t, r.info(id).Remote, session.Remote{Synced: generated, Registered: session.Registered{Relay: r.relay.URL}})
}

func TestRule3AdoptingTheSameTitleSwallowsNoLaterRename(t *testing.T) {
	r, id := connected(t)
	r.settle()
	r.relay.with(func(s *relayState) { s.notify(id, "Mine") })
	r.caughtUp()
	for _, title := range []string{"Other", "Mine"} {
		r.rename(id, title)
		r.awaitSynced(id)
	}
	equal(t, r.relay.reports(id), "Mine, Other, Mine")
}

func TestRule4AnyRenameIsReportedAfterARestartAndNothingElseIs(t *testing.T) {
	r, id := connected(t)
	r.close()
	r.open()
	unseen := r.createMany(titleBatch + 10)
	for _, each := range unseen {
		r.rename(each, "Offline")
	}
	r.createMany(wire.MaxSessions)
	r.relay.with(func(s *relayState) { s.titles[id] = "Newer" })
	r.start()
	for _, each := range unseen {
		r.awaitSynced(each)
		equal(t, r.relay.reports(each), "Offline")
		equal(t, r.relay.claimed()[each].ID, "")
	}

	must(t, r.host.Change(r.ctx, id, session.Changed{Title: new("Mine"), Metadata: []byte(`{"a":1}`)}))
	r.prompt(id, "hi")
	r.story(id)
	equal(t, r.info(id).Remote.Unsynced, 0)
	equal(t, r.relay.title(id), "Newer")
	r.rename(id, "First")
	r.awaitSynced(id)
	equal(t, r.relay.reports(id), "Mine, First")
}

func TestRule5AGeneratedTitleReplacesOnlyADefault(t *testing.T) {
	r, _ := connected(t)
	adopted, crossed := r.createRemotely("", bare), r.createRemotely("", bare)
	r.renameRemotely(adopted)
	r.relay.with(func(s *relayState) { s.titles[crossed] = "Theirs" })
	r.say(adopted, "hi")
	r.say(crossed, "hi")
	r.awaitTitle(crossed, generated)
	r.awaitSynced(crossed)
	r.story(adopted)
	r.settle()
	equal(t, []string{r.info(adopted).Title, r.relay.reports(adopted)}, []string{"Theirs", ""})
	equal(t, []string{r.relay.title(crossed), r.relay.reports(crossed)}, []string{"Theirs", "generated " + generated})
	equal(t, r.info(crossed).Remote.Synced, "")
	r.renameRemotely(crossed)
}

func TestRule6SomeFailuresAreTriedAgainAndOthersAreFinal(t *testing.T) {
	r, id := connected(t)
	for status, again := range map[int]bool{
		hangUp: true, 500: true, 503: true, 408: true, 429: true, 404: true, 409: true, 425: true, 401: true, 403: true,
		400: false, 413: false, 422: false,
	} {
		title, before := fmt.Sprint(status), r.relay.title(id)
		var failed atomic.Bool
		r.failTitles(func(post) int {
			if failed.Swap(true) {
				return 0
			}
			return status
		})
		r.rename(id, title)
		r.awaitSynced(id)
		if again {
			before = title
		}
		equal(t, []string{r.info(id).Title, r.relay.title(id), r.info(id).Remote.Synced}, []string{title, before, before})
	}

	r.relay.with(func(s *relayState) { clear(s.titles) })
	r.rename(id, "Forgotten")
	r.awaitSynced(id)
	equal(t, r.relay.title(id), "Forgotten")
}

func TestRule7ATitleIsOwedUntilItIsAcceptedOrSuperseded(t *testing.T) {
	r, _ := connected(t)
	kept, local, remote := r.createRemotely("", bare), r.createRemotely("", bare), r.createRemotely("", bare)
	r.failTitles(func(p post) int {
		if p.Title.Title == "Marker" {
			return 0
		}
		return http.StatusBadGateway
	})
	for _, id := range []string{kept, local, remote} {
		r.say(id, "hi")
		r.until("three tries", func() bool { return len(r.relay.posted("title", id)) >= 3 })
	}
	r.settle() // They hold up no other.
	r.rename(local, "Mine")
	r.renameRemotely(remote)
	r.close()
	r.failTitles(func(post) int { return 0 })
	r.open()
	r.start()
	r.settle()
	equal(t, []string{r.relay.title(kept), r.relay.title(local), r.relay.title(remote)}, []string{generated, "Mine", "Theirs"})
	for _, p := range r.relay.posted("title", kept) {
		equal(t, p.Generated, true)
	}

	for _, title := range []string{"", " ", "New session - 2026-01-02T03:04:05.678Z", "Child session - 2026-01-02T03:04:05.678Z"} {
		r.rename(local, title)
		r.awaitSynced(local)
		equal(t, r.relay.title(local), "Mine")
	}
}

func TestRule7TriesBackOffAndAreBounded(t *testing.T) {
	r := &retries{delays: backoff.Policy{Min: time.Hour, Max: 4 * time.Hour}, log: zap.NewNop(), failed: map[task]retry{}}
	tries := 0
	failWith := func(err error) func(context.Context) error {
		return func(context.Context) error { tries++; return err }
	}
	fail := failWith(errors.New("no"))
	for _, hours := range []time.Duration{1, 2, 4, 4} {
		before := tries
		r.begin(time.Now().Add(5 * time.Hour))
		r.try(t.Context(), task{}, fail)
		r.begin(time.Now())
		r.try(t.Context(), task{}, fail)
		equal(t, []any{tries - before, r.end(time.Now()).Round(time.Hour)}, []any{1, hours * time.Hour})
	}

	tries = 0
	for i := range 2 * maxFailing {
		r.try(t.Context(), task{session: fmt.Sprint(i)}, fail)
	}
	equal(t, tries, maxFailing-1)
	r.begin(time.Now().Add(9 * time.Hour))
	r.end(time.Now())
	r.try(t.Context(), task{}, failWith(&refusal{status: http.StatusTooManyRequests}))
	equal(t, []any{len(r.failed), r.admit(task{session: "next"})}, []any{1, false})
}

func TestRule8TitlesAreCutTo200Characters(t *testing.T) {
	r, id := connected(t)
	r.until("the adoption", func() bool {
		r.relay.with(func(s *relayState) { s.notify(id, strings.Repeat("é", 9000)) })
		return r.info(id).Title == strings.Repeat("é", 200)
	})
	r.rename(id, " "+strings.Repeat("ü", 300))
	r.awaitSynced(id)
	equal(t, r.relay.title(id), strings.Repeat("ü", 200))
}

func TestARenameThatAReportOvertakesIsNotAdopted(t *testing.T) {
	r, id := connected(t)
	var once sync.Once
	r.failTitles(func(post) int {
		once.Do(func() { r.relay.with(func(s *relayState) { s.rename(id, "Overtaken") }) })
		return 0
	})
	r.rename(id, "Last")
	r.settle()
	r.caughtUp()
	equal(t, []string{r.info(id).Title, r.relay.title(id)}, []string{"Last", "Last"})
}

func TestARepeatedRenameDoesNotUndoALaterOne(t *testing.T) {
	r, id := connected(t)
	r.renameRemotely(id)
	r.stop()
	r.rename(id, "Later")
	r.relay.with(func(s *relayState) { s.renames[id] = "Theirs" }) // It has not seen the adoption.
	r.start()
	r.awaitSynced(id)
	equal(t, []string{r.info(id).Title, r.relay.title(id)}, []string{"Later", "Later"})
}

func TestAnotherRelayIsToldTheTitlesAnew(t *testing.T) {
	r, id := connected(t)
	r.stop()
	r.relay = newFakeRelay()
	t.Cleanup(r.relay.Close)
	r.options.URL = r.relay.URL
	r.start()
	r.awaitSynced(id)
	equal(t, r.relay.reports(id), "Mine")
}

// The fake relay repeats a rename only until a heartbeat has it or a report
// replaces it, so this holds the host to converge with no more help than that.
func TestBothEndsConvergeUnderRandomRenamesDropsAndRestarts(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, rng := newRig(t), rand.New(rand.NewPCG(seed, 0))
			ids := []string{r.create("A"), r.create("A")}
			r.options.Timing.Heartbeat = 20 * time.Millisecond
			r.start()
			var posts atomic.Int64
			r.failTitles(func(post) int { return []int{0, 0, hangUp, 0, 503}[posts.Add(1)%5] })
			for burst := range 25 {
				for step := range 1 + rng.IntN(6) {
					id, local := ids[rng.IntN(len(ids))], fmt.Sprint("Local ", rng.IntN(2))
					switch roll := rng.IntN(20); {
					case roll < 8:
						r.rename(id, local)
					case roll < 15:
						r.relay.with(func(s *relayState) { s.rename(id, fmt.Sprint("Remote ", burst, ".", step)) })
					case roll < 17:
						r.relay.with((*relayState).drop)
					case roll < 19:
						r.until("a report", func() bool { return r.info(id).Remote.Unsynced == 0 })
					default:
						r.restart()
					}
				}
				for _, id := range ids {
					r.until("both ends to agree", func() bool {
						info := r.info(id)
						return info.Remote.Unsynced == 0 && info.Title == r.relay.title(id)
					})
				}
			}
			for _, id := range ids {
				if reports := r.relay.reports(id); strings.Contains(reports, "Remote") {
					t.Errorf("a rename was echoed: %s", reports)
				}
			}
		})
	}
}

func TestADeletedSessionsTitleLeavesTheRelay(t *testing.T) {
	r, live := connected(t)
	offline, kept := r.create("Deleted with no uplink"), r.create("Kept")
	r.awaitSynced(offline)
	r.awaitSynced(kept)
	must(t, r.host.Delete(r.ctx, live))
	r.until("the title to go", func() bool { return r.relay.title(live) == "" })

	r.stop()
	must(t, r.host.Delete(r.ctx, offline))
	r.close()
	r.open()
	r.relay.with(func(s *relayState) { s.down = true })
	r.run()
	r.until("a failed attempt", func() bool { return len(r.relay.posted("delete", offline)) > 0 })
	r.relay.with(func(s *relayState) { s.down = false })
	r.until("the reminders to go", func() bool {
		ids, err := r.ports.Relayed.ToForget(r.options.URL, 1)
		return err == nil && len(ids) == 0
	})
	equal(t, []string{r.relay.title(offline), r.relay.title(kept)}, []string{"", "Kept"})
}
