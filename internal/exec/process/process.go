package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/troupe/troupe/internal/exec/limits"
	"github.com/troupe/troupe/internal/exec/sandbox"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

const (
	// maxBacklog is the most that Linux lets a pipe hold. Whatever is read
	// beyond it after the root's exit was written by a descendant.
	maxBacklog = 1 << 20

	readSize = 32 << 10
)

// A Command is a program to run. It has no controlling terminal.
type Command struct {
	Path   string // the program; when empty, Argv[0] is looked for in PATH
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
	id      identity
	root    *sandbox.Process
	limited *limits.Command
	pipe    *os.File

	mu     sync.Mutex
	output io.Writer // nil once detached

	exit   int
	err    error
	exited chan struct{} // exit and err are set
	copied chan struct{} // the root has exited and its output is complete
	done   sync.WaitGroup
}

func startProcess(pool *sandbox.Pool, limited *limits.Command, c Command, cmd *sandbox.Command) (*Process, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	copy(cmd.Files, []*os.File{cmp.Or(c.Stdin, null), cmp.Or(c.Stdout, w), w})
	root, err := pool.Start(c.Sandbox, *cmd)
	if err != nil {
		r.Close()
		return nil, err
	}
	p := &Process{
		root:    root,
		limited: limited,
		pipe:    r,
		output:  c.Output,
		exited:  make(chan struct{}),
		copied:  make(chan struct{}),
	}
	row, _ := lookup(root.Pid) // The lookup succeeds, since nothing has reaped the process yet.
	p.id = identity{root.Pid, row.start}
	p.done.Go(func() {
		p.exit, p.err = root.Wait()
		_ = r.SetReadDeadline(time.Now()) // Wakes copy, unless that has finished.
		close(p.exited)
	})
	p.done.Go(p.copy)
	return p, nil
}

// ID names the root.
func (p *Process) ID() ID { return ID{p.id.pid, p.id.start} }

// Exited is closed when the root has exited, which may be before its output is complete.
func (p *Process) Exited() <-chan struct{} { return p.exited }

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
	if notes := p.root.Refusals() + p.limited.Reached(); notes != "" {
		p.write([]byte("\n" + notes))
	}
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
	p.root.Release()
}

// prepare checks c, and finds its program in this process's PATH.
func prepare(c Command, labels string) (*sandbox.Command, error) {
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
	cmd := exec.Command(cmp.Or(c.Path, c.Argv[0]))
	if cmd.Err != nil {
		return nil, fmt.Errorf("start %s: %w", c.Argv[0], cmd.Err)
	}
	if slices.ContainsFunc(c.Env, func(variable string) bool { return strings.Contains(variable, "\x00") }) {
		return nil, fmt.Errorf("start %s: an environment variable contains a NUL", c.Argv[0])
	}
	cmd.Env = append(slices.Clip(c.Env), labelsVariable+"="+labels)
	const standardFiles = 3
	return &sandbox.Command{
		Path:  cmd.Path,
		Argv:  c.Argv,
		Env:   cmd.Environ(), // Of two variables with one name, this keeps the later.
		Dir:   c.Dir,
		Files: make([]*os.File, standardFiles),
	}, nil
}
