package gitignore

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type checkout struct {
	*testing.T
	root, home string
}

func newCheckout(t *testing.T, initOptions ...string) checkout {
	c := checkout{t, t.TempDir(), t.TempDir()}
	t.Setenv("HOME", c.home)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	for _, name := range []string{"XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"} {
		t.Setenv(name, "")
		os.Unsetenv(name)
	}
	c.git(append([]string{"init", "-q", "-b", "main"}, initOptions...)...)
	return c
}

func (c checkout) git(args ...string) {
	c.Helper()
	cmd := exec.Command("git", append([]string{"-C", c.root, "-c", "user.name=a", "-c", "user.email=a@example.com"}, args...)...)
	if out, err := cmd.CombinedOutput(); err != nil {
		c.Fatalf("git %s: %v: %s", args, err, out)
	}
}

func (c checkout) write(name, text string) {
	c.Helper()
	path := absolute(c.root, expandHome(name))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		c.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		c.Fatal(err)
	}
}

func (c checkout) touch(names ...string) {
	for _, name := range names {
		c.write(name, "")
	}
}

// judge adds every file below dir to verdicts, with whether it is ignored.
func (c checkout) judge(verdicts map[string]bool, dir string, above Rules, dirIgnored bool) {
	rules := above.Enter(dir)
	entries, err := os.ReadDir(dir)
	if err != nil {
		c.Fatal(err)
	}
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		ignored := dirIgnored || rules.Ignores(path, e.IsDir())
		switch {
		case e.Name() == ".git":
		case e.IsDir():
			c.judge(verdicts, path, rules, ignored)
		default:
			verdicts[path[len(c.root)+1:]] = ignored
		}
	}
}

// agree compares every file with git check-ignore, and returns the ignored ones.
func (c checkout) agree() []string {
	c.Helper()
	verdicts := map[string]bool{}
	c.judge(verdicts, c.root, Rules{}, false)
	var input strings.Builder
	for name := range verdicts {
		input.WriteString("./" + name + "\x00") // A leading colon would be pathspec magic.
	}
	cmd := exec.Command("git", "-C", c.root, "check-ignore", "--stdin", "-z")
	cmd.Stdin = strings.NewReader(input.String())
	out, err := cmd.Output()
	if err != nil && cmd.ProcessState.ExitCode() != 1 {
		c.Fatal(err)
	}
	byGit := strings.Split(string(out), "\x00")
	var ignored []string
	for name, verdict := range verdicts {
		if verdict != slices.Contains(byGit, "./"+name) {
			c.Errorf("%q: ignored is %v, and git says otherwise", name, verdict)
		}
		if verdict {
			ignored = append(ignored, name)
		}
	}
	slices.Sort(ignored)
	return ignored
}

func (c checkout) wantIgnored(want ...string) {
	c.Helper()
	if got := c.agree(); !slices.Equal(got, want) {
		c.Errorf("ignored: %q, want %q", got, want)
	}
}

func TestPatterns(t *testing.T) {
	c := newCheckout(t)
	names := strings.Split(`a|B|7|-|]|[|:|!|^|\|é|ab|a b|b |{a,b}|#|x.log|d/a|d/e/a|d/e/f/a|e/d/a|e/x.log|`+"\t", "|")
	patterns := []string{
		"[[:digit:]]", "[[:upper:][:punct:]]", "[![:alpha:]]", "[[:space:]]", "[[:nope:]]", "[[:alpha]", "[[:]", "[[:digit:]-a]",
		"[]]", "[!]]", "[]-a]", "[a-]", "[-a]", "[^a]", `[\]]`, `[7-\a]`, "[z-a]", "[a-c-z]", "[", "[a", "d[/]a", `\`, `\\`, `a\`,
		"?", "??", "{a,b}", `\#`, "#", `\!`, `b\ `, "b ", `b\  `, "a  ", "*", "**", "***", "/*", "/**", "**/", "*/", "/", "!", "d/",
		"d/*", "d/**", "d/**/", "**/a", "**/d/a", "d/**/a", "d/**/**/a", "d/*/a", "d/**a", "/a", "d//a", "./a", "*.log\n!e/*",
		"d\n!d/a", "d/*\n!d/e\nd/e/f", "*\n!*/\n!a", "\uFEFFa\r\nB\r\n", "a\x00b",
	}
	for class := range classes {
		patterns = append(patterns, "[[:"+class+":]]")
	}
	const seed = 1
	random := rand.New(rand.NewPCG(seed, seed))
	pieces := strings.Fields(`a b d e / / ? [ ] ! - \a a* *b /**/ /*/ [:alpha:] [a-e] [!a]`)
	for range 60 {
		var pattern string
		for range 1 + random.IntN(4) {
			pattern += pieces[random.IntN(len(pieces))]
		}
		if !strings.Contains(pattern, "**b") { // Versions of git differ on stars that only make a pair.
			patterns = append(patterns, pattern)
		}
	}
	c.touch(names...)
	for _, pattern := range patterns {
		c.write(".gitignore", pattern)
		c.agree()
		if t.Failed() {
			t.Fatalf("with %q", pattern)
		}
	}
}

