package store

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/troupe/troupe/actors/internal/overlap"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// CatchUp returns once this host has published every event that was acknowledged
// before the call, on whichever node.
func (s *Store) CatchUp() error { return s.journal.CatchUp() }

// maxRecentSessions bounds the sessions at rest that [Store.EffectsSince] reads.
const maxRecentSessions = 4096

// EffectsUnderWay returns the history that an [overlap.Tracker] starts from: for each
// session at work, the events since its oldest job or its latest step began.
func (s *Store) EffectsUnderWay() ([][]session.Event, error) {
	return s.effects(map[string][]session.Job{}, math.MaxInt64)
}

// EffectsSince is EffectsUnderWay for every session that has been at work since the given
// time. Each history goes back to a step that began before then.
func (s *Store) EffectsSince(since session.Millis) ([][]session.Event, error) {
	recent := map[string][]session.Job{}
	err := s.List(persistence.ListQuery{Scope: AllSessions, Descending: true}, func(info session.Info) bool {
		if info.Updated >= since {
			recent[info.ID] = nil
		}
		return info.Updated >= since && len(recent) <= maxRecentSessions
	})
	if err != nil {
		return nil, err
	}
	if len(recent) > maxRecentSessions {
		return nil, fmt.Errorf("more than %d sessions have been at work", maxRecentSessions)
	}
	return s.effects(recent, since)
}

// effects reads the given sessions, and those that are at work now.
func (s *Store) effects(sessions map[string][]session.Job, since session.Millis) (history [][]session.Event, err error) {
	notes, err := s.Notes()
	if err != nil {
		return nil, err
	}
	for id, note := range notes {
		if note.State.Busy() {
			sessions[id] = nil
		}
	}
	if err := s.Jobs(func(info session.Info, running []session.Job) { sessions[info.ID] = running }); err != nil {
		return nil, err
	}
	for id, jobs := range sessions {
		events, err := s.effectsOf(id, jobs, since)
		// A session that is gone or damaged runs nothing.
		if err != nil && !errors.Is(err, session.ErrNotFound) && !errors.Is(err, persistence.ErrCorrupt) {
			return nil, err
		}
		history = append(history, events)
	}
	return history, nil
}

// effectsOf reads backwards until it has seen the start of each job, and of a step before since.
func (s *Store) effectsOf(id string, jobs []session.Job, since session.Millis) (events []session.Event, err error) {
	err = s.walk(s.journal.Rewind, id, math.MaxUint64, func(e session.Event) bool {
		if overlap.Matters(e) {
			events = append(events, e)
		}
		switch d := e.Data.(type) {
		case session.JobEnded:
			if e.Time >= since {
				jobs = append(jobs, session.Job{ID: d.Job})
			}
		case session.ToolStarted:
			jobs = slices.DeleteFunc(jobs, func(job session.Job) bool { return job.ID == d.Marker })
		case session.StepStarted:
			return len(jobs) > 0 || e.Time >= since
		}
		return true
	})
	slices.Reverse(events)
	return events, err
}
