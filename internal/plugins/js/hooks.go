package js

import (
	"context"

	"github.com/troupe/troupe/plugin"
)

// A hook runs a script's callback on an event.
type hook func(context.Context, callback, plugin.Event) error

// hooks holds, by name, all that a script can register but RPCs.
var hooks = hookTable(
	changes(func(_, _ *plugin.SessionFork) {}),
	changes(func(e, to *plugin.SessionPrompt) {
		e.Prompt, e.Metadata, e.Delivery = to.Prompt, to.Metadata, to.Delivery
	}),
	changes(changeContext),
	changes(func(e, to *plugin.SessionCompaction) {
		changeContext(&e.SessionContext, &to.SessionContext)
		e.Result = to.Result
	}),
	changes(func(e, to *plugin.SessionTitle) {
		changeContext(&e.SessionContext, &to.SessionContext)
		e.Result = to.Result
	}),
	changes(func(e, to *plugin.ModelRequest) { e.BaseURL, e.Headers = to.BaseURL, orEmpty(to.Headers) }),
	changes(func(e, to *plugin.SessionRetry) { e.Decision = to.Decision }),
	changes(func(e, to *plugin.ToolBefore) { e.Tool, e.Input = to.Tool, to.Input }),
	changes(func(e, to *plugin.ToolAfter) {
		if e.Result != nil && to.Result != nil {
			e.Result = to.Result
		}
		if e.Error != nil && to.Error != nil {
			e.Error = to.Error
		}
	}),
	changes(func(e, to *plugin.PermissionEvaluate) { e.Effect, e.Message = to.Effect, to.Message }),
	changes(func(e, to *plugin.ShellCreate) {
		*e = *to
		e.Env = orEmpty(to.Env)
	}),
	runs(callback.httpRequest),
	runs(callback.httpResponse),
	runs(callback.transformCommands),
	runs(callback.transformTools),
	runs(callback.transformAgents),
)

func changeContext(e, to *plugin.SessionContext) {
	e.System, e.Messages, e.Options, e.Tools = to.System, to.Messages, orEmpty(to.Options), orEmpty(to.Tools)
}

// orEmpty spares the next hook, which may be a Go plugin's, a nil map.
func orEmpty[V any](m map[string]V) map[string]V {
	if m == nil {
		return map[string]V{}
	}
	return m
}

type event interface {
	plugin.Event
	comparable
}

type namedHook struct {
	name string
	run  hook
}

func hookTable(all ...namedHook) map[string]hook {
	byName := map[string]hook{}
	for _, h := range all {
		byName[h.name] = h.run
	}
	return byName
}

func runs[E plugin.Event](f func(callback, context.Context, E) error) namedHook {
	var none E
	return namedHook{none.HookName(), func(ctx context.Context, c callback, e plugin.Event) error { return f(c, ctx, e.(E)) }}
}

// changes makes the hook of an event that is plain JSON. apply copies what may
// change, so a hook that fails, or changes nothing, leaves the event as it was.
func changes[E event](apply func(e, to E)) namedHook {
	return runs(func(c callback, ctx context.Context, e E) error {
		var to, none E
		if err := c.invoke(ctx, "", e, &to); err != nil || to == none {
			return err
		}
		apply(e, to)
		return nil
	})
}
