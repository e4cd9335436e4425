package port

import (
	"context"

	"github.com/troupe/troupe/actors/session"
)

// Relayed is what a host's connection to a relay needs beyond the public methods.
type Relayed interface {
	// Adopt takes a title from the relay, which will not be told of it.
	Adopt(ctx context.Context, id, title string) error
	// SyncTitle settles the title that was owed since the event unsynced.
	SyncTitle(ctx context.Context, id string, unsynced uint64, outcome session.TitleSynced) error
	// Register notes that a relay knows a session. A new relay is owed its title.
	Register(ctx context.Context, id string, with session.Registered) error
	// Detach withdraws a session from the relay until its next turn.
	Detach(ctx context.Context, id string) error
	// Unsynced returns a page of the sessions whose titles the relay is owed, newest
	// first, and reads no other. It follows the session after, unless that is zero.
	Unsynced(after session.Info, limit int) (page []session.Info, err error)
	// ToForget returns up to limit deleted sessions that a relay still knows, and
	// Forgotten takes one off that list.
	ToForget(relay string, limit int) ([]string, error)
	Forgotten(id string) error
	// Activities returns the sessions that have work under way. It wakes none of them.
	Activities() (map[string]Activity, error)
	// Moment returns a session as it stands. Until visit returns false, it gets the
	// messages of that same moment, newest first.
	Moment(ctx context.Context, id string, visit func(session.Message) bool) (Moment, error)
}

// Activity is what a session with work under way is doing.
type Activity struct {
	// Busy is false if the work is all in the background.
	Busy, Asking, Retrying bool
}

// Moment is a session as it stood after the event Seq.
type Moment struct {
	Info session.Info
	Seq  uint64
	Activity
	// Requests includes those of the session's subagents.
	Requests []session.Request
	Inbox    []session.Item
	// Streamed has the bytes so far of each part of the open step.
	Streamed map[session.PartRef]int
}
