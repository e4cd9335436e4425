package relay

import (
	"time"

	"github.com/troupe/troupe/internal/relay/wire"
)

// What one user can have at once.
const (
	maxHosts   = 64
	maxViewers = 32
	// maxTickets are unused. A further one voids the oldest.
	maxTickets = 64
	// maxRequests are HTTP requests in progress, sockets apart.
	maxRequests = 64
)

// inFlightBytes is the budget that all users' ingests share.
const inFlightBytes = 256 << 20

// What one connection or request can have.
const (
	maxSubscriptions = 64
	// maxQueueBytes await a peer that reads too slowly, before it is closed.
	maxQueueBytes = 16 << 20
	// A frame beyond wire.MaxFrameBytes is dropped, and one beyond this closes.
	maxDiscardBytes = 8 << 20
	maxBodyBytes    = 16 << 10
	// maxIngestBytes is large since Kilo's host posts whole transcripts there.
	maxIngestBytes = 8 << 20
	// maxOutcomeBytes of a mutation's result or error are remembered.
	maxOutcomeBytes = 4 << 10
	// maxDetail bounds the characters of a claim's status, URL, branch and platform.
	maxDetail = 256

	// viewerProbe is how often a viewer is pinged, and how long it has to answer.
	viewerProbe = 30 * time.Second
)

// Budgets, in points a second, with the points that can be spent at once. Each
// connection has one, and each user has one for HTTP.
const (
	hostRate, hostBurst       = 4000, 40000
	viewerRate, viewerBurst   = 50, 1000
	requestRate, requestBurst = 100, 2000

	// Opening a socket is dear, since it brings a new budget.
	socketCost = 10
	// A subscription costs a host a snapshot, and a heartbeat reads the store.
	subscribeCost  = 10
	heartbeatCost  = 10
	claimsPerPoint = 8
	// A peer in good order sends no invalid frames.
	invalidCost   = 50
	bytesPerPoint = 4 << 10
)

// cost returns the points that a frame of so many bytes takes from a budget.
func cost(f *wire.Frame, size int) int {
	points := 1
	switch f.Type {
	case "":
		points = invalidCost
	case wire.TypeSubscribe:
		points = subscribeCost
	case wire.TypeHeartbeat:
		points = heartbeatCost + len(f.Sessions)/claimsPerPoint
	}
	return points + size/bytesPerPoint
}
