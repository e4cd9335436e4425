package agent

import (
	"context"
	"errors"
	"strings"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/tool"
)

// Check runs the command of a schedule's condition in tree.
func (rt *Runtime) Check(ctx context.Context, scope Scope, q op.Check, tree exec.Tree) (op.Checked, error) {
	r := rt.newRunner(scope)
	if err := r.open(ctx); err != nil {
		return op.Checked{}, err
	}
	loaded, err := r.Place.Plugins(ctx)
	if err != nil {
		return op.Checked{}, err
	}
	env, _, err := r.planOwnCommand(ctx, loaded, q.Command, tree)
	if denied, ok := errors.AsType[deniedCommand](err); ok {
		return op.Checked{Denial: denied.Error()}, nil
	}
	if err != nil || q.Dry {
		return op.Checked{}, err
	}
	if err := r.CheckOwner(); err != nil {
		return op.Checked{}, err
	}
	checked, err := env.Check(ctx, q.Command)
	if r.checkout != nil {
		_, _ = r.saveOnce(ctx) // No transcript names what the command has changed, so the answer holds without it.
	}
	return op.Checked{
		Exit:   checked.Exit,
		Stdout: r.showable(checked.Stdout),
		Stderr: r.showable(checked.Stderr),
		Digest: checked.Digest,
	}, err
}

// showable returns a check's output as text with no secret, nor the start of one that was cut.
func (r *runner) showable(output string) string {
	if len(output) == tool.MaxCheckBytes {
		output, _ = r.Secrets.RedactPiece(output)
	}
	return strings.ToValidUTF8(r.Secrets.Redact(output), "\uFFFD")
}
