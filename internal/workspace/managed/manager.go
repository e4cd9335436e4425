package managed

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/base/fair"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
	"github.com/troupe/troupe/internal/workspace/mirror"
	"github.com/troupe/troupe/internal/workspace/snapshot"
)

const (
	// maxClones and maxSetups bound the checkouts that a node writes at once, and its setup commands.
	// As many again are spare, for users who have none under way.
	maxClones = 4
	maxSetups = 8
)

var errClosing = fmt.Errorf("%w: it is shutting down", session.ErrUnavailable)

// Sessions are those of managed workspaces, which their project names.
type Sessions interface {
	// Use says how a project's sessions stand. It wakes none of them.
	Use(project string) (Use, error)
	// Stop ends all work of a session, and waits for that.
	Stop(ctx context.Context, id string) error
	// Snapshots returns the ids that sessions need of a workspace for diffs and undo, oldest first.
	Snapshots(ctx context.Context, workspace string) ([]string, error)
}

// Use is what the sessions of a workspace do with it.
type Use struct {
	Sessions int
	// Working are those with a turn, a job or a process, and InTurn those of them with a turn.
	Working, InTurn []string
}

// Sandboxes confines the commands that the host runs in a checkout.
type Sandboxes interface {
	Managed(root string) (*policy.Policy, error)
	// Forget removes a workspace's private home.
	Forget(id string)
	// CheckUser returns why an owner can work nowhere, or nil.
	CheckUser(owner string) error
	// Shared reports whether a member can change files in a folder.
	Shared(path string) bool
}

// Options are what a [Manager] needs of its host. Every field but Access, Quotas and Sync is required.
type Options struct {
	DataDir     string
	Config      *config.Config
	Node        port.Node
	Records     *record.Store
	Checkpoints *checkpoint.Store
	Snapshots   *snapshot.Store
	Sessions    Sessions
	Sandboxes   Sandboxes
	Quotas      Quotas
	Sealer      *secret.Sealer
	// Executor returns that of an owner's commands.
	Executor func(owner string) exec.Executor
	// Secrets and Access are those of [mirror.Config].
	Secrets func(user string) *secret.List
	Access  func(user string) (mirror.Access, error)
	// FreeBytes tells the room on the data folder's disk.
	FreeBytes func() (uint64, error)
	// Sync, if set, takes the place of a sync of the whole file system that has dir.
	Sync  func(dir string) error
	Clock clock.Clock
	Log   *zap.Logger
}

// A Manager keeps the managed workspaces of one node. It is safe for concurrent use.
// Every method that names a workspace may fail with [session.ErrUnknownWorkspace], as Get, Push and
// Delete do for a member who asks for another's. Those that need its files claim it first, and fail with [port.ErrMoved] if another node is its home.
type Manager struct {
	o        Options
	table    *record.Table[stored]
	branches *record.Table[branch]
	mirrors  *mirror.Store
	disk     disk

	// life ends with Close, and all work under a workspace's lock with it.
	life context.Context
	end  context.CancelCauseFunc
	// clones and setups have a place for each that is under way.
	clones, setups fair.Semaphore
	// making bounds each user's new workspaces that keep the host's git busy.
	making fair.Semaphore
	// building counts the checkouts that are being made.
	building atomic.Int64
	// basing lets one workspace at a time add to a base, so that no pack is uploaded twice.
	basing [16]await.Semaphore
	// freeing is held while mirrors and bases are freed, and to begin to use one.
	freeing  sync.Mutex
	sweepNow await.Flag
	counts   counts

	mu    sync.Mutex
	slots map[string]*slot
}

// counts only grow.
type counts struct {
	checkpoints, checkpointBytes, checkpointFailures, rebuilds, evictions atomic.Int64
}

// New returns the manager of a node. It reads nothing, and starts nothing.
func New(o Options) *Manager {
	if o.Quotas == nil {
		o.Quotas = noQuotas{}
	}
	if o.Sync == nil {
		o.Sync = syncAll
	}
	m := &Manager{
		o:        o,
		table:    record.NewTable(o.Records, kind),
		branches: record.NewTable(o.Records, branchKind),
		disk:     disk{Checkouts: workspace.Checkouts{DataDir: o.DataDir}},
		clones:   fair.Semaphore{Size: maxClones, Spare: maxClones},
		making:   fair.Semaphore{Size: math.MaxInt, Each: makingPerUser()},
		setups:   fair.Semaphore{Size: maxSetups, Spare: maxSetups},
		sweepNow: await.NewFlag(),
		slots:    map[string]*slot{},
	}
	m.life, m.end = context.WithCancelCause(context.Background())
	for i := range m.basing {
		m.basing[i] = make(await.Semaphore, 1)
	}
	m.mirrors = mirror.New(mirror.Config{
		Data:    o.DataDir,
		Allowed: o.Config.Workspaces.Repositories,
		Access:  o.Access,
		Shared:  o.Sandboxes.Shared,
		Secrets: o.Secrets,
		Sealer:  o.Sealer,
		Room:    m.checkRoom,
	})
	return m
}

// Vitals returns the figures on this node's workspaces.
func (m *Manager) Vitals() port.WorkspaceVitals {
	return port.WorkspaceVitals{
		OnDisk:             len(m.disk.checkouts()),
		Checkpoints:        m.counts.checkpoints.Load(),
		CheckpointBytes:    m.counts.checkpointBytes.Load(),
		CheckpointFailures: m.counts.checkpointFailures.Load(),
		Rebuilds:           m.counts.rebuilds.Load(),
		Evictions:          m.counts.evictions.Load(),
	}
}

func (m *Manager) now() session.Millis { return session.Millis(m.o.Clock.Now().UnixMilli()) }

// makingPerUser leaves half of the cores to others, since making a workspace keeps one busy.
func makingPerUser() int { return max(1, runtime.GOMAXPROCS(0)/2) }
