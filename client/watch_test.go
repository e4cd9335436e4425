package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

func delegate(prompt string, background bool) scripted.Reply {
	args := object{"agent": "helper", "description": "Help", "prompt": prompt, "background": background}
	return scripted.Run(scripted.Use("subagent", args))
}

// delegator is a script that follows its prompts. "fg X" and "bg X" give the prompt X to
// a subagent, "work" takes two steps, "crash" calls that tool, and "slow" waits for release.
func delegator(release <-chan struct{}) scripted.Script {
	return func(r *scripted.Request) scripted.Reply {
		verb, rest, _ := strings.Cut(r.Prompt(), " ")
		switch {
		case r.Step() > 0:
			return scripted.Say("Done.")
		case verb == "fg" || verb == "bg":
			return delegate(rest, verb == "bg")
		case verb == "work":
			return scripted.Run(scripted.Use("glob", object{"pattern": "*"}))
		case verb == "crash":
			return scripted.Run(scripted.Use("crash", nil))
		case verb == "slow":
			return scripted.Reply{Text: []string{"Found."}, Hold: release}
		}
		return scripted.Say("Thanks.") // The prompt is a subagent's result.
	}
}

func realSession(t *testing.T, script scripted.Script, transport http.RoundTripper) (c *Client, id string) {
	url, dir := startHost(t, script)
	c = eager(t, url, transport)
	return c, must(c.Create(t.Context(), CreateSession{Location: Location{Directory: dir}})).ID
}

// drain runs one loop over a turn's events. It returns the text of the turn's own
// session, and the error that ended the loop.
func drain(t *testing.T, turn *Turn) (text string, _ error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for e, err := range turn.Events(ctx) {
		if err != nil {
			return text, err
		}
		if e.Kind == EventText && e.Session == turn.session {
			text += e.Text
		}
	}
	return text, nil
}

func awaitBlocked(t *testing.T, turn *Turn) *BlockedError {
	t.Helper()
	_, err := drain(t, turn)
	blocked, ok := errors.AsType[*BlockedError](err)
	if !ok {
		t.Fatalf("the loop ended with %v, want a *BlockedError", err)
	}
	return blocked
}

func TestAPauseEndsTheLoopAndTheTurnGoesOnWithALargerBudget(t *testing.T) {
	t.Parallel()
	for name, prompt := range map[string]string{"own": "work", "subagent": "fg work", "background": "bg work"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			c, id := realSession(t, delegator(nil), nil)
			// The cost limit shows that the scripted model has a price.
			must(c.SetBudget(ctx, id, &session.Budget{Steps: 1, Cost: 1}))
			turn := must(c.StartTurn(ctx, id, Prompt{Text: prompt}, TurnOptions{WaitForSubagents: name == "background"}))

			blocked := awaitBlocked(t, turn)
			equal(t, "the limit", blocked.Status.Paused.Limit, session.StepLimit)
			equal(t, "it names the command", strings.Contains(blocked.Error(), "troupe session budget "+id), true)

			must(c.SetBudget(ctx, id, nil))
			text, err := drain(t, turn)
			check(t, err)
			equal(t, "the turn went on", strings.Contains(text, "Done."), true)
		})
	}
}

func TestAPausedBackgroundSubagentOfAnIdleSessionIsReported(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	release := make(chan struct{})
	script := delegator(nil)
	c, id := realSession(t, func(r *scripted.Request) scripted.Reply {
		reply := script(r)
		if r.Prompt() == "work" {
			reply.Hold = release
		}
		return reply
	}, nil)
	turn := must(c.StartTurn(ctx, id, Prompt{Text: "bg work"}, TurnOptions{WaitForSubagents: true}))
	check(t, c.Wait(ctx, id))
	must(c.SetBudget(ctx, id, &session.Budget{Steps: 1}))
	close(release)
	equal(t, "the blocked session's parent", awaitBlocked(t, turn).Status.Info.Parent, id)
}

