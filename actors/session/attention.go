package session

// Attention lists the sessions that will not go on without a person: those with
// a request open, a hold, a stuck cancel or a budget's pause.
type Attention struct {
	// Sessions holds up to 25 of each of those kinds. Each has only its own
	// requests, since a subagent that asks is listed itself.
	Sessions []Status `json:"sessions"`
	// More counts those that were left out, or could not be read.
	More int `json:"more"`
}
