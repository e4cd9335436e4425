package upkeep

import (
	"context"
	"time"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/port"
)

// Supervisor knows the sessions that are in memory on this node.
type Supervisor interface {
	Resident() int
	Runners() int
	// Cancels returns when each cancel under way began, by session.
	Cancels() map[string]session.Millis
}

// Vitals gathers the figures on a host's health.
type Vitals struct {
	Store      *store.Store
	Supervisor Supervisor
	Gate       *Gate
	Readiness  *Readiness
	Plugins    interface{ Health() plugins.Health }
	Workspaces interface{ Vitals() port.WorkspaceVitals }
	Cluster    interface {
		Status(context.Context) port.Status
	}
	Clock clock.Clock
	// StuckAfter is how long a cancel may take before it counts as stuck.
	StuckAfter time.Duration
}

// Read returns the figures as they are now. After an error, only the counts of sessions by
// state are missing.
func (v Vitals) Read(ctx context.Context) (port.Vitals, error) {
	health := v.Plugins.Health()
	vitals := port.Vitals{
		Resident:        v.Supervisor.Resident(),
		Runners:         v.Supervisor.Runners(),
		Ready:           v.Readiness.Check() == nil,
		Overloaded:      v.Gate.Lag.Rationing(),
		FreeBytes:       v.Readiness.freeBytes(),
		Workspaces:      v.Workspaces.Vitals(),
		PluginProcesses: health.Processes,
		PluginRestarts:  health.Restarts,
		FailedPlugins:   len(health.Failed),
	}
	for _, failed := range health.Failed {
		if failed.Guard {
			vitals.FailedGuards++
		}
	}
	if status := v.Cluster.Status(ctx); status.Self != "" {
		vitals.Cluster = &status
	}
	err := v.countSessions(&vitals)
	return vitals, err
}

func (v Vitals) countSessions(vitals *port.Vitals) error {
	notes, err := v.Store.Due()
	if err != nil {
		return err
	}
	vitals.Active = map[session.State]int{}
	for _, note := range notes {
		vitals.Active[note.State]++
		if note.Asking != "" {
			vitals.Asking++
		}
	}
	overdue := millis(v.Clock.Now().Add(-v.StuckAfter))
	for id, since := range v.Supervisor.Cancels() {
		// The index is asked too, since the cancel may have ended on another node.
		if since <= overdue && notes[id].State == session.Cancelling {
			vitals.Stuck++
		}
	}
	return nil
}
