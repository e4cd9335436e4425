package port

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

var (
	// ErrMoved refuses a request because another node owns its session. Nothing has changed.
	ErrMoved = errors.New("the session belongs on another node")
	// ErrNoWorkspace refuses a request because this node cannot work on its session. Nothing has changed.
	ErrNoWorkspace = errors.New("this node lacks the session's directory")
	// ErrExternalLog says that an existing NATS cluster keeps the log, so its replicas cannot be compared.
	ErrExternalLog = errors.New("the log is in an existing NATS cluster")
	// ErrSingleNode refuses what only a cluster can do.
	ErrSingleNode = errors.New("this host is a single node, and part of no cluster")
)

// IsRefusal reports whether err only sends a request on to another node.
func IsRefusal(err error) bool { return errors.Is(err, ErrMoved) || errors.Is(err, ErrNoWorkspace) }

// Node is a host's place in a cluster, which may be a cluster of one. No field is nil.
// Errors that mean "not now" wrap [session.ErrUnavailable].
type Node struct {
	Journal    Journal
	Ownership  Ownership
	Router     Router
	Broadcast  Broadcast
	Leader     Leader
	Membership Membership
	Admin      Admin
	Peers      Peers
	Messenger  Messenger
	// KeyFiles hold the node's keys, which the sandbox hides.
	KeyFiles []string
	// Secret is known to all nodes and nobody else. It is empty if they share none.
	Secret string
}

// OtherHomeError marks the [ErrMoved] of a managed workspace. Its home can serve the request.
type OtherHomeError struct{ Workspace string }

func (e OtherHomeError) Error() string { return "the workspace " + e.Workspace + " is on another node" }

// Ownership decides which node may run a session. The methods take a managed workspace's id
// too. Its owner is its home, where all of its sessions go.
type Ownership interface {
	// Claim makes this node the session's owner, or refuses with [ErrMoved]. It reports
	// whether the session's last commit was made on this node.
	Claim(session string) (writtenHere bool, err error)
	// Owns returns an error unless the session is this node's and the node's lease holds.
	Owns(session string) error
	// Release lets any node claim the session.
	Release(session string) error
	// Favoured reports whether the session would come to this node first if it had no owner.
	// For a workspace it reports whether this node is its home, or it has none and would come here.
	Favoured(session string) bool
	// TakesSessions is false while this node is joining or draining, or its clock is off.
	TakesSessions() bool
	// NeedsDirectory reports whether this node must look for a session's directory before
	// it claims the session, because another node may be the one that has it.
	NeedsDirectory() bool
	// Transferable reports whether another owner can take a session over while this host runs.
	Transferable() bool
}

// Router takes a call to the node that owns its session.
type Router interface {
	// Route has the session's owner perform the call, and finds an owner if there is none.
	// If ctx ends first, the call may be performed all the same.
	Route(ctx context.Context, call SessionCall) error
	// Post is Route for a call that nobody waits for. It does not block, and the call may be lost.
	Post(ctx context.Context, call SessionCall)
	// MayArriveLate reports whether a call that has failed with [session.ErrUnavailable]
	// may still be on its way, and be performed later.
	MayArriveLate() bool
}

// SessionCall is an operation on a session, with a place for its reply. It is encoded only if
// it leaves the node.
type SessionCall interface {
	Session() string
	Idempotency() Idempotency

	// Perform carries the call out on this node, and keeps its reply or its error. It
	// returns only the end of ctx, or a refusal: [ErrMoved], or [ErrNoWorkspace] if the
	// session's directory is not here and anywhere is not set.
	Perform(ctx context.Context, anywhere bool) error
	// Enqueue hands the call to its session on this node, and does not wait for the reply.
	Enqueue()

	// Encode returns the operation for another node to perform.
	Encode() (Operation, error)
	// Decode keeps the result that the other node has sent.
	Decode(Result) error
}

// Operation is a [SessionCall] as it goes between nodes: a fixed name, and versioned JSON.
type Operation struct {
	Name   string
	Caller identity.Caller
	Body   []byte
}

// Result answers an [Operation] with versioned JSON, or with the operation's error.
type Result struct {
	Body  []byte
	Error *ResultError
}

// ResultError is an operation's error as it goes between nodes.
type ResultError struct {
	Message string
	// Kinds has the fixed names of the errors that it wraps.
	Kinds []string
}

// Idempotency says what a [Router] may do to get a call performed.
type Idempotency int

