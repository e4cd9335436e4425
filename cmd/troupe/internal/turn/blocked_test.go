package turn

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/scripted"
)

func TestAPausedRunWaitsOnlyAtATerminal(t *testing.T) {
	for name, terminal := range map[string]bool{"terminal": true, "script": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			s := newStage(t, calling("shell", map[string]string{"command": "echo hi"}))
			id := must(s.Create(ctx, client.CreateSession{Location: client.Location{Directory: s.dir}})).ID
			must(s.SetBudget(ctx, id, &session.Budget{Steps: 1}))

			o := Options{Session: id, Display: Display{JSON: true}}
			pauses := 0
			o.Stdout = onWrite(func(line string) error {
				if strings.Contains(line, `"type":"paused"`) && strings.Contains(line, `"limit":"steps"`) {
					pauses++
					if terminal {
						must(s.SetBudget(ctx, id, nil))
					}
				}
				return nil
			})
			wantErr, wantState := errBlocked, session.Waiting
			if terminal {
				o.Keyboard = strings.NewReader("")
				wantErr, wantState = nil, session.Idle
			}
			_, _, err := s.run(ctx, o)
			if state := s.only().State; pauses != 1 || !errors.Is(err, wantErr) || state != wantState {
				t.Errorf("%d pauses, state %s, error %v", pauses, state, err)
			}
		})
	}
}

// inBackground starts a background subagent, whose reply ends when release is closed.
func inBackground(release <-chan struct{}) scripted.Script {
	return func(r *scripted.Request) scripted.Reply {
		switch {
		case r.Prompt() == "child":
			return scripted.Reply{Text: []string{"Found."}, Hold: release}
		case r.Prompt() != "go":
			return scripted.Say("Thanks.")
		case r.Step() > 0:
			return scripted.Say("Started.")
		}
		args := map[string]any{"agent": "helper", "description": "Look", "prompt": "child", "background": true}
		return scripted.Run(scripted.Use("subagent", args))
	}
}

func TestARunWaitsForSubagentsOnRequest(t *testing.T) {
	release := make(chan struct{})
	s := newStage(t, inBackground(release))
	var stdout string
	_, _, err := s.run(t.Context(), Options{WaitForSubagents: true, Display: Display{Stdout: onWrite(func(text string) error {
		stdout += text
		if text == "Started." {
			root := must(s.Sessions(t.Context(), client.Filter{Roots: true}, 1))[0]
			must(0, s.Wait(t.Context(), root.ID))
			close(release)
		}
		return nil
	})}})
	if stdout != "Started.\nThanks.\n" || err != nil {
		t.Errorf("stdout %q, error %v", stdout, err)
	}
}

func TestStoppingAWaitingRunStopsItsSubagents(t *testing.T) {
	s := newStage(t, inBackground(make(chan struct{})))
	stop, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	_, _, err := s.run(stop, Options{WaitForSubagents: true, Display: Display{Stdout: onWrite(func(string) error {
		interrupt()
		return nil
	})}})
	root := must(s.Sessions(t.Context(), client.Filter{Roots: true}, 1))[0]
	if left := must(s.Status(t.Context(), root.ID)).Subagents; len(left) > 0 || !errors.Is(err, context.Canceled) {
		t.Errorf("subagents at work %q, error %v", left, err)
	}
}
