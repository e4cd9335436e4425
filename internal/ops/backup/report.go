package backup

import (
	"context"
	"io"

	"github.com/troupe/troupe/actors/session"
)

// Source is a host's data, which can be copied and checked while the host goes on serving.
type Source interface {
	// Backup writes all that was acknowledged before it began.
	Backup(ctx context.Context, to io.Writer) error
	// Verify replays every journal against its state cache and its indexes, and
	// compares a cluster's replicas.
	Verify(ctx context.Context, progress func(Progress)) (Report, error)
}

// Progress says how far one task of a long job has come.
type Progress struct {
	Task  string `json:"task"`
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
}

// Report is what a backup or a verification has found.
type Report struct {
	Began session.Millis `json:"began"`
	// Sessions counts the sessions that could be replayed, and UnderWay those that had work under way.
	Sessions int `json:"sessions"`
	UnderWay int `json:"underWay"`
	// Workspaces counts the managed workspaces.
	Workspaces int      `json:"workspaces,omitempty"`
	Damaged    []Damage `json:"damaged,omitempty"`
	// Replicas describes each replica of a cluster's log that was not found whole.
	Replicas []string `json:"replicas,omitempty"`
	// ReplicasSkipped says that none was compared, since an existing NATS cluster has them.
	ReplicasSkipped bool `json:"replicasSkipped,omitempty"`
}

// Damage is a fault in stored data.
type Damage struct {
	// Stream is a session's id or another stream's name, or "" if it is not known.
	Stream  string `json:"stream"`
	Problem string `json:"problem"`
	// Lost means that the stream, or the part that Problem names, is not in a backup.
	// Otherwise a backup has it, mended.
	Lost bool `json:"lost"`
}

// Step is an event of a verification. The last one has the report or an error.
type Step struct {
	Progress *Progress `json:"progress,omitempty"`
	Report   *Report   `json:"report,omitempty"`
	Error    string    `json:"error,omitempty"`
}
