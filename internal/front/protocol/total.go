package protocol

import "github.com/troupe/troupe/actors/session"

// TotalledSession is a session with what it has used together with its subagents, at any depth.
type TotalledSession struct {
	Session
	// User is empty for a session of the built-in admin.
	User  string        `json:"user,omitempty"`
	Total session.Usage `json:"total"`
}
