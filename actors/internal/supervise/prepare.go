package supervise

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

var errCommandInterrupted = fmt.Errorf(
	"%w: the command was interrupted, and may have done part of its work", session.ErrConflict)

// preparation is a prompt whose attachments, hooks or slash command a runner sees to.
//
// A slash command has effects if it is a plugin's, or if its template runs a shell. Like a
// tool call, it then runs only after its start has been synced, and never twice:
//
//  1. The runner finds that it has effects, and stops before the first.
//  2. The coordinator journals the start, and has it prepared again as started.
//  3. A retry waits for the run under way, or is answered from the journal.
type preparation struct {
	request *request
	prompt  op.Prompt
	// retries have come meanwhile with the same id and content.
	retries []*request
	runner  driver.RunnerID
	// started says that the start of its command is journaled.
	started bool
	// finished says that its retries are being performed, and must not wait for it again.
	finished bool
}

// answer answers the prompt and its retries, with no item.
func (p *preparation) answer(err error) {
	p.request.answer(op.Admitted{}, err)
	for _, retry := range p.retries {
		retry.answer(op.Admitted{}, err)
	}
}

func (p *preparation) addRetry(r *request, retry op.Prompt) {
	if retry.Digest != p.prompt.Digest {
		r.fail(fmt.Errorf("%w: %s was used for other content", session.ErrConflict, retry.Item))
		return
	}
	p.retries = append(p.retries, r)
}

// firstTry returns the preparation that has taken the prompt's id, or nil.
func (c *coordinator) firstTry(prompt op.Prompt) *preparation {
	for _, p := range c.preparations {
		if p.finished || p.prompt.Item != prompt.Item {
			continue
		}
		if !p.started && c.driver.Stopping(p.runner) {
			continue // It will come to nothing, and this prompt has come after the interrupt.
		}
		// A plugin's command may admit a plain prompt under its own id, so only another
		// command conflicts with it.
		bothCommands := p.prompt.Command != "" && prompt.Command != ""
		if p.prompt.Digest == prompt.Digest || bothCommands {
			return p
		}
	}
	return nil
}

// commandRunner returns the runner of this session's slash command, if that is the caller, or 0.
func (c *coordinator) commandRunner(caller identity.Caller) driver.RunnerID {
	item := caller.CommandIn(c.owner.Session)
	for _, p := range c.preparations {
		if p.started && p.prompt.Item == item {
			return p.runner
		}
	}
	return 0
}

// sentByStoppedCommand reports whether an interrupt has reached the command that sent r.
// Its prompts must not start a turn after the cancel.
func (c *coordinator) sentByStoppedCommand(r *request) bool {
	return c.driver.Stopping(c.commandRunner(r.Caller))
}

func (c *coordinator) prepare(p *preparation) {
	started := c.driver.StartPreparing()
	p.runner = started.ID
	c.preparations = append(c.preparations, p)

	runtime, scope := c.host.Agent, c.scope(started)
	prompt, journaled := p.prompt, p.started
	// Hooks work for whoever has sent the prompt, but are no part of the sender's command.
	caller := p.request.Caller
	caller.Command = ""
	tree := runtime.Tree(scope, uuid.NewString())
	c.spawn(&runner{id: started.ID, kind: started.Work, tree: tree}, caller, func(ctx context.Context) result {
		prepared, err := runtime.Prepare(ctx, scope, prompt, journaled, tree)
		return result{outcome: failedOr(nil, err), prepared: &prepared}
	})
}

// finishPreparation admits a prepared prompt, takes its command a stage on, or says why not.
func (c *coordinator) finishPreparation(p *preparation, done result) {
	failure, _ := done.outcome.(driver.Failed)
	var prepared agent.Prepared
	if failure.Err == nil {
		prepared = *done.prepared
	}
	status := prepared.Status
	stopped := c.driver.Stopping(p.runner)
	// In a cluster, the next owner goes on with a prompt that this one admits.
	handedOver := status == agent.Ready && !stopped && c.host.Node.Ownership.Transferable()
	switch {
	case c.state().Deleting || c.state().Next == 0:
		p.answer(c.notFound())
	case status == agent.ConditionRan:
		p.request.answer(prepared.Checked, nil)
	case status == agent.CommandRan:
		c.endCommand(p, "")
		p.answer(nil)
	case c.host.Leaving() && !handedOver:
		p.answer(op.ErrClosing)
	case stopped && p.started:
		p.answer(errCommandInterrupted)
	case stopped:
		p.answer(op.ErrNotAdmitted)
	case done.panicked:
		// Nobody knows how far a command has come, so its end is not journaled.
		p.answer(fmt.Errorf("cannot prepare the prompt: %w", failure.Err))
	case failure.Err != nil:
		c.endCommand(p, failure.Err.Error())
		p.answer(failure.Err)
	case status == agent.HasEffects:
		c.startCommand(p, prepared.Template)
	default:
		p.request.answer(c.admitPrepared(p.request, prepared))
		// It stays in the list, so that the retries are answered even if one of them panics.
		p.finished = true
		for _, retry := range p.retries {
			c.perform(retry) // It finds the admission, and may ask for a wake.
		}
	}
	c.preparations = slices.DeleteFunc(c.preparations, func(other *preparation) bool { return other == p })
}

func (c *coordinator) admitPrepared(r *request, prepared agent.Prepared) (op.Admitted, error) {
	if c.sentByStoppedCommand(r) {
		return op.Admitted{}, op.ErrNotAdmitted
	}
	prior, err := c.priorAdmission(prepared.Prompt)
	if err != nil {
		return op.Admitted{}, err
	}
	p := prepared.Prompt
	return c.admit(r, lifecycle.Admit{Admitted: p.Admitted, Switch: prepared.Switch, Firing: p.Firing}, prior)
}

func (c *coordinator) startCommand(p *preparation, template bool) {
	started := session.CommandStarted{Item: p.prompt.Item, Name: p.prompt.Command, Digest: p.prompt.Digest, By: p.request.Caller.Person()}
	if err := c.submit(lifecycle.StartSlashCommand{CommandStarted: started, Template: template}).Err; err != nil {
		p.answer(err)
		return
	}
	c.prepare(&preparation{request: p.request, prompt: p.prompt, retries: p.retries, started: true})
}

// endCommand journals the end of a started command that has admitted no prompt of its own.
func (c *coordinator) endCommand(p *preparation, failure string) {
	if p.started {
		ended := lifecycle.EndSlashCommand{Item: p.prompt.Item, Error: fmt.Sprintf("%.*s", agent.MaxCommandError, failure)}
		c.step(driver.Report{Command: ended})
	}
}
