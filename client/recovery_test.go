package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

// These are the ten cases that programs which drive a server have got wrong.

func TestTurnsOutliveAFreezeAndSlowReplies(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		c := f.owned()
		a, first := f.working(c, "ses_a")
		b, second := f.working(c, "ses_b")
		thaw := f.freeze()
		time.Sleep(65 * time.Second)
		f.inject(delaying(func(*http.Request) bool { return true }, func() <-chan time.Time { return time.After(8 * time.Second) }))
		thaw()
		a.Finish()
		tells(t, first, finished, nil)
		b.Finish()
		tells(t, second, finished, nil)
		equal(t, "prompts", f.count("/prompt"), 2)
		equal(t, "processes", f.starts, 1)
		equal(t, "it had to reconnect", f.count("/api/event") > 1, true)
	})
}

func TestAnOwnedServerIsRetriedWithoutEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		s, turn := f.working(f.owned(), "ses_a")
		last, pauses := time.Now(), make(chan time.Duration, 1000)
		f.inject(func(*http.Request, func() *http.Response) (*http.Response, error) {
			pauses <- time.Since(last)
			last = time.Now()
			return nil, errRefused
		})
		f.cut()
		s.Finish()
		time.Sleep(time.Hour + time.Second)
		f.inject(nil)
		tells(t, turn, finished, nil)
		equal(t, "failed attempts", len(pauses), 4+119)
		equal(t, "the first pauses", fmt.Sprint(<-pauses, <-pauses, <-pauses, <-pauses, <-pauses, <-pauses), "2s 4s 8s 16s 30s 30s")
	})
}

func TestTheExitOfTheProcessFailsItsTurns(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		c := f.owned()
		_, first := f.working(c, "ses_a")
		_, second := f.working(c, "ses_b")
		f.inject(refusing)
		f.cut()
		time.Sleep(time.Minute + time.Second)
		killed := time.Now()
		f.exit(errors.New("signal: killed"))
		tells(t, first, "call shell", ErrExited)
		tells(t, second, "call shell", ErrExited)
		equal(t, "the time that took", time.Since(killed), 0)
		if _, err := c.Prompt(t.Context(), "ses_a", Prompt{}); !errors.Is(err, ErrExited) || !strings.Contains(err.Error(), "killed") {
			t.Errorf("the next prompt: %v", err)
		}
		f.inject(nil)
		equal(t, "the next borrower's process", must(f.owned().Info(t.Context())).PID, 2)
	})
}

func TestAnExternalServerGetsFiveAttempts(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		_, turn := f.working(f.external(), "ses_a")
		f.cut() // A recovery that succeeds uses none of the next one's attempts.
		time.Sleep(time.Minute)
		f.inject(refusing)
		f.cut()
		lost, before := time.Now(), f.count("/api/event")
		tells(t, turn, "call shell", ErrLost)
		equal(t, "attempts", f.count("/api/event")-before, 5)
		equal(t, "their time", time.Since(lost), 10*time.Second)
		equal(t, "prompts", f.count("/prompt"), 1)
	})
}

// draining is the fault of a host that is shutting down.
func draining(*http.Request, func() *http.Response) (*http.Response, error) {
	response := reply(http.StatusServiceUnavailable, protocol.Error{Tag: protocol.TagUnavailable, Message: "it is shutting down"})
	response.Header = http.Header{protocol.DrainingHeader: {"true"}}
	return response, nil
}

func TestATurnRidesThroughADrainAndARestart(t *testing.T) {
	on(t, true, func(t *testing.T, f *fake) {
		s, turn := f.working(f.external(), "ses_a")
		f.inject(draining)
		f.cut()
		time.Sleep(10 * time.Minute)
		f.inject(refusing)
		time.Sleep(90 * time.Second)
		f.inject(nil)
		s.Finish()
		tells(t, turn, finished, nil)
		equal(t, "prompts", f.count("/prompt"), 1)
	})
}

func TestAHostThatDrainsAndStaysDownGetsTwoMinutes(t *testing.T) {
	on(t, true, func(t *testing.T, f *fake) {
		_, turn := f.working(f.external(), "ses_a")
		f.inject(refusing)
		f.mu.Lock()
		for s := range f.streams { // It exits at once, so its stream alone tells why.
			s.frames <- "{\"type\":\"server.connected\"}\n\n: " + protocol.DrainingComment
		}
		f.mu.Unlock()
		f.cut()
		lost := time.Now()
		tells(t, turn, "call shell", ErrLost)
		equal(t, "the time that took", time.Since(lost), 2*time.Minute)
	})
}

