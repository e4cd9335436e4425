package process

import (
	"bufio"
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

// beHost runs the script when stdin says "start", takes a duration as a lease, and
// answers every line with its watchdog's pid and its own name.
func beHost(noCgroup bool, marker, script string) {
	m := NewManager(Options{NoCgroup: noCgroup})
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if lines.Text() == "start" {
			if _, err := m.Tree(marker).Start(sh(".", script, nil)); err != nil {
				panic(err)
			}
		}
		if term, err := time.ParseDuration(lines.Text()); err == nil {
			m.Lease(time.Now().Add(term))
		}
		m.watchdog.mu.Lock()
		fmt.Println(m.watchdog.cmd.Process.Pid, m.host)
		m.watchdog.mu.Unlock()
	}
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

// A testHost is a host in a process, and a process group, of its own.
type testHost struct {
	cmd         *exec.Cmd
	in          io.Writer
	out         io.Reader
	dir, marker string
	name        string // known after ask
}

func newHost(t *testing.T, o Options, script string, adjust ...func(*exec.Cmd)) *testHost {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	h := &testHost{dir: t.TempDir(), marker: uuid.NewString()}
	h.cmd = exec.Command(self, "host", strconv.FormatBool(o.NoCgroup), h.marker, script)
	h.cmd.Dir, h.cmd.SysProcAttr = h.dir, &syscall.SysProcAttr{Setpgid: true}
	h.in, err = h.cmd.StdinPipe()
	must(t, err)
	h.out, err = h.cmd.StdoutPipe()
	must(t, err)
	for _, f := range adjust {
		f(h.cmd)
	}
	must(t, h.cmd.Start())
	t.Cleanup(func() {
		_ = h.cmd.Process.Kill()
		_ = h.cmd.Wait()
	})
	return h
}

// ask sends a line and returns the pid of the host's watchdog.
func (h *testHost) ask(t *testing.T, line string) (watchdog int) {
	t.Helper()
	fmt.Fprintln(h.in, line)
	_, err := fmt.Fscanln(h.out, &watchdog, &h.name)
	must(t, err)
	return watchdog
}

// crash kills the host's whole process group.
func (h *testHost) crash(t *testing.T) {
	t.Helper()
	host := identify(t, h.cmd.Process.Pid)
	must(t, syscall.Kill(-host.pid, syscall.SIGKILL))
	eventually(t, "the host is dead", func() bool { return !host.running() })
}
