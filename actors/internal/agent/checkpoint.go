package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// maxNamedFiles bounds the files that a note names.
const maxNamedFiles = 20

var (
	// ErrUnsaved is a call that has run, while its files are in no checkpoint.
	ErrUnsaved = errors.New("the files that it has changed could not be saved")

	errRebuilt     = errors.New("the checkout was made anew while it ran")
	errInterrupted = fmt.Errorf("the checkpoint took more than %v after the call was stopped", lateSnapshotTimeout)
)

// save takes a checkpoint of a managed workspace. It outlasts a cancel, but not for long,
// and then tries only once.
func (r *runner) save(ctx context.Context) (session.Checkpoint, error) {
	late, stop := outlast(ctx)
	defer stop()
	saved, err := r.saveUntil(late, ctx)
	if err != nil && late.Err() != nil {
		err = errInterrupted
	}
	return saved, err
}

func (r *runner) saveUntil(ctx, patience context.Context) (session.Checkpoint, error) {
	if err := r.CheckOwner(); err != nil {
		return session.Checkpoint{}, err
	}
	// What a call has changed is saved even if its user has been removed meanwhile, which open would refuse.
	if r.checkout == nil {
		if err := r.open(ctx); err != nil {
			return session.Checkpoint{}, err
		}
	}
	return r.checkout.Save(ctx, patience)
}

// saveOnce takes a checkpoint that no call waits for. The workspace is open.
func (r *runner) saveOnce(ctx context.Context) (session.Checkpoint, error) {
	if err := r.CheckOwner(); err != nil {
		return session.Checkpoint{}, err
	}
	saved, err := r.checkout.SaveOnce(ctx)
	if err != nil && ctx.Err() == nil {
		r.Log.Warn("cannot take a checkpoint", zap.String("workspace", r.checkout.ID), zap.Error(err))
	}
	return saved, err
}

// SaveFiles takes a checkpoint of the session's managed workspace, if that is open.
func (rt *Runtime) SaveFiles(ctx context.Context, scope Scope) {
	r := rt.newRunner(scope)
	r.checkout, _ = r.Shared.opened(r.State.Info.Directory)
	if r.checkout != nil {
		_, _ = r.saveOnce(ctx) // The manager tries again before the workspace leaves the disk.
	}
}

// settle completes the report on a call in a managed workspace, once its files are durable.
// If they cannot be made so, the call is lost.
func (c *call) settle(ctx context.Context, outcome CallOutcome, finished lifecycle.CallFinished) CallOutcome {
	if !c.ran {
		finished.Snapshot = c.snapshotAfter(ctx, nil, c.unchanged)
		outcome.Command = finished
		return outcome
	}
	if finished.Job == nil && c.tree.Tree != nil && c.tree.Alive() {
		c.tree.Stop() // Or what is left of it could write after the checkpoint.
	}
	saved, err := c.save(ctx)
	if err == nil {
		err = c.checkSameCheckout(ctx)
	}
	if err != nil {
		finished.Job = nil
		return CallOutcome{Command: finished, Lost: fmt.Errorf("%w: %s", ErrUnsaved, c.Secrets.Redact(err.Error()))}
	}
	finished.Snapshot = c.snapshotAfter(ctx, finished.Job, func(context.Context, string) string { return saved.Snapshot })
	finished.Notice = c.notKeptNotice(session.CauseUnsaved, saved)
	if finished.Notice != nil {
		finished.Result.Output = append(slices.Clip(finished.Result.Output), "["+finished.Notice.Text+"]")
	}
	outcome.Command = finished
	return outcome
}

// checkSameCheckout fails if the files that the call has worked on were replaced before its checkpoint.
func (c *call) checkSameCheckout(ctx context.Context) error {
	began := c.checkout.Rebuilds
	if span, found := c.State.Step().Snapshot.SpanOf(c.Call.ID); found && c.attached {
		began = span.Rebuilds
	}
	late, stop := outlast(ctx)
	defer stop()
	held := c.checkout
	c.checkout = nil // Opening it again also brings the model's notice up to date.
	err := c.open(late)
	if errors.Is(err, session.ErrForbidden) {
		c.checkout = held // Its user has been removed, so no model will go on with these files.
		return nil
	}
	if err != nil {
		return err
	}
	if c.checkout.Rebuilds != began {
		return errRebuilt
	}
	return nil
}

// unchanged returns the snapshot before a call that has not run.
func (c *call) unchanged(context.Context, string) string {
	span, _ := c.State.Step().Snapshot.SpanOf(c.Call.ID)
	return span.Start
}

// saveTurn adds a checkpoint to the reply that ends a turn. It has what jobs, hooks and
// subagents have changed since the last call, and is what a fork of the turn begins with.
func (s *step) saveTurn(ctx context.Context, ended *lifecycle.StreamEnded) {
	saved, err := s.saveOnce(ctx)
	if err == nil {
		ended.Snapshot = &session.Snapshot{Root: s.checkout.Directory, Start: saved.Snapshot, End: saved.Snapshot}
		ended.Notice = s.notKeptNotice(session.CauseCheckout, saved)
		return
	}
	if ctx.Err() == nil {
		text := s.Secrets.Redact("What has changed in the workspace since the last call is not saved yet: " + err.Error())
		ended.Notice = &lifecycle.Notice{Cause: session.CauseUnsaved, Text: text, Description: text, Subjects: []string{s.Execution}}
	}
}

// notKeptNotice names the files that a checkpoint lacks, unless the session has been told of them.
func (r *runner) notKeptNotice(cause session.Cause, saved session.Checkpoint) *lifecycle.Notice {
	n := &lifecycle.Notice{Cause: cause}
	var untold []session.NotKept
	for _, file := range saved.NotKept {
		subject := fmt.Sprintf("%.8x", sha256.Sum256([]byte(file.Path))) // A path may be long, and this stays in the state.
		if !r.State.WasTold(subject) {
			untold = append(untold, file)
			n.Subjects = append(n.Subjects, subject)
		}
	}
	if len(untold) == 0 {
		return nil
	}
	n.Text = r.Secrets.Redact("Not kept in the workspace's checkpoint, and so lost if the workspace moves to another node: " +
		listNotKept(untold, saved.MoreNotKept))
	n.Description = n.Text
	return n
}

func listNotKept(files []session.NotKept, more int) string {
	var names []string
	for _, file := range files[:min(len(files), maxNamedFiles)] {
		names = append(names, fmt.Sprintf("%.200q (%s)", file.Path, file.Reason))
	}
	more += len(files) - len(names)
	if more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ") + "."
}
