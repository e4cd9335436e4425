package wiring

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/agent/toolbox"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/internal/supervise"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/exec/process"
	"github.com/troupe/troupe/internal/exec/sandbox"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
	"github.com/troupe/troupe/internal/workspace/checkpoint/s3"
	"github.com/troupe/troupe/persistence"
)

// Open builds the parts, each after those that it needs, and then starts them.
func (p *Parts) Open(o Options) error {
	if err := p.configure(o); err != nil {
		return err
	}
	// The offer is made later, since it starts processes that a refused tool would leave behind.
	findSkill := func(at identity.Scope, id string) (*profile.Skill, bool) { return p.Offer.FindSkill(at, id) }
	tools, err := toolbox.New(findSkill, o.Tools)
	if err != nil {
		return err
	}
	journal, err := p.openStorage(o.Cluster, o.Dependencies)
	if err != nil {
		return err
	}

	// Nothing fails from here on, so nothing has to be undone.
	p.UntilClose, p.markClosing = context.WithCancel(context.Background())
	p.untilDrained, p.markDrained = context.WithCancel(context.Background())
	p.buildSessions()
	p.buildUsage()
	p.buildProcesses(o.Reattach)
	p.buildOffer(tools, o.Plugins)
	p.buildWorkspaces()
	p.buildAgent(tools, o.Executor)
	p.buildFamily()
	p.buildTasks()
	p.startSupervisor(journal)
	p.buildUpkeep()
	p.buildRemovals()
	p.buildNode()

	for _, warning := range p.Config.Warnings {
		p.Log.Warn(warning)
	}
	if err := process.CheckLimits(p.Config.Sandbox.Limits); err != nil && !p.Passive {
		p.Log.Warn(err.Error())
	}
	go p.Slots.Run(p.untilDrained) // A node that drains may still be the arbiter.
	p.Cluster.Membership.Start()
	if p.Services.Start != nil {
		p.Services.Start(o.Ports(journal))
	}
	if !p.Passive {
		p.startUpkeep()
	}
	return nil
}

// configure checks the options, and takes the host's settings from them.
func (p *Parts) configure(o Options) error {
	if err := plugins.Check(o.Plugins); err != nil {
		return err
	}
	dataDir, err := filepath.Abs(o.DataDir)
	if err != nil {
		return err
	}
	sealKeys, err := secret.KeysOf(dataDir, os.Getenv)
	if err != nil {
		return err
	}
	o.Config.StoredKeys = o.Config.Model != "" && (o.Cluster != nil || sealKeys.Exist())
	o.Config.Getenv = os.Getenv
	o.Config.CacheDir = filepath.Join(dataDir, "cache")
	o.Config.Await = startContext(o)
	cfg, err := config.Load(o.Config)
	if err != nil {
		return err
	}
	if !o.Passive {
		if err := sandbox.Require(cfg.Sandbox.Level); err != nil {
			return err
		}
	}
	*p = Parts{
		options:       o,
		Config:        cfg,
		Policy:        supervise.PolicyOf(cfg),
		Passive:       o.Passive,
		DataDir:       dataDir,
		Secrets:       secret.NewList(),
		sealKeys:      sealKeys,
		Clock:         o.Clock,
		Log:           cmp.Or(o.Logger, zap.NewNop()),
		BytesInFlight: inflight.New(cfg.Limits.InFlightBytes),
		Supervisor:    &supervise.Supervisor{},
		sweepNow:      await.NewFlag(),
	}
	if o.Services != nil {
		p.Services = *o.Services
	}
	cfg.OnNewSecrets(func() { p.Secrets.Add(cfg.Secrets()) })
	p.Secrets.Add(cfg.Secrets())
	return nil
}

// startContext bounds the wait for a default model. It is nil for a passive host, which needs none.
func startContext(o Options) context.Context {
	switch {
	case o.Passive:
		return nil
	case o.Services != nil && o.Services.Starting != nil:
		return o.Services.Starting
	}
	return context.Background()
}

// openStorage opens the data folder and the node, and returns the journal that holds the sessions.
func (p *Parts) openStorage(cluster port.Cluster, deps Dependencies) (journal port.Journal, err error) {
	p.Journal, err = persistence.Open(p.DataDir, persistence.Options{FS: deps.FS, Logger: p.Log, OnFailure: deps.OnFailure})
	if err != nil {
		return nil, err
	}
	if err := p.openNode(cluster); err != nil {
		return nil, errors.Join(err, p.Journal.Close())
	}
	journal = p.Cluster.Journal
	if deps.Journal != nil {
		journal = deps.Journal(journal)
	}
	p.Store = store.New(journal)
	p.Approvals = store.NewApprovals(journal)
	p.Records = record.NewStore(journal)
	p.Audit = audit.New(audit.Options{Records: p.Records, Redact: p.Secrets.Redact, Clock: p.Clock, Log: p.Log})
	registry := users.Options{Records: p.Records, Defaults: p.Config.Users}
	if cluster != nil {
		registry.CatchUp = journal.CatchUp
	}
	p.Users = users.New(registry)
	p.buildVault()
	var bucket checkpoint.Bucket
	if b := p.Config.Workspaces.Store; b != nil {
		bucket = &s3.Bucket{URL: b.URL, Signer: b.Signer}
	}
	p.Checkpoints = checkpoint.New(checkpoint.Options{
		Journal:      journal,
		Records:      p.Records,
		Bucket:       bucket,
		FreeBytes:    p.Journal.FreeBytes,
		MinFreeBytes: int64(p.Config.Limits.MinFreeBytes),
		Clock:        p.Clock,
		Log:          p.Log,
	})
	return journal, nil
}

// startUpkeep starts the loops that run until the host begins to close.
func (p *Parts) startUpkeep() {
	sweeper := upkeep.Sweeper{
		Store:     p.Store,
		Sessions:  p.Sessions,
		Ownership: p.Cluster.Ownership,
		Clock:     p.Clock,
		Log:       p.Log,
		Trigger:   p.sweepNow,
		Requeue:   p.seats.Restore,
		MayResume: p.Budgets.BeginSweep,
	}
	loops := []func(context.Context){
		sweeper.Run, p.Retention.Run, p.Removals.Run, p.Gate.Run, p.releaser.Run, p.Outputs.Run, p.Offer.Refresh, p.Offer.Sandboxes.Run,
		p.Users.Run, p.seats.Run, p.enforceGrants, p.followRights, p.Workspaces.Run,
		p.Schedules.Run, p.Tasks.Run, p.Reclaim.Run, p.Quotas.Run, p.followLimits, p.rereadUsage,
	}
	for _, run := range loops {
		p.upkeepLoops.Go(func() { run(p.UntilClose) })
	}
}

func (p *Parts) followRights(ctx context.Context) { p.Offer.FollowRights(ctx, p.Users) }
