package family

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/agent/history"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
)

// Poll is what [Family.PollChild] has found.
type Poll struct {
	// Ended is the subagent's result. It is nil while the subagent works, and if it
	// cannot be reached now, in which case the next sweep asks again.
	Ended *lifecycle.ChildEnded
	// InDoubt says that the subagent is unknown or quarantined. Ended.Text tells why.
	InDoubt bool
}

// PollChild starts a subagent if it has not been started, and returns its result if it has ended.
//
// It ignores the end of ctx. A request that is given up may be performed all the same,
// and a subagent must not start after the cancel that was meant to stop it.
func (f *Family) PollChild(ctx context.Context, owner store.Owner, parent *lifecycle.State, work session.Delegated) Poll {
	ctx = context.WithoutCancel(ctx)
	poll, err := f.poll(ctx, owner, parent, work)
	for f.mayStillArrive(owner, err) {
		if clock.Sleep(f.Closing, f.Clock, retryDelay) != nil {
			break
		}
		poll, err = f.poll(ctx, owner, parent, work)
	}
	switch {
	case op.Temporary(err):
		return Poll{}
	case err != nil:
		return ended(work, session.Failed, err.Error())
	}
	return poll
}

func ended(work session.Delegated, outcome session.Outcome, text string) Poll {
	return Poll{Ended: &lifecycle.ChildEnded{Prompt: work.Prompt, Outcome: outcome, Text: text}}
}

// mayStillArrive reports whether a request that has failed with err may still be on its way
// to another node. Such a request is repeated until it succeeds, which makes a late copy harmless.
func (f *Family) mayStillArrive(owner store.Owner, err error) bool {
	if !errors.Is(err, session.ErrUnavailable) || !f.Router.MayArriveLate() {
		return false
	}
	if f.Leaving() || f.Store.Check(owner) != nil {
		return false // The parent's next owner polls again.
	}
	// A host that is not ready, although its cluster is, has refused the request itself.
	return f.Ready() == nil || f.Membership.Ready() != nil
}

func (f *Family) poll(ctx context.Context, owner store.Owner, parent *lifecycle.State, work session.Delegated) (Poll, error) {
	// The admission is read first, so that the child's state is no older than it.
	admitted, err := f.Store.Admission(work.Child, work.Prompt)
	if err != nil {
		return Poll{}, err
	}
	if admitted == nil {
		return Poll{}, f.start(ctx, owner, parent, work)
	}
	view, err := f.Reader.View(ctx, work.Child)
	if err != nil || view.State.Phase().Busy() {
		return Poll{}, err
	}
	if hold := view.State.Hold; hold != nil {
		poll := ended(work, session.Failed, describeHold(work.Child, hold))
		poll.InDoubt = true
		return poll, nil
	}
	return f.result(view.State, work)
}

func describeHold(child string, hold *session.Held) string {
	return fmt.Sprintf("The subagent %s is %s. %s", child, hold.State, hold.Reason)
}

// result reads what an idle child has made of its task.
func (f *Family) result(child *lifecycle.State, work session.Delegated) (Poll, error) {
	interrupted := ended(work, session.Interrupted, "The subagent was interrupted.")
	if child.Item(work.Prompt) != nil {
		return interrupted, nil // The task is parked in the child's inbox.
	}
	delivered, err := f.Store.DeliverySeq(work.Child, work.Prompt)
	if err != nil {
		return Poll{}, err
	}
	outcome := child.Info.Outcome
	if delivered == nil || outcome == session.Interrupted {
		return interrupted, nil
	}

	text, err := f.outcomeText(child, *delivered)
	if err != nil {
		return Poll{}, err
	}
	if len(text) > f.MaxResultBytes {
		kept := f.Outputs.Folder(child.Info.Parent).Save(text)
		text = fmt.Sprintf("%s\n[The middle of the answer is left out. %s]", history.Clip(text, f.MaxResultBytes), kept.Note)
	}
	return ended(work, outcome, cmp.Or(text, "The subagent gave no answer.")), nil
}

// outcomeText returns the answer or the failure of a child's turn that began at from.
func (f *Family) outcomeText(child *lifecycle.State, from uint64) (string, error) {
	reader := history.Reader{Source: f.Store, State: child}
	if child.Info.Outcome != session.Failed {
		return reader.Answer(from)
	}
	idle, err := f.Store.Last(child, session.IdleMessage, child.Next)
	if idle == nil || idle.Seq < from || idle.Failure == nil {
		return "", err
	}
	if idle.Failure.Type != session.FailureOutputLimit {
		return idle.Failure.Message, nil
	}
	answer, err := reader.Answer(from)
	return strings.TrimSpace(idle.Failure.Message + "\n\n" + answer), err
}

// start creates a subagent's session and sends it its task. It can be repeated, since
// the ids of both are in the parent's journal.
func (f *Family) start(ctx context.Context, owner store.Owner, parent *lifecycle.State, work session.Delegated) error {
	if err := f.Store.Check(owner); err != nil {
		return fmt.Errorf("%w: %w", session.ErrUnavailable, err)
	}
	// The step that has asked for the child is billed first, so that the child sees it in every budget.
	if unbilled := parent.Meter.Unbilled; len(unbilled) > 0 {
		if _, err := f.Budgets.post(ctx, parent.Info, unbilled); err != nil {
			return err
		}
	}
	setup := session.Setup{
		User:      parent.Info.User,
		Parent:    parent.Info.ID,
		Depth:     parent.Info.Depth + 1,
		Task:      parent.Info.Task,
		Directory: parent.Info.Directory,
		Project:   parent.Info.Project,
		Subpath:   parent.Info.Subpath,
		Title:     work.Title,
		Agent:     work.Agent,
		Model:     work.Model,
		Rules:     work.Rules,
	}
	created, err := op.Ask(ctx, f.Sessions, work.Child, op.Create{ID: work.Child, Setup: setup})
	if err != nil {
		return err
	}
	if err := f.Budgets.inheritMeter(ctx, parent.Info.ID, work.Child); err != nil {
		return err
	}
	if err := f.applySettings(ctx, created.Info, work); err != nil {
		return err
	}
	return f.sendTask(ctx, work, parent.TreeRoot())
}

// sendTask admits a subagent's task. Its steps, jobs and subagents count against the session root.
func (f *Family) sendTask(ctx context.Context, work session.Delegated, root string) error {
	if err := f.Ready(); err != nil {
		return err
	}
	task, err := op.NewPrompt(session.Prompt{ID: work.Prompt, Text: work.Text}, f.MaxTaskBytes)
	if err != nil {
		return err
	}
	task.Root = root
	_, err = op.Ask(ctx, f.Sessions, work.Child, task)
	return err
}

// applySettings gives a child from an earlier call the rules, agent and model that this
// call was approved with. A new child has them already.
func (f *Family) applySettings(ctx context.Context, child session.Info, work session.Delegated) error {
	if !slices.Equal(child.Rules, work.Rules) {
		rules := append([]session.Rule{}, work.Rules...) // Never nil, which JSON would turn into "no change".
		if err := f.command(ctx, work.Child, lifecycle.Change{Rules: &rules}); err != nil {
			return err
		}
	}
	if child.Agent == work.Agent && child.Model == work.Model {
		return nil
	}
	return f.command(ctx, work.Child, lifecycle.Switch{Agent: work.Agent, Model: work.Model})
}
