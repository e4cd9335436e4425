// Package child runs a Troupe or OpenCode server as a child process.
//
// It guarantees that the server has a password of its own and a process group of
// its own, that its output never blocks it, and that a failed Start leaves no
// process. Callers must stop every [Process].
package child

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	versionTimeout = 10 * time.Second
	readyTimeout   = 30 * time.Second
	// grace is the time between SIGTERM and SIGKILL, and for the last output.
	grace         = time.Second
	passwordBytes = 32
)

var (
	version = regexp.MustCompile(`\bv?((\d+)\.\d+\.\d+)\b`)
	// The space after the URL proves that all of it has arrived.
	readyLine = regexp.MustCompile(`(?i)server listening on\s+(https?://\S+)\s`)
)

// Command says what to start. Only Binary is required.
type Command struct {
	Binary    string
	Args, Env []string
	Dir       string
	Stderr    io.Writer
}

// Process is a server that has said where it listens.
type Process struct {
	URL, Password string
	// Life ends when the process exits, and its cause says how it did.
	Life context.Context
	// Stop ends the process and its group, and waits for that.
	Stop func()
}

// Start checks the program's version, starts it, and waits for its ready line.
func Start(ctx context.Context, c Command) (*Process, error) {
	var secret [passwordBytes]byte
	rand.Read(secret[:])
	p := &Process{Password: base64.RawURLEncoding.EncodeToString(secret[:])}
	c.Env = environment(c.Env, p.Password)
	if err := c.checkVersion(ctx); err != nil {
		return nil, err
	}

	// With port 0, no other program can take the port between its choice and its use.
	cmd := exec.Command(c.Binary, append([]string{"serve", "--hostname=127.0.0.1", "--port=0"}, c.Args...)...)
	stdout := &tail{ready: make(chan string, 1)}
	stderr := &tail{copy: c.Stderr}
	c.configure(cmd, stdout, stderr)
	isolate(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	life, end := context.WithCancelCause(context.Background())
	p.Life = life
	p.Stop = func() { stop(life, func(s syscall.Signal) { signal(cmd.Process, s) }) }
	go func() {
		_ = cmd.Wait()                       // ProcessState, below, describes the exit better.
		signal(cmd.Process, syscall.SIGKILL) // Nothing of its group outlives it.
		end(fmt.Errorf("%v%s", cmd.ProcessState, stderr.quote()))
	}()

	errTimeout := fmt.Errorf("it printed no ready line in %v", readyTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, readyTimeout, errTimeout)
	defer cancel()
	select {
	case p.URL = <-stdout.ready:
		return p, nil
	case <-life.Done():
		return nil, fmt.Errorf("it ended before it was ready: %w", context.Cause(life))
	case <-ctx.Done():
		p.Stop()
		return nil, fmt.Errorf("%w%s", context.Cause(ctx), stderr.quote())
	}
}

func (c Command) configure(cmd *exec.Cmd, stdout, stderr io.Writer) {
	cmd.Env = c.Env
	cmd.Dir = c.Dir
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	cmd.WaitDelay = grace
}

func stop(life context.Context, send func(syscall.Signal)) {
	// The second TERM makes Troupe end its commands, which would outlive a KILL.
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGTERM, syscall.SIGKILL} {
		if life.Err() != nil { // It has exited, and its pid may have been reused.
			return
		}
		send(sig)
		select {
		case <-life.Done():
		case <-time.After(grace / 2):
		}
	}
	<-life.Done()
}

func environment(env []string, password string) []string {
	if env == nil {
		env = os.Environ()
	}
	// Either of these would win over the password that is given. Of two values, the last counts.
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return strings.HasPrefix(entry, "OPENCODE_SERVER_PASSWORD=") || strings.HasPrefix(entry, "TROUPE_PASSWORD=")
	})
	return slices.Concat([]string{"OPENCODE_CONFIG_CONTENT={}"}, env, []string{"OPENCODE_PASSWORD=" + password})
}

func (c Command) checkVersion(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, versionTimeout, fmt.Errorf("it gave no version in %v", versionTimeout))
	defer cancel()
	cmd := exec.CommandContext(ctx, c.Binary, "--version")
	var stdout, stderr tail
	c.configure(cmd, &stdout, &stderr)
	err := cmd.Run()
	match := version.FindSubmatch(stdout.text)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case match == nil && err != nil:
		return fmt.Errorf("%w%s", err, stderr.quote())
	case match == nil:
		return fmt.Errorf("--version printed no version%s", stdout.quote())
	}
	if major, _ := strconv.Atoi(string(match[2])); major < 2 {
		return fmt.Errorf("its version is %s, but the client needs the protocol of OpenCode 2", match[1])
	}
	return nil
}
