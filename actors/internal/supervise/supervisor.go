package supervise

import (
	"context"
	"hash/maphash"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/family"
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/seats"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/internal/undo"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/port"
)

const (
	maxShards = 16
	// KillTimeout is how long work that has been killed may take to end before it counts as stuck.
	KillTimeout = 10 * time.Second
)

// Options are what a node's sessions share. Every field but Announce and Observers is required.
type Options struct {
	// Open ends when the host begins to close.
	Open   context.Context
	Config *config.Config
	Policy lifecycle.Policy
	// Passive journals commands, and leaves the work that they ask for to the next host.
	Passive bool

	Node      port.Node
	Store     *store.Store
	Publisher feed.Publisher
	Sessions  op.Sessions
	Gate      Gate
	Homes     Homes
	Seats     *seats.Seats

	// These do the runners' work.
	Agent   *agent.Runtime
	Family  *family.Family
	Budgets *family.Budgets
	Undo    *undo.Service

	// Announce is called before each append, which fails if it does.
	Announce  func(*session.Info, []session.Event) error
	Observers []port.Observer
	Clock     clock.Clock
	Log       *zap.Logger
}

// Gate holds prompts back while the host is overloaded. It measures the load in runners.
type Gate interface {
	// Send passes a request on to deliver, once it may go in.
	Send(ctx context.Context, e op.Envelope, deliver func(context.Context, op.Envelope) (op.Reply, error)) (op.Reply, error)
	RunnerStarted(user string)
	RunnerEnded(user string)
	// TurnAway refuses the prompts that are held for a session, and reports whether there were any.
	TurnAway(session string) bool
}

// Supervisor is the root of a node's actors. It is safe for concurrent use.
//
// The zero value can be handed to the parts that send it requests, some of which it needs
// in its own [Options]. It must be started before the first request.
type Supervisor struct {
	Options
	system   *actor.ActorSystem
	shards   []*shard
	hashSeed maphash.Seed
	outputs  *feed.Outputs
	tenants  *tenants
	// inFlight counts the requests that have not been answered.
	inFlight atomic.Int64
	runners  atomic.Int64
	// cancels holds the time at which each cancel under way began, by session.
	cancels sync.Map

	// vacating counts the drains after which the host stays open.
	vacating atomic.Int32
	// handingOver says that the host's drain leaves commands and jobs to the keeper.
	handingOver atomic.Bool
	starts      startGate
	// overdue is set at a drain's deadline.
	overdue     atomic.Bool
	drainReport drainReport
}

// Start starts the shards. The caller owes a [Supervisor.Drain] and a [Supervisor.Shutdown].
func (s *Supervisor) Start(o Options) {
	warnings := o.Log.WithOptions(zap.IncreaseLevel(max(zap.WarnLevel, o.Log.Level())))
	s.Options = o
	s.tenants = newTenants()
	s.hashSeed = maphash.MakeSeed()
	s.outputs = &feed.Outputs{Clock: o.Clock}
	s.system = actor.NewActorSystem(
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
			return slog.New(zapslog.NewHandler(warnings.Core()))
		}),
		// A late timer makes a dead letter, and that starts a goroutine which lives for
		// this interval, even past the shutdown.
		actor.WithDeadLetterThrottleInterval(time.Millisecond),
	)
	capacity := o.Config.Limits.ResidentSessions
	count := min(maxShards, capacity)
	for range count {
		s.shards = append(s.shards, s.startShard(capacity/count))
	}
}

// Shutdown ends the actor system, after a drain.
func (s *Supervisor) Shutdown() { s.system.Shutdown() }

// Resident returns the number of sessions in memory.
func (s *Supervisor) Resident() int {
	total := 0
	for _, shard := range s.shards {
		total += int(shard.size.Load())
	}
	return total
}

// Runners returns the number of runners that their coordinators still wait for.
func (s *Supervisor) Runners() int { return int(s.runners.Load()) }

// Requests returns the number of requests that have not been answered.
func (s *Supervisor) Requests() int { return int(s.inFlight.Load()) }

// Cancels returns the time at which each cancel under way on this node began, by session.
func (s *Supervisor) Cancels() map[string]session.Millis {
	cancels := map[string]session.Millis{}
	for id, since := range s.cancels.Range {
		cancels[id.(string)] = since.(session.Millis)
	}
	return cancels
}

func (s *Supervisor) now() session.Millis { return session.Millis(s.Clock.Now().UnixMilli()) }

// sendAfter sends a message to an actor once a delay has passed.
func (s *Supervisor) sendAfter(delay time.Duration, to *actor.PID, message any) (stop func() bool) {
	return s.Clock.AfterFunc(delay, func() { s.system.Root.Send(to, message) })
}
