package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/plugin"
)

// A slash command has effects if it is a plugin's, or if its template runs a shell. Like
// a tool call, it runs only after its start has been synced, and never twice:
//
//  1. A preparing runner finds that it has effects, and stops with errUnjournaled.
//  2. The coordinator journals the start, and prepares it again as Started.
//  3. A retry waits for the run under way, or is answered from the journal.

// maxCommandError bounds, in characters, what is kept of a command's failure.
const maxCommandError = 2000

var (
	errUnjournaled        = errors.New("the command's start has not been journaled")
	errCommandInterrupted = fmt.Errorf("%w: the command was interrupted, and may have done part of its work", session.ErrConflict)
)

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

// execute runs a plugin's command. That may prompt its session, wait for it and interrupt it.
func (p *preparation) execute(ctx context.Context, catalog plugins.Catalog) error {
	p.ofPlugin = true
	if !p.Started {
		return errUnjournaled
	}
	ctx = identity.With(ctx, identity.Caller{Kind: identity.Plugin, Session: p.info.ID, Command: p.Item})
	err := catalog.Execute(ctx, p.Command, plugin.Input{
		SessionID: p.info.ID, ID: p.Item, Prompt: promptOf(p.Input), Metadata: p.Input.Metadata, Delivery: p.Delivery, AdmitOnly: !p.Wake,
	})
	// A command that heeds its cancel may return no error, yet has not done its work.
	if err = cmp.Or(err, ctx.Err()); err != nil {
		// It is no longer wrapped, lest it pass for an error about this request.
		return fmt.Errorf("%w: the command %s failed: %.*s", session.ErrInvalid, p.Command, maxCommandError, err.Error())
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
		ended.Error = fmt.Sprintf("%.*s", maxCommandError, failure.Error())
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
