package actors

import (
	"cmp"
	"sync"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/port"
)

// mirror publishes the events of a cluster. Journaled ones come from the log, this
// node's own too, so none is missed when an owner dies. Deltas come beside it and
// may be lost, so the end of a part makes up for what its deltas have left out.
type mirror struct {
	host *Host
	open sync.Map // of openParts, by session
}

// openParts are a session's parts that have not ended. The node's calls for one
// session come one at a time.
type openParts map[session.PartRef]openPart

type openPart struct {
	since uint64
	shown int
}

// publishDeltas takes the deltas of one session at one moment.
func (h *Host) publishDeltas(events []session.Event) { h.cluster.Broadcast.Deltas(events) }

func (m *mirror) parts(id string) openParts {
	if parts, ok := m.open.Load(id); ok {
		return parts.(openParts)
	}
	return openParts{}
}

func (m *mirror) keep(id string, parts openParts) {
	if len(parts) == 0 {
		m.open.Delete(id)
	} else {
		m.open.Store(id, parts)
	}
}

func (m *mirror) Committed(change port.Change) {
	h, id := m.host, change.Stream
	h.departures.noteChange(change)
	if store.IsBudgetStream(id) {
		h.budgets.DayBudgetChanged()
	}
	if !ids.Valid("ses", id) || !h.hub.heard(id) {
		m.open.Delete(id)
		return
	}
	events, busy, err := h.store.Events(change, h.now())
	if err != nil { // A large event is fetched from the log, which can fail.
		h.log.Warn("cannot read an event for live subscribers, who must catch up", zap.String("session", id), zap.Error(err))
		h.hub.publishGap(id)
	}
	parts, all := m.parts(id), make([]session.Event, 0, len(events)+2)
	directory := store.Directory(change.Scopes)
	for _, e := range events {
		if created, ok := e.Data.(session.Created); ok {
			directory = created.Directory
		}
		if change.Listing != nil {
			directory = cmp.Or(directory, store.Directory(change.Listing.Scopes))
		}
		e.Directory, directory = directory, directoryAfter(e, directory)
		switch d := e.Data.(type) {
		case session.CompactionStarted:
			parts[summaryPart(d.Message)] = openPart{since: e.Seq}
		case session.PartStarted:
			parts[d.PartRef] = openPart{since: e.Seq}
		case session.PartEnded:
			if p, open := parts[d.PartRef]; open && p.shown < len(d.Text) {
				rest := e
				rest.Seq, rest.Data = e.Seq-1, session.Delta{PartRef: d.PartRef, Text: d.Text[p.shown:], Offset: p.shown}
				all = append(all, rest)
			}
			delete(parts, d.PartRef)
		case session.StepEnded, session.CompactionEnded, session.RetryScheduled, session.Deleted:
			clear(parts)
		}
		all = append(all, e)
	}
	m.keep(id, parts)
	h.hub.publish(all, busy)
}

func (m *mirror) Deltas(deltas []session.Event) {
	id := deltas[0].Session
	if !m.host.hub.heard(id) {
		return
	}
	parts := m.parts(id)
	var events []session.Event
	for _, e := range deltas {
		d := e.Data.(session.Delta)
		p, open := parts[d.PartRef]
		if !open {
			// It began before anyone listened, unless it has ended since.
			head, err := m.host.store.Head(id)
			p, open = openPart{e.Seq, d.Offset}, err == nil && head.Next == e.Seq+1
		}
		if open && e.Seq >= p.since && d.Offset == p.shown {
			parts[d.PartRef] = openPart{p.since, p.shown + len(d.Text)}
			events = append(events, e)
		}
	}
	m.keep(id, parts)
	m.host.hub.publish(events, true)
}
