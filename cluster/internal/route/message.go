package route

import (
	"cmp"
	"slices"

	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/wire"
	"github.com/troupe/troupe/internal/port"
)

// maxMessages bounds the messages that the host has yet to read. More are lost.
const maxMessages = 4096

// Nodes implements [port.Messenger].
func (r *Router) Nodes() []port.Peer {
	if r.config.Self.Ready() != nil {
		return nil
	}
	alive := r.config.Members.Where(member.Member.Alive)
	slices.SortFunc(alive, func(a, b member.Member) int { return cmp.Compare(a.LeaseID, b.LeaseID) })
	nodes := make([]port.Peer, len(alive))
	for i, m := range alive {
		nodes[i] = port.Peer{Address: m.Address, Silent: m.Silent() || m.State == port.Restarting || m.CheckFormat() != nil}
	}
	return nodes
}

// Tell implements [port.Messenger].
func (r *Router) Tell(address string, body []byte) {
	if r.config.Members.At(address).CheckFormat() == nil {
		r.send(callID{address: address}, &wire.Envelope{Message: &wire.Envelope_Note{Note: &wire.Note{Body: body}}})
	}
}

// Messages implements [port.Messenger].
func (r *Router) Messages() <-chan port.Message { return r.messages }

func (r *Router) onNote(from string, note *wire.Note) {
	select {
	case r.messages <- port.Message{From: from, Body: note.GetBody()}:
	default:
	}
}
