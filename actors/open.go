package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/agent/toolbox"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/internal/supervise"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/exec/process"
	"github.com/troupe/troupe/internal/exec/sandbox"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
	"github.com/troupe/troupe/internal/workspace/checkpoint/s3"
	"github.com/troupe/troupe/persistence"
)

// Open opens a data folder, and goes on with the turns that it finds there.
func Open(o Options) (*Host, error) {
	deps := dependencies{clock: clock.System{}}
	if o.Services != nil {
		deps.fs = o.Services.FS
	}
	return open(o, deps)
}

// open builds the host's parts, each after those that it needs, and then starts them.
func open(o Options, deps dependencies) (*Host, error) {
	h, err := configure(o, deps.clock)
	if err != nil {
		return nil, err
	}
	tools, err := h.newTools(o.Tools)
	if err != nil {
		return nil, err
	}
	journal, err := h.openStorage(o.Cluster, deps)
	if err != nil {
		return nil, err
	}

	// Nothing fails from here on, so nothing has to be undone.
	h.untilClose, h.markClosing = context.WithCancel(context.Background())
	h.untilDrained, h.markDrained = context.WithCancel(context.Background())
	h.buildSessions()
	h.buildProcesses(o.Reattach)
	h.buildOffer(tools, o.Plugins)
	h.buildWorkspaces()
	h.buildAgent(tools, deps.executor)
	h.buildFamily()
	h.buildTasks()
	h.startSupervisor(journal)
	h.buildUpkeep()
	h.buildNode()

	for _, warning := range h.config.Warnings {
		h.log.Warn(warning)
	}
	if err := process.CheckLimits(h.config.Sandbox.Limits); err != nil && !h.passive {
		h.log.Warn(err.Error())
	}
	h.cluster.Membership.Start()
	if h.services.Start != nil {
		h.services.Start(h.servicePorts(journal))
	}
	if !h.passive {
		h.startUpkeep()
	}
	return h, nil
}

// configure checks the options, and returns a host that has only its settings.
func configure(o Options, c clock.Clock) (*Host, error) {
	if o.DataDir == "" {
		return nil, fmt.Errorf("%w: Options.DataDir is empty", session.ErrInvalid)
	}
	if err := plugins.Check(o.Plugins); err != nil {
		return nil, err
	}
	dataDir, err := filepath.Abs(o.DataDir)
	if err != nil {
		return nil, err
	}
	cfg, err := config.Load(config.Source{
		File:     o.ConfigFile,
		Inline:   o.Config,
		Inherit:  o.InheritConfig,
		Model:    o.Model,
		Getenv:   os.Getenv,
		CacheDir: filepath.Join(dataDir, "cache"),
		Await:    startContext(o),
	})
	if err != nil {
		return nil, err
	}
	if !o.Passive {
		if err := sandbox.Require(cfg.Sandbox.Level); err != nil {
			return nil, err
		}
	}
	h := &Host{
		config:        cfg,
		policy:        supervise.PolicyOf(cfg),
		passive:       o.Passive,
		dataDir:       dataDir,
		secrets:       secret.NewList(),
		clock:         c,
		log:           cmp.Or(o.Logger, zap.NewNop()),
		bytesInFlight: inflight.New(cfg.Limits.InFlightBytes),
		supervisor:    &supervise.Supervisor{},
		sweepNow:      await.NewFlag(),
	}
	if o.Services != nil {
		h.services = *o.Services
	}
	cfg.OnNewSecrets(func() { h.secrets.Add(cfg.Secrets()) })
	h.secrets.Add(cfg.Secrets())
	return h, nil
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

// newTools returns the built-in tools and the program's own.
func (h *Host) newTools(own []Tool) (toolbox.Set, error) {
	converted, err := convertTools(own)
	if err != nil {
		return toolbox.Set{}, err
	}
	// The offer is made later, since it starts processes that a refused tool would leave behind.
	findSkill := func(path, id string) (*profile.Skill, bool) { return h.offer.FindSkill(path, id) }
	return toolbox.New(findSkill, converted)
}

// openStorage opens the data folder and the node, and returns the journal that holds the sessions.
func (h *Host) openStorage(cluster port.Cluster, deps dependencies) (journal port.Journal, err error) {
	h.journal, err = persistence.Open(h.dataDir, persistence.Options{FS: deps.fs, Logger: h.log, OnFailure: deps.onFailure})
	if err != nil {
		return nil, err
	}
	if err := h.openNode(cluster); err != nil {
		return nil, errors.Join(err, h.journal.Close())
	}
	journal = h.cluster.Journal
	if deps.journal != nil {
		journal = deps.journal(journal)
	}
	h.store = store.New(journal)
	h.approvals = store.NewApprovals(journal)
	h.days = store.NewDays(journal)
	h.records = record.NewStore(journal)
	var bucket checkpoint.Bucket
	if b := h.config.Workspaces.Store; b != nil {
		bucket = &s3.Bucket{URL: b.URL, Signer: b.Signer}
	}
	h.checkpoints = checkpoint.New(checkpoint.Options{
		Journal:      journal,
		Records:      h.records,
		Bucket:       bucket,
		FreeBytes:    h.journal.FreeBytes,
		MinFreeBytes: int64(h.config.Limits.MinFreeBytes),
		Clock:        h.clock,
		Log:          h.log,
	})
	return journal, nil
}

// startUpkeep starts the loops that run until the host begins to close.
func (h *Host) startUpkeep() {
	sweeper := upkeep.Sweeper{
		Store:     h.store,
		Sessions:  h.sessions,
		Ownership: h.cluster.Ownership,
		Clock:     h.clock,
		Log:       h.log,
		Trigger:   h.sweepNow,
		MayResume: h.budgets.BeginSweep,
	}
	loops := []func(context.Context){
		sweeper.Run, h.retention.Run, h.gate.Run, h.releaser.Run, h.outputs.Run, h.offer.Refresh, h.offer.Sandboxes.Run,
		h.workspaces.Run,
		h.schedules.Run, h.tasks.Run, h.reclaim.Run,
	}
	for _, run := range loops {
		h.upkeepLoops.Go(func() { run(h.untilClose) })
	}
}
