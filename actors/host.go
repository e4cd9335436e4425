package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/dispatch"
	"github.com/troupe/troupe/actors/internal/family"
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/overlap"
	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/internal/seed"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/internal/supervise"
	"github.com/troupe/troupe/actors/internal/undo"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/process"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/port/service"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/workspace/snapshot"
	"github.com/troupe/troupe/persistence"
)

// Host runs the sessions of one data folder. It is safe for concurrent use.
type Host struct {
	config  *config.Config
	policy  lifecycle.Policy
	passive bool
	log     *zap.Logger
	clock   clock.Clock
	dataDir string

	// journal is the data folder's own. Sessions are stored in the node's, which is another in a cluster.
	journal   *persistence.Journal
	cluster   port.Node
	store     *store.Store
	approvals *store.Approvals
	days      *store.Days

	agent     *agent.Runtime
	models    *agent.HostModels
	secrets   *secret.List
	processes *process.Manager
	offer     *directory.Offer
	snapshots *snapshot.Store
	overlaps  overlap.Tracker

	read    *read.Reader
	family  *family.Family
	budgets *family.Budgets
	undo    *undo.Service
	seeder  *seed.Seeder

	hub       feed.Hub
	publisher feed.Publisher
	mirror    *feed.Mirror
	logs      feed.LogReader

	gate      *upkeep.Gate
	readiness *upkeep.Readiness
	releaser  *upkeep.Releaser
	retention upkeep.Retention
	backups   upkeep.Backups
	vitals    upkeep.Vitals

	sessions   op.Sessions
	supervisor *supervise.Supervisor
	services   service.Set

	bytesInFlight *inflight.Budget

	// api is nil until Handler is called.
	apiMu sync.Mutex
	api   *httpapi.Server

	// life ends when Close begins.
	life    context.Context
	endLife context.CancelFunc
	// afterlife ends when the drain does.
	afterlife    context.Context
	endAfterlife context.CancelFunc
	resweep      await.Flag
	sweeping     sync.WaitGroup
	closing      sync.Once
	closeErr     error
}

// Open opens a data folder, and goes on with the turns that it finds there.
func Open(o Options) (*Host, error) {
	deps := dependencies{clock: clock.System{}}
	if o.Services != nil {
		deps.fs = o.Services.FS
	}
	return open(o, deps)
}

func open(o Options, deps dependencies) (*Host, error) {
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
		File: o.ConfigFile, Inline: o.Config, Inherit: o.InheritConfig, Model: o.Model, Getenv: os.Getenv,
		CacheDir: filepath.Join(dataDir, "cache"),
	})
	if err != nil {
		return nil, err
	}
	h := &Host{
		config: cfg, policy: policyOf(cfg), passive: o.Passive,
		log: cmp.Or(o.Logger, zap.NewNop()), clock: deps.clock, dataDir: dataDir, secrets: secret.NewList(),
	}
	h.secrets.Add(cfg.Secrets())
	tools, err := h.newTools(o.Tools)
	if err != nil {
		return nil, err
	}
	h.journal, err = persistence.Open(dataDir, persistence.Options{FS: deps.fs, Logger: h.log, OnFailure: deps.onFailure})
	if err != nil {
		return nil, err
	}
	h.bytesInFlight = inflight.New(cfg.Limits.InFlightBytes)
	if err := h.openNode(dataDir, o.Cluster); err != nil {
		return nil, errors.Join(err, h.journal.Close())
	}
	journal := h.cluster.Journal
	if deps.journal != nil {
		journal = deps.journal(journal)
	}
	h.store, h.approvals, h.days = store.New(journal), store.NewApprovals(journal), store.NewDays(journal)
	h.processes = process.NewManager(process.Options{Secrets: h.secrets, Grace: cfg.Lifecycle.Grace, Logger: h.log})
	h.life, h.endLife = context.WithCancel(context.Background())
	h.afterlife, h.endAfterlife = context.WithCancel(context.Background())
	h.sessions = dispatch.New(h.afterlife, h.cluster.Router, localSessions{h})
	h.read = read.New(h.store, h.sessions, h.passive)
	h.resweep = await.NewFlag()
	h.wireFeed()
	if o.Services != nil {
		h.services = *o.Services
	}
	h.wireOffer(tools, o.Plugins)
	h.wireAgent(tools, cmp.Or[exec.Executor](deps.executor, exec.Local{Manager: h.processes}))
	h.gate = upkeep.NewGate(cfg.Limits.MaxLag, h.cluster.Ownership, h.log)
	h.wireFamily()
	h.startSupervisor(journal)
	h.wireUpkeep()
	for _, warning := range cfg.Warnings {
		h.log.Warn(warning)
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

func policyOf(cfg *config.Config) lifecycle.Policy {
	return lifecycle.Policy{
		MaxChildren: cfg.Limits.Subagents, AutoCompact: cfg.Compaction.Auto,
		MaxInbox: min(cfg.Limits.InboxItems, lifecycle.LargestInbox), MaxSteps: cfg.Limits.Steps, MaxRepeats: cfg.Limits.Repeats,
		MaxTree:     lifecycle.Totals{Subagents: cfg.Limits.TreeSubagents, Steps: cfg.Limits.TreeSteps, Jobs: cfg.Limits.TreeJobs},
		MaxAttempts: cfg.Retry.Attempts, MinRetryDelay: cfg.Retry.MinDelay, MaxRetryDelay: cfg.Retry.MaxDelay,
		MaxAge: cfg.Recovery.MaxAge, ContinueUnknown: cfg.Recovery.Continue, Budget: cfg.Budgets.Session,
	}
}

// Limits returns the host's limits on requests and subscribers.
func (h *Host) Limits() Limits {
	return Limits{RequestBytes: h.config.Limits.RequestBytes, SubscriberBytes: h.config.Limits.SubscriberBytes}
}

// DefaultModel returns the model of the sessions that name none. If there is no
// usable one, the error says how to add it.
func (h *Host) DefaultModel() (session.ModelRef, error) {
	_, err := h.config.Endpoint(h.config.Model)
	return h.config.Model, err
}
