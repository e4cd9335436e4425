package turn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/server"
	"github.com/troupe/troupe/plugin"
	"github.com/troupe/troupe/scripted"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// stage is a real host with a scripted model, which asks before any "touch".
type stage struct {
	*server.Connection
	t   *testing.T
	dir string
}

func newStage(t *testing.T, script scripted.Script, plugins ...plugin.Plugin) *stage {
	model := must(scripted.Serve(script))
	t.Cleanup(model.Close)
	s := &stage{t: t, dir: t.TempDir()}
	s.Connection = must(server.Connect(t.Context(), server.Target{Host: actors.Options{DataDir: t.TempDir(), Plugins: plugins, Config: fmt.Sprintf(`{
		"agents": {"title": {"disabled": true}, "helper": {"mode": "subagent", "description": "Helps."}},
		"commands": {"greet": {"template": "Greet $ARGUMENTS."}},
		"model": "test/m", "providers": {"test": {"settings": {"baseURL": %q}}}, "retry": {"min_delay": 1, "max_delay": 1},
		"permissions": [{"action": "shell", "resource": "touch *", "effect": "ask"}]}`, model.URL)}}))
	t.Cleanup(func() { _ = s.Close(context.Background()) })
	return s
}

func (s *stage) run(stop context.Context, o Options) (stdout, stderr string, err error) {
	var out, notes strings.Builder
	if o.Stdout == nil {
		o.Stdout = &out
	}
	o.Prompt, o.Directory, o.Stderr = "go", s.dir, &notes
	err = Run(s.t.Context(), stop, s.Client, o)
	return out.String(), notes.String(), err
}

func (s *stage) only() session.Status {
	return must(s.Status(s.t.Context(), must(s.Sessions(s.t.Context(), client.Filter{}, 1))[0].ID))
}

// leaveAsking starts a turn, and leaves it waiting for an answer.
func (s *stage) leaveAsking(id string) {
	earlier := must(s.Prompt(s.t.Context(), id, client.Prompt{Text: "earlier"}))
	defer earlier.Detach()
	for e, err := range earlier.Events(s.t.Context()) {
		if must(e, err).Kind == client.EventAsked {
			return
		}
	}
}

// calling makes one call, and then says its result.
func calling(tool string, args any) scripted.Script {
	return func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Run(scripted.Use(tool, args))
		}
		return scripted.Say(r.Results()[0])
	}
}

func stalling(*scripted.Request) scripted.Reply {
	return scripted.Reply{Text: []string{"so far"}, Hold: make(chan struct{})}
}

// onWrite is a stdout that acts when text arrives.
type onWrite func(text string) error

func (f onWrite) Write(p []byte) (int, error) { return len(p), f(string(p)) }

func TestTextGoesToStdoutAndCallsToStderr(t *testing.T) {
	s := newStage(t, func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Reply{Text: []string{"Look", "ing."}, Calls: []scripted.Call{scripted.Use("shell", map[string]string{"command": "echo hi"})}}
		}
		return scripted.Reply{Text: []string{"Done\x1b", "[2J"}}
	})
	stdout, stderr, err := s.run(t.Context(), Options{})
	if stdout != "Looking.\nDone␛[2J\n" || stderr != "› shell echo hi\n  hi\n" || err != nil {
		t.Errorf("stdout %q, stderr %q, error %v", stdout, stderr, err)
	}
}

