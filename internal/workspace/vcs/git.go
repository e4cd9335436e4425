// Package vcs reports a git checkout's changes and branches by running git.
//
// It writes nothing, fetches nothing, and runs no program that git's config
// names, so the checkout need not be trusted. Every call has a deadline and reads
// a bounded output. A caller's mistake is [session.ErrInvalid], and a failure of
// git is [session.ErrUnavailable].
package vcs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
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

// git runs commands in one location.
type git struct {
	workspace.Location
	options []string
}

// open returns a git whose content filters are off. Git has no switch for that, so
// each configured filter is overridden.
func open(ctx context.Context, l workspace.Location) (git, error) {
	if !l.Git {
		return git{}, fmt.Errorf("%w: %s is not in a git checkout", session.ErrInvalid, l.Directory)
	}
	g := git{Location: l, options: []string{
		// With Cmd.Dir, a directory that hangs would hang the fork, and all of the host with it.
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

// inheritedEnv names the variables that git inherits. They let it find the user's own
// config, which says what is ignored and whose checkouts are safe.
var inheritedEnv = []string{
	"PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM",
}

// run runs git with a minimal environment, and returns its standard output.
func (g git) run(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", slices.Concat(g.options, args)...)
	stdout := &limitedBuffer{room: maxOutput}
	stderr := &limitedBuffer{room: maxOutput}
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	cmd.WaitDelay = time.Second
	// A partial clone would fetch what it lacks, through programs that it names.
	cmd.Env = []string{"LC_ALL=C", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL="}
	for _, name := range inheritedEnv {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	err := cmd.Run()
	switch {
	case err == nil:
		return stdout.kept.String(), nil
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("%w: git is not installed, or not on the host's PATH", session.ErrUnavailable)
	case stdout.room < 0:
		return "", fmt.Errorf("%w: git %s printed more than %d bytes", session.ErrUnavailable, args[0], maxOutput)
	case cmd.ProcessState.ExitCode() == 1 && stderr.kept.Len() == 0:
		return "", errNotFound
	default:
		message := bytes.TrimSpace(stderr.kept.Bytes())
		return "", fmt.Errorf("%w: git %s: %w: %.500s", session.ErrUnavailable, args[0], err, message)
	}
}

func withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	cause := fmt.Errorf("%w: git took more than %v", session.ErrUnavailable, timeout)
	return context.WithTimeoutCause(ctx, timeout, cause)
}

// limitedBuffer is a buffer that fails once it is full, which closes git's pipe.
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
