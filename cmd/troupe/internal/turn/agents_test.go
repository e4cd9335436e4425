package turn

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/scripted"
)

// delegating has a grandchild touch a file. Each session then says its result.
func delegating(r *scripted.Request) scripted.Reply {
	next := map[string]string{"go": "child", "earlier": "child", "child": "grandchild"}[r.Prompt()]
	if next == "" {
		return calling("shell", map[string]string{"command": "touch mark >log"})(r)
	}
	return calling("subagent", map[string]string{"agent": "helper", "description": "Be a " + next, "prompt": next})(r)
}

func TestARequestOfAGrandchild(t *testing.T) {
	for name, c := range map[string]struct {
		Options
		ran  bool
		said string
	}{
		"no terminal": {said: "Rejected, with no terminal"},
		"auto":        {Options: Options{Auto: true}, ran: true, said: "  │ › shell touch mark"},
		"once":        {Options: Options{Display: Display{Keyboard: strings.NewReader("o\n")}}, ran: true, said: "A subagent asks: Allow shell?\n  $ touch mark >log\n  Runs in /"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, delegating)
			_, stderr, err := s.run(t.Context(), c.Options)
			_, missing := os.Stat(filepath.Join(s.dir, "mark"))
			if (missing == nil) != c.ran || err != nil || !strings.Contains(stderr, c.said) || !strings.HasPrefix(stderr, "› subagent helper: Be a child\n") {
				t.Errorf("ran %v, stderr %q, error %v", missing == nil, stderr, err)
			}
		})
	}
}

func TestAnEarlierRequestOfAGrandchildDoesNotBlockThePrompt(t *testing.T) {
	s := newStage(t, func(r *scripted.Request) scripted.Reply {
		if r.Prompt() == "go" {
			return scripted.Say("ours")
		}
		return delegating(r)
	})
	id := must(s.Create(t.Context(), client.CreateSession{Location: client.Location{Directory: s.dir}})).ID
	s.leaveAsking(id)
	if stdout, stderr, err := s.run(t.Context(), Options{Session: id}); stdout != "ours\n" || err != nil {
		t.Errorf("stdout %q, stderr %q, error %v", stdout, stderr, err)
	}
}

func TestAnOverflowIsNoFailure(t *testing.T) {
	var asked atomic.Int64
	s := newStage(t, func(r *scripted.Request) scripted.Reply {
		switch {
		case len(r.Tools) == 0:
			return scripted.Say("A summary.")
		case asked.Add(1) == 2:
			return scripted.Reply{Status: http.StatusBadRequest, Body: `{"error":{"code":"context_length_exceeded","message":"too long"}}`}
		}
		return scripted.Say("Done.")
	})
	_, _, err := s.run(t.Context(), Options{})
	must(0, err)
	stdout, stderr, err := s.run(t.Context(), Options{Continue: true})
	if stdout != "Done.\n" || err != nil || !strings.Contains(stderr, "Repeating the step") || !strings.HasSuffix(stderr, "Compacted the context.\n") {
		t.Errorf("stdout %q, stderr %q, error %v", stdout, stderr, err)
	}
}

func TestAgentAndCommand(t *testing.T) {
	s := newStage(t, func(r *scripted.Request) scripted.Reply { return scripted.Say(r.Prompt()) })
	for _, o := range []Options{{Agent: "plan", Command: "greet"}, {Agent: "build", Command: "greet", Continue: true}} {
		stdout, _, err := s.run(t.Context(), o)
		if info := s.only().Info; !strings.Contains(stdout, "Greet go.") || err != nil || info.Agent != o.Agent || info.Outcome != session.Succeeded {
			t.Errorf("agent %q, stdout %q, error %v", info.Agent, stdout, err)
		}
	}
	for _, o := range []Options{{Agent: "nobody"}, {Agent: "nobody", Continue: true}, {Command: "nobody"}} {
		if _, _, err := s.run(t.Context(), o); err == nil || !strings.Contains(err.Error(), "nobody") {
			t.Errorf("%+v: got %v", o, err)
		}
	}
}
