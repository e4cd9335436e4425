package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/capped"
)

const (
	// askTimeout bounds a question to an origin, and workTimeout every other run of git.
	askTimeout  = time.Minute
	workTimeout = 30 * time.Minute
	// exitDelay is how long a program that git has left, such as a shared ssh connection, may hold its output.
	exitDelay = time.Second
	// maxOutput bounds what is read of one run of git, and maxMessage what is kept of its complaints.
	maxOutput  = 64 << 20
	maxMessage = 2000
)

// supervisor is the shell script that runs git, in a session of its own, so with no terminal to ask
// at. Descriptor 3 is a pipe from the host. When that closes, as it also does when the host is
// killed, git and all its children are ended: by TERM first, so that they remove their lock files.
const supervisor = `
{ trap '' TERM; read -r _ <&3; kill -TERM 0; sleep 2; kill -KILL 0; } >/dev/null 2>&1 &
watcher=$!
git "$@" 3<&-
status=$?
{ kill -KILL $watcher; wait $watcher; } 2>/dev/null
exit $status`

// hostSettings hold for every git of the host's. Nothing is pruned, and no hook runs.
var hostSettings = []string{
	"core.hooksPath=" + os.DevNull, "core.fsmonitor=", "gc.auto=0", "maintenance.auto=false",
	// Packs are synced, and loose objects are not.
	"fetch.unpackLimit=1", "fetch.writeCommitGraph=false",
	"advice.pushUpdateRejected=false",
}

// A command is one run of the host's git.
type command struct {
	gitDir gitDir
	// origin is set if git reaches one. Only then does it see the user's config.
	origin *origin
	env    []string
	stdin  io.Reader
	// stdout, if set, gets the output in the place of the caller of run.
	stdout io.Writer
}

// A failure says that git ran and did not succeed.
type failure struct {
	command string
	status  int
	message string
}

func (f *failure) Error() string {
	if f.message == "" {
		return fmt.Sprintf("git %s: exit status %d", f.command, f.status)
	}
	return "git " + f.command + ": " + f.message
}

// refused reports whether git itself said no, rather than being killed or never started.
func refused(err error) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && (f.status == 1 || f.status == 128)
}

// isLasting matches the complaints about an origin that another try would meet again.
var isLasting = matcher(`(?i)not found|not appear to be a git|does not exist|not exported|dubious ownership|` +
	`authentication failed|could not read (username|password)|denied|error: 40[0134]|host key verification|certificate`)

// run returns what git has printed, also if it failed.
func (c command) run(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := withTimeout(ctx, workTimeout, "git "+args[0])
	defer cancel()
	stdout, stderr := capped.NewBuffer(maxOutput), capped.NewBuffer(maxOutput)
	err := c.execute(ctx, args, stdout, stderr)
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case stdout.Overflowed():
		return "", fmt.Errorf("%w: git %s printed more than %d bytes", session.ErrUnavailable, args[0], maxOutput)
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return stdout.String(), nil
	case !exited:
		return "", fmt.Errorf("%w: git %s: %w", session.ErrUnavailable, args[0], err)
	}
	kind, message := session.ErrUnavailable, stderr.String()
	if c.origin != nil {
		message = c.origin.explain(message)
		if isLasting(message) {
			kind = session.ErrInvalid
		}
	}
	message = fmt.Sprintf("%.*s", maxMessage, strings.Join(strings.Fields(message), " "))
	return stdout.String(), fmt.Errorf("%w: %w", kind, &failure{args[0], exit.ExitCode(), message})
}

func (c command) execute(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	if _, err := exec.LookPath("git"); err != nil {
		return errors.New("git is not installed, or not on the host's PATH")
	}
	watched, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	defer watched.Close()
	defer lifeline.Close()
	script, options, env := "umask 022"+supervisor, []string(nil), isolatedEnv()
	if c.origin != nil {
		// A push to a folder makes files there, which get the user's own umask.
		script, options, env = supervisor, c.origin.options, c.origin.env
	}
	argv := []string{"-c", script, "git"}
	if c.gitDir != "" {
		argv = append(argv, "--git-dir="+c.gitDir.path())
	}
	for _, setting := range hostSettings {
		argv = append(argv, "-c", setting)
	}
	cmd := exec.CommandContext(ctx, "/bin/sh", append(append(argv, options...), args...)...)
	cmd.Dir = "/"
	cmd.Env = append(append([]string{"LC_ALL=C", "GIT_NO_REPLACE_OBJECTS=1"}, env...), c.env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.stdin, stdout, stderr
	if c.stdout != nil {
		cmd.Stdout = c.stdout
	}
	cmd.ExtraFiles = []*os.File{watched}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = lifeline.Close
	if c.origin != nil {
		cmd.WaitDelay = exitDelay
	}
	return cmd.Run()
}

// isolatedEnv keeps the machine's and the user's settings from git, so that every node writes the same files.
func isolatedEnv() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "GIT_ALLOW_PROTOCOL=",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_ATTR_NOSYSTEM=1",
	}
}

func withTimeout(ctx context.Context, limit time.Duration, what string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w: %s took more than %v", session.ErrUnavailable, what, limit))
}

// lines is the input of a command that reads one item from each line.
func lines(items []string) io.Reader { return strings.NewReader(joinLines(items)) }

func joinLines(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return strings.Join(items, "\n") + "\n"
}

// records splits the output of a command that was given -z.
func records(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}
