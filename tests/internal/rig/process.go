package rig

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// shownBytes is how much of a program's output a failed test shows.
const shownBytes = 4 << 10

// Process is a program of a site. It has a session of its own, so no terminal.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	ended          chan struct{}
	// peers are the other nodes of a cluster that stands for one host. They get
	// its signals, are waited for with it, and add to its Stderr.
	peers []*Process
}

// Command returns a command with the site's directory and environment.
func (s *Site) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = s.Dir
	cmd.SysProcAttr = attributes()
	for name, value := range s.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// Troupe starts the binary.
func (s *Site) Troupe(args ...string) *Process {
	s.t.Helper()
	return s.Start(s.Command(binary, args...))
}

// Start starts a [Site.Command], and keeps what it prints.
func (s *Site) Start(cmd *exec.Cmd) *Process {
	s.t.Helper()
	s.writeConfig()
	p := &Process{t: s.t, cmd: cmd, stdout: newOutput(s.t), stderr: newOutput(s.t), ended: make(chan struct{})}
	cmd.Stdout = p.stdout.file
	cmd.Stderr = p.stderr.file
	Must(s.t, cmd.Start())
	go func() {
		defer close(p.ended)
		_ = cmd.Wait() // ProcessState has the outcome.
	}()
	s.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-p.ended
		stderr := p.stderr.String()
		if hasDataRace(stderr) {
			s.t.Errorf("%v has a data race:\n%s", cmd.Args, stderr)
		}
		if dir := os.Getenv("TROUPE_TEST_LOGS"); dir != "" && stderr != "" {
			name := fmt.Sprintf("%s-%d.log", strings.ReplaceAll(s.t.Name(), "/", "-"), p.PID())
			used := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			log := fmt.Appendf(nil, "%v used %v of CPU\n%s", cmd.Args, used, stderr)
			Must(s.t, os.WriteFile(filepath.Join(dir, name), log, 0o600))
		}
		if printed := p.Stdout() + stderr; s.t.Failed() && printed != "" {
			s.t.Logf("%v printed:\n%s", cmd.Args, printed[max(0, len(printed)-shownBytes):])
		}
	})
	return p
}

// PID returns the id of the process, and of its group.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns what the process has written there so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has written there so far.
func (p *Process) Stderr() string {
	var text strings.Builder
	text.WriteString(p.stderr.String())
	for _, peer := range p.peers {
		text.WriteString(peer.Stderr())
	}
	return text.String()
}

// Ended reports whether the process has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Signal signals the process, which must be running.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	Must(p.t, p.cmd.Process.Signal(signal))
	for _, peer := range p.peers {
		peer.Signal(signal)
	}
}

// SignalGroup signals the process's group, as a terminal or a supervisor does.
func (p *Process) SignalGroup(signal syscall.Signal) {
	p.t.Helper()
	p.Signal(0) // Once it has ended, the id may be another's.
	Must(p.t, syscall.Kill(-p.PID(), signal))
	for _, peer := range p.peers {
		peer.SignalGroup(signal)
	}
}

// Wait returns the exit code, which is -1 after a fatal signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Timeout):
		p.t.Fatalf("%v does not end", p.cmd.Args)
	}
	code := p.cmd.ProcessState.ExitCode()
	for _, peer := range p.peers {
		code = cmp.Or(peer.Wait(), code)
	}
	return code
}

// Exits waits for the process, and ends the test unless it exits with code.
func (p *Process) Exits(code int) *Process {
	p.t.Helper()
	if got := p.Wait(); got != code {
		p.t.Fatalf("%v: exit code %d, want %d", p.cmd.Args, got, code)
	}
	return p
}

// Kill is kill -9, and returns when the process has ended.
func (p *Process) Kill() {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// An output is a file and not a pipe, so a test finds there all that a program has written
// before anything else that it did. The garbage collector closes it.
type output struct{ file *os.File }

func newOutput(t testing.TB) output {
	file, err := os.CreateTemp("", "troupe-output-") //nolint:usetesting // It is unlinked at once, and needs no folder.
	Must(t, err)
	Must(t, os.Remove(file.Name()))
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETFL, unix.O_APPEND) // Several processes may write.
	Must(t, err)
	return output{file}
}

func (o output) String() string {
	text, _ := io.ReadAll(io.NewSectionReader(o.file, 0, math.MaxInt64)) // The test finds text missing.
	return string(text)
}
