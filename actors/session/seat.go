package session

// Queued keeps the next step from starting, because as many of the user's sessions run as may.
// It lasts until [Seated] or the execution's end.
type Queued struct {
	// Limit is how many may run at once.
	Limit int `json:"limit"`
	// Midway says that the work has begun already, in this session or in its parent. Such work
	// goes before what has not.
	Midway bool `json:"midway,omitempty"`
}

// Seated says that a queued session's turn has come.
type Seated struct{}
