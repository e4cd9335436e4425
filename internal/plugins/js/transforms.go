package js

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/troupe/troupe/plugin"
)

func (c callback) transformCommands(ctx context.Context, e *plugin.Commands) error {
	var added map[string]plugin.Command
	if err := c.invoke(ctx, "", nil, &added); err != nil {
		return withSourceLine(err)
	}
	for name, added := range added {
		added.Execute = c.command(name)
		e.ByName[name] = added
	}
	return nil
}

// command gives each run a number, which the script sends with its API calls. Those
// get the run's context, as a Go plugin's would.
func (c callback) command(name string) func(context.Context, plugin.Input) error {
	return func(ctx context.Context, in plugin.Input) error {
		// Calls that the script does not await go on when the command has returned.
		calls, cancel := context.WithCancel(context.WithoutCancel(ctx))
		stop := context.AfterFunc(ctx, cancel)
		defer stop()
		run, _ := c.commands.add(calls)
		defer c.commands.remove(run)
		input := object{"run": run, "sessionID": in.SessionID, "prompt": in.Prompt, "delivery": in.Delivery}
		return c.invoke(ctx, name, input, nil)
	}
}

func (c callback) transformAgents(ctx context.Context, e *plugin.Agents) error {
	var to *plugin.Agents
	if err := c.invoke(ctx, "", e, &to); err != nil || to == nil {
		return withSourceLine(err)
	}
	e.Default = to.Default
	e.ByID = orEmpty(to.ByID)
	return nil
}

func (c callback) transformTools(ctx context.Context, e *plugin.Tools) error {
	// A tool that the script has removed is null, and one that it has not touched is absent.
	var changed map[string]*struct {
		plugin.Tool
		Own bool // whether the script runs it
	}
	if err := c.invoke(ctx, "", e.ByName, &changed); err != nil {
		return withSourceLine(err)
	}
	c.earlier.Store(c.key, maps.Clone(e.ByName))
	for name, to := range changed {
		switch {
		case to == nil:
			delete(e.ByName, name)
			continue
		case to.Own:
			to.Execute = c.tool(name)
		default:
			to.Execute = e.ByName[name].Execute
		}
		e.ByName[name] = to.Tool
	}
	return nil
}

// A toolCall is a call of a tool as it is sent to or from a script.
type toolCall struct {
	plugin.ToolCall
	// Reporter is the number of its Progress.
	Reporter int64 `json:"reporter"`
}

func (c callback) tool(name string) func(context.Context, plugin.ToolCall) (plugin.ToolResult, error) {
	return func(ctx context.Context, call plugin.ToolCall) (result plugin.ToolResult, err error) {
		reporter, _ := c.progress.add(call.Progress)
		defer c.progress.remove(reporter)
		err = c.invoke(ctx, name, toolCall{call, reporter}, &result)
		return result, err
	}
}

type progress struct {
	Reporter int64
	Metadata json.RawMessage
}

func (b *bridge) showProgress(p progress) error {
	if report, _ := b.progress.get(p.Reporter); report != nil {
		report(p.Metadata)
	}
	return nil
}

type earlierCall struct {
	Key  int64
	Name string
	Call toolCall
}

// runEarlierTool serves a script's tool that wraps the one it has replaced.
func (b *bridge) runEarlierTool(ctx context.Context, p earlierCall) (any, error) {
	stored, _ := b.earlier.Load(p.Key)
	tools, _ := stored.(map[string]plugin.Tool)
	execute := tools[p.Name].Execute
	if execute == nil {
		return nil, fmt.Errorf(
			"a plugin cannot call Troupe's own tool %q: use the hooks execute.before and execute.after", p.Name)
	}
	p.Call.Progress = func(metadata json.RawMessage) { _ = b.showProgress(progress{p.Call.Reporter, metadata}) }
	return execute(ctx, p.Call.ToolCall)
}
