package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

// TestMain is also the host that the demo starts.
func TestMain(m *testing.M) {
	_ = os.Setenv("TROUPE_DISABLE_MODELS_FETCH", "1") // An unknown provider would be looked up.
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		main()
	}
	os.Exit(m.Run())
}

// isolate keeps the user's own config, data and password from a test.
func isolate(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_DATA_HOME", "TROUPE_DATA", "TROUPE_PASSWORD", "OPENCODE_PASSWORD", "OPENCODE_CONFIG_CONTENT"} {
		t.Setenv(name, "")
	}
}

// screen collects both outputs, and may act on each write.
type screen struct {
	strings.Builder
	onWrite func(text string)
	stdin   string
}

func (s *screen) WriteString(text string) (int, error) { return s.Write([]byte(text)) }

func (s *screen) Write(p []byte) (int, error) {
	if s.onWrite != nil {
		s.onWrite(string(p))
	}
	return s.Builder.Write(p)
}

func (s *screen) run(ctx context.Context, line string) int {
	root := newRootCommand()
	root.SetArgs(strings.Fields(line))
	root.SetIn(strings.NewReader(s.stdin))
	root.SetOut(s)
	root.SetErr(s)
	root.SetContext(ctx)
	return execute(root)
}

func expect(t *testing.T, line string, code int, text string) {
	t.Helper()
	var s screen
	if got := s.run(t.Context(), line); got != code || !strings.Contains(s.String(), text) {
		t.Errorf("troupe %s: exit %d, want %d and %q in:\n%s", line, got, code, text, s.String())
	}
}

func TestExitCodes(t *testing.T) {
	isolate(t)
	expect(t, "--version", 0, "troupe (OpenCode API 2.2.5) v")
	expect(t, "session list --format json", 0, "[]\n")
	expect(t, "session show ses_1", exitFailure, "no sessions have been kept")
	expect(t, "run hello", exitFailure, "No model is configured")
	for _, line := range []string{
		"nope", "session nope", "serve extra", "serve --port 70000", "serve --log-level loud", "run", "run --model bare x",
		"run --session ses_1 --continue x", "run --format xml x", "run --command= x", "session import",
		"session show", "session show 7", "demo --sessions 0",
		"session approve ses_1 --always --reject",
	} {
		expect(t, line, exitUsage, "--help' for usage")
	}
}

func TestSessionCommandsWithNoHost(t *testing.T) {
	isolate(t)
	data, dir := t.TempDir(), t.TempDir()
	t.Setenv("TROUPE_DATA", data)
	leaveWaiting(t, data, dir, "go")

	expect(t, "session list", 0, "ses_a    waiting")
	expect(t, "__complete session show ses", 0, "ses_a\t")
	expect(t, "session show ses_a", 0, "Allow shell?")
	expect(t, "session approve ses_a per_other", exitFailure, "no open request")
	expect(t, "session approve ses_a --answer yes", exitUsage, "takes no --answer")
	expect(t, "session approve ses_a", 0, "No host is running")
	expect(t, "session log ses_a --follow --after 3 --format json", 0, `"type":"request.answered"`)
	expect(t, "session interrupt ses_a", 0, "Skipped the shell call")
	expect(t, "session resume ses_a", 0, "nothing to resume")
	expect(t, "session delete ses_a", 0, "Deleted")
	expect(t, "session show ses_a", exitFailure, "not found")
	if _, err := os.Stat(filepath.Join(dir, "mark")); err == nil {
		t.Error("a session command ran the approved tool")
	}
}

func TestASubagentIsApprovedThroughItsRoot(t *testing.T) {
	isolate(t)
	data := t.TempDir()
	t.Setenv("TROUPE_DATA", data)
	leaveWaiting(t, data, t.TempDir(), "delegate")
	expect(t, "session show ses_a", 0, "Subagents   ses_")
	expect(t, "session show ses_a", 0, "from the subagent ses_")
	expect(t, "session log ses_a", 0, "delegation.started")
	expect(t, "session approve ses_a", 0, "Approved once: shell touch mark")
	expect(t, "session approve ses_a", exitFailure, "no open request")
}

// leaveWaiting leaves a data folder whose session ses_a waits for an approval. With
// the prompt "delegate", that is a subagent's.
func leaveWaiting(t *testing.T, data, dir, prompt string) {
	model, err := scripted.Serve(func(r *scripted.Request) scripted.Reply {
		if r.Prompt() == "delegate" {
			return scripted.Run(scripted.Use("subagent", map[string]string{"agent": "general", "description": "Touch", "prompt": "go"}))
		}
		return scripted.Run(scripted.Use("shell", map[string]string{"command": "touch mark"}))
	})
	must(err)
	t.Cleanup(model.Close)
	config := fmt.Sprintf(`{"model": "test/m", "providers": {"test": {"settings": {"baseURL": %q}}},
		"permissions": [{"action": "shell", "resource": "*", "effect": "ask"}]}`, model.URL)
	t.Setenv("OPENCODE_CONFIG_CONTENT", config)
	h, err := actors.Open(actors.Options{DataDir: data, Config: config})
	must(err)
	defer func() { must(h.Close(t.Context())) }()
	_, err = h.Create(t.Context(), actors.NewSession{ID: "ses_a", Title: "A", Directory: dir})
	must(err)
	asked := make(chan struct{})
	defer h.Watch("", func(events []session.Event) {
		for _, e := range events {
			if _, ok := e.Data.(session.Asked); ok {
				close(asked)
			}
		}
	})()
	_, err = h.Prompt(t.Context(), "ses_a", actors.Prompt{Text: prompt})
	must(err)
	<-asked
}

func TestDemo(t *testing.T) {
	for name, stopAt := range map[string]string{"whole": "", "stopped": "A tool is running"} {
		t.Run(name, func(t *testing.T) {
			isolate(t)
			scratch := t.TempDir()
			t.Setenv("TMPDIR", scratch)
			t.Setenv("OPENCODE_CONFIG_CONTENT", "the demo must not read this")
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			s := screen{onWrite: func(text string) {
				if stopAt != "" && strings.Contains(text, stopAt) {
					stop()
				}
			}}
			code := s.run(ctx, "demo --sessions 4")
			if finished := strings.Contains(s.String(), "claims held"); finished != (stopAt == "") || finished != (code == 0) || !strings.Contains(s.String(), stopAt) {
				t.Errorf("exit %d:\n%s", code, s.String())
			}
			for _, dir := range []string{scratch, os.Getenv("HOME")} {
				if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
					t.Errorf("left behind in %s: %v, %v", dir, left, err)
				}
			}
		})
	}
}
