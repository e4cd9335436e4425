package store

import (
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/filemap"
)

// LoadEvent returns e with the content of its blobs.
func (s *Store) LoadEvent(e session.Event) (session.Event, error) {
	var err error
	switch d := e.Data.(type) {
	case session.Admitted:
		d.Input, err = s.LoadBlobs(d.Input)
		e.Data = d
	case session.ToolSettled:
		d.Result.Files, err = filemap.List(d.Result.Files, s.loadFile)
		e.Data = d
	case session.Copied:
		d.Message, err = s.LoadMessage(d.Message)
		e.Data = d
	}
	return e, err
}

// LoadEvents returns the events with the content of their blobs, up to the first that fails.
func (s *Store) LoadEvents(events []session.Event) ([]session.Event, error) {
	loaded := make([]session.Event, 0, len(events))
	for _, e := range events {
		e, err := s.LoadEvent(e)
		if err != nil {
			return loaded, err
		}
		loaded = append(loaded, e)
	}
	return loaded, nil
}
