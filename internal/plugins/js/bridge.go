package js

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/plugin"
)

const (
	// apiVersion is the release of @opencode/plugin that the runtime follows.
	apiVersion = "2.3.0"
	// maxRegistrations bounds the hooks, transforms and RPCs of one setup.
	maxRegistrations = 1024
	// maxWarnings bounds one setup's warnings about parts of the API that Troupe lacks.
	maxWarnings  = 64
	maxNameWidth = 100
)

// A bridge joins one setup of a script to its host.
type bridge struct {
	*child
	host     plugin.Host
	loaded   context.Context // ends when the plugin is unloaded, before its clean-up
	streams  table[stream]
	progress table[func(json.RawMessage)]
	commands table[context.Context] // the commands that are running

	// Only ordered handlers use these.
	registered map[int64]func()
	warned     map[string]bool

	// earlier holds, for each transform, the tools as they were before its latest run. A
	// tool that the script has replaced can call the original through it.
	earlier sync.Map
}

func setUp(ctx context.Context, c *child, h plugin.Host) error {
	b := &bridge{child: c, host: h, loaded: ctx, registered: map[int64]func(){}, warned: map[string]bool{}}
	c.handle(b.methods())
	context.AfterFunc(c.ctx, func() {
		for _, s := range b.streams.drain() {
			s.close()
		}
	})
	h.Defer(func() {
		if err := c.cleanUp(); err != nil {
			h.Log().Warn("a plugin's clean-up failed", "error", withSourceLine(err))
		}
	})
	l := h.Location()
	location := object{
		"directory": l.Directory,
		"project":   object{"id": l.Project, "directory": l.Worktree, "canonical": l.Worktree},
	}
	if l.User != "" {
		location["user"] = l.User
	}
	err := c.call(ctx, "setup", object{
		"app":      object{"name": "troupe", "version": apiVersion, "channel": "latest"},
		"location": location,
		"options":  h.Options(),
	}, nil)
	if errors.Is(err, plugin.ErrInDoubt) {
		c.end(context.Cause(ctx))
		return context.Cause(c.ctx)
	}
	if err != nil {
		return withSourceLine(err)
	}
	context.AfterFunc(c.ctx, func() {
		if ctx.Err() == nil {
			h.Fail(context.Cause(c.ctx))
		}
	})
	return nil
}

// methods are what a script may call.
func (b *bridge) methods() map[string]handler {
	type entry struct {
		Key, Prefix, After string
		Value              json.RawMessage
		Limit              int
	}
	type emitted struct {
		RPC, Event string
		Data       json.RawMessage
	}
	storage := b.host.Storage()
	return map[string]handler{
		"register":       orderedNoResult(b.register),
		"dispose":        orderedNoResult(b.dispose),
		"lacks":          orderedNoResult(b.warnUnsupported),
		"progress":       orderedNoResult(b.showProgress),
		"emit":           orderedNoResult(func(e emitted) error { return b.host.Emit(e.RPC, e.Event, e.Data) }),
		"storage.set":    orderedNoResult(func(e entry) error { return storage.Set(e.Key, e.Value) }),
		"storage.remove": orderedNoResult(func(e entry) error { return storage.Remove(e.Key) }),
		"storage.scan":   ordered(func(e entry) (any, error) { return storage.Scan(e.Prefix, e.After, e.Limit) }),
		"storage.get": ordered(func(e entry) (any, error) {
			value, err := storage.Get(e.Key)
			if value == nil {
				return nil, err // Not JSON's null, which can be stored.
			}
			return value, err
		}),
		"reload": concurrent(func(ctx context.Context, _ any) (any, error) {
			b.host.Reload(ctx)
			return nil, nil
		}),
		"api":       concurrent(b.request),
		"subscribe": concurrent(b.subscribe),
		"next":      concurrent(b.next),
		"close":     orderedNoResult(b.closeStream),
		"tool":      concurrent(b.runEarlierTool),
	}
}

// A registration is a script's hook, transform or RPC. Calls name it by its key.
type registration struct {
	Key      int64
	Name     string
	Provider string
	RPC      *struct {
		ID      string
		Methods map[string]struct{ Input, Output json.RawMessage }
	}
}

func (b *bridge) register(r registration) error {
	if len(b.registered) >= maxRegistrations {
		return fmt.Errorf("a plugin may have %d registrations", maxRegistrations)
	}
	run, known := hooks[r.Name]
	switch {
	case r.RPC != nil:
		dispose, err := b.host.Serve(b.rpc(r))
		if err != nil {
			return err
		}
		b.registered[r.Key] = dispose
	case known:
		b.registered[r.Key] = b.host.Register(plugin.Hook{
			Name:     r.Name,
			Provider: r.Provider,
			Run:      func(ctx context.Context, e plugin.Event) error { return run(ctx, callback{b, r.Key}, e) },
		})
	default:
		return b.warnUnsupported(r.Name)
	}
	return nil
}

func (b *bridge) dispose(key int64) error {
	if dispose := b.registered[key]; dispose != nil {
		delete(b.registered, key)
		dispose()
		b.earlier.Delete(key)
	}
	return nil
}

// warnUnsupported warns, once for each name, that the script uses a part of OpenCode's API
// that Troupe lacks.
func (b *bridge) warnUnsupported(name string) error {
	name = term.Line(name, maxNameWidth)
	if !b.warned[name] && len(b.warned) < maxWarnings {
		b.warned[name] = true
		b.host.Warn(fmt.Sprintf("the plugin uses %s, which Troupe lacks", name))
	}
	return nil
}

func (b *bridge) rpc(r registration) plugin.RPC {
	rpc := plugin.RPC{ID: r.RPC.ID, Methods: map[string]plugin.Method{}}
	for name, m := range r.RPC.Methods {
		call := func(ctx context.Context, input json.RawMessage) (output json.RawMessage, err error) {
			err = callback{b, r.Key}.invoke(ctx, name, input, &output)
			return output, err
		}
		rpc.Methods[name] = plugin.Method{Input: m.Input, Output: m.Output, Call: call}
	}
	return rpc
}

// A callback is the script's side of a registration.
type callback struct {
	*bridge
	key int64
}

// invoke calls the registration itself, or the command, tool or method of it
// that has the name.
func (c callback) invoke(ctx context.Context, name string, input, result any) error {
	encoded, err := json.Marshal(input)
	if err != nil {
		return err
	}
	if raw, ok := input.(json.RawMessage); ok && raw == nil {
		encoded = nil // To a script that is undefined, not null.
	}
	return c.call(ctx, "invoke", struct {
		Key   int64           `json:"key"`
		Name  string          `json:"name"`
		Input json.RawMessage `json:"input,omitempty"`
	}{c.key, name, encoded}, result)
}
