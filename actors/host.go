package actors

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
	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/internal/reclaim"
	"github.com/troupe/troupe/actors/internal/schedule"
	"github.com/troupe/troupe/actors/internal/seed"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/internal/supervise"
	"github.com/troupe/troupe/actors/internal/task"
	"github.com/troupe/troupe/actors/internal/undo"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/exec/keeper"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/port/service"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/tool/outputs"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
	"github.com/troupe/troupe/internal/workspace/managed"
	"github.com/troupe/troupe/internal/workspace/snapshot"
	"github.com/troupe/troupe/persistence"
)

// Host runs the sessions of one data folder. It is safe for concurrent use.
type Host struct {
	config   *config.Config
	policy   lifecycle.Policy
	passive  bool
	dataDir  string
	services service.Set
	secrets  *secret.List
	clock    clock.Clock
	log      *zap.Logger

	// Storage. journal is the data folder's own; in a cluster, the store uses the node's.
	journal       *persistence.Journal
	cluster       port.Node
	store         *store.Store
	approvals     *store.Approvals
	days          *store.Days
	records       *record.Store
	checkpoints   *checkpoint.Store
	snapshots     *snapshot.Store
	bytesInFlight *inflight.Budget

	// The host as its cluster sees it.
	feed     node.Feed
	workload node.Workload

	// Sessions, and their events.
	sessions   op.Sessions
	gate       *upkeep.Gate
	supervisor *supervise.Supervisor
	read       *read.Reader
	hub        feed.Hub
	publisher  feed.Publisher
	mirror     *feed.Mirror
	logs       feed.LogReader

	// What a turn works with.
	agent      *agent.Runtime
	models     *agent.HostModels
	processes  *keeper.Client
	outputs    *outputs.Store
	offer      *directory.Offer
	overlaps   overlap.Tracker
	workspaces *managed.Manager

	// Work that spans sessions.
	family    *family.Family
	budgets   *family.Budgets
	undo      *undo.Service
	schedules *schedule.Service
	tasks     task.Service
	seeder    *seed.Seeder

	// Upkeep. Raising sweepNow starts a sweep early.
	readiness   *upkeep.Readiness
	releaser    *upkeep.Releaser
	reclaim     *reclaim.Collector
	retention   upkeep.Retention
	backups     upkeep.Backups
	vitals      upkeep.Vitals
	sweepNow    await.Flag
	upkeepLoops sync.WaitGroup

	// api is nil until Handler is called.
	apiMu sync.Mutex
	api   *httpapi.Server

	// untilClose ends when Close begins, and untilDrained when the sessions have stopped.
	untilClose, untilDrained context.Context
	markClosing, markDrained context.CancelFunc
	closeOnce                sync.Once
	closeErr                 error
}

// Ready returns why the host takes no new work, or nil if it does.
func (h *Host) Ready() error { return h.readiness.Check() }

// Failed delivers the reason if the host can never join its cluster, or has to
// leave it. Close the host then.
func (h *Host) Failed() <-chan error { return h.cluster.Membership.Failed() }

// Limits returns the host's limits on requests and subscribers.
func (h *Host) Limits() Limits {
	return Limits{RequestBytes: h.config.Limits.RequestBytes, SubscriberBytes: h.config.Limits.SubscriberBytes}
}

// DefaultModel returns the model of the sessions that name none. If there is no
// usable one, the error says how to add it.
func (h *Host) DefaultModel() (session.ModelRef, error) {
	ref := h.config.Model()
	_, err := h.config.Endpoint(ref)
	return ref, err
}

// Closing is closed when [Host.Close] begins.
func (h *Host) Closing() <-chan struct{} { return h.untilClose.Done() }

// Close drains the host. It refuses new work, stops model streams and lets a
// running tool finish; the next host goes on with those turns. When ctx ends or
// the drain time is up, it kills the tools, and their sessions become unknown.
func (h *Host) Close(ctx context.Context) error { return h.close(ctx, false) }

// close with handOver leaves commands and jobs to the keeper, for the next host on this node.
func (h *Host) close(ctx context.Context, handOver bool) error {
	h.closeOnce.Do(func() {
		closeProcesses := h.processes.Close
		if handOver {
			closeProcesses = h.processes.Detach
			h.cluster.Membership.Suspend()
			h.supervisor.HandOver()
		} else {
			if !h.passive {
				h.inherited().Reattach(ctx)
			}
			h.cluster.Membership.Retire()
			h.processes.Hurry()
		}
		h.markClosing()
		h.upkeepLoops.Wait()
		err := h.supervisor.Drain(ctx)
		if !handOver && !h.passive {
			err = errors.Join(err, h.inherited().End())
		}
		if h.passive {
			h.reclaim.Finish(ctx)
		}
		h.workspaces.Close(ctx, handOver)
		h.closeHandler()
		h.offer.Plugins.Close()
		err = errors.Join(err, h.cluster.Membership.Close())
		h.markDrained()
		h.supervisor.Shutdown()
		h.offer.MCP.Close()
		h.models.Close()
		h.snapshots.Close()
		h.closeErr = errors.Join(err, closeProcesses(), h.journal.Close())
		h.offer.Sandboxes.Close(handOver)
	})
	return h.closeErr
}

func (h *Host) inherited() upkeep.Inherited {
	return upkeep.Inherited{Store: h.store, Sessions: h.sessions, Keeper: h.processes}
}

func (h *Host) closed() bool { return h.untilClose.Err() != nil }
