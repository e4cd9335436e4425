package slots

import (
	"time"

	"github.com/troupe/troupe/internal/base/fair"
)

// message is all that one step of a node has for another node. Messages come in order, and
// any may be lost.
type message struct {
	Report *report `json:"report,omitempty"`
	Reply  *reply  `json:"reply,omitempty"`
	// Holds counts the sender's slots in each pool. Every node is told, so that the next arbiter
	// can keep them back if the sender is cut off.
	Holds map[string]int `json:"holds,omitempty"`
	// Pauses are all that the sender knows of.
	Pauses []notice `json:"pauses,omitempty"`
}

// report tells the arbiter what has changed on a node. A link is one unbroken series of reports
// and replies, each counted from 0. Its first report has all of the node's tickets.
type report struct {
	Link  uint64         `json:"link"`
	Seq   int            `json:"seq"`
	Sizes map[string]int `json:"sizes,omitempty"`
	Add   []entry        `json:"add,omitempty"`
	Drop  []uint64       `json:"drop,omitempty"`
}

// entry is a ticket.
type entry struct {
	ID   uint64 `json:"id"`
	Pool string `json:"pool"`
	fair.Claim
	Held bool `json:"held,omitempty"`
}

// reply tells a node what the arbiter has decided.
type reply struct {
	Link uint64 `json:"link"`
	Seq  int    `json:"seq"`
	// Reopen asks for a new link in the place of Link, or of any if that is 0.
	Reopen bool     `json:"reopen,omitempty"`
	Grant  []uint64 `json:"grant,omitempty"`
	Wait   []uint64 `json:"wait,omitempty"`
}

// notice tells of a pause by what is left of it, since the nodes' clocks differ.
type notice struct {
	Account account       `json:"account"`
	Left    time.Duration `json:"left"`
}
