package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
)

func isPrompt(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/prompt") }

// breakPrompt breaks the connection of the next prompt, after or before it has arrived.
func (f *fake) breakPrompt(arrives bool) {
	f.inject(func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
		if !isPrompt(r) {
			return serve(), nil
		}
		f.inject(nil)
		if arrives {
			serve().Body.Close()
		}
		return nil, io.ErrUnexpectedEOF
	})
}

func TestAPromptWhoseAnswerIsLostIsNotSentAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		f.breakPrompt(true)
		s, turn := f.working(f.external("http://b"), "ses_a")
		s.Finish()
		tells(t, turn, finished, nil)
		equal(t, "prompts", f.count("/prompt"), 1)
	})
}

func TestALostPromptStaysInDoubtOnOpenCode(t *testing.T) {
	on(t, false, func(t *testing.T, f *fake) {
		c, s := f.external(), f.session("ses_a", "")
		f.breakPrompt(false)
		_, err := c.Prompt(t.Context(), "ses_a", Prompt{})
		doubt, ok := errors.AsType[*DoubtError](err)
		if !ok {
			t.Fatalf("got %v", err)
		}
		s.Do(func() { s.admit(doubt.PromptID) }) // It arrives after all.
		s.Call("shell")
		_, err = c.Prompt(t.Context(), "ses_a", Prompt{})
		if _, ok := errors.AsType[*DoubtError](err); ok || err == nil || !strings.Contains(err.Error(), "still busy") {
			t.Errorf("another prompt: %v", err)
		}
		turn := must(c.Prompt(t.Context(), "ses_a", Prompt{ID: doubt.PromptID}))
		s.Finish()
		tells(t, turn, finished, nil)
		equal(t, "prompts", f.count("/prompt"), 1)
	})
}

func TestACommandInDoubtIsNotRepeated(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		f.session("ses_a", "")
		f.inject(func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, "/command") {
				return nil, io.ErrUnexpectedEOF
			}
			return serve(), nil
		})
		_, err := f.external("http://b").Command(t.Context(), "ses_a", "deploy", Prompt{})
		if _, ok := errors.AsType[*DoubtError](err); !ok || f.count("/command") != 1 {
			t.Errorf("got %v after %d requests", err, f.count("/command"))
		}
	})
}

func TestACommandThatIsKnownIsOnlyFollowed(t *testing.T) {
	on(t, true, func(t *testing.T, f *fake) {
		c, s := f.external(), f.session("ses_a", "")
		must(c.Command(t.Context(), "ses_a", "deploy", Prompt{ID: "msg_1"})).Detach()
		s.Call("shell")
		turn := must(c.Command(t.Context(), "ses_a", "deploy", Prompt{ID: "msg_1"}))
		s.Finish()
		tells(t, turn, finished, nil)
		equal(t, "commands", f.count("/command"), 1)
	})
}

func TestAPromptThatIsCutShortIsInDoubtWhateverTheCause(t *testing.T) {
	for name, cut := range map[string]func(*fake, context.CancelCauseFunc){
		"another request's refusal": func(_ *fake, cancel context.CancelCauseFunc) { cancel(&Error{Status: http.StatusNotFound}) },
		"a stream that is refused":  func(f *fake, _ context.CancelCauseFunc) { f.inject(refusing); f.cut() },
	} {
		on(t, true, func(t *testing.T, f *fake) {
			f.session("ses_a", "")
			f.block(isPrompt)
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			time.AfterFunc(time.Second, func() { cut(f, cancel) })
			_, err := f.external().Prompt(ctx, "ses_a", Prompt{})
			if _, ok := errors.AsType[*DoubtError](err); !ok {
				t.Errorf("%s: got %v", name, err)
			}
		})
	}
}

func TestAPromptFindsANodeWithAQuorum(t *testing.T) {
	for name, want := range map[string]int{"it was committed": 1, "it was not": 2} {
		on(t, true, func(t *testing.T, f *fake) {
			f.inject(func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
				switch {
				case r.URL.Host == "b":
					return nil, errRefused
				case r.URL.Host == "c" || !isPrompt(r):
					return serve(), nil
				case want == 1:
					serve().Body.Close()
				}
				return reply(http.StatusServiceUnavailable, nil), nil
			})
			s, turn := f.working(f.external("http://b", "http://c"), "ses_a")
			s.Finish()
			tells(t, turn, finished, nil)
			equal(t, name+": requests", f.count("/prompt"), want)
			equal(t, name+": prompts", len(s.items), 1)
		})
	}
}

func TestATurnMovesToAnotherNode(t *testing.T) {
	for name, failure := range map[string]fault{
		"dead": refusing,
		"cut off": func(*http.Request, func() *http.Response) (*http.Response, error) {
			return reply(http.StatusServiceUnavailable, nil), nil
		},
	} {
		on(t, true, func(t *testing.T, f *fake) {
			s, turn := f.working(f.external("http://b"), "ses_a")
			f.inject(func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
				if r.URL.Host == "a" {
					return failure(r, serve)
				}
				return serve(), nil
			})
			equal(t, name, soFar(turn), "call shell")
			s.Do(func() { clear(f.streams) }) // The stream stays open, with only heartbeats.
			s.Finish()
			tells(t, turn, "result ran | text Done.", nil)
			equal(t, name+": streams of the other node", f.count("b/api/event"), 1)
		})
	}
}

