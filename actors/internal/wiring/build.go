package wiring

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/agent/toolbox"
	"github.com/troupe/troupe/actors/internal/dispatch"
	"github.com/troupe/troupe/actors/internal/family"
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/overlap"
	"github.com/troupe/troupe/actors/internal/pluginhost"
	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/internal/reclaim"
	"github.com/troupe/troupe/actors/internal/schedule"
	"github.com/troupe/troupe/actors/internal/seats"
	"github.com/troupe/troupe/actors/internal/seed"
	"github.com/troupe/troupe/actors/internal/supervise"
	"github.com/troupe/troupe/actors/internal/task"
	"github.com/troupe/troupe/actors/internal/undo"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/directory/confine"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/keeper"
	"github.com/troupe/troupe/internal/exec/sandbox"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/slots"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/tool/mcp"
	"github.com/troupe/troupe/internal/tool/outputs"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/managed"
	"github.com/troupe/troupe/plugin"
)

// buildSessions builds the way to sessions, and the way back for their events.
func (p *Parts) buildSessions() {
	p.Gate = upkeep.NewGate(p.Config.Limits.MaxLag, p.Cluster.Ownership, p.Log)
	p.Sessions = dispatch.New(p.untilDrained, p.Cluster.Router, p.Supervisor)
	p.Slots = slots.New(p.Cluster.Membership.Address(), p.Cluster.Messenger, p.Clock)
	p.seats = seats.New(p.Slots, p.Users, p.Sessions)
	p.Read = read.New(p.Store, p.Sessions, p.Passive)
	p.Publisher = feed.Publisher{Broadcast: p.Cluster.Broadcast, Now: p.Clock.Now}
	p.Mirror = &feed.Mirror{Hub: &p.Hub, Store: p.Store, Now: p.Clock.Now, Log: p.Log}
	p.Logs = feed.LogReader{Hub: &p.Hub, Store: p.Store, Sessions: p.Sessions, Closing: p.UntilClose.Done()}
}

// buildProcesses builds the way to the keeper.
func (p *Parts) buildProcesses(reattach bool) {
	p.Processes = keeper.New(keeper.Options{
		DataDir:  p.DataDir,
		Listen:   reattach,
		Reattach: p.Config.Lifecycle.Reattach,
		Visit:    p.Passive,
		Limits:   p.Config.Sandbox.Limits,
		Grace:    p.Config.Lifecycle.Grace,
		Secrets:  p.Secrets,
		Logger:   p.Log,
	})
}

// buildOffer builds what each directory offers.
func (p *Parts) buildOffer(tools toolbox.Set, own []plugin.Plugin) {
	sandboxes := confine.New(confine.Options{
		Config:   p.Config,
		DataDir:  p.DataDir,
		KeyFiles: slices.Concat(p.Services.KeyFiles, p.Cluster.KeyFiles),
		Deleted:  p.Store.Absent,
		Borrowed: func(id string) []string { return p.Workspaces.Borrowed(id) },
		Origin:   func(id string) string { return p.Workspaces.Origin(id) },
		Owner:    func(id string) string { return p.Workspaces.Owner(id) },
		Users:    members{p.Users},
		Probe: func() error {
			_, err := sandbox.Probe(policy.Workspace)
			return err
		},
	})
	p.Snapshots.MinFreeBytes = int64(p.Config.Limits.MinFreeBytes)
	p.Snapshots.ExportsOnDisk = p.Config.Workspaces.Store == nil
	p.Snapshots.Hidden = func() []string { return sandboxes.Host().Hidden }
	p.Snapshots.CheckRoot = sandboxes.CheckRoot
	p.Offer = directory.New(p.Config, sandboxes, p.Processes, mcp.Options{
		Processes: func(user string) exec.Executor { return p.Vault.Executor(user, p.Processes) },
		Grace:     p.Config.Lifecycle.Grace,
		Logger:    p.Log,
	})
	p.pluginHost = &pluginhost.Host{Sessions: p.options.Host, Hub: &p.Hub, Store: p.Store, Users: p.Users, Closing: p.UntilClose.Done()}
	p.Offer.Plugins = plugins.NewManager(plugins.Options{
		Plugins:      slices.Clone(own),
		Passive:      p.Passive,
		Host:         p.pluginHost,
		Profiles:     p.Offer.Profiles,
		Processes:    p.Processes,
		MaxProcesses: p.Config.Limits.PluginProcesses,
		Tools:        tools.Tools,
		Logger:       p.Log,
	})
	p.Offer.Listen(func(change directory.Change) {
		if change.Server == "" { // A new catalogue of models may name more key variables.
			p.Secrets.Add(p.Config.Secrets())
		}
	})
}

