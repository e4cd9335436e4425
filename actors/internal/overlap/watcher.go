package overlap

import (
	"github.com/troupe/troupe/actors/session"
)

// Journal is what a [Watcher] reads of the store.
type Journal interface {
	// EffectsUnderWay returns the events that began the effects which have not ended.
	EffectsUnderWay() ([][]session.Event, error)
	// CatchUp returns once this node has published what other nodes have committed.
	CatchUp() error
}

// Watcher is a [Tracker] that starts to follow the host's events when it is first used.
type Watcher struct {
	Tracker *Tracker
	Journal Journal
	// Listen passes the events of every later commit to observe.
	Listen func(observe func([]session.Event)) (stop func())
}

// Watch is [Tracker.Watch].
func (w *Watcher) Watch(id, message, root, realRoot string, target session.Target) error {
	if err := w.Tracker.Follow(w.Listen, w.Journal.EffectsUnderWay); err != nil {
		return err
	}
	w.Tracker.Watch(id, message, root, realRoot, target)
	return nil
}

// Collect is [Tracker.Collect], with all that other nodes have committed so far. It ends
// the watch even if it fails.
func (w *Watcher) Collect(id string) ([]session.Overlap, error) {
	err := w.Journal.CatchUp()
	return w.Tracker.Collect(id), err
}
