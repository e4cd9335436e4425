package rig

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
)

// Object is a JSON object.
type Object = map[string]any

// Site is one user's machine. Its fields may change between programs.
type Site struct {
	Home string
	// Dir is a git checkout, in which "sh test.sh" fails because add.sh
	// subtracts. Programs start there.
	Dir string
	// Data is the default data folder.
	Data string
	// Env is the whole environment of the site's programs.
	Env map[string]string
	// Config is written to the default config file when a program starts. If it
	// is nil, there is no file.
	Config Object
	Model  *Model

	t        testing.TB
	password string
	client   *http.Client
	// origin, if set, is the site whose host this one reaches as another user.
	origin *Site
	// host is the one that requests go to, or nil.
	host atomic.Pointer[Host]
	// With a cluster, pickNode chooses the node for each request instead.
	cluster  *Cluster
	pickNode func() (url string, err error)
}

// New returns a site with no host running.
func New(t testing.TB) *Site {
	t.Helper()
	DependOnSources()
	home, err := filepath.EvalSymlinks(t.TempDir())
	Must(t, err)
	s := &Site{
		Home:     home,
		Dir:      filepath.Join(home, "project"),
		Data:     filepath.Join(home, "data", "troupe"),
		Model:    newModel(t),
		t:        t,
		password: rand.Text(),
		client:   &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}},
	}
	s.Env = map[string]string{
		"PATH":                          os.Getenv("PATH"),
		"HOME":                          home,
		"PWD":                           s.Dir,
		"TMPDIR":                        filepath.Join(home, "tmp"),
		"XDG_CONFIG_HOME":               filepath.Join(home, "config"),
		"XDG_DATA_HOME":                 filepath.Join(home, "data"),
		"XDG_CACHE_HOME":                filepath.Join(home, "cache"),
		"XDG_STATE_HOME":                filepath.Join(home, "state"),
		"GIT_CONFIG_NOSYSTEM":           "1",
		"OPENCODE_PASSWORD":             s.password,
		"OPENCODE_DISABLE_MODELS_FETCH": "1",
		"OPENCODE_DISABLE_AUTOUPDATE":   "1",
		// Each program's stderr is searched for races. By default the detector delays every exit by a second.
		"GORACE": "exitcode=0 atexit_sleep_ms=0",
	}
	s.Config = Object{
		"model":     "test/scripted",
		"providers": Object{"test": Object{"settings": Object{"baseURL": s.Model.URL}}},
		"shell":     "/bin/sh",
		"retry":     Object{"min_delay": 1, "max_delay": 10},
	}
	Must(t, os.Mkdir(s.Env["TMPDIR"], 0o700))
	t.Cleanup(s.killLeftovers)
	t.Cleanup(s.EndKeepers)
	t.Cleanup(s.CloseIdleConnections)
	s.checkOut()
	return s
}

func (s *Site) checkOut() {
	s.Write("add.sh", "add() { echo $(($1 - $2)); }\n")
	s.Write("test.sh", ". ./add.sh\nif [ \"$(add 2 3)\" = 5 ]; then echo PASS; else echo FAIL; exit 1; fi\n")
	s.Git("init", "-q")
	s.Git("add", ".")
	s.Git("-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Add")
}

// AskFor makes the given actions need an approval.
func (s *Site) AskFor(actions ...string) {
	var rules []Object
	for _, action := range actions {
		rules = append(rules, Object{"action": action, "resource": "*", "effect": "ask"})
	}
	s.Config["permissions"] = rules
}

func (s *Site) writeConfig() {
	s.t.Helper()
	path := filepath.Join(s.Env["XDG_CONFIG_HOME"], "troupe", "troupe.json")
	if s.Config == nil {
		Must(s.t, os.RemoveAll(path))
		return
	}
	text, err := json.Marshal(s.Config)
	Must(s.t, err)
	Must(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	// A program that is starting must not find half a file.
	Must(s.t, os.WriteFile(path+".new", text, 0o600))
	Must(s.t, os.Rename(path+".new", path))
}

// Git runs git in the checkout, and returns its stdout.
func (s *Site) Git(args ...string) string {
	s.t.Helper()
	return s.Start(s.Command("git", args...)).Exits(0).Stdout()
}

// Write writes a file of the checkout.
func (s *Site) Write(name, text string) {
	s.t.Helper()
	path := filepath.Join(s.Dir, name)
	Must(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(s.t, os.WriteFile(path, []byte(text), 0o600))
}

// Read returns a file of the checkout, or "" if there is none.
func (s *Site) Read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.Dir, name))
	if !errors.Is(err, fs.ErrNotExist) {
		Must(s.t, err)
	}
	return string(text)
}

// AwaitFile waits until a file of the checkout has content.
func (s *Site) AwaitFile(name string) {
	s.t.Helper()
	Until(s.t, name+" is written", func() bool { return s.Read(name) != "" })
}
