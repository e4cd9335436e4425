package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/agent/hooks"
	"github.com/troupe/troupe/actors/internal/agent/toolbox"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/tool/permission"
	"github.com/troupe/troupe/plugin"
)

func (c *call) pluginCall() plugin.Call {
	return plugin.Call{
		SessionID: c.Owner.Session,
		Agent:     c.State.Step().Agent,
		MessageID: c.Ticket.Message,
		ID:        c.Call.ID,
	}
}

// beforeHookInput returns the call's input if plugins have yet to see it. What they make
// of it is journaled, so no later runner and no later owner asks them again.
func (c *call) beforeHookInput() (input json.RawMessage, due bool) {
	pastHook := c.Ticket.Hooked || c.Ticket.Started || c.Ticket.Grants > 0
	if pastHook || c.manual() || !c.plugins.Has((*plugin.ToolBefore)(nil)) {
		return nil, false
	}
	return c.Call.Input() // A call whose input is no JSON object fails when it is planned.
}

// runBeforeHook lets plugins change or refuse the call.
func (c *call) runBeforeHook(ctx context.Context, input json.RawMessage) (lifecycle.CallHooked, error) {
	e := &plugin.ToolBefore{Call: c.pluginCall(), Tool: c.Call.Tool, Input: bytes.Clone(input)}
	unguarded, err := c.plugins.Check(ctx, e)
	if err != nil {
		return lifecycle.CallHooked{}, err
	}
	hooked := lifecycle.CallHooked{Ticket: c.Ticket}
	hooked.Unguarded = unguarded
	if e.Tool == c.Call.Tool && bytes.Equal(e.Input, input) {
		return hooked, nil
	}
	wellFormed := toolbox.ValidName(e.Tool) && op.IsObject(e.Input)
	if !wellFormed || len(e.Input) > c.Config.Limits.RequestBytes {
		return lifecycle.CallHooked{}, errors.New("a plugin has changed this call into one that is malformed or too large")
	}
	hooked.Tool = e.Tool
	hooked.Arguments = strings.ToValidUTF8(string(e.Input), "\uFFFD")
	return hooked, nil
}

// runAfterHook lets plugins change the result or the error of a call that has run. After
// a cancel it keeps what they have done so far, since the call's effects are real.
func (c *call) runAfterHook(ctx context.Context, result session.Result, toolErr error) (session.Result, error) {
	loaded := c.plugins
	if loaded != nil {
		loaded, _ = c.awaitPlugins(ctx) // They may have been reloaded during a long call.
	}
	if c.manual() || !loaded.Has((*plugin.ToolAfter)(nil)) {
		return result, toolErr
	}
	input, _ := c.Call.Input()
	e := &plugin.ToolAfter{Call: c.pluginCall(), Tool: c.Call.Tool, Input: bytes.Clone(input)}
	if toolErr == nil {
		e.Status = "completed"
		e.Result = &plugin.ToolResult{Content: hooks.ResultParts(result), Metadata: result.Metadata}
	} else {
		e.Status = "error"
		e.Error = &plugin.Error{Message: toolErr.Error(), Metadata: result.Metadata}
	}
	_ = loaded.Run(ctx, "", e) // No hook can undo the call, so none can fail it.
	switch {
	case toolErr == nil && e.Result != nil:
		return plugins.ResultOf(*e.Result), nil
	case toolErr != nil && e.Error != nil:
		result.Metadata = e.Error.Metadata
		return result, &session.Failure{Type: failureType(toolErr, session.FailureTool), Message: e.Error.Message}
	}
	return result, toolErr
}

// judge applies the saved approvals and the plugins to an access that no rule denies and
// nobody has granted. If a plugin that checks permissions has failed, unguarded says why.
func (c *call) judge(
	ctx context.Context, access permission.Access, byRules session.Effect,
) (effect session.Effect, unguarded string, err error) {
	effect = byRules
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
		SessionID: c.Owner.Session,
		Agent:     c.agent.ID,
		Action:    access.Action,
		Resources: slices.Clone(access.Resources),
		Source:    plugin.PermissionSource{Type: "tool", MessageID: c.Ticket.Message, ID: c.Call.ID},
		Effect:    effect,
	}
	unguarded, err = c.plugins.Check(ctx, e)
	if err == nil && e.Effect == session.Deny {
		message := cmp.Or(e.Message, fmt.Sprintf("A plugin denies %s. Do not try to get round it.", access.Action))
		err = &session.Failure{Type: session.FailureRejected, Message: message}
	}
	return e.Effect, unguarded, err
}

// judgeWhileRunning is the call's [tool.Env.Judge], for an access that comes up only as it runs.
func (c *call) judgeWhileRunning(ctx context.Context, access permission.Access, byRules session.Effect) session.Effect {
	effect := c.judgeOrDeny(ctx, access, byRules)
	pluginAsks := effect == session.Ask && byRules == session.Allow
	if !pluginAsks || len(c.Granted) == 0 || len(access.Answered) == 0 {
		return effect
	}
	// If the plugin also asks about the whole that this access is part of, a person has approved that.
	whole := permission.Access{Action: access.Action, Resources: access.Answered}
	if c.judgeOrDeny(ctx, whole, session.Allow) == session.Ask {
		return session.Allow
	}
	return effect
}

// judgeOrDeny is judge for a call that can no longer ask a person in place of a failed plugin.
func (c *call) judgeOrDeny(ctx context.Context, access permission.Access, byRules session.Effect) session.Effect {
	effect, unguarded, err := c.judge(ctx, access, byRules)
	if err != nil {
		return session.Deny
	}
	if unguarded != "" && c.needsGuards() {
		return session.Deny
	}
	return effect
}

// needsGuards reports whether plugins must check the call, since no person has.
func (c *call) needsGuards() bool { return !c.manual() && len(c.Granted) == 0 }

// unguarded says why a plugin has not seen the call, or will not see its command.
func (c *call) unguarded() string {
	reason := c.State.Unguarded(c.Call.ID)
	if reason == "" && c.toolName == "shell" {
		reason = c.plugins.Unguarded((*plugin.ShellCreate)(nil))
	}
	return reason
}
