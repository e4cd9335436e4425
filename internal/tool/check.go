package tool

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/troupe/troupe/internal/exec"
)

const (
	// MaxCheckBytes bounds what [Env.Check] keeps of each output, and checkTimeout its command.
	MaxCheckBytes = 32 << 10
	checkTimeout  = 30 * time.Second
	// pipeTimeout bounds the wait for the end of an output once all its writers have been stopped.
	pipeTimeout = 5 * time.Second
)

// Checked is what a command has answered. Its outputs are cut short, and not redacted.
type Checked struct {
	Exit           int
	Stdout, Stderr string
	// Digest stands for the whole standard output.
	Digest string
}

// Check runs a command line as the shell tool would, for a program that judges its output.
// It leaves no process behind. The caller has applied the permission rules.
func (env *Env) Check(ctx context.Context, line string) (Checked, error) {
	l, err := env.Shell.launch(ctx, env, shellArgs{Command: line, Timeout: new(checkTimeout.Milliseconds())})
	if err != nil {
		return Checked{}, err
	}
	if err := env.checkWorkdir(ctx, l.command.Dir); err != nil {
		return Checked{}, err
	}
	pipe, pipeEnd, err := os.Pipe()
	if err != nil {
		return Checked{}, err
	}
	defer pipe.Close()
	var stdout, stderr firstBytes
	l.command.Stdout = pipeEnd
	l.timeout = checkTimeout
	env.Processes.SetDescription(line)
	root, err := l.starter(env, false)(&stderr)
	pipeEnd.Close()
	if err != nil {
		return Checked{}, err
	}
	digest := sha256.New()
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.MultiWriter(&stdout, digest), pipe)
		copied <- err
	}()
	exit, err := env.awaitRoot(ctx, root)
	env.Processes.Stop()
	err = errors.Join(err, pipe.SetReadDeadline(time.Now().Add(pipeTimeout)), <-copied)
	if errors.Is(err, exec.ErrTimeout) {
		return Checked{}, fmt.Errorf("the command was stopped after %v", checkTimeout)
	}
	return Checked{Exit: exit, Stdout: string(stdout), Stderr: string(stderr), Digest: hex.EncodeToString(digest.Sum(nil))}, err
}

// firstBytes keeps the first MaxCheckBytes that are written to it.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), MaxCheckBytes-len(*b))]...)
	return len(p), nil
}
