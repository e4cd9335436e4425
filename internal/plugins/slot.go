package plugins

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/troupe/troupe/plugin"
)

// candidate is one revision of a plugin, as discovery has found it.
type candidate struct {
	plugin.Plugin
	source Source
	// resolvedFrom is the folder in which a package is looked for.
	resolvedFrom string
	// code is the revision of a script's sources. It is empty for a Go plugin.
	code string
	// revision changes whenever the plugin must be set up again: with its code or its options.
	revision string
	options  json.RawMessage
	// namedGuards are the guard hooks that a script's source names.
	namedGuards []string
	// err says why it cannot be set up.
	err error
	// taken says that an earlier plugin has the same id.
	taken bool
	// loads times the next attempt, if its process has crashed before any setup.
	loads restartTimer
}

// name is the plugin's id or, if it has never loaded, where it comes from.
func (c *candidate) name() string { return cmp.Or(c.ID, c.source.Target) }

func (c *candidate) crashedLoading() bool { return errors.Is(c.err, plugin.ErrCrashed) }

// A slot is a position in a directory's list of plugins. It holds the revision that is
// wanted there, and the generation that was last set up there.
type slot struct {
	*candidate
	// failure is set if this revision is not to run. gen may then be an earlier one.
	failure *Failure
	gen     *generation
	// crash is set from gen's crash until a restart's setup has succeeded.
	crash      *Failure
	restarts   restartTimer
	guardState guardState
}

// failed returns why the plugin is not active, or nil if it is.
func (s *slot) failed() *Failure {
	switch {
	case s.failure != nil:
		return s.failure
	case s.gen == nil:
		return nil
	case s.crash != nil:
		return s.crash
	default:
		return s.gen.failure
	}
}

func (s *slot) running() *generation {
	if s.gen == nil || s.gen.closed.Load() {
		return nil
	}
	return s.gen
}
