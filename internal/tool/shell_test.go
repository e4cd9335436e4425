package tool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/keeper"
	"github.com/troupe/troupe/internal/tool/permission"
)

type shellInput = map[string]any

func newShellEnv(t *testing.T) *Env {
	t.Helper()
	dir := t.TempDir()
	m := keeper.New(keeper.Options{Grace: time.Minute})
	t.Cleanup(func() {
		m.Hurry()
		if err := m.Close(); err != nil {
			t.Error(err)
		}
	})
	env := &Env{Directory: dir, Root: dir, MaxOutput: 2000, Shell: &ShellConfig{}, Processes: m.Tree(uuid.NewString())}
	env.Outputs = newOutputs(t.TempDir()).Folder("ses_own")
	return env
}

func callShell(ctx context.Context, env *Env, input shellInput) (session.Result, error) {
	raw, _ := json.Marshal(input)
	plan, err := shell().Plan(env, raw)
	if err != nil {
		return session.Result{}, err
	}
	return plan.Run(ctx)
}

func wantShell(t *testing.T, env *Env, input shellInput, metadata string, output ...string) {
	t.Helper()
	got, err := callShell(t.Context(), env, input)
	if err != nil || !slices.Equal(got.Output, output) || string(got.Metadata) != metadata {
		t.Errorf("got %q %s, %v\nwant %q %s", got.Output, got.Metadata, err, output, metadata)
	}
}

func shellExited(code int) string {
	return fmt.Sprintf(`{"status":"completed","truncated":false,"exit":%d}`, code)
}

func TestShellResults(t *testing.T) {
	tests := []struct {
		name, command string
		exit          int
		output        []string
	}{
		{"both streams", "echo out; echo err >&2", 0, []string{"out\nerr\n"}},
		{"failure", "echo failing; exit 3", 3, []string{"failing\n", "Exited with code 3"}},
		{"silence", "true", 0, []string{"(no output)"}},
		{"signal", "kill -9 $$", 137, []string{"(no output)", "Exited with code 137"}},
		{"leftover", "sleep 600 & cat; echo hi", 0, []string{"hi\n", leftoverNote}},
		{"unclean", `printf 'a\377b\000c \033[1;31mred\033[0m\007 \033]0;title\007é'`, 0, []string{"a\uFFFDb\uFFFDc red é"}},
		{"leading dash", "-x 2>/dev/null; echo ran", 0, []string{"ran\n"}},
		{"over one argument", "x='" + strings.Repeat("ab$", 100<<10) + "'\necho ${#x} $#", 0, []string{"307200 0\n"}},
	}
	for _, tt := range tests {
		for _, path := range []string{"", "/bin/sh"} {
			t.Run(tt.name+path, func(t *testing.T) {
				env := newShellEnv(t)
				env.Shell.Path = path
				wantShell(t, env, shellInput{"command": tt.command}, shellExited(tt.exit), tt.output...)
				if got, want := env.Processes.Alive(), slices.Contains(tt.output, leftoverNote); got != want {
					t.Errorf("Alive() = %v, want %v", got, want)
				}
			})
		}
	}
}

// An endingTree has a last process that ends once it is waited for.
type endingTree struct{ exec.Tree }

func (e endingTree) WaitGone(context.Context) error {
	e.Stop()
	return nil
}

func TestAProcessThatIsJustEndingIsNoLeftover(t *testing.T) {
	env := newShellEnv(t)
	env.Processes = endingTree{env.Processes}
	wantShell(t, env, shellInput{"command": "sleep 600 & echo hi"}, shellExited(0), "hi\n")
}

