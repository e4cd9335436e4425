package port

import "github.com/troupe/troupe/persistence"

// Journal stores sessions, and the streams that they share. Methods without a comment
// are those of [persistence.Journal].
//
// It reads a session at least as far as the latest call that this node has routed to
// it. It reads any other stream, the lists and the recovery index as far as all that
// was acknowledged. Only a session's owner may write to it.
type Journal interface {
	Appender
	Reader
	Index
	Blobs
	StateCache
	Exporter
}

// Appender writes to streams.
type Appender interface {
	Head(stream string) (persistence.Head, error)
	Append(c *persistence.Commit) error
	Erase(stream string, epoch uint64) error
	// CanAppend returns why this node may not append to a session now, or nil.
	CanAppend(session string) error
	// Settle makes sure that an append which has failed, and has not landed, never will.
	Settle(session string) error
}

// Reader reads the records of a stream.
type Reader interface {
	Replay(stream string, from uint64, visit persistence.Visit) error
	Rewind(stream string, before uint64, visit persistence.Visit) error
	Lookup(stream, name string) (seq uint64, found bool, err error)
}

// Index reads the lists and the recovery index.
type Index interface {
	List(q persistence.ListQuery, visit func(at persistence.Position, data []byte) bool) error
	// Scopes returns the lists that a session is in, or none if they cannot be read. It
	// reads only this machine's disk.
	Scopes(session string) []string
	Recoverable(visit func(stream string, note []byte)) error
	// Due visits the part of the recovery index that this node is to look after.
	Due(visit func(stream string, note []byte)) error
	// CatchUp returns once this node has published every commit that any node
	// acknowledged before the call.
	CatchUp() error
}

// Blobs holds content that is too large for a record.
type Blobs interface {
	PutBlob(stream string, epoch uint64, data []byte) (digest string, err error)
	Blob(stream, digest string) ([]byte, error)
	ReadBlob(stream, digest string, offset int64, p []byte) (int, error)
}

// StateCache holds each session's saved state. Every node has its own.
type StateCache interface {
	PutSnapshot(stream string, epoch uint64, data []byte) error
	Snapshot(stream string) ([]byte, error)
}

// Exporter reads whole streams, for a backup.
type Exporter interface {
	// Streams finds all that was acknowledged before it, and so does a later Export.
	Streams(visit func(stream string, erased bool) bool) error
	Export(stream string, visit func(*persistence.Update) error) error
}
