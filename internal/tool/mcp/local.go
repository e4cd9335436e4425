package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/secret"
)

const (
	// maxStderr is how many of the last bytes of a server's stderr an error quotes.
	maxStderr = 1 << 10
	// maxUnanswered is how many of a server's requests may wait for it to read the answers.
	maxUnanswered = 256
	// exitTime is how long a server has to exit by itself once its stdin is closed.
	exitTime = 500 * time.Millisecond
	// drainTime is how long stdout is read after an exit, if a descendant holds it open.
	drainTime = time.Second
)

// sandboxHint is for a server that fails at the level Workspace, where a closed file seems to be missing.
const sandboxHint = `It runs in the sandbox. If it lacks a file or a module, add that to "sandbox.read" in the host's config.`

// local carries messages over the stdin and stdout of a process. Unlike the
// SDK's own, it skips lines that are not messages, and a write that is
// stuck does not hold up a cancelled caller.
type local struct {
	connection    *connection
	tree          exec.Tree
	secrets       *secret.List
	level         policy.Level // of its sandbox
	stdin, stdout *os.File
	lines         *bufio.Scanner
	writing       chan struct{} // held while a message is written
	unanswered    atomic.Int64  // the server's requests whose answers are not written yet
	stderr        tail

	exit              int
	exited            chan struct{} // exit is set and stderr is complete
	exitedUnsignalled bool          // it exited before any signal
}

func (s *server) startLocal(conn *connection) (*local, error) {
	if s.pool.options.Processes == nil {
		return nil, errors.New("this host runs no local MCP servers")
	}
	processes := s.pool.options.Processes(s.group.scope.User)
	command, err := s.command(conn.trust)
	if err != nil {
		return nil, err
	}
	command.Env = processes.Secrets().Environ()
	if conn.trust != forMember { // A variable such as NODE_OPTIONS would give a member the server's secrets.
		command.Env = append(command.Env, processes.Secrets().Variables()...)
	}
	for name, value := range s.config.Env {
		command.Env = append(command.Env, name+"="+value) // Of two entries with one name, the last wins.
	}
	return newLocal(conn, processes, command)
}

// command returns how a local server is started, but for its environment.
func (s *server) command(t trust) (exec.Command, error) {
	c := s.config
	command := exec.Command{Argv: c.Command, Dir: c.Dir}
	if !filepath.IsAbs(c.Dir) {
		command.Dir = filepath.Join(s.group.scope.Directory, c.Dir)
	}
	if s.pool.options.Sandbox == nil {
		return command, nil
	}
	program := Program{Scope: s.group.scope, Dir: command.Dir}
	if !c.NoOwnFiles && t != fromMember {
		program.Argv = c.Command
	}
	if t == forMember {
		program.Apart = s.name // The member's own servers could read its environment, or fill its home.
	}
	sandbox, err := s.pool.options.Sandbox(program)
	if err != nil {
		return command, err
	}
	command.Sandbox = *sandbox
	// Programs such as npx and python run what they find in their directory.
	if c.Dir == "" && s.outranksFiles(t) {
		command.Dir = cmp.Or(sandbox.Home, os.Getenv("HOME"), "/")
	}
	return command, nil
}

// outranksFiles reports whether the server has secrets or rights that a member who can change its directory lacks.
func (s *server) outranksFiles(t trust) bool {
	if t == forAdmin {
		isShared := s.pool.options.IsShared
		return isShared != nil && isShared(s.group.scope.Directory)
	}
	return t == forMember && len(s.config.Secrets) > 0
}

func newLocal(conn *connection, processes exec.Executor, command exec.Command) (*local, error) {
	s := &local{
		connection: conn,
		tree:       processes.Tree(uuid.NewString()),
		secrets:    processes.Secrets(),
		level:      command.Sandbox.Level,
		writing:    make(chan struct{}, 1),
		exited:     make(chan struct{}),
	}
	root, err := s.start(command)
	if err != nil {
		_ = s.Close()
		s.tree.Stop()
		return nil, err
	}
	s.lines = bufio.NewScanner(s.stdout)
	s.lines.Buffer(nil, maxMessage)
	go func() {
		s.exit, _ = root.Wait(context.Background()) // The code is only used to explain a failure.
		_ = s.stdout.SetReadDeadline(time.Now().Add(drainTime))
		close(s.exited)
	}()
	return s, nil
}

// start runs command with its stdin, stdout and stderr connected to s.
func (s *local) start(command exec.Command) (root exec.Process, err error) {
	command.Output = &s.stderr
	command.Stdin, s.stdin, err = os.Pipe()
	if err != nil {
		return nil, err
	}
	defer command.Stdin.Close()
	s.stdout, command.Stdout, err = os.Pipe()
	if err != nil {
		return nil, err
	}
	defer command.Stdout.Close()
	return s.tree.Start(command)
}

func (s *local) setVersion(string) {}

func (s *local) handshakeDone(string) {}

func (s *local) SessionID() string { return "" }

func (s *local) Read(context.Context) (jsonrpc.Message, error) {
	for s.lines.Scan() {
		if err := s.connection.count(1); err != nil {
			return nil, err
		}
		message, err := jsonrpc.DecodeMessage(bytes.Clone(s.lines.Bytes()))
		if err != nil {
			continue // Many servers print a banner or a log here.
		}
		if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
			unanswered := s.unanswered.Add(1)
			if unanswered > maxUnanswered {
				return nil, s.connection.fail(fmt.Errorf("it sent %d requests without reading the answers", maxUnanswered))
			}
		}
		return message, nil
	}
	if errors.Is(s.lines.Err(), bufio.ErrTooLong) {
		return nil, s.connection.fail(errMessageSize)
	}
	return nil, s.connection.fail(errClosed)
}

// Write finishes a message that it has begun even if ctx ends, since half of
// one would garble the next.
func (s *local) Write(ctx context.Context, message jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	select {
	case s.writing <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	written := make(chan error, 1)
	go func() {
		_, err := s.stdin.Write(append(line, '\n'))
		if err != nil {
			s.connection.cancel(errors.New("it has closed its input"))
		} else if _, ok := message.(*jsonrpc.Response); ok {
			s.unanswered.Add(-1)
		}
		<-s.writing
		written <- err
	}()
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *local) Close() error { return errors.Join(s.stdin.Close(), s.stdout.Close()) }

func (s *local) disconnect() {
	s.stdin.Close()
	select {
	case <-s.exited:
		s.exitedUnsignalled = true
	case <-time.After(exitTime):
	}
	s.tree.Stop()
	s.stdout.Close()
	<-s.exited
}

func (s *local) explain(err error) error {
	if s.exitedUnsignalled && s.exit != 0 {
		err = fmt.Errorf("%w; it exited with code %d", err, s.exit)
	}
	if stderr := s.stderr.String(); stderr != "" {
		err = fmt.Errorf("%w; its stderr ends: %s", err, s.secrets.Redact(stderr))
	}
	if s.level == policy.Workspace && s.exitedUnsignalled && s.exit != 0 {
		err = fmt.Errorf("%w\n%s", err, sandboxHint)
	}
	return err
}

// tail keeps the last bytes written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b[max(0, len(b)-maxStderr):]...)
	t.text = slices.Delete(t.text, 0, max(0, len(t.text)-maxStderr))
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(bytes.TrimSpace(t.text))
}
