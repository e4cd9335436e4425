package sandbox

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

const secretText = "the-hosts-secret"

// A site is a folder with a host's data, its config and a workspace, and a pool for commands there.
type site struct {
	t      *testing.T
	dir    string
	pool   *Pool
	policy policy.Policy
}

func newSite(t *testing.T) *site {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	s := &site{t: t, dir: dir, pool: NewPool(nil)}
	t.Cleanup(s.pool.Close)
	s.write("home/data/journal", secretText)
	s.write("home/config/troupe.json", secretText)
	s.write("home/plugins/a.js", "plugin")
	s.write("work/file", "work")
	s.policy = policy.Policy{
		Level:  policy.Host,
		Hidden: []string{s.path("home/data"), s.path("home/config/troupe.json"), s.path("home/later/key")},
		Frozen: []string{s.path("home/plugins")},
	}
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// until waits for a condition. Only a failing test reaches the limit.
func until(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

// write saves a file as editors do, by renaming a new one over it.
func (s *site) write(name, text string) {
	s.t.Helper()
	must(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	must(s.t, os.WriteFile(s.path(name+".new"), []byte(text), 0o644))
	must(s.t, os.Rename(s.path(name+".new"), s.path(name)))
}

// A shell is a script that is running.
type shell struct {
	*Process
	stdin, output *os.File
}

func (s *site) try(c Command) (*shell, error) {
	theirIn, stdin, err := os.Pipe()
	must(s.t, err)
	output, theirOut, err := os.Pipe()
	must(s.t, err)
	defer theirIn.Close()
	defer theirOut.Close()
	s.t.Cleanup(func() {
		stdin.Close()
		output.Close()
	})
	c.Files = append([]*os.File{theirIn, theirOut, theirOut}, c.Files...)
	p, err := s.pool.Start(s.policy, c)
	return &shell{p, stdin, output}, err
}

func (s *site) command(script string) Command {
	env := []string{"PATH=/usr/sbin:/sbin:" + os.Getenv("PATH"), "LC_ALL=C"}
	return Command{Path: "/bin/sh", Argv: []string{"sh", "-c", script}, Env: env, Dir: s.dir}
}

func (s *site) start(script string) *shell {
	s.t.Helper()
	sh, err := s.try(s.command(script))
	must(s.t, err)
	return sh
}

// finish ends the script's input, and returns its output and exit code.
func (sh *shell) finish(t *testing.T) (string, int) {
	t.Helper()
	sh.stdin.Close()
	out, err := io.ReadAll(sh.output)
	must(t, err)
	exit, err := sh.Wait()
	must(t, err)
	sh.Release()
	return strings.TrimSpace(string(out)), exit
}

// allows returns the output of a script that must succeed.
func (s *site) allows(script string) string {
	s.t.Helper()
	out, exit := s.start(script).finish(s.t)
	if exit != 0 {
		s.t.Errorf("%s: exit code %d: %s", script, exit, out)
	}
	return out
}

// refuses checks that a script fails with these words, and shows no secret.
func (s *site) refuses(script, words string) {
	s.t.Helper()
	out, exit := s.start(script).finish(s.t)
	if exit == 0 || !strings.Contains(out, words) || strings.Contains(out, secretText) {
		s.t.Errorf("%s: exit code %d, want a failure with %q: %s", script, exit, words, out)
	}
}
