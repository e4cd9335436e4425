package store

import (
	"cmp"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/persistence"
)

// Replay visits a session's events from the sequence number from on, until
// visit returns false. The events have no Directory.
func (s *Store) Replay(id string, from uint64, visit func(session.Event) bool) error {
	return s.walk(s.journal.Replay, id, from, visit)
}

func (s *Store) walk(
	read func(string, uint64, persistence.Visit) error, id string, at uint64, visit func(session.Event) bool,
) error {
	var failed error
	err := read(id, at, func(seq uint64, record []byte) bool {
		var e session.Event
		if e, failed = s.decode(id, seq, record); failed != nil {
			return false
		}
		return visit(e)
	})
	return readError(id, cmp.Or(err, failed))
}

func (s *Store) decode(id string, seq uint64, record []byte) (e session.Event, err error) {
	if len(record) > 0 && record[0] == blobMark {
		if record, err = s.journal.Blob(id, string(record[1:])); err != nil {
			return e, err
		}
	}
	if e, err = codec.Decode(record); err != nil {
		return e, fmt.Errorf("%w: event %d of %s: %w", persistence.ErrCorrupt, seq, id, err)
	}
	e.Session, e.Seq = id, seq
	return e, nil
}

// eventAt returns the event at seq, whose data must be a T.
func eventAt[T session.Data](s *Store, id string, seq uint64) (data T, at session.Millis, err error) {
	found := false
	err = s.Replay(id, seq, func(e session.Event) bool {
		data, found = e.Data.(T)
		at = e.Time
		return false
	})
	if err == nil && !found {
		err = fmt.Errorf("%w: event %d of %s is not %s", persistence.ErrCorrupt, seq, id, data.EventType())
	}
	return data, at, err
}

// named returns the data of the event with the given name, or nil.
func named[T session.Data](s *Store, id, name string) (*T, session.Millis, error) {
	seq, found, err := s.journal.Lookup(id, name)
	if !found {
		return nil, 0, readError(id, err)
	}
	data, at, err := eventAt[T](s, id, seq)
	if err != nil {
		return nil, 0, err
	}
	return &data, at, nil
}

// Admission returns the event that admitted an item and its time, or nil.
func (s *Store) Admission(id, item string) (*session.Admitted, session.Millis, error) {
	return named[session.Admitted](s, id, itemName+item)
}

// MessageSeq returns the sequence number of the event that began a message, or nil.
func (s *Store) MessageSeq(id, message string) (*uint64, error) {
	seq, found, err := s.journal.Lookup(id, messageName+message)
	if !found {
		return nil, readError(id, err)
	}
	return &seq, nil
}

// Request returns a request, or nil, with its answer if it has one.
func (s *Store) Request(id, request string) (*session.Request, *session.Answer, error) {
	asked, _, err := named[session.Asked](s, id, askedName+request)
	if asked == nil {
		return nil, nil, err
	}
	answered, _, err := named[session.Answered](s, id, answerName+request)
	if answered == nil {
		return &asked.Request, nil, err
	}
	return &asked.Request, &answered.Answer, nil
}
