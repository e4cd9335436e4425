package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
)

func (c *coordinator) scope() agent.Scope { return agent.Scope{Owner: c.owner, State: c.state} }

func reportOf(cmd lifecycle.Command, err error) any {
	if err != nil {
		return lost(err.Error())
	}
	return cmd
}

// drafted is the notice that a draft has grown.
type drafted struct{ draft *feed.Draft }

func (c *coordinator) askModel(e lifecycle.AskModel) {
	if c.history == nil {
		c.history = &agent.History{}
	}
	root, self := c.host.system.Root, c.actor.Self()
	var draft *feed.Draft
	draft = feed.NewDraft(e.Ticket, func() { root.Send(self, drafted{draft}) })
	c.draft = draft
	rt, scope := c.host.agent, c.scope()
	in := agent.StepInput{History: c.history, Recent: c.recent, Draft: draft}
	c.recent = c.recent.from(c.state.Step().Seq)
	c.spawn(&runner{kind: streaming}, func(ctx context.Context) any { return reportOf(rt.AskModel(ctx, scope, e, in)) })
}

// showDraft journals the parts that have begun or ended, and then publishes what
// is new in the open ones.
func (c *coordinator) showDraft(d *feed.Draft) {
	if d != c.draft {
		return
	}
	parts := d.Parts()
	news := !slices.EqualFunc(parts, c.state.Step().Parts, func(a, b lifecycle.Part) bool { return a.Ended == b.Ended })
	if news && c.join == nil && len(c.backlog) == 0 {
		c.report(lifecycle.Streaming{Ticket: d.Ticket, Parts: parts})
	}
	if d == c.draft {
		c.host.publisher.Deltas(c.state, d)
	}
}

func (c *coordinator) summarise(e lifecycle.Summarise) {
	rt, scope := c.host.agent, c.scope()
	c.spawn(&runner{kind: streaming}, func(ctx context.Context) any { return reportOf(rt.Summarise(ctx, scope, e)) })
}

func (c *coordinator) runCall(e lifecycle.RunCall) {
	rt, scope := c.host.agent, c.scope()
	r := &runner{kind: calling}
	if e.Marker != "" {
		r.tree = rt.Tree(scope, e.Marker)
	}
	c.spawn(r, func(ctx context.Context) any {
		outcome, err := rt.RunCall(ctx, scope, e, r.tree)
		r.news = outcome.News
		if outcome.Cut {
			return cut(outcome.Command.(lifecycle.CallFinished))
		}
		return reportOf(outcome.Command, err)
	})
}

// writeTitle asks for a title beside the step, if the session has none. What
// fails, or is cut by a cancel or a crash, is tried again with the next turn.
func (c *coordinator) writeTitle(step lifecycle.AskModel) {
	rt, scope := c.host.agent, c.scope()
	if !rt.WantsTitle(c.state) || c.titling == step.Execution || c.running(func(r *runner) bool { return r.kind == titling }) {
		return
	}
	c.titling = step.Execution
	c.spawn(&runner{kind: titling}, func(ctx context.Context) any { return rt.Title(ctx, scope, step.Model) })
}

func (c *coordinator) prepare(pending *pendingPrompt) {
	rt, scope, o := c.host.agent, c.scope(), pending.op
	tree := rt.Tree(scope, uuid.NewString())
	c.spawn(&runner{kind: preparing, prompt: pending, tree: tree}, func(ctx context.Context) any {
		prepared, err := rt.Prepare(ctx, scope, o.Prompt, o.Started, tree)
		switch {
		case err != nil:
			return err
		case prepared.Status == agent.HasEffects:
			return commandHasEffects{template: prepared.Template}
		case prepared.Status == agent.CommandRan:
			return commandRan{}
		}
		o.Prompt, o.Switch, o.Prepared = prepared.Prompt, prepared.Switch, true
		return o
	})
}

// route says how a session's next step would run. It touches no file.
func (c *coordinator) route(info *session.Info) lifecycle.Route {
	return c.host.agent.Route(info, c.routed)
}