func TestTrackedFilesAreNeverIgnored(t *testing.T) {
	for name, options := range map[string][]string{
		"version 2": nil,
		"version 4": {"--index-version=4"},
		"split":     {"--split-index"},
		"extended":  {"--skip-worktree", "kept.log"},
		"sha256":    nil,
	} {
		t.Run(name, func(t *testing.T) {
			format := "--object-format=sha1"
			if name == "sha256" {
				format = "--object-format=sha256"
			}
			c := newCheckout(t, format)
			c.git("config", "splitIndex.maxPercentChange", "100")
			c.write(".gitignore", "*.log\nbuild/\n!back\n")
			long := "build/" + strings.Repeat("n", 200)
			c.touch("kept.log", "dropped.log", "build/sub/kept", long)
			for i := range 200 {
				c.touch(fmt.Sprintf("many/%d.log", i))
			}
			c.git("add", "-f", ".")
			c.git("commit", "-qm", "first")
			c.git(append([]string{"update-index"}, options...)...)
			c.touch("new.log", "added.log", "build/back", "build/sub/other", "build/su/x")
			c.wantIgnored("added.log", "build/back", "build/su/x", "build/sub/other", "new.log")

			c.write("build/sub/kept", "changed")
			c.git("add", "-f", "added.log", "build/sub/kept")
			c.git("rm", "-qr", "--cached", "dropped.log", "many")
			if ignored := c.agree(); len(ignored) != 205 {
				t.Errorf("%d files are ignored", len(ignored))
			}
		})
	}
}

func TestAWorktreeHasTheSharedExcludesAndItsOwnIndex(t *testing.T) {
	c := newCheckout(t)
	c.write(".git/info/exclude", "*.tmp\n")
	c.git("commit", "-qm", "first", "--allow-empty")
	linked := checkout{t, filepath.Join(t.TempDir(), "linked"), c.home}
	c.git("worktree", "add", "-q", linked.root)
	c.touch("a.tmp", "b.tmp", "c")
	linked.touch("a.tmp", "b.tmp", "c")
	linked.git("add", "-f", "a.tmp")
	c.wantIgnored("a.tmp", "b.tmp")
	linked.wantIgnored("b.tmp")

	c.write("~/c", "c")
	c.git("config", "extensions.worktreeConfig", "true")
	linked.git("config", "--worktree", "core.excludesFile", "~/c")
	c.wantIgnored("a.tmp", "b.tmp")
	linked.wantIgnored("b.tmp", "c")
}

func TestTheGlobalFile(t *testing.T) {
	c := newCheckout(t)
	c.touch("a", "b", "c")
	c.write("~/.config/git/ignore", "a")
	c.write("~/my; b", "b")
	c.write("~/c", "c")
	c.write("~/included", "[core]\nexcludesfile=~/c")
	c.git("remote", "add", "origin", "https://example.com/team/repo")
	for text, want := range map[string][]string{
		"":                         {"a"},
		"[core]\n\texcludesFile =": nil,
		"\uFEFF# x\r\n[CORE] ExcludesFile = \"~/my; \"\\\r\nb  ; comment\r\n":                {"b"},
		"[alias]\nx = \"a\\\n[core]excludesfile=~/c\"":                                       {"a"},
		"[include]\npath = included":                                                         {"c"},
		"[includeIf \"gitdir:" + c.root + "/\"]\npath = ~/included":                          {"c"},
		"[includeIf \"gitdir/i:" + strings.ToUpper(c.root[1:]) + "/\"]\npath = included":     {"c"},
		"[includeIf \"gitdir:/elsewhere/\"]\npath = included":                                {"a"},
		"[includeIf \"onbranch:ma*\"]\npath = included":                                      {"c"},
		"[includeIf \"onbranch:other\"]\npath = included":                                    {"a"},
		"[includeIf \"hasconfig:remote.*.url:https://example.com/team/**\"]\npath =included": {"c"},
	} {
		c.write("~/.gitconfig", text)
		c.wantIgnored(want...)
		if t.Failed() {
			t.Fatalf("with %q", text)
		}
	}
	c.write("~/.gitconfig", "")
	t.Setenv("XDG_CONFIG_HOME", filepath.Join(c.home, "xdg"))
	c.write("~/xdg/git/ignore", "b\nc")
	c.wantIgnored("b", "c")
	c.write(".git/info/exclude", "!b")
	c.wantIgnored("c")
}

func TestIgnoreCase(t *testing.T) {
	c := newCheckout(t)
	c.write(".gitignore", "*.LOG\n/Out/\n[A-C]x\n")
	c.touch("a.log", "Kept.log", "oUT/a", "bX", "dx")
	c.git("add", "-f", "Kept.log")
	c.wantIgnored()
	c.git("config", "core.ignoreCase", "true")
	c.wantIgnored("a.log", "bX", "oUT/a")
}

func TestADirectoryThatIsAskedForIsNotIgnored(t *testing.T) {
	c := newCheckout(t)
	c.write(".gitignore", "out*\n*.log\n")
	for _, dir := range []string{c.root + "/out[1] ", c.root + "/out/deep"} {
		rules := Above(c.root, dir).Enter(dir)
		if rules.Ignores(dir+"/a", false) || !rules.Ignores(dir+"/a.log", false) {
			t.Errorf("in %s, only a.log must be ignored", dir)
		}
	}
}

func TestDamagedFilesOfGitsAreSurvived(t *testing.T) {
	c := newCheckout(t)
	c.write(".gitignore", "*.log")
	c.touch("a.log", "b.log")
	c.git("add", "-f", ".")
	c.git("update-index", "--index-version=4", "--split-index")
	c.write("~/.gitconfig", "[include]\npath = .gitconfig\npath = .gitconfig\n[cut \"short")
	whole, err := os.ReadFile(c.root + "/.git/index")
	if err != nil {
		t.Fatal(err)
	}
	for i := range whole {
		for _, damaged := range []string{string(whole[:i]), string(whole[:i]) + "\xff" + string(whole[i+1:])} {
			c.write(".git/index", damaged)
			if !(Rules{}).Enter(c.root).Ignores(c.root+"/other.log", false) {
				t.Fatalf("damage at byte %d hides the patterns", i)
			}
		}
	}
}
