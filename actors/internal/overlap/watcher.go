package overlap

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// Journal is what a [Watcher] reads of the store.
type Journal interface {
	// EffectsUnderWay returns the events that began the effects which have not ended.
	EffectsUnderWay() ([][]session.Event, error)
	// EffectsSince is EffectsUnderWay for all that have been under way since a time, with their ends.
	EffectsSince(session.Millis) ([][]session.Event, error)
	// CatchUp returns once this node has published what other nodes have committed.
	CatchUp() error
	// UserOf returns a session's user.
	UserOf(id string) (user string, listed bool)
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
	return w.unnamed(id, w.Tracker.Collect(id)), err
}

// Recall is Watch and Collect in one, for a command that began under an earlier host, whose
// watch is gone. It reads what has happened since then from the journal.
func (w *Watcher) Recall(id, root, realRoot string, began session.Millis) ([]session.Overlap, error) {
	if err := w.Journal.CatchUp(); err != nil {
		return nil, err
	}
	history, err := w.Journal.EffectsSince(began)
	if err != nil {
		return nil, err
	}
	past := Tracker{underWay: map[string][]*effect{}, watches: map[string]*watch{}}
	var since [][]session.Event
	for _, events := range history {
		i := slices.IndexFunc(events, func(e session.Event) bool { return e.Time >= began })
		if i < 0 {
			i = len(events)
		}
		past.apply(events[:i])
		since = append(since, events[i:])
	}
	past.Watch(id, "", root, realRoot, session.Target{Dir: realRoot})
	for _, events := range since {
		past.apply(events)
	}
	return w.unnamed(id, past.Collect(id)), nil
}

// unnamed takes the ids of other users' sessions out of overlaps, which go into the journal of
// the session id. Users who share a directory may know what became of its files, and no more.
func (w *Watcher) unnamed(id string, overlaps []session.Overlap) []session.Overlap {
	if len(overlaps) == 0 {
		return overlaps
	}
	own, _ := w.Journal.UserOf(id)
	for i, o := range overlaps {
		if user, _ := w.Journal.UserOf(o.Session); o.Session != "" && user != own {
			overlaps[i].Session = ""
		}
	}
	return overlaps
}
