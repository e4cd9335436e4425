package session

import "encoding/json"

// Noted adds a synthetic message in which the host says what has gone wrong in a turn.
type Noted struct {
	Message string `json:"message"`
	Cause   Cause  `json:"cause"`
	Text    string `json:"text"`
	// Description is what a user interface shows in place of Text.
	Description string `json:"description"`
	// Subjects name what a note about files tells of, so that nothing is told twice.
	Subjects []string `json:"subjects,omitempty"`
}

// Cause says what a note is about. Later releases may add some.
type Cause string

// The causes of a note.
const (
	CauseCut       Cause = "cut"       // a reply has reached the model's output limit
	CauseEmpty     Cause = "empty"     // a reply had no text and no call
	CauseRefused   Cause = "refused"   // the provider has refused an attachment
	CauseShortened Cause = "shortened" // a compaction could not keep a prompt whole
	CauseTools     Cause = "tools"     // the provider takes fewer tools than there are
	CauseUnsaved   Cause = "unsaved"   // a snapshot or a checkpoint was refused, or lacks a file
	CauseCheckout  Cause = "checkout"  // a managed workspace is not as the model has left it
)

// ForModel reports whether the model gets such a note, and must answer it. The others
// are for people.
func (c Cause) ForModel() bool { return c == CauseCut || c == CauseEmpty }

// ReachesModel reports whether the model gets such a note, whether or not it must answer.
func (c Cause) ReachesModel() bool { return c.ForModel() || c == CauseCheckout }

// Input returns the note as the content of its message.
func (n Noted) Input() Input {
	return Input{Text: n.Text, Description: n.Description, Metadata: hostMetadata{Cause: n.Cause}.encode()}
}

// CauseOf returns the cause in a synthetic message's metadata, or "" if it is not a [Noted].
func CauseOf(metadata json.RawMessage) Cause { return decodeHostMetadata(metadata).Cause }