func TestANewTurnWaitsForARecoveryButNotForEver(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		c := f.owned()
		f.working(c, "ses_a")
		f.inject(refusing)
		f.cut()
		asked := time.Now()
		if _, err := c.Prompt(t.Context(), "ses_a", Prompt{}); !errors.Is(err, errNoStream) || time.Since(asked) != streamTimeout {
			t.Errorf("got %v after %v", err, time.Since(asked))
		}
		equal(t, "prompts", f.count("/prompt"), 1)
		time.Sleep(5 * time.Second)
		f.inject(nil)
		s, turn := f.working(c, "ses_b")
		s.Finish()
		tells(t, turn, finished, nil)
	})
}

func TestAfterAnUnansweredStopTheSessionIsChecked(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		c := f.owned()
		s, turn := f.working(c, "ses_a")
		thaw, asked := f.freeze(), time.Now()
		if err := turn.Stop(t.Context()); !errors.Is(err, errNoAnswer) || time.Since(asked) != stopTimeout {
			t.Errorf("Stop returned %v after %v", err, time.Since(asked))
		}
		tells(t, turn, "call shell", ErrInterrupted)
		thaw()
		if _, err := c.Prompt(t.Context(), "ses_a", Prompt{}); err == nil || f.count("/prompt") != 1 {
			t.Errorf("a prompt for the busy session: %v", err)
		}
		s.Finish()
		must(c.Prompt(t.Context(), "ses_a", Prompt{}))
	})
}

func TestAStopThatIsCutShortIsNoSuccessWhateverTheCause(t *testing.T) {
	on(t, true, func(t *testing.T, f *fake) {
		c := f.external()
		_, turn := f.working(c, "ses_a")
		f.working(c, "ses_b")
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(&Error{Status: http.StatusNotFound})
		equal(t, "Stop and Close fail", [2]bool{turn.Stop(ctx) != nil, c.Close(ctx) != nil}, [2]bool{true, true})
	})
}

func TestStopDiscardsAPendingPrompt(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		s := f.session("ses_a", "")
		s.queues = true
		turn := must(f.owned().Prompt(t.Context(), "ses_a", Prompt{}))
		check(t, turn.Stop(t.Context()))
		tells(t, turn, "", ErrInterrupted)
		equal(t, "it is dropped", s.items[turn.PromptID()].Dropped, true)
	})
}

func TestACommandIsFoundAfterAGap(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		s := f.session("ses_a", "")
		s.Do(func() { s.admit("msg_earlier"); s.end(session.Failed) })
		f.inject(func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, "/command") {
				f.cut()
			}
			return serve(), nil
		})
		turn := must(f.owned().Command(t.Context(), "ses_a", "review", Prompt{}))
		s.Call("shell")
		s.Finish()
		tells(t, turn, finished, nil)
		equal(t, "its id", turn.PromptID(), s.messages[2].ID)
	})
}

func TestCloseInterruptsOnlyTheTurnsThatItFollows(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fake) {
		c := f.external()
		a, _ := f.working(c, "ses_a")
		b, detached := f.working(c, "ses_b")
		detached.Detach()
		check(t, c.Close(t.Context()))
		equal(t, "busy", [2]bool{a.busy, b.busy}, [2]bool{false, true})
		if _, err := c.Prompt(t.Context(), "ses_a", Prompt{}); !errors.Is(err, ErrClosed) {
			t.Errorf("a prompt after Close: %v", err)
		}
	})
}

func TestALoopThatEndsLeavesTheTurnAlone(t *testing.T) {
	on(t, true, func(t *testing.T, f *fake) {
		s, turn := f.working(f.owned(), "ses_a")
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		var end error
		for _, end = range turn.Events(ctx) {
		}
		equal(t, "the loop's end", end, context.DeadlineExceeded)
		s.Finish()
		tells(t, turn, "result ran | text Done.", nil)
	})
}

func TestAnAnswerOutlastsAnOutage(t *testing.T) {
	on(t, true, func(t *testing.T, f *fake) {
		c, s := f.owned(), f.session("ses_a", "")
		s.Ask("edit")
		f.inject(refusing)
		time.AfterFunc(10*time.Minute, func() { f.inject(nil) })
		check(t, c.Answer(t.Context(), session.Request{ID: "edit", Session: "ses_a"}, session.Answer{Decision: session.Once}))
		equal(t, "open requests", len(s.asking), 0)

		form := session.Request{Questions: make([]session.Question, 1)}
		for _, choices := range [][][]string{nil, {{}}, {{"a", "b"}}, {{"a"}, {"b"}}} {
			if err := c.Answer(t.Context(), form, session.Answer{Choices: choices}); err == nil || !strings.Contains(err.Error(), "choice") {
				t.Errorf("the choices %q: %v", choices, err)
			}
		}
	})
}

func TestBorrowersShareAProcess(t *testing.T) {
	on(t, true, func(t *testing.T, f *fake) {
		first, second := f.owned(), f.owned()
		check(t, first.Close(t.Context()))
		check(t, first.Close(t.Context()))
		time.Sleep(time.Hour)
		check(t, second.Close(t.Context()))
		time.Sleep(idleTimeout - time.Second)
		third := f.owned()
		time.Sleep(time.Hour)
		equal(t, "the process", must(third.Info(t.Context())).PID, 1)
		_, turn := f.turn(third, "ses_a")
		f.server.Stop()
		tells(t, turn, "", ErrExited)
	})
}

func TestAProcessThatDoesNotAnswerIsStopped(t *testing.T) {
	on(t, true, func(t *testing.T, f *fake) {
		f.freeze()
		_, err := f.server.borrow(t.Context(), f.launch)
		if err == nil || !strings.Contains(err.Error(), "did not answer in 5s") || f.life.Err() == nil {
			t.Errorf("got %v, and the process ended: %v", err, f.life.Err() != nil)
		}
	})
}
