// Package sandboxtest runs a test on the kinds of machine that the sandbox must work on:
// as root and as an ordinary user, with namespaces and with them refused.
//
// The test binary is started again for each, so the test's files, servers and children all
// belong to that user. What is refused is refused by the kernel, as in a container, and
// the product has no way to tell.
//
//	func TestHiding(t *testing.T) {
//		sandboxtest.Each(t, sandboxtest.All, func(t *testing.T, m sandboxtest.Machine) { … })
//	}
package sandboxtest

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// machineVariable tells the test binary which machine it has been started as.
const machineVariable = "TROUPE_TEST_MACHINE"

// A Machine is who a test runs as, and what its kernel refuses.
type Machine struct {
	// Root has a mount namespace of its own, in which the test may mount unless namespaces
	// are refused. If the tests run as an ordinary user, it is root of a user namespace.
	Root         bool
	NoNamespaces bool
	NoLandlock   bool
}

// The usual sets of machines.
var (
	WithNamespaces    = []Machine{{Root: true}, {}}
	WithoutNamespaces = []Machine{{Root: true, NoNamespaces: true}, {NoNamespaces: true}}
	All               = append(WithNamespaces[:2:2], WithoutNamespaces...)
)

func (m Machine) String() string {
	name := "user"
	if m.Root {
		name = "root"
	}
	if m.NoNamespaces {
		name += "-no-namespaces"
	}
	if m.NoLandlock {
		name += "-no-landlock"
	}
	return name
}

// Inside reports whether this process is one that [Each] has started.
func Inside() bool { return os.Getenv(machineVariable) != "" }

// Each runs test on each of the machines, as parallel subtests. What comes before it in
// the test function runs again in each process. env is added to their environment.
//
// A machine that cannot be had here, such as any on macOS, is logged and left out.
func Each(t *testing.T, machines []Machine, test func(*testing.T, Machine), env ...string) {
	t.Helper()
	for _, m := range machines {
		if Inside() {
			if os.Getenv(machineVariable) == m.String() {
				t.Run(m.String(), func(t *testing.T) {
					m.refuse(t)
					test(t, m)
				})
			}
			continue
		}
		if err := m.available(); err != nil {
			t.Logf("not run as %s: %v", m, err)
			continue
		}
		t.Run(m.String(), func(t *testing.T) {
			t.Parallel()
			m.rerun(t, env)
		})
	}
}

// rerun runs the calling subtest in a process of its own.
func (m Machine) rerun(t *testing.T, env []string) {
	home, err := os.MkdirTemp("", "machine") //nolint:usetesting // Another user could not enter t.TempDir.
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(home)
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	// By this path, the user need not be able to enter the folder of the test binary.
	cmd := exec.Command("/proc/self/exe", "-test.v", "-test.timeout=5m", "-test.run="+pattern)
	for _, arg := range os.Args[1:] {
		if strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "-test.") {
			cmd.Args = append(cmd.Args, arg)
		}
	}
	cmd.Env = append(os.Environ(), machineVariable+"="+m.String(), "HOME="+home, "TMPDIR="+home,
		"TROUPE_TEST_LOGS=", "GORACE=atexit_sleep_ms=0")
	cmd.Env = append(cmd.Env, env...)
	if cmd.SysProcAttr, err = m.attributes(home); err != nil {
		t.Fatal(err)
	}
	out, err := cmd.CombinedOutput()
	out = regexp.MustCompile(`(?m)^=== .*\n`).ReplaceAll(out, nil)
	if err == nil && bytes.Contains(out, []byte("--- SKIP: "+t.Name()+" ")) {
		t.Skipf("%s", out)
	}
	if err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")) {
		t.Fatalf("%v\n%s", err, out)
	}
}
