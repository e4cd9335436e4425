package wiring

import (
	"context"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/pluginhost"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/port/service"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/plugin"
)

// Options are those of package actors, which documents them, and what the parts need of its Host.
type Options struct {
	DataDir  string
	Config   config.Source
	Tools    []tool.Tool
	Plugins  []plugin.Plugin
	Logger   *zap.Logger
	Passive  bool
	Reattach bool
	Cluster  port.Cluster
	Services *service.Set

	Host Sessions
	// Ports returns what the Services get of the host.
	Ports func(port.Journal) service.Ports
	// CloseHandler waits for the HTTP API's own goroutines.
	CloseHandler func()

	Dependencies
}

// Sessions are the host's checked operations, for the parts that act as a program would.
type Sessions interface {
	pluginhost.Sessions
	Interrupt(ctx context.Context, id string, how session.Interrupt) (bool, error)
	Wait(ctx context.Context, id string) error
}

// Dependencies are what a host takes from the world outside. actors.Open passes the real ones.
type Dependencies struct {
	Clock clock.Clock
	// FS holds the journal. Nil means the real file system.
	FS vfs.FS
	// OnFailure follows a failed write to the journal. Nil ends the process.
	OnFailure func(error)
	// Journal, if set, stands between the sessions and their journal.
	Journal func(store.Journal) store.Journal
	// Executor runs the sessions' programs. Nil means this machine.
	Executor exec.Executor
}
