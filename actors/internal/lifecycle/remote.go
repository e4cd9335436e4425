package lifecycle

import (
	"cmp"

	"github.com/troupe/troupe/actors/session"
)

// Adopt takes a title from the relay.
type Adopt struct{ Title string }

func (c Adopt) decide(d *decision) error {
	r := d.Info.Remote
	switch {
	case c.Title == d.Info.Title:
		if r.Unsynced != 0 || r.Synced != c.Title {
			d.emit(session.TitleSynced(c))
		}
	case c.Title == r.Synced && r.Unsynced != 0:
		// The relay has sent its old title again, and has not received a later rename yet.
	default:
		d.emit(session.Changed{Title: &c.Title, Adopted: true})
	}
	return nil
}

// SyncTitle reports the relay's answer to the title that was set by the event Unsynced.
// If the session has been renamed since, the new title is still to be sent.
type SyncTitle struct {
	Unsynced uint64
	session.TitleSynced
}

func (c SyncTitle) decide(d *decision) error {
	if c.Unsynced != 0 && c.Unsynced == d.Info.Remote.Unsynced {
		d.emit(c.TitleSynced)
	}
	return nil
}

// Register notes that a relay knows the session.
type Register session.Registered

func (c Register) decide(d *decision) error {
	if d.Info.Remote.Registered != session.Registered(c) {
		d.emit(session.Registered(c))
	}
	return nil
}

// Detach withdraws the session from the relay.
type Detach struct{}

func (Detach) decide(d *decision) error {
	if !d.Info.Remote.Detached {
		d.emit(session.Detached{})
	}
	return nil
}

// applyRemote leaves Updated alone, so that a relay does not change the order of the lists.
func (s *State) applyRemote(e session.Event) bool {
	r := &s.Info.Remote
	switch d := e.Data.(type) {
	case session.Registered:
		if d.Relay != r.Registered.Relay && r.Origin != session.Adopted {
			r.Synced = ""
			s.markUnsynced(e.Seq)
		}
		r.Registered = d
	case session.TitleSynced:
		r.Unsynced = 0
		r.Synced = cmp.Or(d.Title, r.Synced)
	case session.Detached:
		r.Detached = true
	default:
		return false
	}
	return true
}

// retitle applies the rename that is the event at seq.
func (s *State) retitle(seq uint64, title string, origin session.Origin) {
	if title == s.Info.Title {
		return // Reporting it again could overwrite a newer title.
	}
	r := &s.Info.Remote
	s.Info.Title = title
	r.Origin = origin
	r.Unsynced = 0
	switch {
	case origin == session.Adopted:
		r.Synced = title
	case origin == session.Explicit || r.Registered.Relay != "":
		// A generated title is marked only once a relay knows the session. Otherwise a host
		// with no relay would list nearly every session as unsynced.
		s.markUnsynced(seq)
	}
}

// markUnsynced notes that the title must be sent to the relay, unless it is only a default.
func (s *State) markUnsynced(seq uint64) {
	if !s.Untitled() {
		s.Info.Remote.Unsynced = seq
	}
}
