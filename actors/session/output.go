package session

import "encoding/json"

// Output is a stretch of what a running command has printed, without secrets and
// escape sequences. It is never journaled: the call's result is what lasts.
//
// A command that ends quickly has none. Stretches may be missing, if the command prints
// faster than they are sent, and they may come again after a restart of the host.
type Output struct {
	Session string `json:"session"`
	Message string `json:"message"`
	Call    string `json:"call"`
	Text    string `json:"text,omitempty"`
	// Offset counts the output's bytes before Text.
	Offset int64 `json:"offset,omitempty"`

	// Command and Started are set on the first event of a call, and in a [Part].
	Command string `json:"command,omitempty"`
	Started Millis `json:"started,omitempty"`
	// Ended marks the last event of a call, which has no Text, and the Metadata of its result.
	Ended    bool            `json:"ended,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// End returns the offset that follows Text.
func (o Output) End() int64 { return o.Offset + int64(len(o.Text)) }
