package landlock

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
)

const (
	secretText = "the-hosts-secret"
	denied     = "Permission denied"
	readOnly   = "Read-only"
)

// A site is a folder with a host's files and a workspace. The test's own process is its box.
type site struct {
	*Sandbox
	t   *testing.T
	dir string
	env []string
}

// each runs a test as root and as an ordinary user, with the least ABI and with the kernel's.
func each(t *testing.T, level policy.Level, test func(*testing.T, *site)) {
	t.Parallel()
	sandboxtest.Each(t, sandboxtest.WithoutNamespaces, func(t *testing.T, _ sandboxtest.Machine) {
		syscall.Umask(0o022)
		newest, err := ABI()
		must(t, err)
		for _, abi := range []int{abiLeast, newest} {
			t.Run(fmt.Sprint("ABI", abi), func(t *testing.T) { test(t, newSite(t, level, abi)) })
		}
	})
}

func newSite(t *testing.T, level policy.Level, abi int) *site {
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // The path of a socket must be short.
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	dir, err = filepath.EvalSymlinks(dir)
	must(t, err)
	s := &site{t: t, dir: dir}
	for _, name := range []string{"home/data/journal", "home/config.json"} {
		s.write(name, secretText)
	}
	for _, name := range []string{"home/notes", "home/data/tmp/file", "shelf/file", "work/src/file", "work/.git/config", "work/.git/hooks/file"} {
		s.write(name, "")
	}
	p := policy.Policy{
		Level:  level,
		Hidden: []string{s.path("home/data"), s.path("home/config.json"), s.path("home/later/key")},
		Frozen: []string{s.path("work/.git/config"), s.path("work/.git/hooks")},
		Spare:  s.path("home/data/spare"),
	}
	s.env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "HOME=" + s.path("home"), "TMPDIR=" + dir}
	if level == policy.Workspace {
		p.Read, p.Write, p.Temp = []string{s.path("shelf")}, []string{s.path("work")}, s.path("home/data/tmp")
		for _, system := range policy.System() {
			if real, err := filepath.EvalSymlinks(system); err == nil {
				p.Read = append(p.Read, real)
			}
		}
		s.env = append(s.env[:2], "HOME="+p.Temp, "TMPDIR="+p.Temp)
	}
	s.Sandbox, err = New(p, abi)
	must(t, err)
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) write(name, text string) {
	s.t.Helper()
	must(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	must(s.t, os.WriteFile(s.path(name), []byte(text), 0o644))
}

// run runs a script in the workspace.
func (s *site) run(script string) (string, bool) {
	s.t.Helper()
	output, theirs, err := os.Pipe()
	must(s.t, err)
	defer output.Close()
	var pid int
	must(s.t, s.Launch(s.path("work"), s.env, func(env []string) {
		pid, err = syscall.ForkExec("/bin/sh", []string{"sh", "-ec", script}, &syscall.ProcAttr{
			Dir: s.path("work"), Env: env, Files: []uintptr{0, theirs.Fd(), theirs.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true},
		})
	}))
	theirs.Close()
	must(s.t, err)
	out, err := io.ReadAll(output)
	must(s.t, err)
	var status syscall.WaitStatus
	_, err = syscall.Wait4(pid, &status, 0, nil)
	must(s.t, err)
	return strings.Join(strings.Fields(string(out)), " "), status == 0
}

// prints checks that each script succeeds with its output.
func (s *site) prints(scripts ...[2]string) {
	s.t.Helper()
	for _, script := range scripts {
		if out, ok := s.run(script[0]); !ok || out != script[1] {
			s.t.Errorf("%s\nsucceeded: %t\n got: %s\nwant: %s", script[0], ok, out, script[1])
		}
	}
}

// refuses checks that each script fails with its words, and shows no secret.
func (s *site) refuses(scripts map[string]string) {
	s.t.Helper()
	for script, words := range scripts {
		if out, ok := s.run(script); ok || !strings.Contains(strings.ToLower(out), strings.ToLower(words)) || strings.Contains(out, secretText) {
			s.t.Errorf("%s\nsucceeded: %t\n got: %s\nwant: %s", script, ok, out, words)
		}
	}
}
