package replica

import (
	"context"
	"sync/atomic"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// Config is what a [Journal] is made of.
type Config struct {
	Folder *Folder
	// Local is this node's copy, from [OpenCopy].
	Local   *persistence.Journal
	Self    *member.Self
	Members *member.Table
	Feed    port.Feed
	// WorkspaceOf is that of [port.Host].
	WorkspaceOf func(scopes []string) string
	Logger      *zap.Logger
}

// Journal implements [port.Journal] on the replicated log. It refuses with
// [member.ErrJoining] until it is live. It is safe for concurrent use.
type Journal struct {
	// life ends when the node has left its cluster.
	life    context.Context
	folder  *Folder
	local   *persistence.Journal
	self    *member.Self
	members *member.Table
	logger  *zap.Logger

	workspaceOf func(scopes []string) string

	partitions [Partitions]*partition
	live       atomic.Bool
}

// NewJournal returns a journal that has no logs yet. The caller then calls SetLog and
// Follow for each partition, CatchUpAll, and GoLive.
func NewJournal(life context.Context, c Config) *Journal {
	j := &Journal{life: life, folder: c.Folder, local: c.Local, self: c.Self, members: c.Members, logger: c.Logger}
	j.workspaceOf = c.WorkspaceOf
	for i := range j.partitions {
		j.partitions[i] = &partition{
			name:      PartitionName(i),
			local:     c.Local,
			logger:    c.Logger,
			folder:    c.Folder.ID,
			publisher: publisher{feed: c.Feed, live: &j.live},
		}
	}
	return j
}

// SetLog gives a partition its log.
func (j *Journal) SetLog(partition int, log replog.Log) { j.partitions[partition].log = log }

// Follow keeps a partition's copy up to date until ctx ends, or an entry cannot be applied.
func (j *Journal) Follow(ctx context.Context, partition int) error {
	return j.partitions[partition].follow(ctx)
}

// CatchUpAll returns once this node has applied all that was acknowledged before the call.
func (j *Journal) CatchUpAll(ctx context.Context) error {
	var g errgroup.Group
	for _, p := range j.partitions {
		g.Go(func() error { return replog.CatchUp(ctx, p.log) })
	}
	return replog.Unavailable(g.Wait())
}

// GoLive opens the journal to the host, and publishes commits from now on.
func (j *Journal) GoLive() { j.live.Store(true) }

// Live reports whether GoLive has been called.
func (j *Journal) Live() bool { return j.live.Load() }

// Position returns that of a session's latest entry which this node has applied. It is
// zero if that cannot be read, and then this node has served nothing of the session.
func (j *Journal) Position(session string) uint64 {
	s, _ := j.state(session)
	return s.Last.Seq
}

// Await returns once this node has applied a session's partition up to a position.
func (j *Journal) Await(ctx context.Context, session string, position uint64) error {
	return j.partitionOf(session).log.Await(ctx, position)
}

func (j *Journal) partitionOf(stream string) *partition { return j.partitions[partitionIndex(stream)] }

// isShared reports whether a stream has no owner, and takes appends from any node. Sessions
// and managed workspaces have one.
func isShared(stream string) bool { return !ids.Valid("ses", stream) && !isWorkspace(stream) }

func isWorkspace(stream string) bool { return ids.Valid("wsp", stream) }

// state returns what this node knows of a stream. For a shared one it catches up first.
func (j *Journal) state(stream string) (streamState, error) {
	if !j.Live() {
		return streamState{}, member.ErrJoining
	}
	p := j.partitionOf(stream)
	if isShared(stream) {
		// Without a quorum nobody changes it, and turns under way still need to read it.
		_ = j.self.WithQuorum(func(ctx context.Context) error { return replog.CatchUp(ctx, p.log) })
	}
	return p.state(stream)
}
