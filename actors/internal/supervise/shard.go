package supervise

import (
	"container/list"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
)

// maxRouteAttempts keeps a request that makes its shard fail from doing so for ever.
const maxRouteAttempts = 3

var errUnroutable = fmt.Errorf("%w: the host failed again and again while it routed the request", session.ErrUnavailable)

// shard activates, supervises and passivates a share of the sessions.
//
// Proto.Actor drops what is queued behind a stop, so passivation is a handshake. Every
// request passes through the shard and gets a serial. A coordinator with nothing to do
// reports the last serial that it has seen. If that is the last one sent, nothing is in
// transit. From the order to passivate until the coordinator has terminated, the shard
// holds requests for the next activation.
type shard struct {
	host     *Supervisor
	pid      *actor.PID
	actor    actor.Context
	capacity int
	serial   uint64

	// These three are the truth, from which [shard.reconcile] rebuilds the rest. A request
	// stays in the queue until it has been passed on, so that no failure can lose it.
	queue     []*request
	residents map[string]*resident // by session
	drains    []*drainOrder

	byActor   map[string]*resident // by PID
	resting   list.List            // of *resident, the longest at rest first
	leaving   int                  // the residents that have been told to passivate
	stopTimer func() bool          // of the timer for the next passivation
	size      atomic.Int64         // len(residents), for other goroutines

	// failed is set from the shard's own failure until it has reconciled.
	failed atomic.Bool
	// failures holds the recent ones of the coordinators, by session.
	failures map[string]*failureHistory
}

// resident is a session in memory.
type resident struct {
	session string
	pid     *actor.PID
	// sent is the serial of the last message to the coordinator.
	sent uint64

	// rest is its place in shard.resting, if it is at rest.
	rest      *list.Element
	restSince time.Time

	// order is the order to passivate, once it has been sent.
	order *passivate
	held  []*request

	// failed is set from the coordinator's failure until its restart.
	failed bool
	// sentAtRestart is what sent was at the coordinator's latest restart.
	sentAtRestart uint64
	// refuseThrough is the serial of the last request that has waited through two failures.
	// The coordinator refuses those unread. Otherwise each could cost a back-off of its own,
	// and one session's queue would grow until it reached the whole host's limit.
	refuseThrough atomic.Uint64
}

// The messages between a shard and its coordinators.
type (
	// atRest says that a coordinator has no work.
	atRest struct {
		session string
		// seen is the serial of the last message that it has had from the shard.
		seen uint64
		// empty says that it holds nothing that is worth keeping in memory.
		empty bool
	}
	// nudge has a coordinator look at the host's drain, try its failed writes again, and
	// say whether it is at rest.
	nudge struct{ serial uint64 }
	// passivate has a coordinator leave memory. With abandon it stops its work and writes nothing.
	passivate struct{ abandon bool }
)

// restOver is a shard's timer for the next passivation.
type restOver struct{}

func (s *Supervisor) startShard(capacity int) *shard {
	sh := &shard{
		host:      s,
		capacity:  capacity,
		residents: map[string]*resident{},
		byActor:   map[string]*resident{},
		failures:  map[string]*failureHistory{},
	}
	props := actor.PropsFromProducer(func() actor.Actor { return sh }, actor.WithGuardian(&shardGuardian{shard: sh}))
	sh.pid = s.system.Root.Spawn(props)
	return sh
}

func (s *shard) Receive(ctx actor.Context) {
	s.actor = ctx
	// What cannot be asked for again is written down before anything can fail.
	switch msg := ctx.Message().(type) {
	case *request:
		s.queue = append(s.queue, msg)
	case *drainOrder:
		s.drains = append(s.drains, msg)
	}
	if s.failed.Load() {
		s.reconcile()
	}
	switch msg := ctx.Message().(type) {
	case atRest:
		s.rest(msg)
	case restOver:
		s.stopTimer = nil
	case restartDue:
		s.restart(msg.resident)
	case *drainOrder:
		s.drain(msg)
	case *actor.Terminated:
		if r := s.byActor[msg.Who.Id]; r != nil {
			s.remove(r)
		}
	}
	s.routeQueue()
	s.evict()
	s.finishDrains()
}

func (s *shard) routeQueue() {
	for len(s.queue) > 0 {
		next := s.queue[0]
		next.attempts++
		if next.attempts > maxRouteAttempts {
			next.fail(errUnroutable)
		} else {
			s.route(next)
		}
		s.queue[0] = nil
		s.queue = s.queue[1:]
	}
}

func (s *shard) route(req *request) {
	r := s.residents[req.Session]
	if r == nil {
		if !s.mayActivate(req) {
			req.fail(op.ErrClosing)
			return
		}
		r = s.activate(req.Session)
	}
	if r.order != nil {
		req.attempts = 0
		r.held = append(r.held, req)
		return
	}
	req.serial = s.nextSerial(r)
	s.actor.Send(r.pid, req)
}

// mayActivate is true for every request until the host closes. After that, a cancel must
// still reach the children that it joins, and in a cluster any session must be handed over.
func (s *shard) mayActivate(req *request) bool {
	return !s.host.closed() || req.isInterrupt() || s.host.Node.Ownership.Transferable()
}

func (s *shard) activate(id string) *resident {
	r := &resident{session: id}
	r.pid = s.actor.Spawn(coordinatorProps(s.host, r))
	s.residents[id] = r
	s.byActor[r.pid.Id] = r
	s.size.Store(int64(len(s.residents)))
	return r
}

// nextSerial numbers a message to r, which is then no longer at rest.
func (s *shard) nextSerial(r *resident) uint64 {
	s.endRest(r)
	s.serial++
	r.sent = s.serial
	return s.serial
}

func (s *shard) nudge(r *resident) { s.actor.Send(r.pid, nudge{s.nextSerial(r)}) }

// remove forgets a session whose coordinator has terminated. What was held for it
// activates it again.
func (s *shard) remove(r *resident) {
	s.queue = append(r.held, s.queue...)
	r.held = nil
	r.failed = false
	delete(s.residents, r.session)
	delete(s.byActor, r.pid.Id)
	s.size.Store(int64(len(s.residents)))
	if r.order != nil {
		s.leaving--
	}
}
