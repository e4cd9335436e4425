package tool

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec"
)

// A starter starts a command, or attaches to one that has been started. Either way, output
// gets what it prints from the beginning.
type starter func(output io.Writer) (exec.Process, error)

func (l *launch) starter(env *Env, job bool) starter {
	return func(output io.Writer) (exec.Process, error) {
		command := l.command
		command.Output = output
		command.Timeout = l.timeout
		command.Job = job
		command.Durable = env.Durable
		command.Keep = capturedLimits * env.MaxOutput
		root, err := env.Processes.Start(command)
		if err != nil && !OutcomeLost(err) {
			return nil, env.withDenials(failf("The command did not run: %w.", err))
		}
		return root, err
	}
}

// OutcomeLost reports whether err means that a command may have run, and nobody saw it finish.
func OutcomeLost(err error) bool {
	return errors.Is(err, exec.ErrLost) || errors.Is(err, exec.ErrKilled) || errors.Is(err, exec.ErrNotHeld)
}

func (env *Env) awaitRoot(ctx context.Context, root exec.Process) (exit int, err error) {
	err = env.follow(ctx, func(ctx context.Context) (err error) {
		exit, err = root.Wait(ctx)
		return err
	})
	return exit, err
}

// follow waits on the call's tree. If ctx ends first, it stops the whole tree, and still
// collects what that prints as it goes. A hand-over comes before a cancel: the tree is then
// left as it is, and another runner stops it if need be.
func (env *Env) follow(ctx context.Context, wait func(context.Context) error) error {
	tree := env.Processes
	leaving := cmp.Or(env.Leaving, context.Background())
	cancelDetach := context.AfterFunc(leaving, tree.Detach)
	cancelStop := context.AfterFunc(ctx, func() {
		if leaving.Err() == nil {
			tree.Stop()
		}
	})
	err := wait(context.WithoutCancel(ctx))
	cancelDetach()
	stopped := !cancelStop()
	switch {
	case leaving.Err() != nil:
		tree.Detach()
		return exec.ErrDetached
	case stopped:
		tree.Stop() // Joins the Stop that is under way.
		return ctx.Err()
	}
	return err
}

// Salvage returns what the command in env.Processes has printed by the time that kill has ended it.
func Salvage(ctx context.Context, env *Env, kill func()) session.Result {
	output := env.newCapture()
	defer output.close()
	root, err := env.Processes.Attach(output)
	kill()
	if err != nil {
		return session.Result{}
	}
	_, _ = root.Wait(ctx) // However the command has ended, its outcome counts as unknown.
	return output.result(shellMetadata{Status: "interrupted"}, "")
}