func TestShellRefusals(t *testing.T) {
	env := newShellEnv(t)
	for want, input := range map[string]shellInput{
		"NUL":                   {"command": "echo \x00"},
		"the limit is":          {"command": strings.Repeat(" ", maxCommand+1)},
		"missing: no such file": {"command": "true", "workdir": "missing"},
		"null: not a directory": {"command": "true", "workdir": "/dev/null"},
		"timeout":               {"command": "true", "timeout": -1},
	} {
		if _, err := callShell(t.Context(), env, input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	wantShell(t, env, shellInput{"command": strings.Repeat(" ", maxCommand)}, shellExited(0), "(no output)")
}

func TestShellWorkdirAndWrapper(t *testing.T) {
	env := newShellEnv(t)
	link := filepath.Join(env.Directory, "link")
	if err := os.Symlink(t.TempDir(), link); err != nil {
		t.Fatal(err)
	}
	env.Root = "/a root; $x"
	env.Shell.Wrapper = []string{"env", "ROOT={directory}"}
	wantShell(t, env, shellInput{"command": `pwd; echo "$ROOT"`, "workdir": "link"}, shellExited(0), link+"\n/a root; $x\n")
}

func TestShellTimeoutStopsTheTree(t *testing.T) {
	for name, input := range map[string]shellInput{
		"given":      {"command": "sleep 600 & exec sleep 600", "timeout": 50},
		"configured": {"command": "sleep 600 & exec sleep 600"},
	} {
		t.Run(name, func(t *testing.T) {
			env := newShellEnv(t)
			if input["timeout"] == nil {
				env.Shell.Timeout = 50 * time.Millisecond
			}
			wantShell(t, env, input, `{"status":"completed","truncated":false,"timeout":true}`,
				"(no output)\n\nCommand exceeded timeout of 50 ms. Retry with a larger timeout if the command is expected to take longer.",
				"Timed out before completion")
			if env.Processes.Alive() {
				t.Error("the tree outlived the timeout")
			}
		})
	}
}

func TestShellTimeoutZeroMeansNone(t *testing.T) {
	env := newShellEnv(t)
	env.Shell.Timeout = time.Nanosecond
	wantShell(t, env, shellInput{"command": "echo done", "timeout": 0}, shellExited(0), "done\n")
}

func TestShellCancelStopsTheTreeAndKeepsTheOutput(t *testing.T) {
	env := newShellEnv(t)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if _, err := os.Stat(filepath.Join(env.Directory, "ready")); err == nil {
				return
			}
		}
	}()
	got, err := callShell(ctx, env, shellInput{
		"command": `sleep 600 & trap 'echo bye; exit' TERM; echo start; : >ready; while :; do :; done`,
	})
	if !errors.Is(err, context.Canceled) || !slices.Equal(got.Output, []string{"start\nbye\n"}) {
		t.Errorf("got %q, %v", got.Output, err)
	}
	if env.Processes.Alive() {
		t.Error("the tree outlived the call")
	}
}

