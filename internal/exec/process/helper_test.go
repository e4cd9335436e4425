package process

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.uber.org/goleak"
)

// testTimeout bounds a wait that only a bug makes long.
const testTimeout = 30 * time.Second

// TestMain lets the test binary stand in for programs that POSIX lacks.
func TestMain(m *testing.M) {
	if len(os.Args) > 2 {
		play(os.Args[1], os.Args[2:])
	}
	goleak.VerifyTestMain(m)
}

// play returns only if role is not one.
func play(role string, args []string) {
	switch role {
	case "setsid":
		_, _ = syscall.Setsid()
		panic(syscall.Exec("/bin/sh", []string{"sh", "-c", args[0]}, os.Environ()))
	case "unlabel":
		syscall.Close(labelFD)
		panic(syscall.Exec("/bin/sh", []string{"sh", "-c", args[0]}, nil))
	case "host":
		beHost(args[0] == "true", args[1], args[2])
	}
}

// beHost runs the script, prints its own name, and stays until stdin ends.
func beHost(noCgroup bool, marker, script string) {
	self, _ := Identify(os.Getpid())
	m := NewManager(Options{Owner: self, NoCgroup: noCgroup})
	if _, err := m.Tree(marker).Start(sh(".", script, nil)); err != nil {
		panic(err)
	}
	fmt.Println(m.host)
	_, _ = io.Copy(io.Discard, os.Stdin)
	syscall.Exit(0)
}

// stay is a script that records its pid and then stays for a bounded time.
const stay = `echo $$ >>pids; exec sleep 120`

// escapes are ways of getting away from a tree. Each leaves one process.
var escapes = []struct {
	name, script string
	linuxOnly    bool
}{
	{"child", `sh -c "$STAY" & wait`, false},
	{"orphan", `(sh -c "$STAY" &)`, false},
	{"ignores TERM", `trap '' TERM; sh -c "$STAY" &`, false},
	{"stopped", `sh -c 'echo $$ >>pids; kill -STOP $$' &`, false},
	{"no labels, orphan", `"$SELF" unlabel "$STAY" &`, false},
	{"no labels, setsid", `"$SELF" setsid 'exec "$SELF" unlabel "$STAY"' & wait`, false},
	{"setsid, orphan", `"$SELF" setsid "$STAY" &`, true},
	{"env -i, setsid, orphan", `env -i "$SELF" setsid "$STAY" &`, true},
}

func sh(dir, script string, output io.Writer) Command {
	self, _ := os.Executable()
	env := []string{"PATH=" + os.Getenv("PATH"), "SELF=" + self, "STAY=" + stay}
	return Command{Argv: []string{"/bin/sh", "-c", script}, Dir: dir, Env: env, Output: output}
}

// inBothModes runs test with cgroups, where there are any, and without.
func inBothModes(t *testing.T, test func(t *testing.T, o Options)) {
	t.Run("scan", func(t *testing.T) { test(t, Options{NoCgroup: true}) })
	t.Run("cgroup", func(t *testing.T) {
		needCgroup(t)
		test(t, Options{})
	})
}

func needCgroup(t *testing.T) {
	t.Helper()
	own := ownCgroup()
	probe := own.path("probe-" + uuid.NewString())
	if own == "" || os.Mkdir(probe, 0o755) != nil {
		t.Skip("no writable cgroup")
	}
	defer os.Remove(probe)
	dir, err := os.Open(probe)
	must(t, err)
	defer dir.Close()
	if err := probeCgroup(dir); err != nil {
		t.Skip(err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newManager(t *testing.T, o Options) *Manager {
	m := NewManager(o)
	t.Cleanup(func() {
		m.Hurry()
		must(t, m.Close())
	})
	return m
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	return ctx
}

func start(t *testing.T, m *Manager, c Command) (*Tree, *Process) {
	t.Helper()
	tree := m.Tree(uuid.NewString())
	p, err := tree.Start(c)
	must(t, err)
	return tree, p
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	if poll(bounded(t), endingPoll, done) != nil {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// recorded waits until n processes have written their pids in dir. They are
// killed after the test, should it fail to end them.
func recorded(t *testing.T, dir string, n int) []identity {
	t.Helper()
	var pids []string
	eventually(t, "the processes have started", func() bool {
		text, _ := os.ReadFile(filepath.Join(dir, "pids"))
		pids = strings.Fields(string(text))
		return len(pids) >= n
	})
	var ids []identity
	for _, text := range pids {
		pid, _ := strconv.Atoi(text)
		ids = append(ids, identify(t, pid))
	}
	return ids
}

func identify(t *testing.T, pid int) identity {
	t.Helper()
	p, ok := lookup(pid)
	if !ok || p.dead {
		t.Fatalf("process %d is not running", pid)
	}
	t.Cleanup(func() { p.signal(syscall.SIGKILL) })
	return p.identity
}

func anyRunning(ids []identity) bool { return slices.ContainsFunc(ids, identity.running) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// A testHost is a manager in a process of its own.
type testHost struct {
	id                ID
	dir, marker, name string
}

func newHost(t *testing.T, o Options, script string) *testHost {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	h := &testHost{dir: t.TempDir(), marker: uuid.NewString()}
	cmd := exec.Command(self, "host", strconv.FormatBool(o.NoCgroup), h.marker, script)
	cmd.Dir = h.dir
	_, err = cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	h.id, _ = Identify(cmd.Process.Pid)
	_, err = fmt.Fscanln(out, &h.name)
	must(t, err)
	return h
}

func (h *testHost) crash(t *testing.T) {
	t.Helper()
	h.id.Kill()
	must(t, h.id.Wait(bounded(t)))
}
