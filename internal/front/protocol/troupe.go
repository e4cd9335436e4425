package protocol

import (
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// Resume is the optional body of POST /api/troupe/session/{id}/resume.
type Resume struct {
	// Release lifts a quarantine.
	Release bool `json:"release,omitempty"`
}

// Resumed is the reply to a resume.
type Resumed struct {
	Resumed bool `json:"resumed"`
}

// LogEntry is a frame of /api/troupe/session/{id}/log: a [session.Event], or
// else of type [EventLogSynced], with only the last Seq.
type LogEntry struct {
	Seq  uint64         `json:"seq"`
	Time session.Millis `json:"time,omitempty"`
	// Type is the [session.Data]'s EventType, and Data its JSON.
	Type string          `json:"type"`
	Data json.RawMessage `json:"data,omitempty"`
}