func TestStopDoesNotWaitForARead(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		s, turn := f.working(f.owned(), "ses_a")
		f.block(isCatchUp)
		f.cut()
		time.Sleep(3 * time.Second)
		asked := time.Now()
		check(t, turn.Stop(t.Context()))
		tells(t, turn, "call shell", ErrInterrupted)
		equal(t, "the time that took", time.Since(asked), 0)
		s.Do(func() { equal(t, "the session is busy", s.busy, false) })
	})
}

func TestCloseEndsARecoveryAndReleasesTheServer(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		c := f.owned()
		_, turn := f.working(c, "ses_a")
		f.freeze()
		time.Sleep(time.Minute)
		asked := time.Now()
		if err := c.Close(t.Context()); !errors.Is(err, errNoAnswer) || time.Since(asked) != stopTimeout {
			t.Errorf("Close returned %v after %v", err, time.Since(asked))
		}
		tells(t, turn, "call shell", ErrClosed)
		requests := f.count("")
		time.Sleep(idleTimeout + time.Second)
		equal(t, "later requests", f.count("")-requests, 0)
		equal(t, "the process has ended", f.life.Err() != nil, true)
	})
}

func TestALateSnapshotChangesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		c := f.owned()
		_, neighbour := f.working(c, "ses_b")
		s, old := f.working(c, "ses_a")
		released := make(chan struct{})
		f.inject(func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
			response := serve()
			if isCatchUp(r) && strings.Contains(r.URL.Path, "ses_a") {
				<-released // This answer comes although nobody waits for it any more.
			}
			return response, nil
		})
		f.cut()
		s.Finish()
		time.Sleep(3 * time.Second)
		check(t, old.Stop(t.Context()))
		time.AfterFunc(time.Second, func() { close(released) })
		next := must(c.Prompt(t.Context(), "ses_a", Prompt{Text: "again"}))
		check(t, old.Stop(t.Context())) // It must not stop its successor.

		tells(t, old, "call shell", ErrInterrupted)
		s.Say("New.")
		s.End(session.Succeeded)
		tells(t, next, "text New.", nil)
		equal(t, "the neighbour has ended", neighbour.ended(), false)
	})
}

func TestRequestsAcrossAGap(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		c := f.owned()
		s, turn := f.working(c, "ses_a")
		for _, name := range []string{"kept", "mine", "stale", "theirs"} {
			s.Ask(name)
		}
		equal(t, "before", soFar(turn), "call shell | asked kept | asked mine | asked stale | asked theirs")
		f.cut()
		s.Settle("stale")
		s.Ask("brief")
		s.Ask("new")
		release := f.block(func(r *http.Request) bool {
			return strings.HasSuffix(r.URL.Path, "/permission") || r.URL.Path == "/api/troupe/session/ses_a"
		})
		time.Sleep(3 * time.Second)
		check(t, c.Answer(t.Context(), session.Request{ID: "mine", Session: "ses_a"}, session.Answer{Decision: session.Once}))
		s.Settle("theirs")
		s.Settle("brief")
		s.Ask("late")
		equal(t, "during the read", soFar(turn), "settled mine | settled theirs")
		release()
		equal(t, "after it", soFar(turn), "settled stale | asked late | asked new")
		f.cut()
		time.Sleep(time.Minute)
		equal(t, "after another gap", soFar(turn), "")
	})
}

func TestADeletedSessionFailsAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		c := f.external()
		a, deleted := f.working(c, "ses_a")
		b, neighbour := f.working(c, "ses_b")
		f.cut()
		a.Do(func() { delete(f.sessions, "ses_a") })
		tells(t, deleted, "call shell", ErrDeleted)
		b.Finish()
		tells(t, neighbour, finished, nil)
		equal(t, "connections", f.count("/api/event"), 2)
	})
}

func TestAFailedAttemptLeavesNoStreamOpen(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		s, turn := f.working(f.owned(), "ses_a")
		subscriptions := make(chan context.Context, 100)
		f.inject(func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
			if r.URL.Path == "/api/event" {
				subscriptions <- r.Context()
			} else if isCatchUp(r) {
				return reply(http.StatusInternalServerError, nil), nil
			}
			return serve(), nil
		})
		f.cut()
		time.Sleep(15 * time.Second)
		equal(t, "open streams", f.openStreams(), 0)
		equal(t, "attempts", len(subscriptions), 3)
		for range len(subscriptions) {
			equal(t, "the request has ended", (<-subscriptions).Err() != nil, true)
		}
		f.inject(nil)
		s.Finish()
		tells(t, turn, finished, nil)
		equal(t, "open streams with no turn", f.openStreams(), 0)
	})
}