func TestAModelWithNoPriceIsReported(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	c, id := realSession(t, delegator(nil), nil)
	check(t, c.SetModel(ctx, id, Model{ProviderID: "scripted", ID: "unpriced"}))
	must(c.SetBudget(ctx, id, &session.Budget{Cost: 1}))
	turn := must(c.Prompt(ctx, id, Prompt{Text: "work"}))
	equal(t, "the model", awaitBlocked(t, turn).Status.Paused.Unpriced.ID, "unpriced")
}

func TestAnUnknownSessionFailsItsTurnAndSaysHowToResume(t *testing.T) {
	t.Parallel()
	for _, prompt := range []string{"crash", "fg crash"} {
		ctx := t.Context()
		c, id := realSession(t, delegator(nil), nil)
		_, err := drain(t, must(c.Prompt(ctx, id, Prompt{Text: prompt})))
		f, ok := errors.AsType[*session.Failure](err)
		if !ok || f.Type != session.FailureUnknown || !strings.Contains(f.Message, "troupe session resume "+id) {
			t.Errorf("%s: the turn ended with %v", prompt, err)
		}
		// A prompt that does not wake the session waits for a person too.
		queued := must(c.Prompt(ctx, id, Prompt{Text: "work", Resume: new(false)}))
		equal(t, "the state", awaitBlocked(t, queued).Status.State, session.Unknown)
	}
}

func TestATurnWaitsForBackgroundSubagentsOnRequest(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ prompt, want string }{
		{"bg slow", "Done.Thanks."},
		{"fg bg slow", "Done."}, // The result wakes the child, which has already answered.
	} {
		for _, frames := range []int{5, 1000} {
			t.Run(fmt.Sprintf("%s,frames=%d", tc.prompt, frames), func(t *testing.T) {
				t.Parallel()
				ctx := t.Context()
				release := make(chan struct{})

				c, id := realSession(t, delegator(release), &flaky{frames: frames})
				turn := must(c.StartTurn(ctx, id, Prompt{Text: tc.prompt}, TurnOptions{WaitForSubagents: true}))
				check(t, c.Wait(ctx, id))
				check(t, checkOnceAwaiting(t, turn))
				close(release)

				var own string
				thanks := 0
				for e, err := range turn.Events(ctx) {
					check(t, err)
					if e.Kind == EventText && e.Session == id {
						own += e.Text
					}
					if e.Text == "Thanks." {
						thanks++
					}
				}
				equal(t, "the session's text", own, tc.want)
				equal(t, "replies to the result", thanks, 1)
				equal(t, "busy sessions", len(must(c.Active(ctx))), 0)
			})
		}
	}
}

// checkOnceAwaiting runs a status check once the turn's first execution is over, and
// fails the test if that finds no work.
func checkOnceAwaiting(t *testing.T, turn *Turn) error {
	state := func() watchState {
		turn.client.mu.Lock()
		defer turn.client.mu.Unlock()
		return turn.watchState
	}
	for !state().awaitingSubagents && !turn.ended() {
		time.Sleep(time.Millisecond)
	}
	err := turn.checkStatus(t.Context())
	if turn.ended() || state().idleOutcome != nil {
		t.Error("the turn did not wait for its subagent")
	}
	return err
}

func TestATurnLeavesBackgroundSubagentsByDefault(t *testing.T) {
	t.Parallel()
	c, id := realSession(t, delegator(make(chan struct{})), nil)
	text, err := drain(t, must(c.Prompt(t.Context(), id, Prompt{Text: "bg slow"})))
	check(t, err)
	equal(t, "the text", text, "Done.")
	equal(t, "subagents at work", len(must(c.Status(t.Context(), id)).Subagents), 1)
}

