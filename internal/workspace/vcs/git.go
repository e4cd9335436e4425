// Package vcs reports a git checkout's changes and branches by running git.
//
// Its reports write nothing, fetch nothing, and run no program that git's config
// names, so the checkout need not be trusted. Git runs in a sandbox all the same, since a
// command can change that config, or git itself, during a call. Every report has a deadline and reads
// a bounded output. [Git] runs other commands with the same care.
// A caller's mistake is [session.ErrInvalid], and a failure of
// git is [session.ErrUnavailable].
package vcs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	osexec "os/exec"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/capped"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

const (
	// timeout bounds one call of this package.
	timeout = 30 * time.Second
	// maxOutput bounds what one run of git may print.
	maxOutput = 32 << 20
)

// ErrNotFound is exit status 1, by which a git lookup says that it found nothing.
var ErrNotFound = fmt.Errorf("%w: git found nothing", session.ErrUnavailable)

// A Checkout is a location, with the way to run git there.
type Checkout struct {
	workspace.Location
	Executor exec.Executor
	// Sandbox confines git. What it hides is left out of every diff.
	Sandbox policy.Policy
}

// Git runs commands in one checkout, with no hooks, filters or network. The caller sets the deadline.
type Git struct {
	Checkout
	options []string
}

// Open returns a Git whose content filters are off. Git has no switch for that, so
// each configured filter is overridden.
func Open(ctx context.Context, l Checkout) (Git, error) {
	if !l.Git {
		return Git{}, fmt.Errorf("%w: %s is not in a git checkout", session.ErrInvalid, l.Directory)
	}
	if _, err := osexec.LookPath("git"); err != nil {
		return Git{}, fmt.Errorf("%w: git is not installed, or not on the host's PATH", session.ErrUnavailable)
	}
	g := Git{Checkout: l, options: []string{
		// As the command's own directory, one that hangs would hang the fork.
		"-C", l.Directory,
		"--no-pager", "--no-optional-locks", "--work-tree=" + l.Root,
		"-c", "core.fsmonitor=", "-c", "core.hooksPath=" + os.DevNull,
		"-c", "core.quotePath=true", "-c", fmt.Sprint("core.bigFileThreshold=", maxFile),
	}}
	keys, err := g.Run(ctx, "config", "-z", "--name-only", "--get-regexp", `^filter\.`)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return Git{}, err
	}
	for _, key := range split(keys, 0) {
		if strings.Contains(key, "=") {
			return Git{}, fmt.Errorf("%w: git's setting %.100q cannot be turned off", session.ErrUnavailable, key)
		}
		g.options = append(g.options, "-c", key+"=")
	}
	return g, nil
}

// inheritedEnv names the variables that let git find the user's own config, which says what is
// ignored and whose checkouts are safe. A sandbox with a home of its own has a copy of that.
var inheritedEnv = []string{"HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"}

func (g Git) environ() []string {
	// A partial clone would fetch what it lacks, through programs that it names.
	env := []string{"LC_ALL=C", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=", "PATH=" + os.Getenv("PATH")}
	for _, name := range inheritedEnv {
		if value, ok := os.LookupEnv(name); ok && g.Sandbox.Home == "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// With returns a Git that also has these settings, each of the form "key=value".
func (g Git) With(settings ...string) Git {
	for _, setting := range settings {
		g.options = append(slices.Clip(g.options), "-c", setting)
	}
	return g
}

// Run runs git with a minimal environment, and returns its standard output.
func (g Git) Run(ctx context.Context, args ...string) (string, error) {
	stdout := capped.NewBuffer(maxOutput)
	err := g.Pipe(ctx, nil, stdout, args...)
	if stdout.Overflowed() {
		return "", fmt.Errorf("%w: git %s printed more than %d bytes", session.ErrUnavailable, args[0], maxOutput)
	}
	if err != nil {
		return "", err
	}
	return stdout.String(), nil
}

// Pipe is [Git.Run] with an input, which may be nil, and an output of any size.
func (g Git) Pipe(ctx context.Context, stdin *os.File, stdout io.Writer, args ...string) error {
	stderr := capped.NewBuffer(maxOutput)
	exit, err := g.execute(ctx, args, stdin, stdout, stderr)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return fmt.Errorf("%w: git %s: %w", session.ErrUnavailable, args[0], err)
	case exit == 0:
		return nil
	case exit == 1 && stderr.String() == "":
		return ErrNotFound
	default:
		return &ExitError{Command: args[0], Status: exit, Message: strings.TrimSpace(stderr.String())}
	}
}

// An ExitError says that git ran and failed. It is a [session.ErrUnavailable].
type ExitError struct {
	Command string
	Status  int
	Message string
}

func (e *ExitError) Error() string {
	return fmt.Sprintf("%v: git %s: exit status %d: %.500s", session.ErrUnavailable, e.Command, e.Status, e.Message)
}

func (e *ExitError) Unwrap() error { return session.ErrUnavailable }

func (g Git) execute(ctx context.Context, args []string, stdin *os.File, stdout, stderr io.Writer) (exit int, err error) {
	r, w, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer r.Close()
	tree := g.Executor.Tree(uuid.NewString())
	defer tree.Stop()
	root, err := tree.Start(exec.Command{
		Argv:    slices.Concat([]string{"git"}, g.options, args),
		Dir:     "/",
		Env:     g.environ(),
		Stdin:   stdin,
		Stdout:  w,
		Output:  stderr,
		Sandbox: g.Sandbox,
	})
	w.Close()
	if err != nil {
		return 0, err
	}
	stop := context.AfterFunc(ctx, func() { r.Close() })
	defer stop()
	if _, err := io.Copy(stdout, r); err != nil {
		return 0, err
	}
	return root.Wait(ctx)
}

// WithoutHidden returns the pathspecs that leave out what the sandbox hides.
func (g Git) WithoutHidden() []string {
	root := strings.TrimSuffix(workspace.FollowLinks(g.Root), "/") + "/"
	specs := []string{"--"}
	for _, path := range g.Sandbox.Hidden {
		if name, inside := strings.CutPrefix(path, root); inside {
			specs = append(specs, ":(top,exclude,literal)"+name)
		}
	}
	return specs
}

func withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	cause := fmt.Errorf("%w: git took more than %v", session.ErrUnavailable, timeout)
	return context.WithTimeoutCause(ctx, timeout, cause)
}

func split(text string, separator rune) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == separator })
}
