// Package wiring is the one place that builds a host's parts and hands each what it needs.
//
// It guarantees that a host which fails to open leaves nothing running or locked, and that
// the parts close in an order that loses no acknowledged work.
package wiring

import (
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/family"
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/node"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/overlap"
	"github.com/troupe/troupe/actors/internal/pluginhost"
	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/internal/reclaim"
	"github.com/troupe/troupe/actors/internal/schedule"
	"github.com/troupe/troupe/actors/internal/seats"
	"github.com/troupe/troupe/actors/internal/seed"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/internal/supervise"
	"github.com/troupe/troupe/actors/internal/task"
	"github.com/troupe/troupe/actors/internal/undo"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/internal/usage"
	"github.com/troupe/troupe/actors/internal/usage/disk"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/config/accounts"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/exec/keeper"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/slots"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/port/service"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/secret/vault"
	"github.com/troupe/troupe/internal/tool/outputs"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
	"github.com/troupe/troupe/internal/workspace/managed"
	"github.com/troupe/troupe/internal/workspace/snapshot"
	"github.com/troupe/troupe/persistence"
)

// Parts are all that a host is made of. They must not be copied once they are open.
type Parts struct {
	options  Options
	Config   *config.Config
	Policy   lifecycle.Policy
	Passive  bool
	DataDir  string
	Services service.Set
	Secrets  *secret.List
	sealKeys secret.Keys
	Clock    clock.Clock
	Log      *zap.Logger

	// Storage. Journal is the data folder's own; in a cluster, the store uses the node's.
	Journal       *persistence.Journal
	Cluster       port.Node
	Store         *store.Store
	Approvals     *store.Approvals
	Records       *record.Store
	Audit         *audit.Log
	Users         *users.Registry
	Vault         *vault.Store
	Checkpoints   *checkpoint.Store
	Snapshots     *snapshot.Store
	BytesInFlight *inflight.Budget

	// The host as its cluster sees it.
	feed     node.Feed
	workload node.Workload

	// Sessions, and their events.
	Sessions   op.Sessions
	Gate       *upkeep.Gate
	Supervisor *supervise.Supervisor
	Read       *read.Reader
	Hub        feed.Hub
	Publisher  feed.Publisher
	Mirror     *feed.Mirror
	Logs       feed.LogReader

	// What a turn works with.
	Agent      *agent.Runtime
	Models     *model.Client
	Accounts   *accounts.Accounts
	Slots      *slots.Service
	seats      *seats.Seats
	Processes  *keeper.Client
	Outputs    *outputs.Store
	Offer      *directory.Offer
	Overlaps   overlap.Tracker
	Workspaces *managed.Manager

	// Work that spans sessions.
	Family    *family.Family
	Budgets   *family.Budgets
	Meter     *usage.Meter
	Quotas    *disk.Quotas
	Undo      *undo.Service
	Schedules *schedule.Service
	Tasks     task.Service
	Seeder    *seed.Seeder

	// Upkeep. Raising sweepNow starts a sweep early.
	readiness   *upkeep.Readiness
	pluginHost  *pluginhost.Host
	releaser    *upkeep.Releaser
	Reclaim     *reclaim.Collector
	Retention   upkeep.Retention
	Removals    upkeep.Removals
	Backups     upkeep.Backups
	Vitals      upkeep.Vitals
	sweepNow    await.Flag
	upkeepLoops sync.WaitGroup

	// UntilClose ends when Close begins, and untilDrained when the sessions have stopped.
	UntilClose, untilDrained context.Context
	markClosing, markDrained context.CancelFunc
	closeOnce                sync.Once
	closeErr                 error
}

// Ready returns why the host takes no new work, or nil if it does.
func (p *Parts) Ready() error { return p.readiness.Check() }

// Close drains the host. With handOver it leaves commands and jobs to the keeper, for the next host on this node.
func (p *Parts) Close(ctx context.Context, handOver bool) error {
	p.closeOnce.Do(func() {
		closeProcesses := p.Processes.Close
		if handOver {
			closeProcesses = p.Processes.Detach
			p.Cluster.Membership.Suspend()
			p.Supervisor.HandOver()
		} else {
			if !p.Passive {
				p.inherited().Reattach(ctx)
			}
			p.Cluster.Membership.Retire()
			p.Processes.Hurry()
		}
		p.markClosing()
		p.upkeepLoops.Wait()
		err := p.Supervisor.Drain(ctx)
		if !handOver && !p.Passive {
			err = errors.Join(err, p.inherited().End())
		}
		if p.Passive {
			p.Reclaim.Finish(ctx)
		}
		p.Workspaces.Close(ctx, handOver)
		p.options.CloseHandler()
		p.Offer.Plugins.Close()
		p.Audit.Close(ctx)
		err = errors.Join(err, p.Cluster.Membership.Close())
		p.markDrained()
		p.Supervisor.Shutdown()
		p.Offer.MCP.Close()
		p.Models.Close()
		p.Snapshots.Close()
		p.closeErr = errors.Join(err, closeProcesses(), p.Journal.Close())
		p.Offer.Sandboxes.Close(handOver)
	})
	return p.closeErr
}

func (p *Parts) inherited() upkeep.Inherited {
	return upkeep.Inherited{Store: p.Store, Sessions: p.Sessions, Keeper: p.Processes}
}

// Closed reports whether Close has begun.
func (p *Parts) Closed() bool { return p.UntilClose.Err() != nil }
