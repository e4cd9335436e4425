package actors

import (
	"context"
	"slices"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/agent/toolbox"
	"github.com/troupe/troupe/actors/internal/dispatch"
	"github.com/troupe/troupe/actors/internal/family"
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/overlap"
	"github.com/troupe/troupe/actors/internal/pluginhost"
	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/internal/schedule"
	"github.com/troupe/troupe/actors/internal/seed"
	"github.com/troupe/troupe/actors/internal/supervise"
	"github.com/troupe/troupe/actors/internal/undo"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/directory/confine"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/keeper"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/tool/mcp"
	"github.com/troupe/troupe/internal/tool/outputs"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/plugin"
)

// buildSessions builds the way to sessions, and the way back for their events.
func (h *Host) buildSessions() {
	h.gate = upkeep.NewGate(h.config.Limits.MaxLag, h.cluster.Ownership, h.log)
	h.sessions = dispatch.New(h.untilDrained, h.cluster.Router, h.supervisor)
	h.read = read.New(h.store, h.sessions, h.passive)
	h.publisher = feed.Publisher{Broadcast: h.cluster.Broadcast, Now: h.clock.Now}
	h.mirror = &feed.Mirror{Hub: &h.hub, Store: h.store, Now: h.clock.Now, Log: h.log}
	h.logs = feed.LogReader{Hub: &h.hub, Store: h.store, Sessions: h.sessions, Closing: h.untilClose.Done()}
}

// buildProcesses builds the way to the keeper.
func (h *Host) buildProcesses(reattach bool) {
	h.processes = keeper.New(keeper.Options{
		DataDir:  h.dataDir,
		Listen:   reattach,
		Reattach: h.config.Lifecycle.Reattach,
		Visit:    h.passive,
		Limits:   h.config.Sandbox.Limits,
		Grace:    h.config.Lifecycle.Grace,
		Secrets:  h.secrets,
		Logger:   h.log,
	})
}

// buildOffer builds what each directory offers.
func (h *Host) buildOffer(tools toolbox.Set, own []plugin.Plugin) {
	sandboxes := confine.New(confine.Options{
		Config:   h.config,
		DataDir:  h.dataDir,
		KeyFiles: slices.Concat(h.services.KeyFiles, h.cluster.KeyFiles),
		Deleted:  h.store.Absent,
		Borrowed: func(id string) []string { return h.workspaces.Borrowed(id) },
		Origin:   func(id string) string { return h.workspaces.Origin(id) },
	})
	h.snapshots.MinFreeBytes = int64(h.config.Limits.MinFreeBytes)
	h.snapshots.ExportsOnDisk = h.config.Workspaces.Store == nil
	h.snapshots.Hidden = func() []string { return sandboxes.Host().Hidden }
	h.offer = directory.New(h.config, sandboxes, mcp.Options{Processes: h.processes, Grace: h.config.Lifecycle.Grace, Logger: h.log})
	h.offer.Plugins = plugins.NewManager(plugins.Options{
		Plugins:      slices.Clone(own),
		Passive:      h.passive,
		Host:         &pluginhost.Host{Sessions: h, Hub: &h.hub, Store: h.store, Closing: h.untilClose.Done()},
		Profiles:     h.offer.Profiles,
		Processes:    h.processes,
		MaxProcesses: h.config.Limits.PluginProcesses,
		Tools:        tools.Tools,
		Logger:       h.log,
	})
	h.offer.Listen(func(change directory.Change) {
		if change.Server == "" { // A new catalogue of models may name more key variables.
			h.secrets.Add(h.config.Secrets())
		}
	})
}

// buildAgent builds what runners work with.
func (h *Host) buildAgent(tools toolbox.Set, executor exec.Executor) {
	if executor == nil {
		executor = h.processes
	}
	h.outputs = outputs.New(outputs.Options{
		DataDir:      h.dataDir,
		Secrets:      h.secrets,
		FreeBytes:    h.journal.FreeBytes,
		MinFreeBytes: int64(h.config.Limits.MinFreeBytes),
		Deleted:      h.store.Absent,
		Ancestors:    h.store.Ancestors,
		Clock:        h.clock,
	})
	h.models = agent.NewHostModels(h.config, h.clock, h.store.OpenBlob)
	overlaps := &overlap.Watcher{
		Tracker: &h.overlaps,
		Journal: h.store,
		Listen: func(observe func([]session.Event)) (stop func()) {
			return h.hub.Listen(feed.AllSessions, feed.Listener{
				Events: func(events []session.Event, _ bool) { observe(events) },
			})
		},
	}
	h.offer.Workspaces, h.offer.Checkouts = h.workspaces, workspace.Checkouts{DataDir: h.dataDir}
	// Every session gets the host's own files, processes and keys, whoever has asked.
	resolve := func(info *session.Info, _ identity.Caller) agent.Ports {
		return agent.Ports{
			Workspace:  workspace.Handle{Directory: h.offer.Checkouts.Local(info.Directory), Snapshots: h.snapshots},
			Place:      h.offer.At(info.Directory),
			Overlaps:   overlaps,
			Executor:   executor,
			Sandboxes:  h.offer.Sandboxes,
			Outputs:    h.outputs.Folder(info.ID, origins(info)...),
			Models:     h.models,
			Transcript: h.store,
			Approvals:  h.approvals,
			Sessions:   h.sessions,
		}
	}
	h.agent = agent.New(agent.Options{
		Resolve:        resolve,
		Config:         h.config,
		Policy:         h.policy,
		DataDir:        h.dataDir,
		Tools:          tools,
		Secrets:        h.secrets,
		InFlight:       h.bytesInFlight,
		PublishSummary: h.publisher.Summary,
		Leaving:        h.supervisor.Leaving,
		AwaitStart:     h.supervisor.AwaitStart,
		Observers:      h.services.Observers,
		Clock:          h.clock,
		Log:            h.log,
	})
}

