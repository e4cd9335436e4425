package tool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/lag"
	"github.com/troupe/troupe/internal/exec/process"
)

// maxJobLog bounds the file that holds a background command's latest output.
const maxJobLog = 8 << 20

// JobLog is the file that holds the output of the job with the given marker. It is
// removed when the job ends, but after a crash the caller must remove it.
func JobLog(marker string) string { return filepath.Join(os.TempDir(), "troupe-job-"+marker+".log") }

// jobOutput keeps a background command's output twice: in a file, which the
// model can read meanwhile, and in a capture for the report of the job's end.
type jobOutput struct {
	capture
	file *os.File
	size int
}

// Write never fails: a full disk must not stop the command.
func (o *jobOutput) Write(p []byte) (int, error) {
	if o.size+len(p) > maxJobLog {
		if err := o.file.Truncate(0); err == nil {
			o.size = 0
		}
	}
	n, _ := o.file.WriteAt(p, int64(o.size))
	o.size += n
	return o.capture.Write(p)
}

func (o *jobOutput) discard() { _ = errors.Join(o.file.Close(), os.Remove(o.file.Name())) }

// startJob starts a command in the background, and sets plan.News.
func startJob(plan *Plan, env *Env, command process.Command, timeout time.Duration) (session.Result, error) {
	file, err := os.OpenFile(JobLog(env.Processes.Marker()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return session.Result{}, failf("The command did not run: %w.", err)
	}
	output := &jobOutput{capture: capture{limit: env.MaxOutput}, file: file}
	command.Output = output
	root, err := env.Processes.Start(command)
	if err != nil {
		output.discard()
		return session.Result{}, failf("The command did not run: %w.", err)
	}
	plan.News = func(ctx context.Context) string {
		defer output.discard()
		ending := awaitJob(ctx, env.Processes, root, timeout)
		text, _ := output.text(env.MaxOutput)
		return fmt.Sprintf("The background command of call %s %s: %s\n\n%s",
			env.Call, ending, env.Processes.Describe(), text)
	}
	started := "Started in the background. You will be told when it ends. Until then its output is in " + file.Name()
	return textResult(started, shellMetadata{Status: "running"})
}

// awaitJob waits until the whole tree is gone, and describes how the job ended.
func awaitJob(ctx context.Context, tree *process.Tree, root *process.Process, timeout time.Duration) string {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = lag.WithTimeout(ctx, timeout, nil)
		defer cancel()
	}
	exit, stopped, err := awaitShell(ctx, tree, root, 0)
	if !stopped {
		stopped = tree.WaitGone(ctx) != nil // Descendants may outlive the root, up to the timeout.
	}
	if stopped {
		tree.Stop()
		return "was stopped at its timeout"
	}
	if err != nil {
		return "has ended"
	}
	return fmt.Sprintf("exited with code %d", exit)
}
