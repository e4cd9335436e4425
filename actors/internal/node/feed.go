package node

import (
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/reclaim"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/internal/usage"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
)

// Feed brings events to the parts of the host that follow them. It implements [port.Feed].
type Feed struct {
	Hub      *feed.Hub
	Mirror   *feed.Mirror
	Releaser *upkeep.Releaser
	Reclaim  *reclaim.Collector
	Meter    *usage.Meter
	Records  *record.Store
}

// Publish takes a single node's events.
func (f *Feed) Publish(events []session.Event, busy bool) {
	f.Releaser.NoteEvents(events)
	f.Reclaim.NoteEvents(events)
	f.Hub.Publish(events, busy)
}

// Committed takes the commits of all of a cluster's nodes.
func (f *Feed) Committed(change port.Change) {
	f.Releaser.NoteChange(change)
	f.Reclaim.NoteChange(change)
	f.Records.Changed(change.Stream)
	f.Meter.NoteChange(change)
	f.Mirror.Committed(change)
}

// Deltas takes their deltas.
func (f *Feed) Deltas(events []session.Event) { f.Mirror.Deltas(events) }
