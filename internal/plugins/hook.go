package plugins

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/troupe/troupe/plugin"
)

// hooks returns the hooks of a name, in order. The caller holds the lock.
func (l *Location) hooks(name string) (found []*hook) {
	for _, s := range l.slots {
		if g := s.running(); g != nil {
			found = append(found, g.hooks[name]...)
		}
	}
	return found
}

// Has reports whether there is a hook for the type of any of the events, or a failed
// guard had one. While plugins are being reloaded or unloaded it reports true, and
// [Location.Run] waits for the outcome.
func (l *Location) Has(events ...plugin.Event) bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.loading || l.ctx.Err() != nil {
		return true
	}
	return slices.ContainsFunc(events, func(e plugin.Event) bool {
		return len(l.hooks(e.HookName())) > 0 || l.unguarded(e.HookName()) != ""
	})
}

// Run passes e through its hooks. provider is that of e's model, if it has one. The
// error is ctx's, or says that the plugins cannot be loaded.
func (l *Location) Run(ctx context.Context, provider string, e plugin.Event) error {
	run := &hookRun{event: e, provider: provider}
	return run.runIn(ctx, l)
}

// Check is [Location.Run] for the events of a tool call that guards see. The error may
// also be a hook's refusal. If a guard has not seen e, unguarded says why, and the call
// must not run unless a person allows it.
func (l *Location) Check(ctx context.Context, e plugin.Event) (unguarded string, err error) {
	run := &hookRun{event: e}
	err = run.runIn(ctx, l)
	return run.unguarded, err
}

// A hookRun passes one event through the hooks, even if plugins are reloaded meanwhile.
type hookRun struct {
	event    plugin.Event
	provider string
	// ran counts the hooks of each plugin that have seen the event.
	ran       map[Source]int
	unguarded string
}

// runIn runs the hooks of l. After a reload it goes on with the hooks that have not run yet.
func (r *hookRun) runIn(ctx context.Context, l *Location) error {
	name := r.event.HookName()
	for l != nil {
		var hooks []*hook
		var unguarded string
		err := l.await(ctx, func() bool {
			hooks = l.hooks(name)
			unguarded = l.unguarded(name)
			return !l.loading
		})
		if errors.Is(err, errReleased) {
			if l, err = l.manager.At(ctx, l.scope); err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		r.unguarded = cmp.Or(r.unguarded, unguarded)
		hooks = slices.DeleteFunc(hooks, func(h *hook) bool { return h.Provider != "" && h.Provider != r.provider })
		if done, err := r.runHooks(ctx, hooks); done {
			return err
		}
	}
	return nil
}

// runHooks runs those of hooks that have not seen the event. It returns done as false if a
// plugin is unloaded before its hook has finished, so that the caller asks the replacement.
func (r *hookRun) runHooks(ctx context.Context, hooks []*hook) (done bool, _ error) {
	if r.ran == nil {
		r.ran = map[Source]int{}
	}
	position := map[Source]int{}
	for _, h := range hooks {
		source := h.owner.source
		position[source]++
		if position[source] <= r.ran[source] {
			continue
		}
		err := h.run(ctx, r.event)
		switch {
		case ctx.Err() != nil:
			return true, ctx.Err()
		case err == nil:
			// Go on with the next hook.
		case isGuardHook(h.Name) && (errors.Is(err, plugin.ErrCrashed) || h.owner.hasFailed()):
			r.unguarded = h.missedReason(err)
		case h.Name == beforeHook:
			return true, err
		case h.owner.closed.Load():
			return false, nil
		case h.Name == shellHook:
			return true, err
		default:
			h.owner.log.Warn("a hook failed", zap.String("hook", h.Name), zap.Error(err))
			if h.Name == permissionHook {
				r.unguarded = h.missedReason(err)
			}
		}
		r.ran[source]++
	}
	return true, nil
}

// hook is a registration.
type hook struct {
	plugin.Hook
	owner    *generation
	disposed atomic.Bool
}

func (h *hook) run(ctx context.Context, e plugin.Event) error {
	// Read disposed before closed. A clean-up disposes of hooks after closed is set, and
	// skipping such a hook would let a call past a guard that is being replaced.
	disposed := h.disposed.Load()
	if h.owner.closed.Load() {
		return fmt.Errorf("the plugin %s was unloaded before its %s hook ran", h.owner.ID, h.Name)
	}
	if disposed {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	err := h.owner.location.call(func() error { return h.Run(ctx, e) })
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("the %s hook of the plugin %s took longer than %v", h.Name, h.owner.ID, hookTimeout)
	}
	return err
}

// missedReason says why the hook has not checked a call.
func (h *hook) missedReason(cause error) string {
	return unguardedReason(h.owner.ID, h.owner.location.redact(cause.Error()))
}
