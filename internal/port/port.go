// Package port is where a host meets a cluster and Troupe's own server, outside its
// public API. A host and a cluster do not import each other, and the comments here
// are all that each may assume of the other.
package port

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/persistence"
)

// Key unlocks the methods of a host that are for Troupe's own server. No package
// outside this module can make one.
type Key struct{ _ struct{} }

// MaxInstructionBytes bounds the value of one instruction entry, as compact JSON.
const MaxInstructionBytes = 64 << 10

// Journal stores sessions. On one node it is a [persistence.Journal].
type Journal interface {
	Head(stream string) (persistence.Head, error)
	Append(c *persistence.Commit) error
	Erase(stream string, epoch uint64) error

	Replay(stream string, from uint64, visit persistence.Visit) error
	Rewind(stream string, before uint64, visit persistence.Visit) error
	Lookup(stream, name string) (seq uint64, found bool, err error)
	List(q persistence.ListQuery, visit func(at persistence.Position, data []byte) bool) error
	Recoverable(visit func(stream string, note []byte)) error

	PutBlob(stream string, epoch uint64, data []byte) (digest string, err error)
	Blob(stream, digest string) ([]byte, error)
	ReadBlob(stream, digest string, offset int64, p []byte) (int, error)
	PutSnapshot(stream string, epoch uint64, data []byte) error
	Snapshot(stream string) ([]byte, error)

	// Streams finds all that was acknowledged before it, and so does a later Export.
	Streams(visit func(stream string, erased bool) bool) error
	Export(stream string, visit func(*persistence.Update) error) error
}

// Cluster is a way into a cluster.
type Cluster interface {
	// Open prepares a node, which does nothing until it is started.
	Open(Site) (Node, error)
}

// Site is what a node gets from its host.
type Site struct {
	// Dir is the node's own part of the data folder.
	Dir string
	// Single holds what the data folder has stored outside any cluster.
	Single *persistence.Journal
	Host   Host
	Logger *zap.Logger
}

// Host is what a node asks of the host that it serves.
type Host interface {
	// Perform carries out what [Node.Ask] was given. Unless anywhere is set, a
	// session whose directory is not here gets [ErrNoWorkspace].
	Perform(ctx context.Context, session string, request []byte, anywhere bool) ([]byte, error)
	// Committed is told of every node's commits, and Heard of what was given to
	// [Node.Say]. Each stream's calls come one at a time, in order.
	Committed(Change)
	Heard(stream string, data []byte)

	// Lease says when the host's processes must be gone, unless it is called again.
	Lease(until time.Time)
	// Vacate drains the sessions that are here, and releases them. It waits for
	// running tools until ctx ends, and then kills them.
	Vacate(ctx context.Context)
	DrainProgress() DrainProgress
	// Abandon stops all work at once and writes nothing, as a crash would.
	Abandon()
	// Sweep says that sessions may have lost their owner.
	Sweep()
	// MovingIn is told the lists of each stream that moves in from [Site.Single].
	MovingIn(scopes []string) error
}

// Change is a commit or an erasure.
type Change struct {
	persistence.Commit
	Erased bool
	// Scopes are the stream's lists before the change, if it was in any.
	Scopes []string
}

// Manner says what a node may do to get a request performed.
type Manner int

const (
	// Write is performed at most once.
	Write Manner = iota
	// Read may be performed again.
	Read
	// Wake may be performed again, and only where the session can work.
	Wake
)

// Node is a host's place in a cluster. Its errors that mean "not now" wrap
// session.ErrUnavailable.
//
// Its Journal reads a session as far as the latest Ask about it, and any other
// stream, the lists and the recovery index as far as all that was acknowledged.
// Only a session's owner may write to it.
type Node interface {
	Journal

	// Start begins to join, and Failed delivers the reason if that can never succeed.
	Start()
	Failed() <-chan error
	// Ready returns why nothing can be written now, or nil.
	Ready() error
	// Retire stops taking sessions, and Close leaves the cluster.
	Retire()
	Close() error
	// ID stays the same for as long as the data folder does.
	ID() string
	Address() string

	// Ask has a session's owner perform a request, and finds it an owner if need be.
	Ask(ctx context.Context, session string, request []byte, manner Manner) ([]byte, error)
	// Claim makes this node a session's owner, and reports whether the session's
	// last commit was made here. It refuses with [ErrMoved].
	Claim(session string) (here bool, err error)
	// Owns returns an error unless the session is this node's and its lease holds.
	Owns(session string) error
	// Settle makes sure that no append in doubt lands later.
	Settle(session string) error
	Release(session string) error
	// Favoured reports whether a session without an owner would come here first.
	Favoured(session string) bool
	// Due visits that part of the recovery index which this node is to look after.
	Due(visit func(stream string, note []byte)) error
	// Scopes returns the lists that a stream is in.
	Scopes(stream string) []string
	// Say tells all nodes something after a session's latest commit. It may be lost.
	Say(session string, data []byte)

	Status(ctx context.Context) Status
	// VerifyReplicas compares the replicas of the log now, and returns a sentence for
	// each that is not found whole. It may fail with [ErrExternalLog].
	VerifyReplicas(ctx context.Context) ([]string, error)
	// Drain has a node begin to hand its sessions over, and take no more.
	Drain(ctx context.Context, order Drain) error
	DrainStatus(ctx context.Context, address string) (DrainStatus, error)
	// Draining reports whether this node has been told to.
	Draining() bool
	// Lead runs work whenever this node is the oldest of those that have the role,
	// until ctx ends or work returns by itself.
	Lead(ctx context.Context, role string, work func(context.Context) error) error
	// Serve answers what other nodes [Node.Call], and Others lists their addresses.
	Serve(answer func(ctx context.Context, request []byte) ([]byte, error))
	Call(ctx context.Context, address string, request []byte) ([]byte, error)
	Others() []string
}
