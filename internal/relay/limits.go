package relay

import (
	"time"

	"github.com/troupe/troupe/internal/relay/wire"
)

// Limits for one user.
const (
	maxHosts   = 64
	maxViewers = 32
	// maxTickets limits the unused tickets. One more makes the oldest invalid.
	maxTickets = 64
	// maxRequests limits the HTTP requests in progress, not counting WebSockets.
	maxRequests = 64
)

// inFlightBytes limits the memory that the ingest requests of all users take together.
const inFlightBytes = 256 << 20

// Limits for one connection or request.
const (
	maxSubscriptions = 64
	// maxQueueBytes limits the frames queued for a peer. A peer that falls further behind is
	// disconnected.
	maxQueueBytes = 16 << 20
	// A frame larger than wire.MaxFrameBytes is dropped. One larger than maxDiscardBytes also
	// closes the connection.
	maxDiscardBytes = 8 << 20
	maxBodyBytes    = 16 << 10
	// maxIngestBytes is large because Kilo's host posts whole transcripts to the ingest route.
	maxIngestBytes = 8 << 20
	// maxOutcomeBytes limits a mutation's stored result or error. A larger one is stored as a bare
	// success or failure.
	maxOutcomeBytes = 4 << 10
	// maxDetail bounds the characters of a claim's status, URL, branch and platform.
	maxDetail = 256

	// viewerPingInterval is how often a viewer is pinged, and how long it has to answer.
	viewerPingInterval = 30 * time.Second
)

// Rate limits. A rate is in points per second, and a burst is how many points can be spent
// at once. Each connection has its own limit, and each user has one for HTTP requests.
const (
	hostRate, hostBurst       = 4000, 40000
	viewerRate, viewerBurst   = 50, 1000
	requestRate, requestBurst = 100, 2000

	// Opening a socket costs more than a request, because the socket starts with a full burst.
	socketCost = 10
	// A subscription makes a host send a whole session, and a heartbeat makes the relay read the
	// store.
	subscribeCost  = 10
	heartbeatCost  = 10
	claimsPerPoint = 8
	// A peer that works correctly sends no invalid frames, so they can cost a lot.
	invalidCost   = 50
	bytesPerPoint = 4 << 10
)

// cost returns the points that a frame of size bytes takes from its connection's rate limit.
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
