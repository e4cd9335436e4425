package managed

import (
	"context"
	"errors"
	"os"
	osexec "os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/keeper"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
	"github.com/troupe/troupe/internal/workspace/snapshot"
	"github.com/troupe/troupe/persistence"
)

const (
	someID  = "wsp_00000000000000000000000001"
	otherID = "wsp_00000000000000000000000002"
	// describe prints all that a checkpoint must bring back.
	describe = `git log --format=%s --all; git status -s; git stash list
		find . -name .git -prune -o -name build -prune -o -type l -print -o -perm -100 -type f -print | sort; cat *.txt`
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"GIT_CONFIG_GLOBAL": os.DevNull, "GIT_CONFIG_NOSYSTEM": "1",
		"GIT_AUTHOR_NAME": "P", "GIT_AUTHOR_EMAIL": "p@example.com", "GIT_COMMITTER_NAME": "P", "GIT_COMMITTER_EMAIL": "p@example.com",
	} {
		_ = os.Setenv(name, value)
	}
	m.Run()
}

// A world is an origin, a journal that nodes share, and the sessions of all its workspaces.
type world struct {
	*testing.T
	clock.System
	dir, origin string
	journal     *persistence.Journal
	executor    *keeper.Client
	ahead       atomic.Int64
	// clusterSecret is what the nodes get as they start.
	clusterSecret string

	mu sync.Mutex
	// homes has the node that owns each workspace.
	homes     map[string]*node
	use       Use
	snapshots []string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{T: t, dir: must(filepath.EvalSymlinks(t.TempDir())), homes: map[string]*node{}, clusterSecret: "shared"}
	w.origin = w.dir + "/origin.git"
	w.sh(w.dir, `git init -q -b main person; cd person; echo one >a.txt; echo two >b.txt; echo build >.gitignore
		git add .; git commit -qm first; git clone -q --bare . ../origin.git`)
	w.journal = must(persistence.Open("journal", persistence.Options{FS: vfs.NewMem()}))
	w.executor = keeper.New(keeper.Options{})
	t.Cleanup(func() { w.ok(errors.Join(w.executor.Close(), w.journal.Close())) })
	return w
}

func (w *world) Now() time.Time { return time.Now().Add(time.Duration(w.ahead.Load())) }

func (w *world) pass(d time.Duration) { w.ahead.Add(int64(d)) }

func (w *world) setUse(use Use) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.use = use
}

func (w *world) Use(string) (Use, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.use, nil
}

func (w *world) Stop(context.Context, string) error {
	w.setUse(Use{Sessions: 1})
	return nil
}

func (w *world) Snapshots(context.Context, string) ([]string, error) { return w.snapshots, nil }
func (w *world) Managed(string) (*policy.Policy, error)              { return &policy.Policy{}, nil }
func (w *world) CheckUser(string) error                              { return nil }
func (w *world) Shared(string) bool                                  { return false }
func (w *world) Forget(string)                                       {}

// A node is a data folder, with the manager of the host that runs there now.
type node struct {
	*Manager
	w      *world
	data   string
	config config.Config
	free   atomic.Uint64
	// writesLeft is how many writes the journal takes before the node has crashed.
	writesLeft atomic.Int64
	// listed counts the entries of lists that the node has read.
	listed atomic.Int64
}

func (w *world) newNode() *node {
	n := &node{w: w, data: must(filepath.EvalSymlinks(w.TempDir()))}
	n.config.Workspaces = config.Workspaces{Idle: time.Hour, SetupTimeout: time.Minute}
	n.config.Limits.MinFreeBytes = 1 << 20
	n.free.Store(1 << 40)
	return n.start()
}

// start replaces the node's host with another, as after a crash.
func (n *node) start() *node {
	w := n.w
	n.writesLeft.Store(1 << 40)
	place := port.Single(w.journal, nil)
	place.Journal = journal{place.Journal, n}
	place.Ownership = ownership{place.Ownership, n}
	records := record.NewStore(place.Journal)
	snapshots := snapshot.NewStore(n.data)
	w.Cleanup(snapshots.Close)
	n.Manager = New(Options{
		DataDir: n.data, Config: &n.config, Node: place, Records: records, Snapshots: snapshots,
		Checkpoints: checkpoint.New(checkpoint.Options{Journal: place.Journal, Records: records, Clock: w}),
		Sessions:    w, Sandboxes: w, Clock: w, Log: zap.NewNop(), Sealer: secret.NewSealer(w.clusterSecret),
		Executor:  func(string) exec.Executor { return w.executor },
		Secrets:   func(string) *secret.List { return w.executor.Secrets() },
		Sync:      func(string) error { return nil },
		FreeBytes: func() (uint64, error) { return n.free.Load(), nil },
	})
	return n
}