func TestARetryDoublesNothing(t *testing.T) {
	var attempts atomic.Int64
	s := newStage(t, func(*scripted.Request) scripted.Reply {
		return scripted.Reply{Text: []string{"once"}, Cut: attempts.Add(1)%2 == 1}
	})
	if stdout, stderr, err := s.run(t.Context(), Options{}); stdout != "once\n" || !strings.Contains(stderr, "attempt 2") || err != nil {
		t.Errorf("stdout %q, stderr %q, error %v", stdout, stderr, err)
	}
	stdout, _, _ := s.run(t.Context(), Options{Display: Display{JSON: true}})
	var got []string
	for line := range strings.Lines(stdout) {
		var e struct{ Type, Text, Outcome string }
		must(0, json.Unmarshal([]byte(line), &e))
		got = append(got, e.Type+" "+e.Text+e.Outcome)
	}
	if diff := cmp.Diff([]string{"start ", "retry ", "text once", "end succeeded"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAFailureNamesItsCause(t *testing.T) {
	s := newStage(t, func(*scripted.Request) scripted.Reply {
		return scripted.Reply{Status: http.StatusUnauthorized, Body: `{"error":{"message":"wrong key"}}`}
	})
	if _, _, err := s.run(t.Context(), Options{}); !strings.Contains(fmt.Sprint(err), "wrong key") {
		t.Errorf("got %v", err)
	}
}

func TestPermissions(t *testing.T) {
	for name, c := range map[string]struct {
		Options
		ran, fails bool
		said       string
	}{
		"no terminal":      {said: "nobody can approve"},
		"auto":             {Options: Options{Auto: true}, ran: true},
		"once":             {Options: Options{Display: Display{Keyboard: strings.NewReader("\nwhat?\no\n")}}, ran: true},
		"always":           {Options: Options{Display: Display{Keyboard: strings.NewReader("A\n")}}, ran: true},
		"feedback":         {Options: Options{Display: Display{Keyboard: strings.NewReader("r\nnot there\n")}}, said: "not there"},
		"bare rejection":   {Options: Options{Display: Display{Keyboard: strings.NewReader("r\n\n")}}, fails: true},
		"end of the input": {Options: Options{Display: Display{Keyboard: strings.NewReader("")}}, said: "nobody can approve"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, calling("shell", map[string]string{"command": "touch mark"}))
			stdout, _, err := s.run(t.Context(), c.Options)
			_, missing := os.Stat(filepath.Join(s.dir, "mark"))
			saved := len(must(s.Own.Host.Approvals(t.Context(), ""))) > 0
			if (missing == nil) != c.ran || (err != nil) != c.fails || !strings.Contains(stdout, c.said) || saved != (name == "always") {
				t.Errorf("ran %v, saved %v, stdout %q, error %v", missing == nil, saved, stdout, err)
			}
		})
	}
}

func TestQuestions(t *testing.T) {
	s := newStage(t, calling("question", json.RawMessage(`{"questions": [
		{"header": "C", "question": "Colour?", "options": [{"label": "Red", "description": "r"}, {"label": "Blue", "description": "b"}]},
		{"header": "S", "question": "Sizes?", "multiple": true, "options": [{"label": "Small", "description": "s"}, {"label": "Large", "description": "l"}]}]}`)))
	stdout, _, err := s.run(t.Context(), Options{Display: Display{Keyboard: strings.NewReader("2\n1, large\n")}})
	if err != nil || strings.Contains(stdout, "Red") || !strings.Contains(stdout, "Blue") || !strings.Contains(stdout, "Small, Large") {
		t.Errorf("at a terminal: %q, %v", stdout, err)
	}
	if stdout, _, err = s.run(t.Context(), Options{Auto: true}); err != nil || !strings.Contains(stdout, "nobody can answer") {
		t.Errorf("without one: %q, %v", stdout, err)
	}
}

func TestAnEarlierRequestDoesNotBlockThePrompt(t *testing.T) {
	s := newStage(t, func(r *scripted.Request) scripted.Reply {
		if r.Prompt() == "earlier" {
			return scripted.Run(scripted.Use("shell", map[string]string{"command": "touch mark"}))
		}
		return scripted.Say("ours")
	})
	id := must(s.Create(t.Context(), client.CreateSession{Location: client.Location{Directory: s.dir}})).ID
	s.leaveAsking(id)
	if stdout, _, err := s.run(t.Context(), Options{Continue: true}); stdout != "ours\n" || err != nil || s.only().Info.ID != id {
		t.Errorf("stdout %q, error %v", stdout, err)
	}
}

func TestTheTurnEndsWhereAnothersBegins(t *testing.T) {
	queued := make(chan struct{})
	s := newStage(t, func(r *scripted.Request) scripted.Reply {
		if r.Prompt() == "another" {
			return stalling(r)
		}
		return scripted.Reply{Text: []string{"ours"}, Hold: queued}
	})
	var got string
	_, _, err := s.run(t.Context(), Options{Display: Display{Live: true, Stdout: onWrite(func(text string) error {
		got += text
		if text == "ours" {
			defer close(queued)
			must(s.Prompt(t.Context(), s.only().Info.ID, client.Prompt{Text: "another", Delivery: session.Queue})).Detach()
		}
		return nil
	})}})
	if got != "ours\n" || err != nil {
		t.Errorf("stdout %q, error %v", got, err)
	}
}

func TestStopWaitsForTheReceipt(t *testing.T) {
	s := newStage(t, stalling)
	stop, press := context.WithCancelCause(t.Context())
	ctrlC := errors.New("ctrl-c")
	_, stderr, err := s.run(stop, Options{Display: Display{Live: true, Stdout: onWrite(func(string) error { press(ctrlC); return nil })}})
	if st := s.only(); !errors.Is(err, ctrlC) || st.State != session.Idle || !strings.Contains(stderr, "Cut the model's stream.") {
		t.Errorf("state %s, stderr %q, error %v", st.State, stderr, err)
	}
}

func TestStopReachesAPromptThatIsBeingPrepared(t *testing.T) {
	stop, press := context.WithCancelCause(t.Context())
	ctrlC := errors.New("ctrl-c")
	s := newStage(t, stalling, plugin.Plugin{ID: "slow", Setup: func(_ context.Context, h plugin.Host) error {
		h.Register(plugin.On(func(ctx context.Context, _ *plugin.SessionPrompt) error {
			press(ctrlC)
			<-ctx.Done()
			return nil
		}))
		return nil
	}})
	_, _, err := s.run(stop, Options{})
	if st := s.only(); !errors.Is(err, ctrlC) || st.Receipt == nil || st.Receipt.Prompts != 1 {
		t.Errorf("receipt %+v, error %v", st.Receipt, err)
	}
}

func TestAClosedPipeStopsTheTurn(t *testing.T) {
	s := newStage(t, stalling)
	_, _, err := s.run(t.Context(), Options{Display: Display{Live: true, Stdout: onWrite(func(string) error { return syscall.EPIPE })}})
	if st := s.only(); !errors.Is(err, syscall.EPIPE) || st.Info.Outcome != session.Interrupted {
		t.Errorf("outcome %q, error %v", st.Info.Outcome, err)
	}
}

func TestATurnThatIsTakenAwayFails(t *testing.T) {
	t.Parallel()
	for want, act := range map[string]func(s *stage, id string) error{
		"interrupted": func(s *stage, id string) error {
			_, err := s.Interrupt(s.t.Context(), id, client.InterruptOptions{})
			return err
		},
		"the event stream was lost": func(s *stage, _ string) error { return s.Own.Host.Close(s.t.Context()) },
	} {
		s, id := newStage(t, stalling), ""
		s.Client = must(client.New(client.Options{URLs: []string{s.Own.LocalURL}, Password: s.Own.Password, Attempts: 1}))
		_, _, err := s.run(t.Context(), Options{Display: Display{Live: true, Stdout: onWrite(func(string) error {
			if id != "" {
				return nil
			}
			id = s.only().Info.ID
			return act(s, id)
		})}})
		if got := fmt.Sprint(err); !strings.Contains(got, want) || !strings.Contains(got, "`troupe session show "+id+"`") {
			t.Errorf("got %q, want %q and how to look", got, want)
		}
	}
}
