package turn

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/base/answer"
	"github.com/troupe/troupe/scripted"
)

func lastLine(stdout string) string {
	lines := strings.Split(strings.TrimSpace(stdout), "\n")
	return lines[len(lines)-1]
}

func (s *stage) watch(stop context.Context, id string, d Display) (stdout string, err error) {
	var out strings.Builder
	d.Stdout = &out
	if d.Stderr == nil {
		d.Stderr = &strings.Builder{}
	}
	err = Watch(s.t.Context(), stop, s.Client, id, d)
	return out.String(), err
}

func TestTheLastLineSumsUpAPlainRun(t *testing.T) {
	s := newStage(t, func(r *scripted.Request) scripted.Reply {
		if r.Step() > 0 {
			return scripted.Say("Done.")
		}
		return scripted.Run(
			scripted.Use("write", map[string]string{"path": "new", "content": "x\n"}),
			scripted.Use("shell", map[string]string{"command": "touch mark"}))
	})
	must(0, os.Mkdir(filepath.Join(s.dir, ".git"), 0o700))
	must(0, os.WriteFile(filepath.Join(s.dir, ".git", "HEAD"), []byte("ref: refs/heads/main\n"), 0o600))
	stdout, _, err := s.run(t.Context(), Options{Display: Display{JSON: true}})
	got := gjson.Get(lastLine(stdout), "[outcome,files.#.file,rejected.#.tool,cost,spent.steps]").Raw
	if want := `["succeeded",["new"],["shell"],0,2]`; got != want || err != nil {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
	watched := must(s.watch(t.Context(), s.only().Info.ID, Display{JSON: true}))
	if lastLine(watched) != lastLine(stdout) {
		t.Errorf("run printed\n%s\nand Watch\n%s", stdout, watched)
	}
}

func TestWatchShowsOnlyTheLatestTurnAndLeavesItAlone(t *testing.T) {
	s := newStage(t, func(r *scripted.Request) scripted.Reply {
		if r.Prompt() == "go" {
			return scripted.Say("First.")
		}
		return calling("shell", map[string]string{"command": "touch mark; echo made"})(r)
	})
	id := must(s.Create(t.Context(), client.CreateSession{Location: client.Location{Directory: s.dir}})).ID
	if stdout, err := s.watch(t.Context(), id, Display{}); stdout != "" || err != nil {
		t.Errorf("with no turn: %q, %v", stdout, err)
	}
	_, _, err := s.run(t.Context(), Options{Session: id})
	must(0, err)
	s.leaveAsking(id)

	stop, press := context.WithCancel(t.Context())
	defer press()
	_, err = s.watch(stop, id, Display{Stderr: onWrite(func(text string) error {
		if strings.Contains(text, "session approve") {
			press()
		}
		return nil
	})})
	if !errors.Is(err, context.Canceled) || len(s.only().Requests) != 1 {
		t.Fatalf("got %v and %+v", err, s.only())
	}
	stdout, err := s.watch(t.Context(), id, Display{Keyboard: strings.NewReader("o\n")})
	if !strings.HasPrefix(stdout, "made") || err != nil {
		t.Errorf("got %q and %v", stdout, err)
	}
}

func TestAPlainTurnKeepsASchemaAndATimeout(t *testing.T) {
	for schema, want := range map[string]string{`{"type": "object"}`: `{"a":1}` + "\n", `{"type": "null"}`: ""} {
		s := newStage(t, func(r *scripted.Request) scripted.Reply {
			if strings.HasPrefix(r.Prompt(), "go") {
				return scripted.Say("Prose.")
			}
			return scripted.Say(`{"a": 1}`)
		})
		stdout, _, err := s.run(t.Context(), Options{Schema: must(answer.Compile([]byte(schema)))})
		if stdout != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q and %v", schema, stdout, err)
		}
	}
	_, _, err := newStage(t, stalling).run(t.Context(), Options{Timeout: 50 * time.Millisecond})
	if failure, ok := errors.AsType[*session.Failure](err); !ok || failure.Type != session.FailureTimeout {
		t.Errorf("got %v", err)
	}
}