// buildWorkspaces builds the manager of the workspaces that the host owns.
func (p *Parts) buildWorkspaces() {
	p.Reclaim = reclaim.New(reclaim.Options{DataDir: p.DataDir, Store: p.Store, Snapshots: p.Snapshots, Clock: p.Clock, Log: p.Log})
	p.Workspaces = managed.New(managed.Options{
		DataDir: p.DataDir, Config: p.Config, Node: p.Cluster, Clock: p.Clock, Log: p.Log,
		Records: p.Records, Checkpoints: p.Checkpoints, Snapshots: p.Snapshots, FreeBytes: p.Journal.FreeBytes,
		Executor: p.executorOf, Sandboxes: p.Offer.Sandboxes, Quotas: p.Quotas,
		Sealer: p.Vault.Sealer(), Secrets: p.repositorySecrets, Access: p.repositoryAccess,
		Sessions: upkeep.Projects{Store: p.Store, Host: p.options.Host, Needed: p.Reclaim.Needed, Passive: p.Passive},
	})
	p.Reclaim.Workspaces = p.Workspaces
}

func (p *Parts) buildTasks() {
	p.Tasks.Open(task.Options{
		Family: p.Family, Config: p.Config, Offer: p.Offer, Records: p.Records, Node: p.Cluster, Passive: p.Passive,
		Workspaces: p.Workspaces, Changes: p.Undo.Changes, Announce: p.Services.AnnounceTask,
		Accounts: p.Accounts, Secrets: p.Vault.Secrets,
		Users: p.Users, Seats: p.seats, WithRole: p.withRole,
	})
}

// buildAgent builds what runners work with.
func (p *Parts) buildAgent(tools toolbox.Set, executor exec.Executor) {
	if executor == nil {
		executor = p.Processes
	}
	p.Outputs = outputs.New(outputs.Options{
		DataDir:      p.DataDir,
		Secrets:      p.Secrets,
		FreeBytes:    p.Journal.FreeBytes,
		MinFreeBytes: int64(p.Config.Limits.MinFreeBytes),
		Deleted:      p.Store.Absent,
		Ancestors:    p.Store.Ancestors,
		Clock:        p.Clock,
	})
	p.Models = model.NewClient()
	p.Models.Blobs = p.Store.OpenBlob
	overlaps := &overlap.Watcher{
		Tracker: &p.Overlaps,
		Journal: p.Store,
		Listen: func(observe func([]session.Event)) (stop func()) {
			return p.Hub.Listen(feed.AllSessions, feed.Listener{
				Events: func(events []session.Event, _ bool) { observe(events) },
			})
		},
	}
	p.Offer.Workspaces, p.Offer.Checkouts = p.Workspaces, workspace.Checkouts{DataDir: p.DataDir}
	resolve := func(info *session.Info) agent.Ports {
		return agent.Ports{
			Workspace:  workspace.Handle{Directory: p.Offer.Checkouts.Local(info.Directory), Snapshots: p.Snapshots},
			Place:      p.Offer.Of(info),
			Overlaps:   overlaps,
			Executor:   p.Quotas.Watch(info.User, p.Vault.Executor(info.User, executor)),
			Sandboxes:  p.Offer.Sandboxes.For(info.User),
			Outputs:    p.Outputs.Folder(info.ID, p.origins(info)...).Redacting(p.Vault.Loaded(info.User)),
			Models:     agent.UserModels{Client: p.Models, Accounts: p.Accounts, Owner: info.User},
			Transcript: p.Store,
			Approvals:  p.Approvals,
			Sessions:   p.Sessions,
		}
	}
	p.Agent = agent.New(agent.Options{
		Resolve:        resolve,
		Config:         p.Config,
		Policy:         p.Policy,
		DataDir:        p.DataDir,
		Tools:          tools,
		InFlight:       p.BytesInFlight,
		Slots:          p.Slots,
		PublishSummary: p.Publisher.Summary,
		Leaving:        p.Supervisor.Leaving,
		AwaitStart:     p.Supervisor.AwaitStart,
		AdmitCall:      p.Meter.Admit,
		Observers:      p.Services.Observers,
		Clock:          p.Clock,
		Log:            p.Log,
	})
}

