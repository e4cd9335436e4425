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
	// patience bounds one call of this package.
	patience = 30 * time.Second
	// maxOutput bounds what one run of git may print.
	maxOutput = 32 << 20
)

// errNone is git's exit status 1, by which a look-up says that it found nothing.
var errNone = fmt.Errorf("%w: git found nothing", session.ErrUnavailable)

// git runs commands in one location.
type git struct {
	workspace.Location
	options []string
}

// open returns a git whose content filters are off. No one switch does that.
func open(ctx context.Context, l workspace.Location) (git, error) {
	if !l.Git {
		return git{}, fmt.Errorf("%w: %s is not in a git checkout", session.ErrInvalid, l.Directory)
	}
	g := git{l, []string{
		// With Cmd.Dir, a directory that hangs would hang the fork, and all of the host with it.
		"-C", l.Directory,
		"--no-pager", "--no-optional-locks", "--work-tree=" + l.Root,
		"-c", "core.fsmonitor=", "-c", "core.hooksPath=" + os.DevNull,
		"-c", "core.quotePath=true", "-c", fmt.Sprint("core.bigFileThreshold=", maxFile),
	}}
	keys, err := g.run(ctx, "config", "-z", "--name-only", "--get-regexp", `^filter\.`)
	if err != nil && !errors.Is(err, errNone) {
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

func (g git) run(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", slices.Concat(g.options, args)...)
	stdout, stderr := &capped{room: maxOutput}, &capped{room: maxOutput}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdout, stderr, time.Second
	// A partial clone would fetch what it lacks, through programs that it names.
	cmd.Env = []string{"LC_ALL=C", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL="}
	// The user's own config says what is ignored, and whose checkouts are safe.
	for _, name := range []string{"PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	switch err := cmd.Run(); {
	case err == nil:
		return stdout.kept.String(), nil
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("%w: git is not installed, or not on the host's PATH", session.ErrUnavailable)
	case stdout.room < 0:
		return "", fmt.Errorf("%w: git %s printed more than %d bytes", session.ErrUnavailable, args[0], maxOutput)
	case cmd.ProcessState.ExitCode() == 1 && stderr.kept.Len() == 0:
		return "", errNone
	default:
		return "", fmt.Errorf("%w: git %s: %w: %.500s", session.ErrUnavailable, args[0], err, bytes.TrimSpace(stderr.kept.Bytes()))
	}
}

func withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, patience, fmt.Errorf("%w: git took more than %v", session.ErrUnavailable, patience))
}

// capped is a buffer that fails once it is full, which closes git's pipe.
type capped struct {
	kept bytes.Buffer
	room int
}

func (c *capped) Write(p []byte) (int, error) {
	if c.room -= len(p); c.room < 0 {
		return 0, bytes.ErrTooLarge
	}
	return c.kept.Write(p)
}

func split(text string, separator rune) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == separator })
}
