package client

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/actors/session"
)

// Whichever moves are missed, and whichever are both read and heard, the story is the same.
func TestAGapAnywhereChangesNothing(t *testing.T) {
	moves := func(f *fake, s *fakeSession) []func() {
		var sub *fakeSession
		return []func(){
			func() { s.Do(func() { s.end(session.Succeeded) }) }, // An earlier execution.
			func() { s.Do(func() { s.deliver("msg_ours") }) },
			func() { s.Say("Lo") },
			func() { s.Say("ok.") },
			func() { s.Call("subagent") },
			func() { sub = f.session("ses_sub", "ses_a"); sub.Do(func() { sub.admit("msg_sub") }) },
			func() { sub.Call("read") },
			func() { sub.Result("read it", nil); sub.End(session.Succeeded) },
			func() { s.Result("told", object{"sessionID": "ses_sub"}) },
			func() { s.Say("Do") },
			func() { s.Say("ne.") },
			func() { s.End(session.Succeeded) },
			func() { s.Do(func() { s.queues = false; s.admit("msg_later") }); s.Say("Not ours.") },
		}
	}
	const want = "text Look. | call subagent | >call read | >result read it | result told | text Done."
	n := len(moves(nil, nil))
	for _, troupe := range []bool{true, false} {
		for lost := range n {
			for back := lost; back <= n; back++ {
				// The server answers the reads only after some more moves.
				read := min(n, back+(lost+back)%3)
				on(t, troupe, func(t *testing.T, f *fake) {
					s := f.session("ses_a", "")
					s.Do(func() { s.admit("msg_earlier"); s.queues = true })
					s.Say("Not ours.")
					turn := must(f.owned().Prompt(t.Context(), "ses_a", Prompt{ID: "msg_ours"}))
					released := make(chan struct{})
					for i, move := range append(moves(f, s), func() {}) {
						if i == lost {
							f.cut()
							f.inject(func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
								if r.URL.Path != "/api/event" {
									<-released
								}
								return serve(), nil
							})
						}
						if i == back {
							time.Sleep(3 * time.Second)
						}
						if i == read {
							close(released)
							synctest.Wait()
						}
						move()
						synctest.Wait()
					}
					tells(t, turn, want, nil)
					if t.Failed() {
						t.Logf("troupe=%v: lost at move %d, back at %d, read at %d", troupe, lost, back, read)
					}
				})
			}
		}
	}
}

func TestTextThatARetryReplacesIsTakenBack(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		s, turn := f.turn(f.owned(), "ses_a")
		s.Say("Once")
		f.cut()
		s.Retry()
		s.Say("Once more.")
		s.End(session.Succeeded)
		tells(t, turn, map[bool]string{true: "text Once | retry | text Once more.", false: "text Once | discarded | text Once more."}[f.troupe], nil)
	})
}

func TestTextStreamsAgainAfterAGap(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		s, turn := f.working(f.owned(), "ses_a")
		f.cut()
		s.Result("ran", nil)
		time.Sleep(3 * time.Second)
		s.Say("So far")
		equal(t, "the events", soFar(turn), "call shell | result ran | text So far")
	})
}

func TestALongHistoryIsPaged(t *testing.T) {
	on(t, false, func(t *testing.T, f *fake) {
		s := f.session("ses_a", "")
		work := func() {
			for range 2 * historyPage {
				s.Call("shell")
				s.Result("ran", nil)
			}
		}
		work()
		turn := must(f.owned().Prompt(t.Context(), "ses_a", Prompt{}))
		f.cut()
		work()
		s.End(session.Succeeded)
		tells(t, turn, strings.TrimSuffix(strings.Repeat("call shell | result ran | ", 2*historyPage), " | "), nil)
		equal(t, "pages", f.count("/message"), 3)
	})
}

func TestHowATurnEndedDuringAGap(t *testing.T) {
	for name, c := range map[string]struct {
		queued bool
		act    func(s *fakeSession)
		want   string
	}{
		"failed":      {act: func(s *fakeSession) { s.End(session.Failed) }, want: "wrong key"},
		"interrupted": {act: func(s *fakeSession) { s.End(session.Interrupted) }, want: ErrInterrupted.Error()},
		"parked":      {queued: true, act: func(s *fakeSession) { s.End(session.Interrupted) }, want: errParked.Error()},
		"superseded": {want: "<nil>", act: func(s *fakeSession) {
			s.Say("Done.")
			s.Do(func() { s.endStep(); s.admit("msg_another") })
			s.End(session.Failed)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, f *fake) {
				s := f.session("ses_a", "")
				s.queues = c.queued
				turn := must(f.owned().Prompt(t.Context(), "ses_a", Prompt{}))
				f.cut()
				c.act(s)
				var end error
				for _, end = range turn.Events(t.Context()) {
				}
				equal(t, "the end", fmt.Sprint(end), c.want)
			})
		})
	}
}

