package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// The types of frames.
const (
	TypeHeartbeat    = "heartbeat"
	TypeHeartbeatAck = "heartbeat_ack"
	TypeEvent        = "event"
	TypeSystem       = "system"
	TypeCommand      = "command"
	TypeResponse     = "response"
	TypeSubscribe    = "subscribe"
	TypeUnsubscribe  = "unsubscribe"
	TypePing         = "ping"
	TypePong         = "pong"
)

// A Frame is one text message of a connection. Its type says which other fields
// it has.
type Frame struct {
	Type string `json:"type"`

	// These fields belong to a heartbeat. Sessions is required: for none, use an empty slice, not nil.
	Sessions        []Session     `json:"sessions,omitzero"`
	ProtocolVersion string        `json:"protocolVersion,omitzero"`
	Instance        *Instance     `json:"instance,omitzero"`
	Capabilities    *Capabilities `json:"capabilities,omitzero"`

	// SessionID is what an event, a command or a subscription is about.
	SessionID string `json:"sessionId,omitzero"`
	// ParentSessionID is set on the events of a child session, and names its root.
	ParentSessionID string `json:"parentSessionId,omitzero"`
	// Event names an event or a system event.
	Event string `json:"event,omitzero"`

	// ID pairs a response with its command.
	ID         string `json:"id,omitzero"`
	Command    string `json:"command,omitzero"`
	MutationID string `json:"mutationId,omitzero"`
	// ConnectionID is the host that a viewer's command is for.
	ConnectionID string `json:"connectionId,omitzero"`

	// Data belongs to an event, a system event or a command.
	Data json.RawMessage `json:"data,omitzero"`

	// These fields belong to a response. A host's Error is a string; the relay's may be an [Error].
	Result json.RawMessage `json:"result,omitzero"`
	Error  json.RawMessage `json:"error,omitzero"`

	// Nonce pairs a pong with its ping.
	Nonce string `json:"nonce,omitzero"`
}

// The statuses of a session. If several apply, the first in this list is reported.
const (
	StatusPermission = "permission"
	StatusQuestion   = "question"
	StatusBusy       = "busy"
	StatusRetry      = "retry"
	StatusIdle       = "idle"
)

// A Session is an entry of a heartbeat. By listing it, a host claims to own the session.
type Session struct {
	ID              string `json:"id"`
	Status          string `json:"status"`
	Title           string `json:"title"`
	ParentSessionID string `json:"parentSessionId,omitzero"`
	GitURL          string `json:"gitUrl,omitzero"`
	GitBranch       string `json:"gitBranch,omitzero"`
	Platform        string `json:"platform,omitzero"`
	// ConnectionID is the owner. The relay sets it, for viewers.
	ConnectionID string `json:"connectionId,omitzero"`
}

// An Instance describes a host.
type Instance struct {
	// ConnectionID is set by the relay, for viewers.
	ConnectionID string `json:"connectionId,omitzero"`
	Name         string `json:"name"`
	ProjectName  string `json:"projectName"`
	Version      string `json:"version,omitzero"`
}

// Capabilities are what a host can do beyond the protocol's minimum.
type Capabilities struct {
	Attachments bool `json:"attachments,omitzero"`
}

// JSON encodes a frame, or a value for one of its raw fields. Unlike [json.Marshal] it does
// not escape "<", ">" and "&", which would take six bytes each. It panics if v cannot be
// encoded.
func JSON(v any) json.RawMessage {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		panic(fmt.Sprintf("wire: encode %T: %v", v, err))
	}
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}

// Decode parses and checks a frame. It ignores keys that it does not know.
func Decode(text []byte) (Frame, error) {
	var f Frame
	if !utf8.Valid(text) {
		return Frame{}, errors.New("a frame is not UTF-8")
	}
	if err := json.Unmarshal(text, &f); err != nil {
		return Frame{}, fmt.Errorf("a frame is malformed: %w", err)
	}
	if err := f.check(); err != nil {
		return Frame{}, err
	}
	return f, nil
}

func (f *Frame) check() error {
	for _, id := range []string{f.SessionID, f.ParentSessionID, f.ID, f.MutationID, f.ConnectionID, f.Nonce} {
		if longerThan(id, MaxID) {
			return fmt.Errorf("an id has more than %d characters", MaxID)
		}
	}
	var complete bool
	switch f.Type {
	case TypeHeartbeat:
		return f.checkHeartbeat()
	case TypeHeartbeatAck, TypePing, TypePong:
		complete = true
	case TypeEvent:
		complete = f.SessionID != "" && f.Event != ""
	case TypeSystem:
		complete = f.Event != ""
	case TypeCommand:
		complete = f.ID != "" && f.Command != ""
	case TypeResponse:
		complete = f.ID != ""
	case TypeSubscribe, TypeUnsubscribe:
		complete = f.SessionID != ""
	default:
		return errors.New("a frame's type is unknown")
	}
	if !complete {
		return fmt.Errorf("a frame of type %s lacks a field", f.Type)
	}
	return nil
}

func (f *Frame) checkHeartbeat() error {
	if f.Sessions == nil || len(f.Sessions) > MaxSessions {
		return fmt.Errorf("a heartbeat needs a list of at most %d sessions", MaxSessions)
	}
	for _, s := range f.Sessions {
		if s.ID == "" || longerThan(s.ID, MaxID) || longerThan(s.ParentSessionID, MaxID) {
			return fmt.Errorf("a session needs an id of 1 to %d characters", MaxID)
		}
	}
	if f.Instance != nil && f.Instance.tooLong() {
		return errors.New("an instance's name, project or version is too long")
	}
	return nil
}

func (i *Instance) tooLong() bool {
	return longerThan(i.Name, MaxInstanceName) ||
		longerThan(i.ProjectName, MaxProjectName) ||
		longerThan(i.Version, MaxInstanceVersion)
}

func longerThan(s string, characters int) bool {
	return len(s) > characters && utf8.RuneCountInString(s) > characters
}

// Clip shortens s to at most the given number of characters.
func Clip(s string, characters int) string {
	for i := range s {
		if characters == 0 {
			return s[:i]
		}
		characters--
	}
	return s
}
