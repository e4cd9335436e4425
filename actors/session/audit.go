package session

// AuditEntry says who has done what, or was refused. It never holds a secret.
type AuditEntry struct {
	// ID rises with time.
	ID   int64  `json:"id"`
	Time Millis `json:"time"`
	// Action is a noun and a verb, such as "token.create".
	Action string `json:"action"`
	// Refused says that the action was asked for, and not done.
	Refused bool `json:"refused,omitempty"`
	// User is the id of the user who has acted. It is empty for a stranger, and for the host.
	User string `json:"user,omitempty"`
	// Address is where the request came from.
	Address string `json:"address,omitempty"`
	// Subject is the id of the user whom it concerns, if that is known.
	Subject string `json:"subject,omitempty"`
	// Target names the token, key, session or route.
	Target string `json:"target,omitempty"`
	// Detail is what has changed, or the reason for a refusal.
	Detail string `json:"detail,omitempty"`
	// Count, if set, is the number of refusals that the entry stands for.
	Count int `json:"count,omitempty"`
}

// AuditQuery selects a page of the audit stream, newest first.
type AuditQuery struct {
	// Limit is 50 if zero, and at most 1,000.
	Limit int
	// Before is the id at which the page before has ended.
	Before int64
	// Since leaves out older entries.
	Since Millis
	// User selects what a user has done, and what concerns them.
	User string
	// Action is a whole action, or a noun such as "token".
	Action string
	// Refused selects only refusals.
	Refused bool
}
