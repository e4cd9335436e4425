package mirror

import (
	"cmp"
	"errors"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/exec/keeper"
	"github.com/troupe/troupe/internal/secret"
)

// A site is a folder with a bare origin, a person's clone of it, and a host whose user has no git config.
type site struct {
	*testing.T
	*Store
	dir, origin, person, home string
	repo                      Repository
}

func newSite(t *testing.T) *site {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	s := &site{T: t, dir: dir, origin: dir + "/origin.git", person: dir + "/person", home: dir + "/home"}
	t.Setenv("HOME", s.home)
	t.Setenv("XDG_CONFIG_HOME", s.home)
	t.Setenv("GIT_CONFIG_GLOBAL", s.home+"/.gitconfig")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	s.sh(dir, `mkdir home; git init -q --bare -b main origin.git; git init -q -b main person; cd person
		printf '[user]\nname=P\nemail=p@example.com\n[remote "origin"]\nurl=../origin.git\n' >>.git/config
		echo one >a.txt; git add .; git commit -qm one; git push -q origin main`)
	s.Store = s.newNode()
	s.repo = must(s.Admit("", s.origin))
	return s
}

func (s *site) newNode() *Store {
	secrets := secret.NewList()
	return New(Config{Data: s.TempDir(), Secrets: func(string) *secret.List { return secrets }, Sealer: secret.NewSealer("shared")})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *site) sh(dir, script string) string {
	s.Helper()
	cmd := exec.CommandContext(s.Context(), "sh", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// want checks what a script prints.
func (s *site) want(dir, script, want string) {
	s.Helper()
	if got := s.sh(dir, script); got != want {
		s.Errorf("%s printed\n%s\nwant\n%s", script, got, want)
	}
}

func (s *site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q with %q", err, kind, text)
	}
}

// publish runs a script in the person's clone, and pushes what it has changed.
func (s *site) publish(script string) (commit string) {
	s.Helper()
	return s.sh(s.person, script+"\ngit add -A; git commit -qm next --allow-empty; git push -qf --tags origin HEAD; git rev-parse HEAD")
}

// create makes a workspace, and returns it with its notes.
func (s *site) create(ref string) (Checkout, string) {
	s.Helper()
	base, err := s.Resolve(s.Context(), s.repo, ref)
	s.ok(err)
	c := Checkout{Repository: s.repo, Base: base, Dir: filepath.Join(s.TempDir(), "checkout")}
	s.ok(s.Clone(s.Context(), s.repo, base, c.Dir))
	notes, err := s.Furnish(s.Context(), s.repo, base, c.Dir)
	s.ok(err)
	executor := keeper.New(keeper.Options{})
	s.Cleanup(func() { executor.Close() })
	c.Executor = executor
	return c, strings.Join(notes, "\n")
}

// finish commits what is left and pushes it.
func (s *site) finish(c Checkout, branch string) (Work, Result, error) {
	work, err := s.Commit(s.Context(), c, "The rest")
	if err != nil {
		return work, Result{}, err
	}
	result, err := s.Push(s.Context(), c, work.Commit, branch)
	return work, result, err
}

// serve serves the site's repositories over HTTP to the requests that admit lets in.
func (s *site) serve(admit func(*http.Request) bool) (host string) {
	backend := &cgi.Handler{
		Path: must(exec.LookPath("git")), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + s.dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=someone"},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if admit(r) {
			backend.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Basic")
		name, password, _ := r.BasicAuth()
		http.Error(w, "no entry with "+cmp.Or(password, name), http.StatusUnauthorized)
	}))
	s.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func (s *site) configure(text string) {
	s.ok(os.WriteFile(s.home+"/.gitconfig", []byte(text), 0o600))
}
