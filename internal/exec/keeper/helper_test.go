package keeper

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.uber.org/goleak"

	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/process"
)

// testTimeout bounds a wait that only a bug makes long.
const testTimeout = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	// stay records its pid, and then stays for a bounded time.
	stay = `echo $$ >pid; exec sleep 120`
	// hold waits until the test lets it go on.
	hold = `echo $$ >pid; until [ -e go ]; do sleep 0.01; done; `
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for ctx := bounded(t); !done(); time.Sleep(2 * time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// served returns the options of a host whose commands wait for the next.
func served(t *testing.T) Options {
	return Options{DataDir: t.TempDir(), Listen: true, Reattach: time.Hour, Timeout: testTimeout}
}

func newClient(t *testing.T, o Options) *Client {
	c := New(o)
	t.Cleanup(func() {
		c.Hurry()
		must(t, c.Close())
	})
	return c
}

// crash is all that a keeper sees of its host's death. It returns the keeper, which is ended after the test.
func crash(t *testing.T, c *Client) process.ID {
	l := c.link.Load()
	c.close.Do(func() {})
	l.deliver(reply{Parting: keeperStays})
	l.hangUp()
	c.links.Wait()
	endLater(t, l.keeper)
	return l.keeper
}

func endLater(t *testing.T, keeper process.ID) {
	t.Cleanup(func() {
		keeper.Kill()
		must(t, process.ReapOrphans(context.Background(), keeper, nil))
	})
}

func keeperOf(c *Client) process.ID { return c.link.Load().keeper }

func signalTo(t *testing.T, id process.ID, s syscall.Signal) {
	t.Helper()
	must(t, syscall.Kill(id.PID, s))
}

// freeze returns once the process has stopped. It must be a child of the test.
func freeze(t *testing.T, id process.ID) {
	t.Helper()
	signalTo(t, id, syscall.SIGSTOP)
	var err error = syscall.EINTR
	for errors.Is(err, syscall.EINTR) {
		_, err = syscall.Wait4(id.PID, nil, syscall.WUNTRACED, nil)
	}
	must(t, err)
}

// A recording is an output that notes its gap.
type recording struct {
	mu      sync.Mutex
	text    bytes.Buffer
	gapAt   int
	skipped int64
}

func (r *recording) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.Write(p)
}

func (r *recording) Skip(n int64) {
	r.gapAt = r.text.Len()
	r.skipped += n
}

func (r *recording) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.String()
}

// A script is a shell command in a directory of its own.
type script struct {
	t           *testing.T
	marker, dir string
	tree        exec.Tree
	root        exec.Process
	output      *recording
}

func durable(c *exec.Command) { c.Durable = true }

func sh(dir, text string) exec.Command {
	return exec.Command{Argv: []string{"sh", "-c", text}, Dir: dir, Env: []string{"PATH=" + os.Getenv("PATH")}}
}

func start(t *testing.T, c *Client, text string, adjust ...func(*exec.Command)) *script {
	t.Helper()
	s := &script{t: t, marker: uuid.NewString(), dir: t.TempDir(), output: &recording{}}
	command := sh(s.dir, text)
	command.Output = s.output
	for _, f := range adjust {
		f(&command)
	}
	s.tree = c.Tree(s.marker)
	s.tree.SetDescription(text)
	var err error
	s.root, err = s.tree.Start(command)
	must(t, err)
	return s
}

// attach returns the script as another host sees it.
func (s script) attach(c *Client) *script {
	s.t.Helper()
	s.tree, s.output = c.Tree(s.marker), &recording{}
	var err error
	s.root, err = s.tree.Attach(s.output)
	must(s.t, err)
	return &s
}

// process waits until the script has recorded a pid.
func (s *script) process() process.ID {
	s.t.Helper()
	var text []byte
	eventually(s.t, "the script runs", func() bool {
		text, _ = os.ReadFile(filepath.Join(s.dir, "pid"))
		return bytes.HasSuffix(text, []byte("\n"))
	})
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	id, _ := process.Identify(pid)
	return id
}

func (s *script) goOn() { must(s.t, os.WriteFile(filepath.Join(s.dir, "go"), nil, 0o600)) }

func (s *script) has(name string) bool {
	_, err := os.Stat(filepath.Join(s.dir, name))
	return err == nil
}

func (s *script) exits(code int, output string) {
	s.t.Helper()
	if got, err := s.root.Wait(bounded(s.t)); got != code || err != nil || s.output.String() != output {
		s.t.Errorf("exit %d, %v, %q; want %d, %q", got, err, s.output, code, output)
	}
}

func (s *script) fails(want error) {
	s.t.Helper()
	if code, err := s.root.Wait(bounded(s.t)); !errors.Is(err, want) {
		s.t.Errorf("exit %d, %v; want %v", code, err, want)
	}
}

func stateOf(t *testing.T, c *Client, marker string) exec.State {
	t.Helper()
	states, err := c.Held(bounded(t), marker)
	must(t, err)
	return states[marker]
}

func awaitEnd(t *testing.T, id process.ID) {
	t.Helper()
	must(t, id.Wait(bounded(t)))
}
