// Package vcs reports a git checkout's changes and branches by running git.
//
// It writes nothing, fetches nothing, and runs no program that git's config
// names, so the checkout need not be trusted. Git runs in a sandbox all the same, since a
// command can change that config, or git itself, during a call. Every call has a deadline and reads
// a bounded output. A caller's mistake is [session.ErrInvalid], and a failure of
// git is [session.ErrUnavailable].
package vcs

import (
	"bytes"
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

// errNotFound is exit status 1, by which a git lookup says that it found nothing.
var errNotFound = fmt.Errorf("%w: git found nothing", session.ErrUnavailable)

// A Checkout is a location, with the way to run git there.
type Checkout struct {
	workspace.Location
	Executor exec.Executor
	// Sandbox confines git. What it hides is left out of every diff.
	Sandbox policy.Policy
}

// git runs commands in one checkout.
type git struct {
	Checkout
	options []string
}

// open returns a git whose content filters are off. Git has no switch for that, so
// each configured filter is overridden.
func open(ctx context.Context, l Checkout) (git, error) {
	if !l.Git {
		return git{}, fmt.Errorf("%w: %s is not in a git checkout", session.ErrInvalid, l.Directory)
	}
	if _, err := osexec.LookPath("git"); err != nil {
		return git{}, fmt.Errorf("%w: git is not installed, or not on the host's PATH", session.ErrUnavailable)
	}
	g := git{Checkout: l, options: []string{
		// As the command's own directory, one that hangs would hang the fork.
		"-C", l.Directory,
		"--no-pager", "--no-optional-locks", "--work-tree=" + l.Root,
		"-c", "core.fsmonitor=", "-c", "core.hooksPath=" + os.DevNull,
		"-c", "core.quotePath=true", "-c", fmt.Sprint("core.bigFileThreshold=", maxFile),
	}}
	keys, err := g.run(ctx, "config", "-z", "--name-only", "--get-regexp", `^filter\.`)
	if err != nil && !errors.Is(err, errNotFound) {
		return git{}, err
	}
	for _, key := range split(keys, 0) {
		if strings.Contains(key, "=") {
			return git{}, fmt.Errorf("%w: git's setting %.100q cannot be turned off", session.ErrUnavailable, key)
		}
		g.options = append(g.options, "-c", key+"=")
	}
	return g, nil
}

// inheritedEnv names the variables that let git find the user's own config, which says what is
// ignored and whose checkouts are safe. A sandbox with a home of its own has a copy of that.
var inheritedEnv = []string{"HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"}

func (g git) environ() []string {
	// A partial clone would fetch what it lacks, through programs that it names.
	env := []string{"LC_ALL=C", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=", "PATH=" + os.Getenv("PATH")}
	for _, name := range inheritedEnv {
		if value, ok := os.LookupEnv(name); ok && g.Sandbox.Home == "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// run runs git with a minimal environment, and returns its standard output.
func (g git) run(ctx context.Context, args ...string) (string, error) {
	stdout := &limitedBuffer{room: maxOutput}
	stderr := &limitedBuffer{room: maxOutput}
	exit, err := g.execute(ctx, args, stdout, stderr)
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case stdout.room < 0:
		return "", fmt.Errorf("%w: git %s printed more than %d bytes", session.ErrUnavailable, args[0], maxOutput)
	case err != nil:
		return "", fmt.Errorf("%w: git %s: %w", session.ErrUnavailable, args[0], err)
	case exit == 0:
		return stdout.kept.String(), nil
	case exit == 1 && stderr.kept.Len() == 0:
		return "", errNotFound
	default:
		message := bytes.TrimSpace(stderr.kept.Bytes())
		return "", fmt.Errorf("%w: git %s: exit status %d: %.500s", session.ErrUnavailable, args[0], exit, message)
	}
}

func (g git) execute(ctx context.Context, args []string, stdout, stderr io.Writer) (exit int, err error) {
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

// withoutHidden returns the pathspecs that leave out what the sandbox hides.
func (g git) withoutHidden() []string {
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

// limitedBuffer is a buffer that fails once it is full.
type limitedBuffer struct {
	kept bytes.Buffer
	room int
}

func (c *limitedBuffer) Write(p []byte) (int, error) {
	c.room -= len(p)
	if c.room < 0 {
		return 0, bytes.ErrTooLarge
	}
	return c.kept.Write(p)
}

func split(text string, separator rune) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == separator })
}
