package actors

import (
	"container/list"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/actors/internal/op"
)

// shard supervises a share of the sessions: it activates them, restarts one that
// panics, and passivates them.
//
// Proto.Actor drops what is queued behind a stop, so passivation is a handshake.
// Every request passes through the shard and gets a serial. A coordinator with
// nothing to do reports the last serial that it saw; if that is the last one
// sent, nothing is in transit. From the order to passivate until the
// coordinator has terminated, the shard keeps requests for the next activation.
type shard struct {
	host     *Host
	capacity int
	serial   uint64

	residents map[string]*resident // by session
	byActor   map[string]*resident // by PID
	resting   list.List            // of *resident, the longest at rest first
	leaving   int
	stopTimer func() bool

	// drains are told when the shard has no resident. Until then none may rest.
	drains []chan<- struct{}
}

type resident struct {
	session string
	pid     *actor.PID
	sent    uint64

	rest  *list.Element
	since time.Time

	leaving bool
	held    []*request
}

// The messages between a shard, its host and its coordinators.
type (
	// atRest says that a coordinator has no work. One that is also gone holds
	// nothing that is worth keeping in memory.
	atRest struct {
		session string
		seen    uint64
		gone    bool
	}
	// passivate may order a coordinator to abandon its work, and to write nothing.
	passivate  struct{ abandon bool }
	restExpiry struct{}
	// drainShard nudges the residents, or has them all abandon their work.
	drainShard struct {
		empty   chan<- struct{}
		abandon bool
	}
	// nudge makes a coordinator look at the host's drain, and at its own backlog.
	nudge struct{}
)

func shardProps(h *Host, capacity int) *actor.Props {
	return actor.PropsFromProducer(func() actor.Actor {
		return &shard{host: h, capacity: capacity, residents: map[string]*resident{}, byActor: map[string]*resident{}}
	}, actor.WithSupervisor(actor.NewRestartingStrategy()))
}

func (s *shard) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *request:
		s.route(ctx, msg)
	case atRest:
		s.rest(ctx, msg)
	case *actor.Terminated:
		s.terminated(ctx, s.byActor[msg.Who.Id])
	case restExpiry:
		s.stopTimer = nil
	case drainShard:
		s.drain(ctx, msg)
	default:
		return
	}
	s.evict(ctx)
	for ; len(s.drains) > 0 && len(s.residents) == 0; s.drains = s.drains[1:] {
		s.drains[0] <- struct{}{}
	}
}

func (s *shard) drain(ctx actor.Context, msg drainShard) {
	s.drains = append(s.drains, msg.empty)
	for _, r := range s.residents {
		switch {
		case r.leaving:
		case msg.abandon:
			s.dismiss(ctx, r, passivate{abandon: true})
		case r.rest == nil:
			ctx.Send(r.pid, nudge{})
		}
	}
}

func (s *shard) draining() bool { return len(s.drains) > 0 || s.host.closed() }

func (s *shard) route(ctx actor.Context, req *request) {
	r := s.residents[req.session]
	// A cancel that is finishing must still reach the children that it joins. In a
	// cluster any request is let in, to hand its session over.
	_, urgent := req.op.(op.Interrupt)
	switch {
	case r == nil && s.host.closed() && !s.host.cluster.Ownership.Transferable() && !urgent:
		req.finish(nil, op.ErrClosing)
		return
	case r == nil:
		r = &resident{session: req.session, pid: ctx.Spawn(coordinatorProps(s.host, req.session))}
		s.residents[r.session], s.byActor[r.pid.Id] = r, r
		s.host.monitor.resident.Add(1)
	case r.leaving:
		r.held = append(r.held, req)
		return
	}
	s.unrest(r)
	s.serial++
	r.sent, req.serial = s.serial, s.serial
	ctx.Send(r.pid, req)
}

func (s *shard) rest(ctx actor.Context, msg atRest) {
	switch r := s.residents[msg.session]; {
	case r == nil || r.leaving || r.sent != msg.seen:
	case msg.gone:
		s.dismiss(ctx, r, passivate{})
	case r.rest == nil:
		r.rest, r.since = s.resting.PushBack(r), s.host.clock.Now()
	}
}

func (s *shard) unrest(r *resident) {
	if r.rest != nil {
		s.resting.Remove(r.rest)
		r.rest = nil
	}
}

// evict passivates the sessions that have rested long enough, or must make
// room, and sets a timer for the next one.
func (s *shard) evict(ctx actor.Context) {
	for s.resting.Len() > 0 {
		r := s.resting.Front().Value.(*resident)
		if !s.draining() && len(s.residents)-s.leaving <= s.capacity {
			if s.stopTimer != nil {
				return
			}
			if left := s.host.config.Lifecycle.PassivateAfter - s.host.clock.Now().Sub(r.since); left > 0 {
				root, self := s.host.system.Root, ctx.Self()
				s.stopTimer = s.host.clock.AfterFunc(left, func() { root.Send(self, restExpiry{}) })
				return
			}
		}
		s.dismiss(ctx, r, passivate{})
	}
	if s.draining() && s.stopTimer != nil {
		s.stopTimer()
		s.stopTimer = nil
	}
}

func (s *shard) dismiss(ctx actor.Context, r *resident, order passivate) {
	s.unrest(r)
	r.leaving = true
	s.leaving++
	ctx.Send(r.pid, order)
}

func (s *shard) terminated(ctx actor.Context, r *resident) {
	if r == nil {
		return
	}
	delete(s.residents, r.session)
	delete(s.byActor, r.pid.Id)
	s.host.monitor.resident.Add(-1)
	s.host.monitor.cancels.Delete(r.session)
	if r.leaving {
		s.leaving--
	}
	for _, req := range r.held {
		s.route(ctx, req)
	}
}
