// Package node is the host as its cluster sees it: the work that the cluster controls, and
// the way in for events.
//
// A cluster is opened before the parts that these types use, so the host hands them over
// empty. It must fill them in before the node is started, which is when the first call comes.
package node

import (
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/supervise"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/exec/keeper"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/workspace/managed"
)

// maxUnsavedListed bounds the workspaces that a drain's report names. The log names them all.
const maxUnsavedListed = 100

// Workload implements [port.Workload].
type Workload struct {
	Supervisor *supervise.Supervisor
	Keeper     *keeper.Client
	Workspaces *managed.Manager
	Inherited  upkeep.Inherited
	// SweepNow is raised to start a sweep early.
	SweepNow await.Flag
	// Open ends when the host begins to close, and Undrained when its sessions have stopped.
	Open, Undrained context.Context
	Log             *zap.Logger

	// unsaved is what the latest Vacate has left for [port.DrainProgress].
	unsaved atomic.Value
}

func (w *Workload) Lease(until time.Time) { w.Keeper.Lease(until) }

func (w *Workload) Sweep() {
	w.SweepNow.Raise()
	w.Workspaces.Wake()
}

func (w *Workload) Reattach() bool { return w.Inherited.Reattach(w.Open) }

func (w *Workload) Vacate(ctx context.Context) {
	w.Supervisor.Vacate(ctx, w.Undrained)
	if err := w.Inherited.End(); err != nil {
		w.Log.Error("a command from before this node's restart has not ended", zap.Error(err))
	}
	var unsaved []string
	for _, err := range w.Workspaces.Vacate(w.Undrained) {
		w.Log.Error("a workspace has left this node without its last checkpoint", zap.Error(err))
		if len(unsaved) < maxUnsavedListed {
			unsaved = append(unsaved, w.Keeper.Secrets().Redact(err.Error()))
		}
	}
	w.unsaved.Store(unsaved)
}

func (w *Workload) DrainProgress() port.DrainProgress {
	progress := w.Supervisor.DrainProgress()
	progress.Unsaved, _ = w.unsaved.Load().([]string)
	return progress
}

func (w *Workload) Abandon() {
	ctx, cancel := context.WithTimeout(w.Undrained, supervise.KillTimeout)
	defer cancel()
	awaitSessions := w.Supervisor.Abandon()
	err := w.Keeper.KillAll(ctx)
	stopped := err == nil && awaitSessions(ctx)
	if !stopped {
		w.Log.Error("some work has not stopped, though its lease has lapsed", zap.Error(err))
	}
}
