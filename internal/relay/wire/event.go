package wire

import "encoding/json"

// System events, each with the type of its data. Hosts get SessionRenamed, and
// viewers get the others.
const (
	SessionRenamed    = "session.renamed"    // Renamed
	SessionsList      = "sessions.list"      // Sessions
	SessionsHeartbeat = "sessions.heartbeat" // Sessions, with ConnectionID
	HostConnected     = "cli.connected"      // Connection
	HostDisconnected  = "cli.disconnected"   // Connection
	SessionUpdated    = "session.updated"    // Updated
)

// Renamed asks a session's owner to adopt a title.
type Renamed struct {
	SessionID string `json:"sessionId"`
	Title     string `json:"title"`
}

// Sessions is a list of sessions: all of a user's, or those of one host.
type Sessions struct {
	ConnectionID string    `json:"connectionId,omitzero"`
	Sessions     []Session `json:"sessions"`
}

// Connection names a host.
type Connection struct {
	ConnectionID string `json:"connectionId"`
}

// Updated says that the relay stored a title. Source is always "v2".
type Updated struct {
	Source  string  `json:"source"`
	Session Renamed `json:"session"`
	// ChangedAt is a time in RFC 3339.
	ChangedAt string `json:"changedAt"`
}

// EventSnapshot names the sync frame, which carries a [Snapshot]. It is Troupe's addition to
// the protocol, which has no command to read history. A Troupe host answers every subscribe
// frame with it.
const EventSnapshot = "troupe.snapshot"

// A Snapshot is the data of a sync frame: a session's current state, in the shapes of the
// host's /api. A viewer applies the events that follow on top of it; none is missing, and none
// is already included.
type Snapshot struct {
	Session json.RawMessage `json:"session"`
	// Messages are the newest that fit in MaxSnapshotBytes, oldest first, with
	// the text streamed so far. Truncated says that there are older ones.
	Messages  []json.RawMessage `json:"messages"`
	Truncated bool              `json:"truncated"`
	// Status is StatusBusy, StatusRetry or StatusIdle.
	Status string `json:"status"`
	// Permissions and Forms are pending in the session or its descendants.
	Permissions []json.RawMessage `json:"permissions"`
	Forms       []json.RawMessage `json:"forms"`
}