// buildFamily builds the services that work on more than one session.
func (h *Host) buildFamily() {
	env := family.Env{
		Sessions: h.sessions,
		Store:    h.store,
		Reader:   h.read,
		Clock:    h.clock,
		Log:      h.log,
		Closing:  h.untilClose,
		Leaving:  h.supervisor.Leaving,
	}
	h.undo = &undo.Service{
		Sessions:  h.sessions,
		Store:     h.store,
		Reader:    env.Reader,
		Snapshots: h.snapshots,
		Offer:     h.offer,
		Log:       h.log,
		Ready:     h.Ready,
		Redact:    h.secrets.Redact,
	}
	h.budgets = family.NewBudgets(family.BudgetOptions{
		Env:        env,
		Days:       h.days,
		Policy:     &h.policy,
		DefaultDay: h.config.Budgets.Day,
		LacksPrice: func(ref session.ModelRef) bool { return agent.LacksPrice(h.models, ref) },
		Batch:      h.tasks.Account,
		Sweep:      h.sweepNow.Raise,
	})
	h.schedules = schedule.New(schedule.Options{
		Records: h.records, Sessions: h.sessions, Leader: h.cluster.Leader, Ready: h.Ready,
		Zone: h.config.Timezone, Clock: h.clock, Log: h.log,
	})
	h.family = family.New(family.Options{
		Env:             env,
		Budgets:         h.budgets,
		Approvals:       h.approvals,
		Hub:             &h.hub,
		Router:          h.cluster.Router,
		Ownership:       h.cluster.Ownership,
		Membership:      h.cluster.Membership,
		Drained:         h.untilDrained,
		Ready:           h.Ready,
		ForgetTask:      h.tasks.SessionDeleted,
		ForgetSchedules: h.schedules.Forget,
		ForgetSandbox:   h.offer.Sandboxes.Forget,
		Outputs:         h.outputs,
		Find:            h.offer.Find,
		MaxTaskBytes:    h.config.Limits.RequestBytes,
		MaxResultBytes:  h.config.Limits.ToolOutputBytes,
	})
	h.seeder = &seed.Seeder{
		Sessions: h.sessions,
		Store:    h.store,
		Reader:   env.Reader,
		InFlight: h.bytesInFlight,
		Images:   h.config.Ceilings().Images,
		Ready:    h.Ready,
		BeforeFork: func(ctx context.Context, info *session.Info) error {
			return h.offer.At(info.Directory).BeforeFork(ctx, info.ID)
		},
		CopyFiles: h.undo.CopyFiles,
		Attach:    h.family.Attach,
	}
}

// startSupervisor starts the actors.
func (h *Host) startSupervisor(journal port.Journal) {
	o := supervise.Options{
		Open:      h.untilClose,
		Config:    h.config,
		Policy:    h.policy,
		Passive:   h.passive,
		Node:      h.cluster,
		Store:     h.store,
		Publisher: h.publisher,
		Sessions:  h.sessions,
		Gate:      h.gate,
		Homes:     h.workspaces,
		Agent:     h.agent,
		Family:    h.family,
		Budgets:   h.budgets,
		Undo:      h.undo,
		Observers: h.services.Observers,
		Clock:     h.clock,
		Log:       h.log,
	}
	if announce := h.services.Announce; announce != nil {
		o.Announce = func(info *session.Info, events []session.Event) error {
			return announce(journal, info, h.tasks.ForPeople(info, events))
		}
	}
	h.supervisor.Start(o)
}

// buildUpkeep builds the parts that look after the host as a whole.
func (h *Host) buildUpkeep() {
	h.releaser = upkeep.NewReleaser(h.store, h.offer.Plugins, h.offer.MCP)
	h.readiness = &upkeep.Readiness{
		Closing:      h.untilClose.Done(),
		Disk:         h.journal,
		Membership:   h.cluster.Membership,
		Clock:        h.clock,
		MinFreeBytes: int64(h.config.Limits.MinFreeBytes),
	}
	h.retention = upkeep.Retention{
		Awaited:    h.schedules.Awaits,
		Unfinished: h.tasks.Unfinished,
		MaxAge:     h.config.Retention.MaxAge,
		Store:      h.store,
		Sessions:   h.sessions,
		Leader:     h.cluster.Leader,
		Clock:      h.clock,
		Log:        h.log,
	}
	h.backups = upkeep.Backups{
		KeepSnapshots: h.reclaim.Pause,
		Store:         h.store,
		Journal:       h.journal,
		Snapshots:     h.snapshots,
		Streams:       h.cluster.Journal,
		Checkpoints:   h.checkpoints,
		Replicas:      h.cluster.Admin,
		Policy:        &h.policy,
		Clock:         h.clock,
	}
	h.vitals = upkeep.Vitals{
		Store:      h.store,
		Supervisor: h.supervisor,
		Gate:       h.gate,
		Readiness:  h.readiness,
		Plugins:    h.offer.Plugins,
		Workspaces: h.workspaces,
		Cluster:    h.cluster.Admin,
		Clock:      h.clock,
		StuckAfter: h.config.Lifecycle.Grace + supervise.KillTimeout,
	}
}

// origins returns the sessions that info's has copied messages from.
func origins(info *session.Info) (ids []string) {
	if info.Fork != nil {
		ids = append(ids, info.Fork.Session)
	}
	return ids
}
