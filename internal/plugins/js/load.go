package js

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/plugin"
)

// Options say how a script's processes are run.
type Options struct {
	Processes exec.Executor
	// Dir is their working directory. If it is "", each gets an empty folder of its own.
	Dir string
	// Env is their whole environment. Its PATH, or TROUPE_PLUGIN_RUNTIME, gives
	// the runtime.
	Env []string
	// Log gets what they print. nil discards it.
	Log *slog.Logger
	// Limits bound each process. The zero value selects the defaults.
	Limits Limits
}

// Limits bound what a script's process may take.
type Limits struct {
	// Load is the time to start and evaluate its module.
	Load time.Duration
	// Spare is the time for the first setup to come, before the loaded process is ended.
	Spare time.Duration
	// Grace is the time to answer a call that is cancelled.
	Grace time.Duration
	// Stall is the time to answer the ping that follows an unanswered call.
	Stall time.Duration
	// Cleanup is the time to unload.
	Cleanup time.Duration
	// OutputBytes bounds a flood of printed output.
	OutputBytes int
}

var defaultLimits = Limits{
	Load:        30 * time.Second,
	Spare:       10 * time.Second,
	Grace:       2 * time.Second,
	Stall:       10 * time.Second,
	Cleanup:     5 * time.Second,
	OutputBytes: maxOutputBytes,
}

// Load starts a process and evaluates the script, to learn its id. The first setup takes
// over that process. If none comes soon, or ctx ends first, the process ends, so a
// plugin that is never set up needs no closing.
func (s *Script) Load(ctx context.Context, o Options) (plugin.Plugin, error) {
	if s.err != nil {
		return plugin.Plugin{}, s.err
	}
	o.Limits = cmp.Or(o.Limits, defaultLimits)
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler)).With("script", s.Entry)
	first, id, err := s.evaluate(ctx, o)
	if err != nil {
		return plugin.Plugin{}, err
	}
	var spare atomic.Pointer[child]
	spare.Store(first)
	waiting, stopWaiting := context.WithTimeout(ctx, o.Limits.Spare)
	context.AfterFunc(waiting, func() {
		if c := spare.Swap(nil); c != nil {
			c.stop()
		}
	})
	return plugin.Plugin{ID: id, Setup: func(ctx context.Context, h plugin.Host) (err error) {
		c := spare.Swap(nil)
		stopWaiting()
		if c == nil {
			if c, _, err = s.evaluate(ctx, o); err != nil {
				return err
			}
		}
		return setUp(ctx, c, h)
	}}, nil
}

// evaluate starts a process, and has it import the script.
func (s *Script) evaluate(ctx context.Context, o Options) (c *child, id string, err error) {
	// A busy machine can be the cause, so like a crash it is worth another try.
	tooSlow := crash{fmt.Errorf("the plugin's module did not load within %v", o.Limits.Load)}
	ctx, cancel := context.WithTimeoutCause(ctx, o.Limits.Load, tooSlow)
	defer cancel()
	files, err := unpack(s.code)
	if err != nil {
		return nil, "", fmt.Errorf("write the compiled plugin: %w", err)
	}
	defer files.remove()
	if c, err = start(files.main(), o); err != nil {
		return nil, "", err
	}
	// An import cannot be cancelled, so a timeout ends the process.
	stop := context.AfterFunc(ctx, func() { c.end(context.Cause(ctx)) })
	defer stop()
	err = c.call(ctx, "load", object{"url": fileURL(files.script()), "entry": s.Entry, "effect": s.effect}, &id)
	if err != nil {
		c.stop()
		if cause := context.Cause(ctx); cause != nil {
			return nil, "", cause
		}
		return nil, "", withSourceLine(err)
	}
	return c, id, nil
}

// withSourceLine adds to a script's error where it was thrown.
func withSourceLine(err error) error {
	if t, ok := errors.AsType[*wireError](err); ok && t.Place != "" {
		return fmt.Errorf("%w (%s)", err, t.Place)
	}
	return err
}
