package sandboxtest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A HungProgram is a script whose exec does not finish, as on a mount that hangs, until
// the test closes it. The kernel waits at most 45 s, by default.
type HungProgram struct {
	*os.File // holds a lease
	t        *testing.T
}

// NewHungProgram writes a shell script, and takes a lease on it.
func NewHungProgram(t *testing.T, script string) HungProgram {
	t.Helper()
	path := filepath.Join(t.TempDir(), "hung")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err == nil {
		t.Cleanup(func() { file.Close() })
		_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	}
	if err != nil {
		t.Fatal(err)
	}
	return HungProgram{file, t}
}

// AwaitExec returns the pid of a process once it hangs in its exec of the program.
func (p HungProgram) AwaitExec() int {
	p.t.Helper()
	// The kernel lists a waiter right below the lease that it waits for.
	waiter := regexp.MustCompile(fmt.Sprintf(`LEASE .* %d .*\n.*-> LEASE +BREAKER +\w+ +(\d+) `, os.Getpid()))
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		locks, _ := os.ReadFile("/proc/locks")
		if match := waiter.FindSubmatch(locks); match != nil {
			pid, _ := strconv.Atoi(string(match[1]))
			return pid
		}
	}
	p.t.Fatal("nothing has started the program")
	return 0
}
