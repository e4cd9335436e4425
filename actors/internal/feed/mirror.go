package feed

import (
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/port"
)

// Mirror gives a cluster's events to this node's hub. Journaled events come from the
// replicated log, even those of this node's own sessions, so none is missed when an owner dies.
// Deltas come straight from the owner, and may be lost or late.
//
// The calls for one session must come one at a time.
type Mirror struct {
	Hub   *Hub
	Store *store.Store
	Now   func() time.Time
	Log   *zap.Logger

	// assemblers has an *assembler for each session that has listeners and open parts.
	assemblers sync.Map
}

// Committed publishes a commit of any node, once it is in this node's copy of the log.
func (m *Mirror) Committed(change port.Change) {
	id := change.Stream
	scopes := change.Scopes
	if len(scopes) == 0 && change.Listing != nil { // The session was in no list before.
		scopes = change.Listing.Scopes
	}
	user := store.User(scopes)
	if !ids.Valid("ses", id) || !m.Hub.hasListeners(user, id) {
		m.assemblers.Delete(id)
		return
	}
	events, busy, err := m.Store.Events(change, session.Millis(m.Now().UnixMilli()))
	if err != nil { // A large event is fetched from the log, which can fail.
		m.Log.Warn("cannot read an event for live subscribers, who must catch up",
			zap.String("session", id), zap.Error(err))
		m.Hub.publishGap(user, id)
	}
	setOrigins(events, user, store.Directory(scopes))

	a := m.assembler(id)
	events = a.commit(events)
	m.keep(id, a)
	m.Hub.Publish(events, busy)
}

// setOrigins gives each event of a change its session's user, and the directory that the session was in.
func setOrigins(events []session.Event, user, directory string) {
	for i := range events {
		if created, ok := events[i].Data.(session.Created); ok {
			directory = created.Directory
			user = created.User
		}
		events[i].User = user
		events[i].Directory = directory
		directory = directoryAfter(events[i])
	}
}

// Deltas publishes those of one session's deltas that go on from what listeners have had.
func (m *Mirror) Deltas(events []session.Event) {
	if len(events) == 0 || !m.Hub.hasListeners(events[0].User, events[0].Session) {
		return
	}
	id := events[0].Session
	a := m.assembler(id)
	var accepted []session.Event
	for _, e := range events {
		delta, isDelta := e.Data.(session.Delta)
		if !isDelta {
			accepted = append(accepted, e) // A command's output may have gaps.
			continue
		}
		// An unknown part has either started before anyone listened, or has ended already.
		// It is surely open if nothing has been journaled since the delta.
		if a.find(delta.PartRef) == nil && m.endsAt(id, e.Seq) {
			a.start(openPart{ref: delta.PartRef, startSeq: e.Seq, sent: delta.Offset})
		}
		next := a.accept(delta, e.Seq)
		if next {
			accepted = append(accepted, e)
		}
	}
	m.keep(id, a)
	m.Hub.Publish(accepted, true)
}

// endsAt reports whether seq is the session's last event.
func (m *Mirror) endsAt(id string, seq uint64) bool {
	head, err := m.Store.Head(id)
	return err == nil && head.Next == seq+1
}

func (m *Mirror) assembler(id string) *assembler {
	if a, ok := m.assemblers.Load(id); ok {
		return a.(*assembler)
	}
	return &assembler{}
}

// keep stores a session's assembler for as long as it has open parts.
func (m *Mirror) keep(id string, a *assembler) {
	if len(a.open) == 0 {
		m.assemblers.Delete(id)
		return
	}
	m.assemblers.Store(id, a)
}
