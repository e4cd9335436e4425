package js

import (
	"context"

	"github.com/troupe/troupe/plugin"
)

// A hook runs a script's callback on an event.
type hook func(context.Context, callback, plugin.Event) error

// hooks holds, by name, every hook and transform that a script can register. In each
// function, e is the host's event and to is the event as the script returned it.
var hooks = hookTable(
	jsonHook(func(_, _ *plugin.SessionFork) {}),
	jsonHook(func(e, to *plugin.SessionPrompt) {
		e.Prompt = to.Prompt
		e.Metadata = to.Metadata
		e.Delivery = to.Delivery
	}),
	jsonHook(changeContext),
	jsonHook(func(e, to *plugin.SessionCompaction) {
		changeContext(&e.SessionContext, &to.SessionContext)
		e.Result = to.Result
	}),
	jsonHook(func(e, to *plugin.SessionTitle) {
		changeContext(&e.SessionContext, &to.SessionContext)
		e.Result = to.Result
	}),
	jsonHook(func(e, to *plugin.ModelRequest) {
		e.BaseURL = to.BaseURL
		e.Headers = orEmpty(to.Headers)
	}),
	jsonHook(func(e, to *plugin.SessionRetry) { e.Decision = to.Decision }),
	jsonHook(func(e, to *plugin.ToolBefore) {
		e.Tool = to.Tool
		e.Input = to.Input
	}),
	jsonHook(func(e, to *plugin.ToolAfter) {
		if e.Result != nil && to.Result != nil {
			e.Result = to.Result
		}
		if e.Error != nil && to.Error != nil {
			e.Error = to.Error
		}
	}),
	jsonHook(func(e, to *plugin.PermissionEvaluate) {
		e.Effect = to.Effect
		e.Message = to.Message
	}),
	jsonHook(func(e, to *plugin.ShellCreate) {
		*e = *to
		e.Env = orEmpty(to.Env)
	}),
	customHook(callback.httpRequest),
	customHook(callback.httpResponse),
	customHook(callback.transformCommands),
	customHook(callback.transformTools),
	customHook(callback.transformAgents),
)

func changeContext(e, to *plugin.SessionContext) {
	e.System = to.System
	e.Messages = to.Messages
	e.Options = orEmpty(to.Options)
	e.Tools = orEmpty(to.Tools)
}

// orEmpty replaces a nil map, since the next hook may be a Go plugin's that writes to it.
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

// customHook makes a hook that converts its event itself.
func customHook[E plugin.Event](f func(callback, context.Context, E) error) namedHook {
	var none E
	return namedHook{
		name: none.HookName(),
		run:  func(ctx context.Context, c callback, e plugin.Event) error { return f(c, ctx, e.(E)) },
	}
}

// jsonHook makes the hook of an event that is plain JSON. apply copies what may
// change, so a hook that fails, or changes nothing, leaves the event as it was.
func jsonHook[E event](apply func(e, to E)) namedHook {
	return customHook(func(c callback, ctx context.Context, e E) error {
		var to, none E
		if err := c.invoke(ctx, "", e, &to); err != nil || to == none {
			return err
		}
		apply(e, to)
		return nil
	})
}