func TestShellBackground(t *testing.T) {
	start := func(env *Env, input shellInput) (plan *Plan, log string) {
		raw, _ := json.Marshal(input)
		plan, err := shell().Plan(env, raw)
		if err != nil {
			t.Fatal(err)
		}
		got, err := plan.Run(t.Context())
		if err != nil || string(got.Metadata) != `{"status":"running","truncated":false}` {
			t.Fatalf("got %s, %v", got.Metadata, err)
		}
		_, log, _ = strings.Cut(got.Output[0], "its output is in ")
		return plan, log
	}

	env := newShellEnv(t)
	flood := "head -c 100000 /dev/zero | tr '\\0' x; echo ready"
	plan, log := start(env, shellInput{"command": flood + "; until [ -e go ]; do sleep 0.01; done; exit 3", "background": true})
	var text []byte
	for deadline := time.Now().Add(time.Minute); !strings.HasSuffix(string(text), "ready\n"); time.Sleep(5 * time.Millisecond) {
		text, _ = os.ReadFile(log)
		if time.Now().After(deadline) {
			t.Fatalf("the log has %d bytes, and not the latest output", len(text))
		}
	}
	if err := os.WriteFile(filepath.Join(env.Directory, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	news, _ := plan.News(t.Context())
	if !strings.Contains(news, "exited with code 3") || !strings.Contains(news, log) || !strings.HasSuffix(news, "ready\n") {
		t.Errorf("the news is %q", news)
	}
	if text, _ := os.ReadFile(log); len(text) != 100_000+len("ready\n") {
		t.Errorf("after the job, its log has %d bytes", len(text))
	}

	env = newShellEnv(t)
	plan, _ = start(env, shellInput{"command": "sleep 600", "background": true, "timeout": 1})
	if news, _ := plan.News(t.Context()); !strings.Contains(news, "timeout") || env.Processes.Alive() {
		t.Errorf("the timeout did not stop it: %q", news)
	}
}

// liveHeap leaves garbage out, whose amount depends on when the collector happens to run.
func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestShellFloodIsCappedInFlatMemory(t *testing.T) {
	env := newShellEnv(t)
	pause := filepath.Join(env.Directory, "pause")
	if err := syscall.Mkfifo(pause, 0o600); err != nil {
		t.Fatal(err)
	}
	before := liveHeap()
	growth := make(chan int64, 1)
	go func() {
		// The command opens the pipe after its flood, and waits until this end is closed.
		pipe, _ := os.OpenFile(pause, os.O_WRONLY, 0)
		defer pipe.Close()
		growth <- liveHeap() - before
	}()
	got, err := callShell(t.Context(), env, shellInput{
		"command": "echo first; dd if=/dev/zero bs=1000000 count=300 2>/dev/null; cat pause; echo last; exit 1",
	})
	text := strings.Join(got.Output, "\n")
	if err != nil || len(text) > env.MaxOutput || !strings.HasPrefix(text, "first\n") ||
		!strings.HasSuffix(text, "last\n\nExited with code 1") || !strings.Contains(text, "of 300000011 bytes left out") ||
		!strings.Contains(string(got.Metadata), `"truncated":true`) {
		t.Fatalf("got %q %s, %v", text, got.Metadata, err)
	}
	if !strings.Contains(text, "Only its first 134217728 bytes are in") {
		t.Errorf("the note does not tell of the file's limit: %q", text)
	}
	grown := <-growth
	if grown > 16<<20 {
		t.Errorf("the heap has grown by %d bytes", grown)
	}
}

func FuzzShellCapture(f *testing.F) {
	for _, unit := range []string{"a", "é", "世", "\x00", "\xff\x80a", "\x1b[0mx", "\x1b]"} {
		for _, repeat := range []uint16{0, 90, 394, 395, 500, 5000} {
			f.Add(unit, repeat)
		}
	}
	f.Fuzz(func(t *testing.T, unit string, repeat uint16) {
		c := capture{limit: 400, folder: newOutputs(t.TempDir()).Folder("ses_own")}
		for range repeat {
			_, _ = c.Write([]byte(unit))
		}
		text := strings.Join(c.result(shellMetadata{}, "!", "note").Output, "\n")
		if len(text) > max(c.limit, len(c.saved.Note)+100) || // The note is always whole.
			!utf8.ValidString(text) || strings.ContainsAny(text, "\x00\x1b") {
			t.Fatalf("%d bytes: %q", len(text), text)
		}
		if unit != "a" && unit != "é" && unit != "世" {
			return
		}
		var cut int
		if _, note, ok := strings.Cut(text, "truncated: "); ok {
			_, _ = fmt.Sscan(note, &cut)
		}
		shown := strings.Replace(text, fmt.Sprintf(cutNote, cut, c.total, c.saved.Note), "", 1)
		if got := strings.Count(shown, unit)*len(unit) + cut; int64(got) != c.total || strings.Contains(text, "\uFFFD") {
			t.Errorf("accounts for %d of %d bytes: %q", got, c.total, text)
		}
		if whole, _ := os.ReadFile(c.saved.Path); cut > 0 && string(whole) != strings.Repeat(unit, int(repeat)) {
			t.Errorf("the file has %d of %d bytes", len(whole), c.total)
		}
	})
}

func TestShellHidesSecrets(t *testing.T) {
	t.Setenv("TROUPE_PASSWORD", "hidden-1")
	t.Setenv("OPENAI_API_KEY", "hidden-2")
	t.Setenv("PLAIN", "hidden-not")
	wantShell(t, newShellEnv(t), shellInput{"command": "env | grep =hidden-"}, shellExited(0), "PLAIN=hidden-not\n")

	env := newShellEnv(t)
	env.Shell.Env = []string{"ONLY=this"}
	wantShell(t, env, shellInput{"command": "echo $ONLY$PLAIN"}, shellExited(0), "this\n")
}

func TestShellPlanExposesEveryCommand(t *testing.T) {
	rules := append(permission.Defaults(), session.Rule{Action: "shell", Resource: "touch *", Effect: session.Deny})
	for command, want := range map[string]session.Effect{
		"echo a":            session.Allow,
		"echo a && touch m": session.Deny,
		"X=1 touch m":       session.Deny,
		"echo $(touch m)":   session.Deny,
		"echo 'unclosed":    session.Ask,
	} {
		input, _ := json.Marshal(shellInput{"command": command})
		plan, err := shell().Plan(&Env{Directory: "/", Root: "/"}, input)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := permission.Evaluate(rules, nil, plan.Access[0]); got != want {
			t.Errorf("%s: got %v, want %v", command, got, want)
		}
	}
}
