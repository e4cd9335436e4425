package session

import "encoding/json"

// Input is what a user says to a session.
type Input struct {
	Text     string          `json:"text"`
	Files    []File          `json:"files,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// File is an attachment. The sender gives a file: or data: URI, and the host
// fills in MIME and Data before it admits the prompt. A data: URI is not kept.
type File struct {
	URI         string   `json:"uri,omitempty"`
	Name        string   `json:"name,omitempty"`
	Description string   `json:"description,omitempty"`
	Mention     *Mention `json:"mention,omitempty"`
	MIME        string   `json:"mime,omitempty"`
	Data        []byte   `json:"data,omitempty"`
}

// Mention is the span of a prompt's text that refers to an attachment.
type Mention struct {
	Start int    `json:"start"`
	End   int    `json:"end"`
	Text  string `json:"text"`
}

// Delivery says when a running session takes an input.
type Delivery string

const (
	// Steer delivers at the next step boundary.
	Steer Delivery = "steer"
	// Queue delivers when the model has finished, one input at a time.
	Queue Delivery = "queue"
)

// Item is an admitted input, with what has become of it.
type Item struct {
	ID       string   `json:"id"`
	Created  Millis   `json:"created"`
	Input    Input    `json:"input"`
	Delivery Delivery `json:"delivery"`
	// WakePending means that the session owes this item an execution.
	WakePending bool `json:"wake_pending"`
	// Parked means that the item waits for a new prompt or a resume.
	Parked bool `json:"parked,omitempty"`
	// Dropped means that the item was discarded before its delivery.
	Dropped bool `json:"dropped,omitempty"`
	// PromotedSeq is the sequence number of the event that delivered the item.
	PromotedSeq *uint64 `json:"promoted_seq"`
}
