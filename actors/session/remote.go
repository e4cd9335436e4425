package session

// Remote is what a relay knows of a session. It is in the journal, so that no
// restart or outage loses a rename, or sends one back to where it came from.
type Remote struct {
	// Origin says who gave the session its title.
	Origin Origin `json:"origin,omitempty"`
	// Unsynced is the sequence number of the event since which the title has yet to be
	// sent to the relay, or 0 if there is nothing to send.
	Unsynced uint64 `json:"unsynced,omitempty"`
	// Synced is the last title that the relay has accepted or sent.
	Synced     string     `json:"synced,omitempty"`
	Registered Registered `json:"registered,omitzero"`
	// Detached keeps the session from the relay until its next turn.
	Detached bool `json:"detached,omitempty"`
}

// Origin is where a title came from.
type Origin string

const (
	// Explicit is a title that one of the host's own clients has set.
	Explicit Origin = ""
	// Generated is a title that a model has written.
	Generated Origin = "generated"
	// Adopted is a title that a relay has sent.
	Adopted Origin = "adopted"
)

// Registered says that a relay knows the session.
type Registered struct {
	// Relay is its URL.
	Relay string `json:"relay,omitempty"`
	// Org is the organization that the host has named, and the relay accepted.
	Org string `json:"org,omitempty"`
}

// TitleSynced says that the session's title no longer needs to be sent to the relay.
type TitleSynced struct {
	// Title is what the relay has, or empty if it has kept a title of its own.
	Title string `json:"title,omitempty"`
}

// Detached withdraws the session from the relay.
type Detached struct{}