func (c *coordinator) findRoute() {
	if c.running(func(r *runner) bool { return r.kind == routing }) {
		return
	}
	rt, scope := c.host.agent, c.scope()
	c.spawn(&runner{kind: routing}, func(ctx context.Context) any {
		found, err := rt.FindRoute(ctx, scope)
		if err != nil {
			return nil
		}
		return found
	})
}

// routeFound starts the step that has waited.
func (c *coordinator) routeFound(f finished) {
	if f.runner.asked {
		return // The decision that ends the join asks again, if a step is still due.
	}
	switch report := f.report.(type) {
	case *agent.Routing:
		c.routed = report
	case lost:
		c.routed = &agent.Routing{Directory: c.state.Info.Directory}
	}
	c.report(lifecycle.Wake{})
}

var errCommandInterrupted = fmt.Errorf("%w: the command was interrupted, and may have done part of its work", session.ErrConflict)

// A preparing runner may report these of a slash command.
type (
	// commandHasEffects asks for its start to be journaled.
	commandHasEffects struct{ template bool }
	// commandRan says that a plugin's command has succeeded. It gives no item.
	commandRan struct{}
)

// runningCommand returns the runner of the command with an id, or nil.
func (c *coordinator) runningCommand(item string) *runner {
	for r := range c.runners {
		if r.prompt != nil && r.prompt.op.Started && r.prompt.op.Item == item {
			return r
		}
	}
	return nil
}

// startCommand journals a command's start, and runs it.
func (c *coordinator) startCommand(pending *pendingPrompt, found commandHasEffects) error {
	o := &pending.op
	started := session.CommandStarted{Item: o.Item, Name: o.Command, Digest: o.Digest}
	if err := c.command(lifecycle.StartSlashCommand{CommandStarted: started, Template: found.template}); err != nil {
		return err
	}
	o.Started = true
	c.prepare(pending)
	return nil
}

// endCommand journals the outcome of a command that has admitted no prompt of its own.
func (c *coordinator) endCommand(item string, failure error) {
	ended := lifecycle.EndSlashCommand{Item: item}
	if failure != nil {
		ended.Error = fmt.Sprintf("%.*s", agent.MaxCommandError, failure.Error())
	}
	c.report(ended)
}

// priorRun reports whether a command has started under op's id before, and returns the
// answer for its retry. prior is what was admitted under that id, if anything.
func (h *Host) priorRun(id string, o promptOp, prior *store.Found[session.Admitted]) (ran bool, answer error) {
	if prior != nil && prior.Data.Digest == o.Digest {
		return false, nil // It is a template's prompt, which answers as any other does.
	}
	started, ended, err := h.store.CommandRun(id, o.Item)
	switch {
	case started == nil || err != nil:
		return false, err
	case started.Digest != o.Digest:
		return true, fmt.Errorf("%w: %s was used for other content", session.ErrConflict, o.Item)
	case ended == nil:
		return true, fmt.Errorf("%w: the command %s has started under the id %s before, and was cut short. It may have done part of its work. "+
			"To run it again, use a new id", session.ErrConflict, o.Command, o.Item)
	case ended.Error != "":
		return true, fmt.Errorf("%w: the command has run under the id %s before, and is not run again. Its error was: %s",
			session.ErrInvalid, o.Item, ended.Error)
	}
	return true, nil
}

// dropRoute lets go of what no step waits for. A report counts, however old, until
// the step has started or the budgets have been read for it; otherwise a busy host
// could read files and budgets by turns for ever.
func (c *coordinator) dropRoute() {
	billed := true
	for r := range c.runners {
		if r.kind == routing && (c.state == nil || c.state.Exec == nil) {
			r.cancel()
		}
		if r.kind == billing {
			billed = false
		}
	}
	if billed {
		c.routed = nil
	}
}

// useTreeOp answers with the refusal, if there is one. As a value it keeps its type on
// the way to another node.
type useTreeOp lifecycle.UseTree

func (o useTreeOp) perform(c *coordinator, r *request) {
	err := c.command(lifecycle.UseTree(o))
	if refusal, refused := errors.AsType[*session.Failure](err); refused {
		r.finish(op.TreeUsed{Refusal: refusal}, nil)
		return
	}
	r.finish(op.TreeUsed{}, err)
}
