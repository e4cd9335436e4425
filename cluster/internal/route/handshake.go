package route

import (
	"net"
	"slices"
	"sync"

	"google.golang.org/grpc/credentials"
)

// limitedHandshakes bounds the connections that have not proved to be a node's.
// Proto.Actor opens its own listener, so this is the first place to count them.
type limitedHandshakes struct {
	credentials.TransportCredentials
	limit int

	mu      sync.Mutex
	pending []net.Conn // oldest first
}

func (h *limitedHandshakes) ServerHandshake(c net.Conn) (net.Conn, credentials.AuthInfo, error) {
	h.begin(c)
	defer h.end(c)
	return h.TransportCredentials.ServerHandshake(c)
}

// begin closes the oldest connection if need be, so that idle sockets keep no node out.
func (h *limitedHandshakes) begin(c net.Conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pending = append(h.pending, c)
	if len(h.pending) > h.limit {
		_ = h.pending[0].Close() // Its handshake reports the failure.
		h.pending = slices.Delete(h.pending, 0, 1)
	}
}

func (h *limitedHandshakes) end(c net.Conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pending = slices.DeleteFunc(h.pending, func(other net.Conn) bool { return other == c })
}
