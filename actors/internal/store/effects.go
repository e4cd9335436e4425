package store

import (
	"errors"
	"math"
	"slices"

	"github.com/troupe/troupe/actors/internal/overlap"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// CatchUp returns once this host has published every event that was acknowledged
// before the call, on whichever node.
func (s *Store) CatchUp() error { return s.journal.CatchUp() }

// EffectsUnderWay returns the history that an [overlap.Tracker] starts from: for each
// session at work, the events since its oldest job or its latest step began.
func (s *Store) EffectsUnderWay() (history [][]session.Event, err error) {
	jobs := map[string][]session.Job{}
	if err := s.Jobs(func(info session.Info, running []session.Job) { jobs[info.ID] = running }); err != nil {
		return nil, err
	}
	notes, err := s.Notes()
	if err != nil {
		return nil, err
	}
	for id, note := range notes {
		if len(jobs[id]) == 0 && !note.State.Busy() {
			continue
		}
		events, err := s.effectsOf(id, jobs[id])
		// A session that is gone or damaged runs nothing.
		if err != nil && !errors.Is(err, session.ErrNotFound) && !errors.Is(err, persistence.ErrCorrupt) {
			return nil, err
		}
		history = append(history, events)
	}
	return history, nil
}

// effectsOf reads backwards until it has seen the start of each job and of a step.
func (s *Store) effectsOf(id string, jobs []session.Job) (events []session.Event, err error) {
	err = s.walk(s.journal.Rewind, id, math.MaxUint64, func(e session.Event) bool {
		if overlap.Matters(e) {
			events = append(events, e)
		}
		switch d := e.Data.(type) {
		case session.ToolStarted:
			jobs = slices.DeleteFunc(jobs, func(job session.Job) bool { return job.ID == d.Marker })
		case session.StepStarted:
			return len(jobs) > 0
		}
		return true
	})
	slices.Reverse(events)
	return events, err
}
