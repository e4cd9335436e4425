package actors

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/tool/permission"
	"github.com/troupe/troupe/plugin"
)

func (c *call) header() plugin.Call {
	return plugin.Call{SessionID: c.owner.Session, Agent: c.state.Step().Agent, MessageID: c.Ticket.Message, ID: c.Call.ID}
}

// hookBefore is a call's first stretch, if a plugin wants to see it. The outcome
// is journaled, so no later stretch and no later owner asks the plugins again. It
// returns nil if the call has no such stretch, or is past it.
func (c *call) hookBefore(ctx context.Context) (report any) {
	var err error
	if c.plugins, err = c.scene.plugins(ctx); err == nil {
		if c.Ticket.Hooked || c.Ticket.Started || c.Ticket.Grants > 0 || c.state.Step().Manual || !c.plugins.Has((*plugin.ToolBefore)(nil)) {
			return nil
		}
		if report, err = c.rewrite(ctx); err == nil {
			return report
		}
	}
	if ctx.Err() != nil {
		return cut{Ticket: c.Ticket}
	}
	return c.finish(plugins.FailureOf(err))
}

func (c *call) rewrite(ctx context.Context) (report any, err error) {
	input, ok := c.Call.Input()
	if !ok {
		return nil, nil // The call is about to fail for that.
	}
	e := &plugin.ToolBefore{Call: c.header(), Tool: c.Call.Tool, Input: bytes.Clone(input)}
	hooked := lifecycle.CallHooked{Ticket: c.Ticket}
	hooked.Unguarded, err = c.plugins.Check(ctx, e)
	switch {
	case err != nil:
		return nil, err
	case e.Tool == c.Call.Tool && bytes.Equal(e.Input, input):
		return hooked, nil
	case !toolName.MatchString(e.Tool) || !isObject(e.Input) || len(e.Input) > c.host.config.Limits.RequestBytes:
		return nil, errors.New("a plugin has changed this call into one that is malformed or too large")
	}
	hooked.Tool, hooked.Arguments = e.Tool, strings.ToValidUTF8(string(e.Input), "\uFFFD")
	return hooked, nil
}

// repeatable is false of an unknown tool if a plugin may turn the call into another.
func (s *step) repeatable(name string) bool {
	return s.tools.repeatable(name) && (s.tools.find(name) != nil || !s.plugins.Has((*plugin.ToolBefore)(nil)))
}

// judge returns the effect on an access that no rule denies and nobody has granted. If
// a plugin that should have had its say has failed, unguarded says so.
func (c *call) judge(ctx context.Context, access permission.Access, effect session.Effect) (_ session.Effect, unguarded string, _ error) {
	if effect != session.Allow {
		saved, err := c.saved()
		if err != nil {
			return effect, "", err
		}
		effect, _ = c.rules.Evaluate(saved, access)
	}
	if !c.plugins.Has((*plugin.PermissionEvaluate)(nil)) {
		return effect, "", nil
	}
	e := &plugin.PermissionEvaluate{
		SessionID: c.owner.Session, Agent: c.agent.ID, Action: access.Action, Resources: slices.Clone(access.Resources),
		Source: plugin.PermissionSource{Type: "tool", MessageID: c.Ticket.Message, ID: c.Call.ID}, Effect: effect,
	}
	unguarded, err := c.plugins.Check(ctx, e)
	if err == nil && e.Effect == session.Deny {
		message := cmp.Or(e.Message, fmt.Sprintf("A plugin denies %s. Do not try to get round it.", access.Action))
		err = &session.Failure{Type: session.FailureRejected, Message: message}
	}
	return e.Effect, unguarded, err
}

// needsGuards reports whether plugins must check the call, since no person has.
func (c *call) needsGuards() bool { return !c.state.Step().Manual && len(c.Granted) == 0 }

// unguarded says why a plugin has not seen the call, or will not see its command.
func (c *call) unguarded() string {
	reason := c.state.Unguarded(c.Call.ID)
	if reason == "" && c.found == "shell" {
		reason = c.plugins.Unguarded((*plugin.ShellCreate)(nil))
	}
	return reason
}

// hookAfter lets the plugins change the outcome of a call that has run. A cancel
// leaves it as far as they have come, since the call's effects are real.
func (c *call) hookAfter(ctx context.Context, result session.Result, err error) (session.Result, error) {
	if c.plugins != nil {
		c.plugins, _ = c.scene.plugins(ctx) // A long call may have outlasted them.
	}
	if c.state.Step().Manual || !c.plugins.Has((*plugin.ToolAfter)(nil)) {
		return result, err
	}
	input, _ := c.Call.Input()
	e := &plugin.ToolAfter{Call: c.header(), Tool: c.Call.Tool, Input: bytes.Clone(input), Status: "completed"}
	if err != nil {
		e.Status, e.Error = "error", &plugin.Error{Message: err.Error(), Metadata: result.Metadata}
	} else {
		e.Result = &plugin.ToolResult{Content: textParts(result.Output...), Metadata: result.Metadata}
	}
	_ = c.plugins.Run(ctx, "", e)
	switch {
	case err == nil && e.Result != nil:
		result = plugins.ResultOf(*e.Result)
	case err != nil && e.Error != nil:
		kind := session.FailureTool
		if failure, ok := errors.AsType[*session.Failure](err); ok {
			kind = failure.Type
		}
		result.Metadata, err = e.Error.Metadata, &session.Failure{Type: kind, Message: e.Error.Message}
	}
	return result, err
}

// shellHook returns what the shell tool calls before it starts a command, or nil. With
// strict, the command fails unless every plugin that checks commands has seen it.
func shellHook(at *plugins.Location, strict bool) func(context.Context, *plugin.ShellCreate) error {
	if !at.Has((*plugin.ShellCreate)(nil)) {
		return nil
	}
	return func(ctx context.Context, e *plugin.ShellCreate) error {
		unguarded, err := at.Check(ctx, e)
		if err == nil && unguarded != "" && strict {
			return fmt.Errorf("the command did not run, and can be called again. %s", unguarded)
		}
		return err
	}
}
