package session

import "encoding/json"

// hostMetadata is what the host keeps in a message's metadata, which forks and exports preserve.
type hostMetadata struct {
	Cause Cause `json:"troupe.note,omitempty"`
	Carry Carry `json:"troupe.carry,omitzero"`
}

func (m hostMetadata) encode() json.RawMessage {
	if m == (hostMetadata{}) {
		return nil
	}
	text, _ := json.Marshal(m) // Strings and numbers always encode.
	return text
}

func decodeHostMetadata(metadata json.RawMessage) (m hostMetadata) {
	_ = json.Unmarshal(metadata, &m) // Metadata of another shape is not the host's.
	return m
}
