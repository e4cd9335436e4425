package tool

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestGlob(t *testing.T) {
	f := newFixture(t, map[string]string{
		"a.go": "", "b.ts": "", "src/c.go": "", "src/deep/d.go": "", ".hide/e.go": "", ".git/f.go": "",
		"vendor/g.go": "", "src/made.go": "", ".gitignore": "vendor/\n/src/made.go", "odd\n.md": "",
	})
	f.link("src/up", "..")
	for pattern, want := range map[string]string{
		"*.go":            "a.go\nsrc/c.go\nsrc/deep/d.go",
		"./*.{go,ts}":     "a.go\nb.ts",
		"src/*.go":        "src/c.go",
		"*/*/*.go":        "src/deep/d.go",
		"src/**/*.go":     "src/c.go\nsrc/deep/d.go",
		f.at("src/*.go"):  "src/c.go",
		"vendor/*":        "vendor/g.go",
		".gitignore":      ".gitignore",
		"*.md":            `"odd\n.md"`,
		"nothing-like-it": "No files found",
	} {
		f.returns(glob(), input{"pattern": pattern}, want)
	}
	f.returns(glob(), input{"pattern": "[ef].go", "hidden": true}, ".hide/e.go")
	f.fails(glob(), input{"pattern": "[a"}, "Invalid glob")
	f.fails(glob(), input{"pattern": strings.Repeat("{,}", 40)}, "too large")
	f.fails(glob(), input{"pattern": "*", "path": "missing"}, "Search path not found: missing")
	f.fails(glob(), input{"pattern": "*", "path": "a.go"}, "not a directory")
}

func TestSearchesSayWhenTruncated(t *testing.T) {
	f := newFixture(t, nil)
	for i := range defaultResults + 1 {
		f.put("a"+strconv.Itoa(i), "a")
	}
	for _, tool := range []Tool{glob(), grep()} {
		check := func(in input, want string, truncated bool) {
			t.Helper()
			text, metadata := f.ok(tool, in)
			if strings.Contains(text, "truncated") != truncated || !strings.HasSuffix(metadata, want) {
				t.Errorf("%s %v: got %s and %q", tool.Name, in, metadata, text)
			}
		}
		f.MaxOutput = 50 << 10
		check(input{"pattern": "a*"}, `:100,"truncated":true}`, true)
		check(input{"pattern": "a*", "limit": 101}, `:101,"truncated":false}`, false)
		f.MaxOutput = 1000
		check(input{"pattern": "a*", "limit": 101}, `"truncated":true}`, true)

		ctx, cancel := context.WithDeadline(t.Context(), time.Unix(0, 0))
		r, err := f.call(ctx, tool, input{"pattern": "a*"})
		cancel()
		if err != nil || !strings.Contains(r.Output[0], "timed out") {
			t.Errorf("%s past its deadline: %q, %v", tool.Name, r.Output, err)
		}
	}
}

func TestIgnoreAgreesWithGit(t *testing.T) {
	f := newFixture(t, map[string]string{
		".gitignore": "\uFEFF*.log\r\n!keep.log\n# comment\n/top\nbuild/\ndoc/*.txt\n**/gen/x\nout/**\n!out/keep\n" +
			"a/**/z\n\\#hash\n\\!bang\nspace\\ \ntrim  \n{p,q}\n[0-9]n\n[!a]m\n[bad\ngone/\n!gone/back\n",
		"sub/.gitignore": "!again.log\n/only\n",
	})
	for name := range strings.SplitSeq("x.log|keep.log|sub/x.log|sub/again.log|again.log|top|sub/top|build/x|sub/build|"+
		"doc/a.txt|doc/b/a.txt|sub/doc/a.txt|gen/x|sub/gen/x|out/x|out/keep|a/z|a/b/c/z|#hash|!bang|space |space|trim|"+
		"{p,q}|p|1n|an|am|bm|[bad|gone/back|sub/only|sub/b/only|only|# comment|private", "|") {
		f.put(name, "")
	}
	git := func(args ...string) string {
		cmd := exec.Command("git", append([]string{"-C", f.Root}, args...)...)
		cmd.Env = []string{"HOME=" + f.outside, "GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
		out, err := cmd.Output()
		f.must(err)
		return string(out)
	}
	git("init", "-q")
	f.put(".git/info/exclude", "private\n")
	f.put("build/tracked", "needle")
	f.put("sub/x.log", "needle")
	git("add", "-f", "build/tracked", "sub/x.log")
	if text, _ := f.ok(grep(), input{"pattern": "needle"}); !strings.Contains(text, "Found 2 matches") {
		t.Errorf("grep misses a tracked file: %s", text)
	}
	for _, path := range []string{".", "sub"} {
		want := strings.Split(strings.TrimSuffix(git("ls-files", "-z", "--cached", "--others", "--exclude-standard", path), "\x00"), "\x00")
		text, _ := f.ok(glob(), input{"pattern": "*", "path": path, "hidden": true})
		got := strings.Split(text, "\n")
		slices.Sort(want)
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("in %s:\n got %q\nwant %q", path, got, want)
		}
	}
}
