package tool

import (
	"os"
	"slices"
	"strings"
	"testing"
)

const (
	screenshot = "Shot at 9.41\u202fAM.txt"
	typedShot  = "Shot at 9.41 AM.txt"
)

func TestReadingFindsALookalike(t *testing.T) {
	f := newFixture(t, map[string]string{screenshot: "a", "Bob’s/x–y.txt": "b"})
	f.returns(read(), input{"path": typedShot}, "Read file "+screenshot+", lines 1-1\n1: a")
	f.returns(read(), input{"path": `Shot\ at\ 9.41\ AM.txt `}, "Read file "+screenshot+", lines 1-1\n1: a")
	f.returns(read(), input{"path": "bob's/X-Y.txt"}, "Read file Bob’s/x–y.txt, lines 1-1\n1: b")
	f.returns(glob(), input{"path": "Bob's", "pattern": "*"}, "Bob’s/x–y.txt")
	if got, _ := f.ok(grep(), input{"path": typedShot, "pattern": "a"}); !strings.Contains(got, screenshot) {
		t.Errorf("grep gave %q", got)
	}
	plan, err := f.plan(read(), input{"path": typedShot})
	f.must(err)
	if got := plan.Access[0].Resources; !slices.Equal(got, []string{screenshot}) {
		t.Errorf("permission is asked for %q", got)
	}
}

func TestAMissingPathNamesWhatMayBeMeant(t *testing.T) {
	f := newFixture(t, map[string]string{"a’s": "", "a‘s": "", "my_app/main.tsx": ""})
	f.fails(read(), input{"path": "a's"}, `File not found: a's
Did you mean one of these?
a‘s (with escapes: "a\u2018s")
a’s (with escapes: "a\u2019s")`)
	f.fails(read(), input{"path": "my-app/main.ts"}, "these?\nmy_app/main.tsx")
	f.fails(grep(), input{"path": "my-app", "pattern": "a"}, "these?\nmy_app")
	f.fails(read(), input{"path": "my_app/m\u0430in.tsx"}, "these?\nmy_app/main.tsx")
	if resembles("文件.txt", "ab.txt") {
		t.Error("names with nothing in common resemble each other")
	}
}

func TestAWordForNoPathSearchesTheDirectory(t *testing.T) {
	f := newFixture(t, map[string]string{"a": "x", "null/b": "x"})
	f.returns(glob(), input{"path": "undefined", "pattern": "a"}, "a")
	for path, want := range map[string]string{"undefined": "Found 2 ", "null": "Found 1 "} {
		if got, _ := f.ok(grep(), input{"path": path, "pattern": "x"}); !strings.HasPrefix(got, want) {
			t.Errorf("grep in %s gave %q", path, got)
		}
	}
}

func TestAChangeNeverLandsOnALookalike(t *testing.T) {
	f := newFixture(t, map[string]string{screenshot: "a", "Bob’s/a": "a"})
	for _, tool := range []Tool{edit(), write()} {
		f.fails(tool, onFile(typedShot), `"Shot at 9.41\u202fAM.txt"`)
	}
	f.fails(write(), onFile("Bob's/new"), "Bob’s/new")
	entries, err := os.ReadDir(f.Root)
	f.must(err)
	if len(entries) != 2 || f.get(screenshot) != "a" {
		t.Errorf("the folder has %v, and the file %q", entries, f.get(screenshot))
	}
}

// The names differ in a quote too, so that a disk which ignores case tells them apart.
func TestANameInAnotherCaseIsCreatedWithANote(t *testing.T) {
	f := newFixture(t, map[string]string{"A’s": "a"})
	got, _ := f.ok(write(), onFile("a's"))
	if !strings.Contains(got, "differs only in case") || f.get("A’s") != "a" || f.get("a's") != "x" {
		t.Errorf("got %q", got)
	}
	f.returns(read(), input{"path": "A's"}, "Read file A’s, lines 1-1\n1: a")
}

func TestLookalikesRevealNothingThatIsHidden(t *testing.T) {
	f := newFixture(t, map[string]string{"k’s.pem": "a", "../data/d’s": "a", "../o’s/a": "a"})
	f.link("l’s", "k’s.pem")
	f.link("data’s", f.DataDir)
	f.rules("deny read *’s.pem", "deny external_directory *")
	for _, path := range []string{"k's.pem", "k's.txt", "l's", "data's/d's", "../o's/a"} {
		for _, tool := range []Tool{read(), edit(), grep()} {
			if _, err := f.call(t.Context(), tool, onFile(path)); err == nil || strings.Contains(err.Error(), "’") {
				t.Errorf("%s of %s gave: %v", tool.Name, path, err)
			}
		}
	}
	f.returns(write(), onFile("k's.pem"), "Created file successfully: k's.pem")

	f.rules()
	if _, err := f.call(t.Context(), edit(), onFile("../o's/a")); err == nil || strings.Contains(err.Error(), "’") {
		t.Errorf("a folder that needs approval gave: %v", err)
	}
}

func TestAMissingWorkdirNamesItsLookalike(t *testing.T) {
	env := newShellEnv(t)
	if err := os.Mkdir(env.Directory+"/Bob’s", 0o755); err != nil {
		t.Fatal(err)
	}
	f := &fixture{Env: env, t: t}
	f.rules()
	f.fails(shell(), input{"command": "true", "workdir": "Bob's"}, "these?\nBob’s")
}