func TestASessionThatRestsWithNoEndWasInterrupted(t *testing.T) {
	on(t, false, func(t *testing.T, f *fake) {
		s, turn := f.working(f.external(), "ses_a")
		f.cut()
		s.Do(func() { s.busy = false }) // OpenCode was restarted.
		tells(t, turn, "call shell", ErrInterrupted)
	})
}

func TestASessionThatIsAboutToStartKeepsItsTurn(t *testing.T) {
	on(t, false, func(t *testing.T, f *fake) {
		s := f.session("ses_a", "")
		s.queues = true
		turn := must(f.owned().Prompt(t.Context(), "ses_a", Prompt{}))
		f.cut()
		s.Do(func() { s.busy = false })
		time.Sleep(firstDelay + startDelay/2)
		id := turn.PromptID()
		s.Do(func() { s.deliver(id) })
		s.Call("shell")
		s.Finish()
		tells(t, turn, finished, nil)
	})
}

func TestWhatWasReadBeforeAnotherLossIsReadAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		s, turn := f.working(f.owned(), "ses_a")
		release := f.block(isCatchUp)
		f.cut()
		time.Sleep(3 * time.Second)
		s.Finish()
		s.Do(func() { f.send("{") })
		synctest.Wait()
		release()
		tells(t, turn, "call shell | skipped | result ran | text Done.", nil)
	})
}

func TestAFailureBeforeTheDeliveryEndsTheTurn(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		s := f.session("ses_a", "")
		s.queues = true
		turn := must(f.owned().Prompt(t.Context(), "ses_a", Prompt{}))
		s.End(session.Failed)
		_, err := turn.next(t.Context())
		if failure, ok := errors.AsType[*session.Failure](err); !ok || failure.Type != "provider.auth" {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnExternalReconciliationHasALimit(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		_, turn := f.working(f.external(), "ses_a")
		f.inject(delaying(func(r *http.Request) bool { return r.URL.Path != "/api/event" }, func() <-chan time.Time { return time.After(8 * time.Second) }))
		f.cut()
		lost := time.Now()
		tells(t, turn, "call shell", ErrLost)
		equal(t, "the time that took", time.Since(lost), 5*(firstDelay+readTimeout))
	})
}

func TestMalformedEventsAreSkippedAndReported(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		s, turn := f.turn(f.owned(), "ses_a")
		send := func(frame string) { s.Do(func() { f.send(frame) }) }
		s.Say("One ")
		send(`{"type":"session.text.delta","data":{"sessionID":"ses_other","delta":7}}`)
		send(`{"type":"session.of.tomorrow","data":7}`)
		send(`{"type":"session.text.delta","data":{"sessionID":"ses_a","delta":7}}`)
		s.Say("two.")
		s.Call("shell")
		equal(t, "the events", soFar(turn), "text One  | skipped | text two. | call shell")
		send(`{"type":`)
		equal(t, "the events", soFar(turn), "skipped")
		send(`{"type":"session.execution.succeeded","created":"now","data":{"sessionID":"ses_a","error":7}}`)
		tells(t, turn, "", nil)
		equal(t, "connections", f.count("/api/event"), 1)
	})
}

func TestTheBacklogsAreBounded(t *testing.T) {
	on(t, true, func(t *testing.T, f *fake) {
		c := f.owned()
		_, turn := f.turn(c, "ses_a")
		synctest.Wait()
		c.mu.Lock()
		defer c.mu.Unlock()
		turn.behind = true
		for range maxBacklog + 1 {
			turn.receive(serverEvent{session: "ses_other"})
		}
		equal(t, "held facts, and misses", [2]int{len(turn.held), turn.gaps}, [2]int{0, 1})
		for range 2 * maxBacklog {
			turn.emit(Event{Kind: EventText, Text: "x"})
		}
		equal(t, "unread text", len(turn.queue), 2*maxBacklog/maxJoined)
		for range maxBacklog {
			turn.emit(Event{Kind: EventCall})
		}
		equal(t, "unread events", len(turn.queue), maxBacklog)
		equal(t, "the turn has ended", turn.ended(), true)
	})
}
