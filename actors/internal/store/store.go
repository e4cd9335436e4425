// Package store keeps sessions in a journal, and reads them back as states,
// events, messages and lists.
//
// It guarantees that a decision's events and every index over them are one
// commit, however large the events are, and that the state cache changes how fast a
// state loads but never what it is.
package store

import (
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// Journal is where sessions are stored, on one node or in a cluster.
type Journal = port.Journal

// Store is a journal of sessions. It is safe for concurrent use.
type Store struct {
	journal Journal
	tail    []session.Event
}

// New returns the store in j.
func New(j Journal) *Store { return &Store{journal: j} }

// Owner is the right to write to one session, until a later epoch takes it.
type Owner struct {
	Session string
	Epoch   uint64
}

// Check returns an error if o has lost its session.
func (s *Store) Check(o Owner) error {
	head, err := s.journal.Head(o.Session)
	switch {
	case err != nil:
		return err
	case head.Erased:
		return persistence.ErrErased
	case head.Epoch > o.Epoch:
		return persistence.ErrFenced
	}
	return s.journal.CanAppend(o.Session)
}

// Head returns the end of a session's journal.
func (s *Store) Head(id string) (persistence.Head, error) {
	head, err := s.journal.Head(id)
	return head, readError(id, err)
}

// Absent reports whether a session is known not to exist. It is false if that cannot be told now.
func (s *Store) Absent(id string) bool {
	head, err := s.Head(id)
	return err == nil && head.Next == 0
}

// Erase removes a session for good. After an error it checks whether the erasure has
// landed after all, because the session would then be gone from the recovery index, and
// nothing would finish the deletion.
func (s *Store) Erase(o Owner) error {
	err := s.journal.Erase(o.Session, o.Epoch)
	if err != nil {
		if head, _ := s.Settle(o.Session); head.Erased {
			return nil
		}
	}
	return err
}

// readError translates a journal's error into one of the kinds in package session.
func readError(id string, err error) error {
	switch {
	case errors.Is(err, persistence.ErrErased):
		return fmt.Errorf("%w: %s", session.ErrNotFound, id)
	case errors.Is(err, persistence.ErrClosed), errors.Is(err, persistence.ErrFailed):
		return fmt.Errorf("%w: %w", session.ErrUnavailable, err)
	}
	return err
}