// buildFamily builds the services that work on more than one session.
func (p *Parts) buildFamily() {
	env := family.Env{
		Sessions: p.Sessions,
		Store:    p.Store,
		Reader:   p.Read,
		Audit:    p.Audit,
		Clock:    p.Clock,
		Log:      p.Log,
		Closing:  p.UntilClose,
		Leaving:  p.Supervisor.Leaving,
	}
	p.Undo = &undo.Service{
		Sessions:  p.Sessions,
		Store:     p.Store,
		Reader:    env.Reader,
		Snapshots: p.Snapshots,
		Offer:     p.Offer,
		Log:       p.Log,
		Ready:     p.Ready,
		Secrets:   p.Vault.Secrets,
	}
	p.Budgets = family.NewBudgets(family.BudgetOptions{
		Env:        env,
		Ledgers:    p.Store.Ledgers(),
		Meter:      p.Meter,
		IsMember:   p.lacksAdminRole,
		Policy:     &p.Policy,
		LacksPrice: p.Config.LacksPrice,
		Batch:      p.Tasks.Account,
	})
	p.Schedules = schedule.New(schedule.Options{
		Records: p.Records, Sessions: p.Sessions, Leader: p.Cluster.Leader, Ready: p.Ready,
		WithRole: p.withRole, Zone: p.Config.Timezone, Clock: p.Clock, Log: p.Log,
	})
	deleted := seed.NewDeleted(p.Records)
	p.Family = family.New(family.Options{
		Env:             env,
		Budgets:         p.Budgets,
		Approvals:       p.Approvals,
		Hub:             &p.Hub,
		Router:          p.Cluster.Router,
		Ownership:       p.Cluster.Ownership,
		Membership:      p.Cluster.Membership,
		Drained:         p.untilDrained,
		Ready:           p.Ready,
		NoteDeleted:     deleted.Note,
		ForgetTask:      p.Tasks.SessionDeleted,
		ForgetSchedules: p.Schedules.Forget,
		ForgetSandbox:   p.Offer.Sandboxes.Forget,
		Outputs:         p.Outputs,
		Offer:           p.Offer,
		MaxTaskBytes:    p.Config.Limits.RequestBytes,
		MaxResultBytes:  p.Config.Limits.ToolOutputBytes,
	})
	p.Seeder = &seed.Seeder{
		Sessions:  p.Sessions,
		Store:     p.Store,
		Reader:    env.Reader,
		Deleted:   deleted,
		InFlight:  p.BytesInFlight,
		Images:    p.Config.Ceilings().Images,
		Ready:     p.Ready,
		CheckDisk: p.Quotas.CheckNow,
		BeforeFork: func(ctx context.Context, info *session.Info) error {
			return p.Offer.Of(info).BeforeFork(ctx, info.ID)
		},
		CopyFiles: p.Undo.CopyFiles,
		Attach:    p.Family.Attach,
	}
}

// startSupervisor starts the actors.
func (p *Parts) startSupervisor(journal port.Journal) {
	o := supervise.Options{
		Open:      p.UntilClose,
		Config:    p.Config,
		Policy:    p.Policy,
		Passive:   p.Passive,
		Node:      p.Cluster,
		Store:     p.Store,
		Publisher: p.Publisher,
		Sessions:  p.Sessions,
		Gate:      p.Gate,
		Seats:     p.seats,
		Homes:     p.Workspaces,
		Agent:     p.Agent,
		Family:    p.Family,
		Budgets:   p.Budgets,
		Undo:      p.Undo,
		Observers: p.Services.Observers,
		Clock:     p.Clock,
		Log:       p.Log,
	}
	if announce := p.Services.Announce; announce != nil {
		o.Announce = func(info *session.Info, events []session.Event) error {
			return announce(journal, info, p.Tasks.ForPeople(info, events))
		}
	}
	p.Supervisor.Start(o)
}

// buildUpkeep builds the parts that look after the host as a whole.
func (p *Parts) buildUpkeep() {
	p.releaser = upkeep.NewReleaser(p.Store, p.Offer.Plugins, p.Offer.MCP)
	p.readiness = &upkeep.Readiness{
		Closing:      p.UntilClose.Done(),
		Disk:         p.Journal,
		Membership:   p.Cluster.Membership,
		Clock:        p.Clock,
		MinFreeBytes: int64(p.Config.Limits.MinFreeBytes),
	}
	p.Retention = upkeep.Retention{
		Awaited:    p.Schedules.Awaits,
		Unfinished: p.Tasks.Unfinished,
		MaxAge:     p.Config.Retention.MaxAge,
		Store:      p.Store,
		Sessions:   p.Sessions,
		Leader:     p.Cluster.Leader,
		Clock:      p.Clock,
		Log:        p.Log,
	}
	p.Backups = upkeep.Backups{
		KeepSnapshots: p.Reclaim.Pause,
		Store:         p.Store,
		Journal:       p.Journal,
		Snapshots:     p.Snapshots,
		Streams:       p.Cluster.Journal,
		Checkpoints:   p.Checkpoints,
		Replicas:      p.Cluster.Admin,
		Policy:        &p.Policy,
		Clock:         p.Clock,
	}
	p.Vitals = upkeep.Vitals{
		Store:      p.Store,
		Supervisor: p.Supervisor,
		Gate:       p.Gate,
		Readiness:  p.readiness,
		Plugins:    p.Offer.Plugins,
		Workspaces: p.Workspaces,
		Cluster:    p.Cluster.Admin,
		Clock:      p.Clock,
		StuckAfter: p.Config.Lifecycle.Grace + supervise.KillTimeout,
	}
}

// origins returns the sessions that info's has copied messages from. An import may name any
// session as its origin, so one of another user does not count.
func (p *Parts) origins(info *session.Info) []string {
	if info.Fork == nil {
		return nil
	}
	if user, _ := p.Store.UserOf(info.Fork.Session); user != info.User {
		return nil
	}
	return []string{info.Fork.Session}
}

// withRole gives a stored caller the role that their user has now. One who has been removed is no admin.
func (p *Parts) withRole(c identity.Caller) (identity.Caller, error) {
	if c.Owner() == "" {
		return c, nil
	}
	rights, err := p.Users.Rights(c.User)
	if errors.Is(err, session.ErrForbidden) {
		err = nil
	}
	c.Admin = rights.Admin
	return c, err
}
