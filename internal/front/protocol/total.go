package protocol

import "github.com/troupe/troupe/actors/session"

// TotalledSession is a session with what it has used together with its subagents, at any depth.
type TotalledSession struct {
	Session
	Total session.Usage `json:"total"`
}
