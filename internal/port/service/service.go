// Package service is where Troupe's own server adds its services to a host.
//
// The server makes them, and hands them in as one [Set]. The host then gives them their
// [Ports]. It guarantees that this is the only way in: no method of a host returns its parts.
package service

import (
	"context"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/port"
)

// Set is what a server adds to a host. Every field is optional. In a cluster, the
// services hear only of the work of their own node.
type Set struct {
	// Starting, if set, bounds what the host waits for as it opens.
	Starting context.Context
	// KeyFiles hold the server's own keys, which the sandbox hides.
	KeyFiles []string
	// FS holds the journal, in place of the real file system.
	FS        vfs.FS
	Observers []port.Observer
	// Announce is called before a session's events are appended to the journal. If it
	// fails they are not appended, and the host tries again.
	Announce func(port.Journal, *session.Info, []session.Event) error
	// AnnounceTask is called after a task has ended, and again until it has succeeded. Each
	// end of a task has a key of its own.
	AnnounceTask func(j port.Journal, key string, t session.Task) error
	// Start is called once, as the host opens and before it looks for turns to recover.
	// It must not block.
	Start func(Ports)
}

// Ports are the parts of a host that services need. The server gives each service its own few.
type Ports struct {
	// Vitals is for metrics. It may return some of them with an error. Active is nil then.
	Vitals func(context.Context) (port.Vitals, error)
	// Redact is for logs. It takes the host's secrets out of a text.
	Redact func(text string) string

	// Journal and Replay are for webhooks. Replay visits a session's events, and does not wake it.
	Journal port.Journal
	Replay  func(id string, from uint64, visit func(session.Event) bool) error

	// Sessions, Relayed and Offer are for the connection to a relay.
	Sessions httpapi.Sessions
	Relayed  port.Relayed
	Offer    *directory.Offer

	// Leader runs a service on one node of a cluster at a time.
	Leader port.Leader
	// Life ends when the host begins to close.
	Life context.Context

	// Settle and HandOver are for an upgrade. Settle waits until no call is under way that could
	// not be handed over, and keeps new ones from starting until resume is called. The host serves
	// as usual meanwhile. HandOver closes it, and leaves commands and jobs to the keeper.
	Settle   func(context.Context) (resume func(), err error)
	HandOver func(context.Context) error
}
