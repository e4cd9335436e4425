package sandboxtest

import (
	"os"
	"path/filepath"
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

// AwaitExec returns once a process hangs in its exec of the program.
func (p HungProgram) AwaitExec() {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if lease, _ := unix.FcntlInt(p.Fd(), unix.F_GETLEASE, 0); lease != unix.F_WRLCK {
			return
		}
	}
	p.t.Fatal("nothing has started the program")
}
