package session

import "encoding/json"

// Input is what a user, or a program, says to a session.
type Input struct {
	Text string `json:"text"`
	// MoreText is the rest of a prompt that is longer than 1 MiB, as it is stored.
	// The host's methods return the whole in Text.
	MoreText *Blob `json:"moreText,omitempty"`

	Files  []File      `json:"files,omitempty"`
	Agents []Reference `json:"agents,omitempty"`
	Skills []Reference `json:"skills,omitempty"`
	// Description is what a user interface shows in place of a synthetic input's text.
	Description string          `json:"description,omitempty"`
	Metadata    json.RawMessage `json:"metadata,omitempty"`
	// Delegate is the subagent, and perhaps the model, that a slash command gives
	// the text to before the session's own model sees it.
	Delegate *Selection `json:"delegate,omitempty"`
	// Move is where a [MoveItem] leads.
	Move *Location `json:"move,omitempty"`
}

// Reference is an agent or a skill that a prompt names. The sender gives the ID,
// and the host fills in a skill's Name and Text.
type Reference struct {
	ID      string   `json:"id"`
	Mention *Mention `json:"mention,omitempty"`
	Name    string   `json:"name,omitempty"`
	Text    string   `json:"text,omitempty"`
}

// ItemKind tells the kinds of input apart. Later releases may add some.
type ItemKind string

const (
	// PromptItem is a user's prompt.
	PromptItem ItemKind = ""
	// SyntheticItem is text for the model that no user has typed.
	SyntheticItem ItemKind = "synthetic"
	// CompactionItem asks for the context to be summarised.
	CompactionItem ItemKind = "compaction"
	// MoveItem changes the session's directory.
	MoveItem ItemKind = "move"
	// ShellItem runs its text as a command, without asking a model.
	ShellItem ItemKind = "shell"
)

// File is an attachment. The sender gives a file: or data: URI, and the host
// fills in MIME and Data before it admits the prompt. A data: URI is not kept.
// In the journal, Blob replaces Data of more than 16 KiB.
type File struct {
	URI         string   `json:"uri,omitempty"`
	Name        string   `json:"name,omitempty"`
	Description string   `json:"description,omitempty"`
	Mention     *Mention `json:"mention,omitempty"`
	MIME        string   `json:"mime,omitempty"`
	Data        []byte   `json:"data,omitempty"`
	Blob        *Blob    `json:"blob,omitempty"`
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
	Kind     ItemKind `json:"kind,omitempty"`
	Created  Millis   `json:"created"`
	Input    Input    `json:"input"`
	Delivery Delivery `json:"delivery"`
	// WakePending means that a turn will run for this item without a further request.
	WakePending bool `json:"wake_pending"`
	// Parked means that the item waits for a new prompt or a resume.
	Parked bool `json:"parked,omitempty"`
	// Dropped means that the item was discarded before its delivery.
	Dropped bool `json:"dropped,omitempty"`
	// PromotedSeq is the sequence number of the event that delivered the item.
	PromotedSeq *uint64 `json:"promoted_seq"`
	// By is the user who has sent it, if any.
	By string `json:"by,omitempty"`
}