func TestStoppingAWaitingTurnStopsItsSubagents(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		stop func(context.Context, *Turn) error
		want error
	}{
		"Stop":  {func(ctx context.Context, turn *Turn) error { return turn.Stop(ctx) }, ErrInterrupted},
		"Close": {func(ctx context.Context, turn *Turn) error { return turn.client.Close(ctx) }, ErrClosed},
		"someone else": {func(ctx context.Context, turn *Turn) error {
			_, err := turn.client.Interrupt(ctx, turn.session, InterruptOptions{All: true})
			return err
		}, ErrInterrupted},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			url, dir := startHost(t, delegator(make(chan struct{})))
			c, observer := eager(t, url, nil), eager(t, url, nil)
			id := must(c.Create(ctx, CreateSession{Location: Location{Directory: dir}})).ID
			turn := must(c.StartTurn(ctx, id, Prompt{Text: "bg slow"}, TurnOptions{WaitForSubagents: true}))
			check(t, checkOnceAwaiting(t, turn))

			check(t, tc.stop(ctx, turn))
			if _, err := drain(t, turn); !errors.Is(err, tc.want) {
				t.Errorf("the turn ended with %v, want %v", err, tc.want)
			}
			check(t, observer.Wait(ctx, id))
			equal(t, "subagents at work", len(must(observer.Status(ctx, id)).Subagents), 0)
		})
	}
}

func TestOpenCodeCannotWaitForSubagents(t *testing.T) {
	on(t, false, func(t *testing.T, f *fake) {
		c := f.owned()
		f.turn(c, "ses_a")
		sent := f.count("/prompt")
		_, err := c.StartTurn(t.Context(), "ses_a", Prompt{Text: "go"}, TurnOptions{WaitForSubagents: true})
		equal(t, "the error", err, errCannotWait)
		equal(t, "prompts", f.count("/prompt"), sent)

		time.Sleep(time.Hour)
		equal(t, "status checks", f.count("/api/troupe/"), 1)
	})
}

func TestEachCauseIsReportedOnceAndChecksGetRare(t *testing.T) {
	on(t, true, func(t *testing.T, f *fake) {
		_, turn := f.turn(f.owned(), "ses_a")
		soFar(turn)
		var mu sync.Mutex
		var current session.Status
		f.inject(func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
			if r.URL.Path != troupePath("ses_a") {
				return serve(), nil
			}
			mu.Lock()
			defer mu.Unlock()
			return data(current), nil
		})
		damaged := session.Status{State: session.Waiting, Paused: &session.Paused{Limit: session.DamageLimit}}
		asking := damaged
		asking.Requests = []session.Request{{ID: "per_1"}}
		for i, tc := range []struct {
			status   session.Status
			reported bool
		}{
			{asking, false},
			{damaged, true},
			{damaged, false},
			{session.Status{State: session.Running}, false},
			{damaged, true},
			{session.Status{State: session.Cancelling, Stuck: true}, true},
			{session.Status{State: session.Quarantined}, true},
			{session.Status{State: session.Quarantined}, false},
		} {
			mu.Lock()
			current = tc.status
			mu.Unlock()
			time.Sleep(time.Minute)
			synctest.Wait()
			_, _, err := turn.pop()
			_, reported := errors.AsType[*BlockedError](err)
			equal(t, fmt.Sprint("status ", i, " is reported"), reported, tc.reported)
		}
		before := f.count("/api/troupe/")
		time.Sleep(10 * checkDelay.Max)
		equal(t, "checks of a turn that stays silent", f.count("/api/troupe/")-before, 10)
	})
}

// Between a subagent's end and its parent's wake, neither of them is busy.
func TestATurnWaitsForAResultThatIsOnItsWay(t *testing.T) {
	on(t, true, func(t *testing.T, f *fake) {
		c := f.owned()
		s, earlier := f.turn(c, "ses_a")
		earlier.Detach()
		f.inject(func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
			if r.URL.Path == troupePath("ses_a") {
				return data(session.Status{State: session.Idle, Subagents: []string{"ses_child"}}), nil
			}
			return serve(), nil
		})
		turn := must(c.StartTurn(t.Context(), "ses_a", Prompt{Text: "go"}, TurnOptions{WaitForSubagents: true}))
		unlock := f.lock()
		s.end(session.Succeeded)
		unlock()
		time.Sleep(time.Minute)
		equal(t, "the turn has ended while the result is due", turn.ended(), false)

		f.inject(nil)
		time.Sleep(time.Minute)
		equal(t, "the outcome", context.Cause(turn.life), errSuccess)
	})
}
