package task

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/answer"
)

// schemaKey names the instruction entry that tells the model of the schema. Unlike a prompt,
// an entry outlasts a compaction.
const schemaKey = "result-schema"

func (d driver) makeWorkspace(ctx context.Context) error {
	var at *location
	refusal, err := d.tryRemote(ctx, func() error {
		made, err := d.o.Workspaces.CreateFrom(ctx, d.t.Workspace, *d.t.Spec.Source)
		if err == nil {
			at, err = d.locationOf(ctx, made.Directory)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case refusal != nil:
		return d.conclude(ctx, failed(session.FailureWorkspace, "The workspace could not be made: "+d.describe(refusal)))
	}
	return d.update(ctx, func(t *task) {
		t.Location = at
		t.Directory = at.Directory
	})
}

// send gives the session the task's latest input. For the first, it makes the session.
func (d driver) send(ctx context.Context) error {
	// A request that is given up may be performed all the same, after the stop that was meant
	// for it. So each is waited for, and an interrupt cuts the preparation of a prompt short.
	unstoppable, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(d.o.Closing, cancel)()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), errUnwanted) {
			_, _ = op.Ask(naming(unstoppable, ""), d.o.Sessions, d.t.Session, op.Interrupt{}) // The task's end interrupts again.
		}
	})()

	err := d.deliver(unstoppable, ctx)
	switch {
	case err == nil:
		return d.update(ctx, func(t *task) {
			t.State = session.TaskRunning
			t.Sent = true
			t.Prompted = true
			t.BudgetDue = false
		})
	case op.Temporary(err) || d.passing(ctx, err):
		return err
	case errors.Is(err, session.ErrNotFound):
		return d.conclude(ctx, deleted())
	case errors.Is(err, op.ErrNotAdmitted):
		return d.conclude(ctx, interrupted(session.FailureAborted, "The task's prompt was interrupted. "+d.t.howToGoOn()))
	}
	return d.conclude(ctx, failed(session.FailurePrompt, "The task's prompt was refused: "+d.describe(err)))
}

// deliver sends no prompt once wanted has ended.
func (d driver) deliver(ctx, wanted context.Context) error {
	t := d.t
	prompt := session.Prompt{ID: t.Prompt, Kind: session.SyntheticItem, Text: t.Followup}
	if !t.Prompted {
		c, err := d.contentOf(t)
		if err != nil {
			return err
		}
		if err := d.makeSession(ctx, c); err != nil {
			return err
		}
		prompt = c.prompt(t.Prompt, t.Spec.Command)
	}
	if t.BudgetDue {
		if err := d.o.Budgets.SetForTask(ctx, t.Session, t.budget()); err != nil {
			return err
		}
	}
	if err := errors.Join(wanted.Err(), d.o.Ready()); err != nil {
		return err
	}
	request, err := op.NewPrompt(prompt, d.o.Config.Limits.RequestBytes)
	if err != nil {
		return err
	}
	request.Gated = true
	if t.Prompted && t.By != "" {
		ctx = naming(ctx, t.By) // It is the host's own text, sent because they have resumed the task.
	}
	_, err = op.Ask(ctx, d.o.Sessions, t.Session, request)
	if errors.Is(err, session.ErrNoEntry) {
		return fmt.Errorf("there is no command named %q", t.Spec.Command)
	}
	return err
}

// budget returns nil for the host's default.
func (t *task) budget() *session.Budget {
	if t.Spec.Budget == (session.Budget{}) {
		return nil
	}
	return &t.Spec.Budget
}

func (d driver) makeSession(ctx context.Context, c content) error {
	t := d.t
	if t.Spec.Source != nil { // A plain directory was checked with the task, and may be on another node.
		if err := d.o.Offer.At(t.Location.User, t.Directory).CheckAgent(ctx, t.Spec.Agent); err != nil {
			return err
		}
	}
	_, err := d.o.Create(ctx, t.Session, session.Setup{
		User:      t.Location.User,
		Task:      t.TaskRef,
		Directory: t.Location.Directory,
		Project:   t.Location.Project,
		Subpath:   t.Location.Subpath,
		Title:     t.Title,
		Agent:     t.Spec.Agent,
		Model:     t.Spec.Model,
	})
	if err != nil || !t.HasSchema {
		return err
	}
	schema, err := answer.Compile(c.Schema)
	if err != nil {
		return err
	}
	text, _ := json.Marshal(schema.Instruction()) // A string always encodes.
	return op.Do(ctx, d.o.Sessions, t.Session, lifecycle.Instruct{Key: schemaKey, Value: text})
}
