package actors

import (
	"context"

	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/internal/supervise"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

// wireFeed builds the parts that publish events and read them back.
func (h *Host) wireFeed() {
	h.publisher = feed.Publisher{Broadcast: h.cluster.Broadcast, Now: h.clock.Now}
	h.mirror = &feed.Mirror{Hub: &h.hub, Store: h.store, Now: h.clock.Now, Log: h.log}
	h.logs = feed.LogReader{Hub: &h.hub, Store: h.store, Sessions: h.sessions, Closing: h.life.Done()}
}

// publishLocal takes a single node's events.
func (h *Host) publishLocal(events []session.Event, busy bool) {
	h.releaser.NoteEvents(events)
	h.hub.Publish(events, busy)
}

// clusterFeed takes the commits and the deltas of all of a cluster's nodes.
type clusterFeed struct{ host *Host }

func (f clusterFeed) Committed(change port.Change) {
	f.host.releaser.NoteChange(change)
	if store.IsBudgetStream(change.Stream) {
		f.host.budgets.DayBudgetChanged()
	}
	f.host.mirror.Committed(change)
}

func (f clusterFeed) Deltas(events []session.Event) { f.host.mirror.Deltas(events) }

// wireUpkeep builds the parts that look after the host as a whole.
func (h *Host) wireUpkeep() {
	h.releaser = upkeep.NewReleaser(h.store, h.offer.Plugins, h.offer.MCP)
	h.readiness = &upkeep.Readiness{
		Closing:      h.life.Done(),
		Disk:         h.journal,
		Membership:   h.cluster.Membership,
		Clock:        h.clock,
		MinFreeBytes: int64(h.config.Limits.MinFreeBytes),
	}
	h.retention = upkeep.Retention{
		MaxAge:   h.config.Retention.MaxAge,
		Store:    h.store,
		Sessions: h.sessions,
		Leader:   h.cluster.Leader,
		Clock:    h.clock,
		Log:      h.log,
	}
	h.backups = upkeep.Backups{
		Store:     h.store,
		Journal:   h.journal,
		Snapshots: h.snapshots,
		Replicas:  h.cluster.Admin,
		Policy:    &h.policy,
		Clock:     h.clock,
	}
	h.vitals = upkeep.Vitals{
		Store:      h.store,
		Supervisor: h.supervisor,
		Gate:       h.gate,
		Readiness:  h.readiness,
		Plugins:    h.offer.Plugins,
		Cluster:    h.cluster.Admin,
		Clock:      h.clock,
		StuckAfter: h.config.Lifecycle.Grace + supervise.KillTimeout,
	}
}

// startUpkeep starts the loops that run until the host begins to close.
func (h *Host) startUpkeep() {
	sweeper := upkeep.Sweeper{
		Store:     h.store,
		Sessions:  h.sessions,
		Ownership: h.cluster.Ownership,
		Clock:     h.clock,
		Log:       h.log,
		Trigger:   h.resweep,
		MayResume: h.budgets.BeginSweep,
	}
	loops := []func(context.Context){sweeper.Run, h.retention.Run, h.gate.Run, h.releaser.Run, h.offer.Refresh}
	for _, run := range loops {
		h.sweeping.Go(func() { run(h.life) })
	}
}
