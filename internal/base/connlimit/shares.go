// Package connlimit keeps connections from taking the file descriptors that the
// journal needs.
//
// It guarantees that a listener from [Listen] never has more than its limit of
// connections open, that idle and stalled ones make way for new ones, that
// streams leave room for ordinary requests, and that one member leaves room for others.
//
// Callers must call [Track] for each [net/http.Server] on such a listener, [Admit]
// once they know who asks, and [Hold] in each handler that may run for as long as its client likes.
package connlimit

import (
	"github.com/troupe/troupe/internal/base/fdlimit"
)

const (
	// maxReserve bounds the descriptors that are kept for files and tools.
	maxReserve = 3072
	// maxClients bounds the memory of connections, however many files may be open.
	maxClients = 1 << 14
)

// Shares divide a process's limit on open files.
type Shares struct {
	// Clients are the connections to a host's API, and Models those to one provider.
	Clients, Models int
	// Relay are the connections to a relay, which calls no model.
	Relay int
	// Peers are the connections to one of a node's cluster ports.
	Peers int
	// Store are the open files of a relay's store.
	Store int
}

// Own returns the shares of this process.
func Own() Shares { return sharesOf(fdlimit.Current()) }

func sharesOf(files int) Shares {
	reserve := min(files*3/8, maxReserve)
	sockets := files - reserve
	return Shares{
		Clients: min(sockets*2/5, maxClients),
		Models:  sockets * 3 / 5,
		Relay:   min(sockets, maxClients),
		Peers:   reserve / 8,
		Store:   reserve / 3,
	}
}
