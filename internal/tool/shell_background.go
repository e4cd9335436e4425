package tool

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/lag"
	"github.com/troupe/troupe/internal/exec"
)

// startJob starts a command in the background, and sets plan.News.
func startJob(plan *Plan, env *Env, command exec.Command, timeout time.Duration) (session.Result, error) {
	// The file is there from the start, so that the model can read it meanwhile.
	log := env.Outputs.CreateLog(env.Processes.Marker())
	started := "Started in the background. You will be told when it ends."
	if path := log.Path(); path != "" {
		started += " Until then its output is in " + path
	}
	output := &capture{limit: env.MaxOutput, file: log}
	command.Output = output
	root, err := env.Processes.Start(command)
	if err != nil {
		output.close()
		return session.Result{}, failf("The command did not run: %w.", err)
	}
	plan.News = func(ctx context.Context) string {
		defer output.close()
		ending := awaitJob(ctx, env.Processes, root, timeout)
		text, _ := output.text(env.MaxOutput)
		return fmt.Sprintf("The background command of call %s %s: %s\n\n%s",
			env.Call, ending, env.Processes.Describe(), text)
	}
	return textResult(started, shellMetadata{Status: "running"})
}

// awaitJob waits until the whole tree is gone, and describes how the job ended.
func awaitJob(ctx context.Context, tree exec.Tree, root exec.Process, timeout time.Duration) string {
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
