package rig

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
)

// moduleVariable spares a test that runs as another user from running the go command.
const moduleVariable = "TROUPE_TEST_MODULE"

// EachMachine is [sandboxtest.Each] for tests of the binary: it runs test as root and as an
// ordinary user, with namespaces and without. Call it first, and make the site inside.
func EachMachine(t *testing.T, machines []sandboxtest.Machine, test func(*testing.T, sandboxtest.Machine)) {
	t.Helper()
	DependOnSources()
	path, err := publicBinary()
	Must(t, err)
	sandboxtest.Each(t, machines, test, "TROUPE_BINARY="+path, moduleVariable+"="+moduleRoot)
}

// publicBinary returns a path by which every user can run the binary.
var publicBinary = sync.OnceValues(func() (string, error) {
	if sandboxtest.Inside() {
		return binary, nil
	}
	path := filepath.Join(binaryDir, "troupe")
	if path != binary {
		program, err := os.ReadFile(binary)
		if err != nil {
			return "", err
		}
		// No child may be forked while the file is open for writing, or it could not be run.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		if err := os.WriteFile(path, program, 0o700); err != nil {
			return "", err
		}
	}
	return path, errors.Join(os.Chmod(binaryDir, 0o755), os.Chmod(path, 0o755))
})
