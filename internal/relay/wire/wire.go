// Package wire is the relay protocol, which is Kilo's: the frames, command
// payloads, HTTP bodies, close codes and limits that hosts, viewers and the
// relay share.
//
// It does no I/O. [Decode] guarantees that a frame has the fields that its type
// needs, within their limits. Callers drop a frame that it refuses, and keep the
// connection open. A command's data is not checked here; the host does that.
package wire

import "time"

// Version is the protocolVersion in the data and the results of strict commands. See [Bare].
const Version = 1

// Close codes. A host does not dial again after one that is [Final].
const (
	CloseReplaced         = 1000 // by the relay, with ReasonReplaced
	CloseActivityTimeout  = 4000 // by a host, with ReasonActivityTimeout
	CloseUnauthorized     = 4401 // the token was revoked
	CloseForbidden        = 4403
	CloseHeartbeatTimeout = 4408 // by the relay, with ReasonHeartbeatTimeout
	CloseConflict         = 4409
	CloseOverloaded       = 4429 // the peer sent too fast, or read too slowly
)

// Reasons that go with the close codes.
const (
	ReasonReplaced         = "replaced by reconnect"
	ReasonActivityTimeout  = "activity timeout"
	ReasonHeartbeatTimeout = "heartbeat timeout"
)

// Final reports whether dialing again after the close code is pointless.
func Final(code int) bool {
	return code == CloseUnauthorized || code == CloseForbidden || code == CloseConflict
}

// Intervals and timeouts.
const (
	HeartbeatInterval = 10 * time.Second
	// SilenceTimeout is how long either end waits for a frame before it closes.
	SilenceTimeout = 30 * time.Second
	// The delay before a host reconnects starts at MinRedial and doubles with each failure, up to
	// MaxRedial.
	MinRedial      = time.Second
	MaxRedial      = time.Minute
	TicketLifetime = time.Minute
	// CommandTimeout is how long the relay waits for a host's response.
	CommandTimeout = 35 * time.Second
	// RenameLifetime is how long the relay repeats a rename that no host adopts.
	RenameLifetime = 7 * 24 * time.Hour
)

// Size limits. A limit on text counts characters, unless its name says bytes.
const (
	// MaxFrameBytes is the size of the largest frame. The relay drops a larger one.
	MaxFrameBytes = 1 << 20
	// MaxCatalogBytes bounds the result of list_models and list_commands.
	MaxCatalogBytes = 512 << 10
	// MaxSnapshotBytes bounds the messages of a [Snapshot].
	MaxSnapshotBytes = 512 << 10
	// MaxBufferedFrames is how many frames a host keeps while it is disconnected.
	MaxBufferedFrames = 200
	// MaxSessions is how many sessions a heartbeat can claim.
	MaxSessions = 256
	// MaxPendingCommands is how many of a user's commands can await a response.
	MaxPendingCommands = 128
	// MaxSlashCommands bounds the result of list_commands.
	MaxSlashCommands = 256
	// MaxID bounds the id of a session, command, connection or mutation.
	MaxID = 128

	MaxTitle           = 200
	MaxGeneratedTitle  = 100
	MaxInstanceName    = 64
	MaxProjectName     = 64
	MaxInstanceVersion = 32
)
