package bench

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// at changes the events around the first one of a kind.
func at(kind string, change func(events []event, i int) []event) *fault {
	return &fault{events: func(events []event) []event {
		return change(events, slices.IndexFunc(events, func(e event) bool { return e.kind == kind }))
	}}
}

func drop(kind string) *fault {
	return at(kind, func(events []event, i int) []event { return slices.Delete(events, i, i+1) })
}

func alter(kind string, change func(*event)) *fault {
	return at(kind, func(events []event, i int) []event { change(&events[i]); return events })
}

func swapWithNext(kind string) *fault {
	return at(kind, func(events []event, i int) []event {
		a, b := &events[i], &events[i+1]
		a.kind, a.data, b.kind, b.data = b.kind, b.data, a.kind, a.data
		return events
	})
}

func TestChecksCatchAFaultyServer(t *testing.T) {
	t.Setenv("TROUPE_PASSWORD", "secret")
	for name, c := range map[string]struct {
		fault *fault
		want  string // empty for a run that passes
	}{
		"no fault": {},
		"joined deltas": {fault: at("text.delta", func(events []event, i int) []event {
			events[i+1].data["delta"] = events[i].data["delta"].(string) + events[i+1].data["delta"].(string)
			return slices.Delete(events, i, i+1)
		})},
		"a lost delta":         {drop("text.delta"), "do not add up"},
		"swapped deltas":       {swapWithNext("text.delta"), "do not add up"},
		"an early delta":       {swapWithNext("text.started"), "outside a text"},
		"a lost event":         {drop("tool.called"), "where session.tool.called was due"},
		"a lost step.streamed": {drop("step.streamed"), "got 1 of session.step.streamed for 2 steps"},
		"swapped events":       {swapWithNext("execution.started"), "where session.execution.started was due"},
		"a falling seq":        {alter("tool.called", func(e *event) { e.seq = 1 }), "has seq 1, after"},
		"a wrong tool result":  {alter("tool.success", func(e *event) { e.data["content"] = "other" }), "the result of read lacks"},
		"a wrong answer":       {alter("text.ended", func(e *event) { e.data["text"] = "other" }), "not what the model said"},
		"a failed turn":        {alter("execution.succeeded", func(e *event) { e.kind = "execution.failed" }), "got session.execution.failed"},
		"a dropped subscriber": {alter("text.ended", func(e *event) { e.kind = "" }), "the event stream ended"},
		"a shortened history": {&fault{request: func(body string) string {
			return body[strings.LastIndex(body, `{"text"`):]
		}}, "the history has 1 prompts, not 2"},
		"a result kept from the model": {&fault{request: func(body string) string {
			return strings.ReplaceAll(body, "notes", "")
		}}, "did not reach the model"},
		"a refused prompt": {&fault{prompt: func(w http.ResponseWriter, _ *http.Request) bool {
			http.Error(w, "\x1b[2Jno", http.StatusInternalServerError)
			return true
		}}, "500 Internal Server Error"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStandIn(t, c.fault)
			out, err := execute(t.Context(), s.args("turns --sessions 2 --turns 2 --rounds 1 --warm-up 0")...)
			failed := c.want != ""
			if (err != nil) != failed || !strings.Contains(out, c.want) || strings.Contains(out, "turn p99") == failed {
				t.Errorf("got %v, want %q\n%s", err, c.want, out)
			}
			if strings.Contains(out, "\x1b") {
				t.Errorf("a control character reached the terminal: %q", out)
			}
			s.wantNoSessions(t)
		})
	}
}

func (s *standIn) wantNoSessions(t *testing.T) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.created == 0 || len(s.sessions) > 0 {
		t.Errorf("%d of %d sessions are left on the server", len(s.sessions), s.created)
	}
}

func TestATurnThatNeverEndsTimesOut(t *testing.T) {
	t.Setenv("TROUPE_PASSWORD", "secret")
	s := newStandIn(t, drop("execution.succeeded"))
	out, err := execute(t.Context(), s.args("turns --sessions 1 --turns 1 --rounds 1 --warm-up 0 --timeout 1s")...)
	// On a busy machine an earlier wait may be the one that runs out.
	if err == nil || !regexp.MustCompile("has not come|deadline exceeded|got no event").MatchString(out) {
		t.Errorf("got %v\n%s", err, out)
	}
}

func TestARefusalNeedsRetryAfter(t *testing.T) {
	t.Setenv("TROUPE_PASSWORD", "secret")
	for retryAfter, want := range map[string]string{"": "has no Retry-After", "1": "100 %"} {
		s := newStandIn(t, &fault{prompt: func(w http.ResponseWriter, r *http.Request) bool {
			if r.PathValue("id") == "ses_1" { // This one finds the capacity.
				return false
			}
			w.Header().Set("Retry-After", retryAfter)
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		}})
		out, _ := execute(t.Context(), s.args("overload --sample 1 --sessions 1 --interrupts 0 --rounds 1 --warm-up 0")...)
		if !strings.Contains(out, want) {
			t.Errorf("with Retry-After %q, want %q\n%s", retryAfter, want, out)
		}
	}
}

func TestAStoppedRunCleansUp(t *testing.T) {
	t.Setenv("TROUPE_PASSWORD", "secret")
	stopped, scratch := errors.New("stopped"), t.TempDir()
	ctx, stop := context.WithCancelCause(t.Context())
	s := newStandIn(t, &fault{prompt: func(http.ResponseWriter, *http.Request) bool { stop(stopped); return true }})
	if _, err := execute(ctx, append(s.args("turns --warm-up 0"), "--dir", scratch)...); !errors.Is(err, stopped) {
		t.Errorf("got %v, want the cause of the stop", err)
	}
	s.wantNoSessions(t)
	wantEmpty(t, scratch)
}
