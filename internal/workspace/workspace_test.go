package workspace

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	base, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for name, content := range files {
		path := filepath.Join(base, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(content), 0o644))
	}
	return base
}

func resolve(t *testing.T, dir string) Location {
	t.Helper()
	loc, err := Resolve(dir)
	must(t, err)
	return loc
}

func prompt(t *testing.T, dir string, extra ...string) string {
	t.Helper()
	loc := resolve(t, dir)
	now := time.Date(2030, 1, 2, 23, 0, 0, 0, time.FixedZone("", -2*3600))
	text, err := Prompt("", loc, append(AgentsFiles(loc), extra...), now, nil)
	must(t, err)
	return text
}

func TestResolve(t *testing.T) {
	base := tree(t, map[string]string{"main/a/b/file": "", "plain/file": ""})
	before := resolve(t, base+"/main")
	for _, args := range []string{
		"init -q", "-c user.name=t -c user.email=t@example.com commit -q --allow-empty -m t", "worktree add -q ../linked",
	} {
		cmd := exec.Command("git", strings.Fields(args)...)
		cmd.Dir, cmd.Env = base+"/main", []string{"HOME=" + base, "GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
		must(t, cmd.Run())
	}
	must(t, os.Symlink("main", base+"/alias"))
	must(t, os.Symlink("main/a", base+"/inner"))
	for dir, want := range map[string]Location{
		"/main/a/../a/b/": {Directory: "/main/a/b", Root: "/main", Subpath: "a/b"},
		"/linked":         {Directory: "/linked", Root: "/linked"},
		"/alias/a":        {Directory: "/alias/a", Root: "/alias", Subpath: "a"},
		"/inner":          {Directory: "/inner", Root: "/main", Subpath: "a"},
	} {
		want.Directory, want.Root, want.Project, want.Git = base+want.Directory, base+want.Root, before.Project, true
		if dir == "/linked" {
			want.mainRoot = base + "/main"
		}
		if got := resolve(t, base+dir); got != want {
			t.Errorf("%s:\n got %+v\nwant %+v", dir, got, want)
		}
	}
	plain := resolve(t, base+"/plain")
	if plain.Git || plain.Root != plain.Directory || plain.Project == before.Project ||
		!regexp.MustCompile(`^[0-9a-f]{40}$`).MatchString(plain.Project) {
		t.Errorf("got %+v", plain)
	}
	for dir, want := range map[string]error{
		"": session.ErrInvalid, "main": session.ErrInvalid, "/a\x00": session.ErrInvalid,
		base + "/missing": session.ErrNoDirectory, base + "/plain/file": session.ErrNoDirectory,
	} {
		if _, err := Resolve(dir); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", dir, err, want)
		}
	}
}

func TestSystemPrompt(t *testing.T) {
	base := tree(t, map[string]string{
		"AGENTS.md": "<above>", "r[1]/.git/HEAD": "", "r[1]/AGENTS.md": "\uFEFF<1>\r\n\x00\xff", "r[1]/other/AGENTS.md": "<beside>",
		"r[1]/a/b/AGENTS.md": "\xff\xfe<\x002\x00>\x00", "r[1]/a/b/doc/x.md": "<3>", "r[1]/a/b/doc/y/z.md": "<4>", "last": "<5>",
	})
	dir := base + "/r[1]/a/b"
	must(t, syscall.Mkfifo(base+"/r[1]/a/AGENTS.md", 0o644))
	extra := []string{"doc/**/*.md", "missing", "AGENTS.md", "doc", base + "/last/x", base + "/r[1]/a/AGENTS.md/*", base + "/las?"}
	text := prompt(t, dir, extra...)
	if got := strings.Join(regexp.MustCompile(`<\w+>`).FindAllString(text, -1), ""); got != "<1><2><3><4><5>" {
		t.Errorf("instructions %s", got)
	}
	for _, want := range []string{basePrompt, fmt.Sprintf("Working directory: %q", dir), "Git checkout: yes", "2030-01-03"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q", want)
		}
	}
	if !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\r\uFEFF") || text != prompt(t, dir, extra...) {
		t.Errorf("unclean or unstable: %q", text)
	}
}

func TestSystemPromptIsCapped(t *testing.T) {
	files := map[string]string{}
	for i := range 8 {
		files[fmt.Sprintf("big%d", i)] = strings.Repeat("€", maxFile)
	}
	for i := range maxFiles + 1 {
		files[fmt.Sprintf("small%d", i)] = "x"
	}
	base := tree(t, files)
	text := prompt(t, base, "big*")
	if len(text) > maxInstructions+len(basePrompt)+4096 || !utf8.ValidString(text) || !strings.Contains(text, "[Truncated.") {
		t.Errorf("%d bytes, ending %q", len(text), text[len(text)-200:])
	}
	text = prompt(t, base, "small*")
	if strings.Count(text, "\nx\n") != maxFiles || !strings.Contains(text, "left out") {
		t.Errorf("ends with %q", text[len(text)-200:])
	}
}
