// Package agent does the slow work of a session: a model step, a tool call, a summary, a
// title, preparing a prompt, finding a route and watching a job.
//
// Each of those is a method of [Runtime] that a runner calls. The package guarantees:
//
//  1. It appends no event. A method works from the state that it is given, and returns
//     what the coordinator is to decide on next.
//  2. It reaches files, processes, models, the transcript and other sessions only through
//     the [Ports] that are resolved for the session and the caller.
//  3. Ownership is checked just before each model call, tool start and snapshot.
//  4. A tool with effects runs only after its start has been journaled, and does what a
//     person has approved or nothing.
//  5. A call is repaired before it is journaled, so everyone sees the call that runs.
//  6. In a managed workspace, a call that has run is reported only once a checkpoint has its
//     files. Otherwise it is lost, with [ErrUnsaved].
//
// A failure of a model or a tool is part of the result. An error from [Runtime.AskModel],
// [Runtime.Summarise] or [Runtime.RunCall] means that the runner is lost: unless it was
// asked to stop, nobody knows what became of its work. Panics are left to the supervisor.
package agent

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/agent/history"
	"github.com/troupe/troupe/actors/internal/agent/toolbox"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/model/slots"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/workspace"
)

// unavailableRetryDelay is the pause before another session is asked again, when it is
// out of reach for now.
const unavailableRetryDelay = 250 * time.Millisecond

// Options are what all sessions of a host share. Every field but Observers is required.
type Options struct {
	// Resolve gives a session its ports.
	Resolve Resolver
	Config  *config.Config
	Policy  lifecycle.Policy
	// DataDir is the host's data folder, which tools and attachments must not read.
	DataDir string
	// Tools are the host's own tools, before any plugin has changed them.
	Tools    toolbox.Set
	InFlight *inflight.Budget
	Slots    *slots.Service
	// PublishSummary returns a function that sends the pieces of a summary to subscribers.
	PublishSummary func(state *lifecycle.State, message string) func(text string)
	// Leaving reports whether the host is handing its sessions over or shutting down.
	Leaving func() bool
	// AwaitStart waits while the host starts no call that it could not hand over.
	AwaitStart func(ctx context.Context, session string) error
	// AdmitCall returns when the budgets let a model call begin. Package usage documents it.
	AdmitCall func(ctx context.Context, info *session.Info, most func() session.Spend) (done func(session.Usage), err error)
	Observers []port.Observer
	Clock     clock.Clock
	Log       *zap.Logger
}

// Runtime does the work of all runners of a host. It is safe for concurrent use.
type Runtime struct {
	options Options
	prompts toolbox.Prompts
}

// New returns a runtime. It starts no goroutine.
func New(o Options) *Runtime { return &Runtime{options: o} }

// Secrets returns what is kept out of a session's output. It waits for nothing but the journal,
// and for that only after a change.
func (rt *Runtime) Secrets(info *session.Info) *secret.List {
	return rt.options.Resolve(info).Executor.Secrets()
}

// Scope is what a runner knows of its session.
type Scope struct {
	Owner store.Owner
	// State is the state that has started the runner. Nobody changes it.
	State *lifecycle.State
	// Shared is the same for the runners that overlap or follow each other without a rest.
	Shared *Shared
	// Live is set for a call with effects. It takes what the call's command prints.
	Live tool.Live
}

// runner is what every kind of work has at hand.
type runner struct {
	*Options
	Scope
	Ports
	// Secrets are the host's, and those of the session's user.
	Secrets *secret.List
	// checkout is set once a managed workspace has been opened.
	checkout *directory.Checkout
	// slotLag makes its model calls wait for a slot as if they had come that much later.
	slotLag time.Duration
}

func (rt *Runtime) newRunner(scope Scope) runner {
	ports := rt.options.Resolve(&scope.State.Info)
	return runner{
		Options: &rt.options,
		Scope:   scope,
		Ports:   ports,
		Secrets: ports.Executor.Secrets(),
	}
}

// CheckOwner returns an error if the session has passed to another owner.
func (r *runner) CheckOwner() error { return r.Transcript.Check(r.Owner) }

func (r *runner) now() session.Millis { return session.Millis(r.Clock.Now().UnixMilli()) }

func (r *runner) reader() history.Reader {
	return history.Reader{Source: r.Transcript, State: r.State, InFlight: r.InFlight}
}

// awaitPlugins waits for the plugins of the session's directory, and returns nil if it has
// none. All of a turn's work begins here, and so waits here while the directory hangs or
// a managed workspace comes back.
func (r *runner) awaitPlugins(ctx context.Context) (*plugins.Location, error) {
	if err := r.open(ctx); err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, asFailure(session.FailureWorkspace, err)
	}
	for {
		if err := r.Workspace.Await(ctx); err != nil {
			return nil, err
		}
		loaded, err := r.Place.Plugins(ctx)
		switch {
		case err == nil || ctx.Err() != nil:
			return loaded, err
		case !errors.Is(err, workspace.ErrHung):
			return loaded, asFailure(session.FailureWorkspace, err)
		}
	}
}

// asFailure returns err as a failure of the given type, or nil for nil.
func asFailure(kind string, err error) error {
	if err == nil {
		return nil
	}
	return &session.Failure{Type: kind, Message: err.Error()}
}
