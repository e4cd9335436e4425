package tool

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec"
)

// News waits for the end of a job, or of ctx, and returns what the model is to be told, if
// anything. It fails only with [exec.ErrDetached].
type News func(ctx context.Context) (string, error)

// startJob starts a command in the background, and sets plan.News.
func startJob(plan *Plan, env *Env, begin starter) (session.Result, error) {
	// The file is there from the start, so that the model can read it meanwhile.
	output := env.newLog()
	started := "Started in the background. You will be told when it ends."
	if path := output.file.Path(); path != "" {
		started += " Until then its output is in " + path
	}
	root, err := begin(output)
	if err != nil {
		output.close()
		return session.Result{}, err
	}
	plan.News = func(ctx context.Context) (string, error) { return env.awaitJob(ctx, root, output) }
	return textResult(started, shellMetadata{Status: "running"})
}

func (env *Env) newLog() *capture {
	return &capture{limit: env.MaxOutput, file: env.Outputs.OpenLog(env.Processes.Marker())}
}

// AwaitLeftovers is the [News] of processes that a finished command has left running. The
// model is told nothing of their end.
func (env *Env) AwaitLeftovers(ctx context.Context) (string, error) {
	err := env.follow(ctx, env.Processes.WaitGone)
	if errors.Is(err, exec.ErrDetached) {
		return "", err
	}
	return "", nil
}

// ReattachJob is the [News] of a job that the keeper holds.
func (env *Env) ReattachJob(ctx context.Context, job session.Job) (string, error) {
	if !job.Awaited {
		if _, err := env.Processes.Attach(io.Discard); err != nil {
			return "", nil // The processes have ended with the keeper that held them.
		}
		return env.AwaitLeftovers(ctx)
	}
	output := env.newLog()
	env.Processes.SetDescription(job.Command)
	root, err := env.Processes.Attach(output)
	if err != nil {
		defer output.close()
		return env.jobNews(0, err, output), nil
	}
	return env.awaitJob(ctx, root, output)
}

// awaitJob waits until the whole tree is gone, since descendants may outlive the root.
func (env *Env) awaitJob(ctx context.Context, root exec.Process, output *capture) (string, error) {
	defer output.close()
	exit, err := env.awaitRoot(ctx, root)
	if err == nil {
		err = env.follow(ctx, env.Processes.WaitGone)
	}
	if errors.Is(err, exec.ErrDetached) {
		return "", err
	}
	return env.jobNews(exit, err, output), nil
}

func (env *Env) jobNews(exit int, err error, output *capture) string {
	ending := fmt.Sprintf("exited with code %d", exit)
	switch {
	case errors.Is(err, exec.ErrTimeout):
		ending = "was stopped at its timeout"
	case OutcomeLost(err):
		ending = fmt.Sprintf("was stopped, and its outcome is unknown (%v)", err)
	case err != nil:
		ending = "has ended"
	}
	text, _ := output.text(env.MaxOutput)
	for _, note := range env.denialNotes(text, env.Directory) {
		text += "\n" + note
	}
	return fmt.Sprintf("The background command of call %s %s: %s\n\n%s", env.Call, ending, env.Processes.Describe(), text)
}
