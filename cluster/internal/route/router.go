package route

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/wire"
	"github.com/troupe/troupe/internal/port"
)

// versionLogInterval is how often the log may name a node of another version.
const versionLogInterval = time.Minute

// Network carries envelopes between nodes, in order, and may lose them.
type Network interface {
	// Listen gives every envelope that comes from now on to receive, which must not block.
	Listen(receive func(*wire.Envelope)) error
	// Send does not block. The envelope must not be changed afterwards.
	Send(address string, e *wire.Envelope)
	// SetMembers drops the connections to nodes that are alive no more.
	SetMembers(alive []member.Member)
	Close()
}

// Journal tells a router about sessions. The methods are those of replica.Journal.
type Journal interface {
	Place(session string) member.Member
	Position(session string) uint64
	Await(ctx context.Context, session string, position uint64) error
}

// Config is what a [Router] is made of.
type Config struct {
	Network Network
	Self    *member.Self
	Members *member.Table
	Journal Journal
	Voters  []string

	Sessions port.Sessions
	Workload port.Workload

	Lease   time.Duration
	MaxSkew time.Duration
	// Clock is the wall clock that this node's renewals go by.
	Clock  func() time.Time
	Logger *zap.Logger
}

// Router makes and answers calls. It implements [port.Router], [port.Peers] and
// [port.Messenger], and is safe for concurrent use.
type Router struct {
	config Config
	// life ends when the node has left its cluster.
	life       context.Context
	versionLog rate.Sometimes

	// reading and writing count the open streams in each direction.
	reading *semaphore.Weighted
	writing *semaphore.Weighted

	messages chan port.Message

	outgoingMu sync.Mutex
	lastCall   uint64
	outgoing   map[uint64]*outgoingCall

	incomingMu sync.Mutex
	incoming   map[callID]*incomingCall
	handler    port.PeerHandler
}

// New returns a router. The caller then has its network call Receive, and runs Expire.
func New(life context.Context, config Config) *Router {
	return &Router{
		config:     config,
		life:       life,
		versionLog: rate.Sometimes{Interval: versionLogInterval},
		reading:    semaphore.NewWeighted(MaxStreams),
		writing:    semaphore.NewWeighted(MaxStreams),
		messages:   make(chan port.Message, maxMessages),
		// Another node may still remember the calls of this one's last run.
		lastCall: rand.Uint64(),
		outgoing: map[uint64]*outgoingCall{},
		incoming: map[callID]*incomingCall{},
	}
}

// Receive takes a message from another node, and never blocks.
func (r *Router) Receive(e *wire.Envelope) {
	if err := e.CheckVersion(); err != nil {
		r.refuseVersion(e, err)
		return
	}
	id := callID{address: e.GetFrom(), number: e.GetCall()}
	switch m := e.GetMessage().(type) {
	case *wire.Envelope_Request:
		r.onRequest(id, m.Request)
	case *wire.Envelope_Probe:
		r.onProbe(id, m.Probe)
	case *wire.Envelope_Credit:
		r.onCredit(id, m.Credit)
	case *wire.Envelope_Resend:
		r.onResend(id, m.Resend)
	case *wire.Envelope_Cancel, *wire.Envelope_Ack:
		r.onCallerDone(id)

	case *wire.Envelope_Working:
		r.onWorking(id, m.Working)
	case *wire.Envelope_Unknown:
		r.onUnknown(id)
	case *wire.Envelope_Chunk:
		r.onChunk(id, m.Chunk)
	case *wire.Envelope_Reply:
		r.onReply(id, m.Reply)

	case *wire.Envelope_Note:
		r.onNote(e.GetFrom(), m.Note)
	}
}

// refuseVersion handles a message of another version, of which only the head can be trusted.
func (r *Router) refuseVersion(e *wire.Envelope, cause error) {
	r.versionLog.Do(func() { r.config.Logger.Error("refusing a node of another release", zap.Error(cause)) })
	id := callID{address: e.GetFrom(), number: e.GetCall()}
	if e.GetIncompatible() != nil {
		r.onIncompatible(id, cause)
		return
	}
	r.send(id, &wire.Envelope{Message: &wire.Envelope_Incompatible{Incompatible: &wire.Incompatible{}}})
}

// callID names a call by the node at its other end, and the caller's number for it.
type callID struct {
	address string
	number  uint64
}

// send takes a new envelope. No lock may be held, since a network may answer at once.
func (r *Router) send(id callID, e *wire.Envelope) {
	e.Call = id.number
	r.config.Network.Send(id.address, e.SetSender(r.config.Self.Address()))
}
