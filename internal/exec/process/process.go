package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

const (
	// A process that is killed by signal n has the exit code signalExit+n, as in a shell.
	signalExit = 128

	// maxBacklog is the most that Linux lets a pipe hold. Whatever is read
	// beyond it after the root's exit was written by a descendant.
	maxBacklog = 1 << 20

	readSize = 32 << 10
)

// A Command is a program to run. It has no controlling terminal.
type Command struct {
	Argv   []string
	Dir    string
	Env    []string  // the whole environment; the tree adds only its label
	Output io.Writer // gets stdout and stderr; nil discards them

	// Stdin, if set, replaces /dev/null. If Stdout is set, Output gets only stderr.
	// The caller closes its copies once Start has returned.
	Stdin, Stdout *os.File

	// Sandbox confines the command. The zero value confines nothing.
	Sandbox policy.Policy
}

// A Process is a root of a tree: a program that [Tree.Start] started.
type Process struct {
	id   identity
	cmd  *exec.Cmd
	pipe *os.File

	mu     sync.Mutex
	output io.Writer // nil once detached

	exit   int
	err    error
	exited chan struct{} // exit and err are set
	copied chan struct{} // the root has exited and its output is complete
	done   sync.WaitGroup
}

func startProcess(cmd *exec.Cmd, output io.Writer) (*Process, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	cmd.Stderr = w
	if cmd.Stdout == nil {
		cmd.Stdout = w
	}
	if err := cmd.Start(); err != nil {
		r.Close()
		return nil, err
	}
	p := &Process{
		cmd:    cmd,
		pipe:   r,
		output: output,
		exited: make(chan struct{}),
		copied: make(chan struct{}),
	}
	row, _ := lookup(cmd.Process.Pid) // The lookup succeeds, since nothing has reaped the process yet.
	p.id = identity{cmd.Process.Pid, row.start}
	p.done.Go(func() {
		p.exit, p.err = awaitExit(cmd)
		_ = r.SetReadDeadline(time.Now()) // Wakes copy, unless that has finished.
		close(p.exited)
	})
	p.done.Go(p.copy)
	return p, nil
}

// Wait returns the root's exit code, 128+n for signal n, once all that it wrote
// is in Output. It does not wait for descendants. If ctx ends first, the
// process runs on.
//
// After Wait returns, Output is never written again. Later output is read and
// dropped, so that its writers neither block nor get SIGPIPE.
func (p *Process) Wait(ctx context.Context) (exit int, err error) {
	select {
	case <-p.copied:
		return p.exit, p.err
	case <-ctx.Done():
		p.detach()
		return -1, ctx.Err()
	}
}

func (p *Process) copy() {
	defer p.pipe.Close()
	buf := make([]byte, readSize)
	for {
		n, err := p.pipe.Read(buf)
		p.write(buf[:n])
		if err != nil {
			break // Every writer has closed the pipe, or the root has exited.
		}
	}
	<-p.exited
	p.copyBacklog(buf)
	p.detach()
	close(p.copied)

	_ = p.pipe.SetReadDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, p.pipe) // Ends with the last writer, or in release.
}

// copyBacklog copies what the pipe holds now, and waits for nothing more.
func (p *Process) copyBacklog(buf []byte) {
	conn, err := p.pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = conn.Control(func(fd uintptr) {
		for total := 0; total < maxBacklog; {
			n, _ := syscall.Read(int(fd), buf)
			if n <= 0 {
				return
			}
			p.write(buf[:n])
			total += n
		}
	})
}

func (p *Process) write(b []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.output == nil || len(b) == 0 {
		return
	}
	if _, err := p.output.Write(b); err != nil {
		p.output = nil
	}
}

func (p *Process) detach() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.output = nil
}

// release frees what the process holds. Its tree must be gone.
func (p *Process) release() {
	<-p.copied
	p.pipe.Close() // A process outside the tree may still hold the write end.
	p.done.Wait()
	_ = p.cmd.Wait() // Reaps the zombie; its exit code is already known.
}

// newCmd checks c and prepares it to lead a session of its own.
func newCmd(c Command, labels string) (*exec.Cmd, error) {
	if len(c.Argv) == 0 {
		return nil, errors.New("the command names no program")
	}
	// Left to exec, a missing directory is reported as a missing program. Worse, one that
	// hangs would hang the fork, which the Go runtime waits for before it collects garbage.
	if c.Dir != "" {
		if err := workspace.CanEnter(c.Dir); err != nil {
			return nil, fmt.Errorf("working directory %s: %w", c.Dir, err)
		}
	}
	cmd := exec.Command(c.Argv[0], c.Argv[1:]...)
	cmd.Dir = c.Dir
	if c.Stdin != nil {
		cmd.Stdin = c.Stdin
	}
	if c.Stdout != nil {
		cmd.Stdout = c.Stdout
	}
	cmd.Env = append(append(cmd.Env, c.Env...), labelsVariable+"="+labels)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, nil
}
