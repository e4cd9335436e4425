package replica

import (
	"encoding/json"

	"google.golang.org/protobuf/proto"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cluster/internal/wire"
	"github.com/troupe/troupe/persistence"
)

// maxBroadcastBytes bounds one batch of deltas. A larger one is dropped, which the end of
// its part makes up for.
const maxBroadcastBytes = persistence.MaxCommitBytes

// Broadcast implements port.Broadcast.
type Broadcast struct {
	Journal *Journal
	// Send gives a message to the Receive of all other nodes, in order or not at all.
	Send func(data []byte)
}

// Committed has nothing to do. Every node publishes commits from the log, its own too,
// so that none is missed when an owner dies.
func (Broadcast) Committed([]session.Event, bool) {}

// PublishesInDoubt is true, since the log may have a commit whose answer was lost.
func (Broadcast) PublishesInDoubt() bool { return true }

// Deltas publishes deltas on every node, after the session's latest commit.
func (b Broadcast) Deltas(events []session.Event) {
	if len(events) == 0 {
		return
	}
	id := events[0].Session
	s, err := b.Journal.state(id)
	if err != nil {
		return
	}
	envelope := &wire.Envelope{Message: &wire.Envelope_Deltas{Deltas: encodeDeltas(s.Last.Seq, events)}}
	data, err := proto.Marshal(envelope.SetSender(b.Journal.self.Address()))
	if err != nil || len(data) > maxBroadcastBytes {
		return
	}
	b.Send(data)
	b.Journal.partitionOf(id).publisher.deltas(s.Last.Seq, events)
}

// Receive takes what another node has sent. It drops what it cannot use.
func (b Broadcast) Receive(data []byte) {
	var envelope wire.Envelope
	if err := proto.Unmarshal(data, &envelope); err != nil {
		return
	}
	deltas := envelope.GetDeltas()
	events := decodeDeltas(deltas)
	if envelope.CheckVersion() != nil || len(events) == 0 || !b.Journal.Live() {
		return
	}
	b.Journal.partitionOf(deltas.GetSession()).publisher.deltas(deltas.GetPosition(), events)
}

func encodeDeltas(position uint64, events []session.Event) *wire.Deltas {
	first := events[0]
	batch := &wire.Deltas{
		Session:   first.Session,
		Position:  position,
		Directory: []byte(first.Directory),
		User:      first.User,
		Seq:       first.Seq,
		Time:      int64(first.Time),
	}
	for _, e := range events {
		d, isDelta := e.Data.(session.Delta)
		if !isDelta {
			batch.Output, _ = json.Marshal(e.Data.(session.Output)) // Its fields are all plain values.
			continue
		}
		batch.Deltas = append(batch.Deltas, &wire.Delta{
			Message: d.Message,
			Kind:    string(d.Kind),
			Ordinal: int64(d.Ordinal),
			Field:   d.Field,
			Text:    []byte(d.Text),
			Offset:  int64(d.Offset),
		})
	}
	return batch
}

func decodeDeltas(batch *wire.Deltas) []session.Event {
	events := make([]session.Event, 0, len(batch.GetDeltas()))
	add := func(data session.Data) {
		events = append(events, session.Event{
			Session:   batch.GetSession(),
			Directory: string(batch.GetDirectory()),
			User:      batch.GetUser(),
			Seq:       batch.GetSeq(),
			Time:      session.Millis(batch.GetTime()),
			Data:      data,
		})
	}
	for _, d := range batch.GetDeltas() {
		part := session.PartRef{
			Message: d.GetMessage(),
			Kind:    session.PartKind(d.GetKind()),
			Ordinal: int(d.GetOrdinal()),
			Field:   d.GetField(),
		}
		add(session.Delta{PartRef: part, Text: string(d.GetText()), Offset: int(d.GetOffset())})
	}
	if len(batch.GetOutput()) > 0 {
		var output session.Output
		if err := json.Unmarshal(batch.GetOutput(), &output); err == nil {
			add(output)
		}
	}
	return events
}
