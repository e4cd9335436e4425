package lifecycle

import (
	"cmp"

	"github.com/troupe/troupe/actors/session"
)

// Adopt takes a title from the relay.
type Adopt struct{ Title string }

func (c Adopt) decide(d *decision) error {
	switch r := d.Info.Remote; {
	case c.Title == d.Info.Title:
		if r.Unsynced != 0 || r.Synced != c.Title {
			d.emit(session.TitleSynced(c))
		}
	case c.Title == r.Synced && r.Unsynced != 0:
		// The relay repeats itself, and has yet to hear of a later rename.
	default:
		d.emit(session.Changed{Title: &c.Title, Adopted: true})
	}
	return nil
}

// SyncTitle reports the relay's last word on the title that was owed since the
// event Unsynced. A later rename stays owed.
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

// applyRemote leaves Updated alone: a relay's bookkeeping moves no list.
func (s *State) applyRemote(e session.Event) bool {
	r := &s.Info.Remote
	switch d := e.Data.(type) {
	case session.Registered:
		if d.Relay != r.Registered.Relay && r.Origin != session.Adopted {
			r.Synced = ""
			s.oweTitle(e.Seq)
		}
		r.Registered = d
	case session.TitleSynced:
		r.Unsynced, r.Synced = 0, cmp.Or(d.Title, r.Synced)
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
	s.Info.Title, r.Origin, r.Unsynced = title, origin, 0
	switch {
	case origin == session.Adopted:
		r.Synced = title
	case origin == session.Explicit || r.Registered.Relay != "":
		// Nearly every session gets a generated title. It waits for the
		// registration, or a host with no relay would owe them all.
		s.oweTitle(seq)
	}
}

func (s *State) oweTitle(seq uint64) {
	if !s.Untitled() {
		s.Info.Remote.Unsynced = seq
	}
}
