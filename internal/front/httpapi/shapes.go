package httpapi

import (
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

// These functions give the API's shapes to the uplink, which sends them to the relay. They hold
// placeholders for blobs, which package splice replaces.

// Event is an event of /api/event, without its envelope.
type Event struct {
	Type string
	Data json.RawMessage
}

// Events returns the events of /api/event that stand for e. There may be none.
func Events(e session.Event) []Event {
	return each(apiEventsOf(e), func(n apiEvent) Event {
		if d, ok := n.data.(session.Delta); ok {
			return Event{Type: n.kind, Data: appendDelta(nil, e.Session, d)}
		}
		return Event{Type: n.kind, Data: appendJSON(nil, n.data)}
	})
}

// Session returns a session as the API shows it.
func Session(info session.Info) protocol.Session { return sessionOf(info) }

// Message returns a message as the API shows it.
func Message(m session.Message) protocol.Message { return messageOf(m) }

// Requests returns open requests as the API shows them. Neither list is nil.
func Requests(requests []session.Request) ([]protocol.Permission, []protocol.Form) {
	return permissionsOf(requests), formsOf(requests)
}