// loseLease lets other nodes claim the node's workspaces.
func (n *node) loseLease() {
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	for id, home := range n.w.homes {
		if home == n {
			delete(n.w.homes, id)
		}
	}
}

type ownership struct {
	port.Ownership
	n *node
}

func (ownership) Transferable() bool { return true }

func (o ownership) Claim(id string) (bool, error) {
	w := o.n.w
	w.mu.Lock()
	defer w.mu.Unlock()
	if home := w.homes[id]; home != nil && home != o.n {
		return false, port.ErrMoved
	}
	w.homes[id] = o.n
	return false, nil
}

func (o ownership) Owns(id string) error {
	w := o.n.w
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.homes[id] != o.n {
		return persistence.ErrFenced
	}
	return nil
}

func (o ownership) Release(id string) error {
	w := o.n.w
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.homes, id)
	return nil
}

// journal takes no more writes once its node has crashed.
type journal struct {
	port.Journal
	n *node
}

func (j journal) Append(c *persistence.Commit) error {
	if j.n.writesLeft.Add(-1) < 0 {
		return persistence.ErrClosed
	}
	return j.Journal.Append(c)
}

func (j journal) List(q persistence.ListQuery, visit func(persistence.Position, []byte) bool) error {
	return j.Journal.List(q, func(at persistence.Position, data []byte) bool {
		j.n.listed.Add(1)
		return visit(at, data)
	})
}

func (j journal) Erase(stream string, epoch uint64) error {
	if j.n.writesLeft.Add(-1) < 0 {
		return persistence.ErrClosed
	}
	return j.Journal.Erase(stream, epoch)
}

func (w *world) request(setup string) session.NewWorkspace {
	return session.NewWorkspace{ID: someID, Repository: w.origin, Setup: &setup}
}

// create makes the workspace someID, and returns its root.
func (n *node) create(setup string) string {
	n.w.Helper()
	made, err := n.Create(n.w.Context(), n.w.request(setup))
	n.w.ok(err)
	return made.Directory
}

// open brings someID to the node's disk, and does not hold it.
func (n *node) open() *Checkout {
	n.w.Helper()
	c, err := n.Open(n.w.Context(), someID)
	n.w.ok(err)
	c.Release()
	return c
}

// call runs a script in someID, and takes a checkpoint.
func (n *node) call(script string) session.Checkpoint {
	n.w.Helper()
	n.w.sh(n.open().Root, script)
	taken, err := n.Checkpoint(n.w.Context(), someID)
	n.w.ok(err)
	return taken
}

// sweepAfter lets time pass, sweeps, and reports whether someID is still on the disk.
func (n *node) sweepAfter(d time.Duration) bool {
	n.w.pass(d)
	n.sweep(n.w.Context())
	return n.disk.has(someID)
}

// wantNothing checks that no workspace has left anything in the journal, or in the node's folders.
func (n *node) wantNothing() {
	w := n.w
	w.Helper()
	w.ok(w.journal.Streams(func(stream string, erased bool) bool {
		if !erased {
			w.Errorf("the journal still has %s", stream)
		}
		return true
	}))
	w.want(n.data, "find workspaces snapshots/managed -mindepth 1 ! -name .marks ! -name .trash ! -name .stale 2>/dev/null || :", "")
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// fails checks an error's kind and text.
func (w *world) fails(err, kind error, text string) {
	w.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		w.Fatalf("got %v, want %v with %q", err, kind, text)
	}
}

func (w *world) check(holds bool, format string, args ...any) {
	w.Helper()
	if !holds {
		w.Fatalf(format, args...)
	}
}

func (w *world) sh(dir, script string) string {
	w.Helper()
	cmd := osexec.CommandContext(w.Context(), "sh", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// want checks what a script prints.
func (w *world) want(dir, script, want string) {
	w.Helper()
	if got := w.sh(dir, script); got != want {
		w.Fatalf("%s printed\n%s\nwant\n%s", script, got, want)
	}
}

// gate returns a setup command that waits for ever, and a function that waits until it runs.
func (w *world) gate() (setup string, await func()) {
	w.sh(w.dir, "mkfifo began never")
	return "echo >" + w.dir + "/began; cat " + w.dir + "/never", func() { w.sh(w.dir, "cat began") }
}
