package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/agent/hooks"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/plugin"
)

// A slash command has effects if it is a plugin's, or if its template runs a shell. Like
// a tool call, it runs only after its start has been synced, and never twice:
//
//  1. Prepare finds that it has effects, and returns HasEffects.
//  2. The coordinator journals the start, and prepares it again as started.
//  3. A retry waits for the run under way, or is answered from the journal.

// MaxCommandError bounds, in characters, what is kept of a slash command's failure.
const MaxCommandError = 2000

var errNotStarted = errors.New("the command's start has not been journaled")

// runPluginCommand runs a plugin's command. That may prompt its session, wait for it and interrupt it.
func (p *preparation) runPluginCommand(ctx context.Context, catalog plugins.Catalog) (Prepared, error) {
	if !p.started {
		return Prepared{Status: HasEffects}, nil
	}
	ctx = identity.With(ctx, identity.Caller{Kind: identity.Plugin, Session: p.Owner.Session, Command: p.Item})
	err := catalog.Execute(ctx, p.Command, plugin.Input{
		SessionID: p.Owner.Session,
		ID:        p.Item,
		Prompt:    hooks.PromptOf(p.Input),
		Metadata:  p.Input.Metadata,
		Delivery:  p.Delivery,
		AdmitOnly: !p.Wake,
	})
	if err == nil {
		// A command that was cancelled may return no error, yet has not done its work.
		err = ctx.Err()
	}
	if err != nil {
		// Only the text is kept, so that the plugin's error is not taken for one about this request.
		return Prepared{}, fmt.Errorf("%w: the command %s failed: %.*s",
			session.ErrInvalid, p.Command, MaxCommandError, err.Error())
	}
	return Prepared{Status: CommandRan}, nil
}

// expandTemplate turns a slash command into the prompt that it stands for.
func (p *preparation) expandTemplate(ctx context.Context, offered *profile.Profile) error {
	command := offered.Command(p.Command)
	if command == nil {
		return op.NoEntry("command", p.Command)
	}
	text, files, err := command.Expand(p.Input.Text, p.Workspace.Directory, func(line string) (string, error) {
		return p.runShell(ctx, line)
	})
	if errors.Is(err, workspace.ErrHung) {
		return err // The request is not at fault.
	}
	if err != nil {
		return fmt.Errorf("%w: the command %s: %w", session.ErrInvalid, command.Name, err)
	}
	p.Input.Text = text
	p.Input.Files = slices.Concat(p.Input.Files, files)
	agent := offered.Agent(command.Agent)
	namesSubagent := agent != nil && agent.Mode == subagentMode
	if command.Subagent || namesSubagent {
		p.Input.Description = "/" + command.Name
		p.Input.Delegate = &session.Selection{Agent: cmp.Or(command.Agent, "general"), Model: command.Model}
	} else {
		p.selected = lifecycle.Switch{Agent: command.Agent, Model: command.Model}
	}
	if err := p.Place.CheckAgent(ctx, command.Agent); err != nil {
		return err
	}
	return op.CheckModel(ctx, p.Models.Config(), command.Model)
}

// runShell runs a command line of a template.
func (p *preparation) runShell(ctx context.Context, line string) (string, error) {
	_, plan, err := p.planOwnCommand(ctx, p.plugins, line, p.tree)
	if err != nil {
		return "", err
	}
	if !p.started {
		return "", errNotStarted
	}
	result, err := plan.Run(ctx)
	return p.Secrets.Redact(strings.Join(result.Output, "\n")), err
}

// deniedCommand is a command line that a permission rule denies.
type deniedCommand string

func (line deniedCommand) Error() string {
	return fmt.Sprintf("a permission rule denies %.200q", string(line))
}

// planOwnCommand plans a command line that a user has asked for, and no model. So only a
// deny rule stands in its way.
func (r *runner) planOwnCommand(
	ctx context.Context, loaded *plugins.Location, line string, tree exec.Tree,
) (*tool.Env, *tool.Plan, error) {
	catalog, agent, err := r.Place.Agent(r.State.Info.Agent)
	if err != nil {
		return nil, nil, err
	}
	rules, err := r.awaitRules(ctx, catalog.Profile, agent)
	if err != nil {
		return nil, nil, err
	}
	input, _ := json.Marshal(map[string]string{"command": line}) // Strings always encode.
	env, err := r.toolEnv(ctx, catalog.Profile.Location, tree)
	if err != nil {
		return nil, nil, err
	}
	env.Rules = rules
	env.BeforeShell = hooks.BeforeShell(loaded, false)
	shell := r.Tools.Find("shell")
	plan, err := workspace.ReadOrFail(ctx, env.Directory, func() (*tool.Plan, error) { return shell.Plan(env, input) })
	if err != nil {
		return nil, nil, err
	}
	for _, access := range plan.Access {
		if effect, _ := rules.Evaluate(nil, access); effect == session.Deny {
			return nil, nil, deniedCommand(line)
		}
	}
	return env, plan, nil
}