const (
	// AtMostOnce is never performed twice. If its reply is lost, its outcome is unknown.
	AtMostOnce Idempotency = iota
	// Repeatable may be performed again.
	Repeatable
	// RepeatableInWorkspace may be performed again, but only by a node that has the session's directory.
	RepeatableInWorkspace
)

// Broadcast brings a session's events to the subscribers of every node. The caller is the
// session's owner, and its calls for one session come one at a time.
type Broadcast interface {
	// Committed follows each append, before its request is answered. The events may have
	// deltas among them, and busy says whether the session is at work after them.
	Committed(events []session.Event, busy bool)
	// Deltas takes the deltas of one session at one moment. Other nodes may miss them.
	Deltas(events []session.Event)
	// PublishesInDoubt reports whether subscribers may have seen a commit whose append
	// has returned an error. A read must then settle the doubt first.
	PublishesInDoubt() bool
}

// Leader gives a role to one node at a time.
type Leader interface {
	// Lead runs work whenever this node is the oldest of those that ask for the role,
	// until ctx ends or work returns by itself.
	Lead(ctx context.Context, role string, work func(context.Context) error) error
}

// Membership is a node's life in its cluster.
type Membership interface {
	// Start begins to join, and does not wait for that.
	Start()
	// Failed delivers the reason if the node can never join, or has to leave.
	Failed() <-chan error
	// Ready returns why nothing can be written now, or nil.
	Ready() error
	// OnJoin calls catchUp each time that the node has joined other nodes or is back among
	// them, and again until that reports success. It returns when ctx ends, or at once if
	// there can be no other node.
	OnJoin(ctx context.Context, catchUp func() (done bool))
	// Retire makes the node take no more sessions.
	Retire()
	// Suspend takes the place of Retire in a host that is about to restart. The node keeps
	// its lease and its sessions beyond Close, and other nodes hold their requests for it.
	Suspend()
	// Close leaves the cluster.
	Close() error
	// ID stays the same for as long as the data folder does. A single node has none.
	ID() string
	// Address is where other nodes reach this one. A single node has none.
	Address() string
}

// Admin is what an operator does with a cluster.
type Admin interface {
	Status(ctx context.Context) Status
	// VerifyReplicas compares the log's replicas, and describes each that is not whole. It
	// calls begin first, unless there are none. It may fail with [ErrExternalLog].
	VerifyReplicas(ctx context.Context, begin func()) (faults []string, err error)
	// Drain has a node begin to hand its sessions over, and take no more. Like DrainStatus,
	// it may fail with [ErrSingleNode].
	Drain(ctx context.Context, order Drain) error
	DrainStatus(ctx context.Context, address string) (DrainStatus, error)
	// Draining reports whether this node has been told to drain.
	Draining() bool
}

// Peers forwards requests between the HTTP servers of a cluster's nodes.
type Peers interface {
	// Others returns the addresses of the other nodes that are up.
	Others() []string
	// Voters returns those of all voters, up or not, or none if an existing NATS cluster keeps the log.
	Voters() []string
	// Home returns the address of the node that has a managed workspace or would take it, or "".
	Home(workspace string) string
	// Serve sets the handler of what other nodes forward to this one.
	Serve(handler PeerHandler)
	// Forward has another node's handler serve a request at most once, and returns the reply
	// as a stream. The reader ends with [io.EOF] only if the reply is whole. The caller must
	// close it. Closing it early, or the end of ctx, ends the handler's context.
	Forward(ctx context.Context, address string, request []byte) (reply io.ReadCloser, err error)
}

// PeerHandler serves a forwarded request.
type PeerHandler func(ctx context.Context, request []byte, reply ReplyWriter) error

// ReplyWriter streams the reply to a forwarded request.
type ReplyWriter interface {
	// Write blocks while the reader is behind. Once one has failed, all do.
	io.Writer
	// SetWriteDeadline is that of a network connection. It may be called during a write.
	SetWriteDeadline(time.Time) error
}

// Messenger carries small messages between the hosts of a cluster. Those to one node come in
// their order, and any may be lost. No method blocks.
type Messenger interface {
	// Nodes returns the nodes that have a lease, the oldest first. It returns none while this
	// node cannot write. The caller must not change the result.
	Nodes() []Peer
	// Tell sends a message to another node.
	Tell(address string, body []byte)
	Messages() <-chan Message
}

// Peer is a node that has a lease, and may be this one.
type Peer struct {
	Address string
	// Silent says that it is not expected to answer. Its work may still go on.
	Silent bool
}

// Message is what another node has given to [Messenger.Tell].
type Message struct {
	From string
	Body []byte
}
