package supervise

import (
	"maps"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/backoff"
)

// failureMemory is how long an actor must go without failing for its back-off to start afresh.
const failureMemory = time.Minute

// restartBackoff gives the delays from an actor's second failure on. A request to a
// session that keeps failing waits for two of them at most.
var restartBackoff = backoff.Policy{Min: 100 * time.Millisecond, Max: 5 * time.Second}

// failureHistory is an actor's recent failures.
type failureHistory struct {
	count  int
	latest time.Time
}

func (h *failureHistory) expired(now time.Time) bool { return now.Sub(h.latest) > failureMemory }

// add records a failure, and returns how long the actor must wait.
func (h *failureHistory) add(now time.Time) time.Duration {
	if h.expired(now) {
		h.count = 0
	}
	h.count++
	h.latest = now
	if h.count == 1 {
		return 0
	}
	return restartBackoff.Delay(h.count - 1)
}

// restartDue is a shard's timer for the restart of a coordinator.
type restartDue struct{ resident *resident }

// HandleFailure is called by Proto.Actor when a coordinator has panicked. Its mailbox is
// suspended until the restart.
func (s *shard) HandleFailure(_ *actor.ActorSystem, _ actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, cause, _ any) {
	r := s.byActor[child.Id]
	if r == nil {
		return
	}
	r.failed = true
	s.endRest(r)
	delay := s.noteFailure(r.session)
	// A closing host has no time to wait, and nothing to wait for: it starts no new work.
	if s.host.closed() || r.order != nil {
		delay = 0
	}
	s.host.Log.Error("restarting a session's actor",
		zap.String("session", r.session), zap.Any("cause", cause), zap.Duration("delay", delay))
	if delay == 0 {
		s.restart(r)
		return
	}
	s.host.sendAfter(delay, s.actor.Self(), restartDue{r})
}

// noteFailure keeps a session's history apart from its resident, which a session that
// fails while it loads does not have for long.
func (s *shard) noteFailure(id string) time.Duration {
	now := s.host.Clock.Now()
	maps.DeleteFunc(s.failures, func(_ string, h *failureHistory) bool { return h.expired(now) })
	if s.failures[id] == nil {
		s.failures[id] = &failureHistory{}
	}
	return s.failures[id].add(now)
}

func (s *shard) restart(r *resident) {
	if !r.failed {
		return
	}
	r.failed = false
	r.refuseThrough.Store(r.sentAtRestart)
	r.sentAtRestart = r.sent
	s.actor.(actor.Supervisor).RestartChildren(r.pid)
	// The message on which it failed is gone, and may have been either of these.
	if r.order != nil {
		s.actor.Send(r.pid, *r.order)
	} else {
		s.nudge(r)
	}
}

// shardGuardian supervises one shard. It resumes the shard where a restart would be usual,
// because a restart stops all children: every running tool of the shard's sessions would be
// killed, and one that does not stop would block them all.
type shardGuardian struct {
	shard    *shard
	failures failureHistory
}

// resumed makes a shard look at itself, even if no other message comes.
type resumed struct{}

// HandleFailure is called by Proto.Actor, on the shard's own goroutine.
func (g *shardGuardian) HandleFailure(
	system *actor.ActorSystem, guardian actor.Supervisor, pid *actor.PID, _ *actor.RestartStatistics, cause, _ any,
) {
	// This uses the machine's clock, since nothing stands above the guardian if the host's fails.
	delay := g.failures.add(time.Now())
	g.shard.host.Log.Error("resuming a shard", zap.Any("cause", cause), zap.Duration("delay", delay), zap.Stack("stack"))
	g.shard.failed.Store(true)
	time.AfterFunc(delay, func() {
		guardian.ResumeChildren(pid)
		system.Root.Send(pid, resumed{})
	})
}

// reconcile makes up for a message that the shard has handled only in part. It rebuilds the
// indexes, and repeats every order, which does no harm.
func (s *shard) reconcile() {
	s.cancelTimer()
	s.resting.Init()
	clear(s.byActor)
	s.leaving = 0
	alive := actor.NewPIDSet(s.actor.Children()...)
	for _, r := range s.residents {
		r.rest = nil
		s.byActor[r.pid.Id] = r
		if r.order != nil {
			s.leaving++
		}
		switch {
		case !alive.Contains(r.pid):
			s.remove(r)
		case r.failed:
			s.restart(r)
		case r.order != nil:
			s.actor.Send(r.pid, *r.order)
		default:
			s.nudge(r)
		}
	}
	for _, order := range s.drains {
		s.drain(order)
	}
	s.failed.Store(false)
}
