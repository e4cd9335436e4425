package store

import (
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/persistence"
)

// Replay visits a session's events from the sequence number from on, until
// visit returns false. The events may have no Directory.
func (s *Store) Replay(id string, from uint64, visit func(session.Event) bool) error {
	if len(s.tail) > 0 && from >= s.tail[0].Seq {
		for _, e := range s.tail {
			if e.Seq >= from && !visit(e) {
				break
			}
		}
		return nil
	}
	return s.walk(s.journal.Replay, id, from, visit)
}

// walk decodes the records that read visits. read is the journal's Replay or Rewind.
func (s *Store) walk(
	read func(string, uint64, persistence.Visit) error, id string, at uint64, visit func(session.Event) bool,
) error {
	var decodeErr error
	err := read(id, at, func(seq uint64, record []byte) bool {
		var e session.Event
		e, decodeErr = s.decode(id, seq, record)
		if decodeErr != nil {
			return false
		}
		return visit(e)
	})
	if err == nil {
		err = decodeErr
	}
	return readError(id, err)
}

func (s *Store) decode(id string, seq uint64, record []byte) (e session.Event, err error) {
	if len(record) > 0 && record[0] == blobMark {
		record, err = s.journal.Blob(id, string(record[1:]))
		if err != nil {
			return e, err
		}
	}
	e, err = codec.Decode(record)
	if err != nil {
		return e, fmt.Errorf("%w: event %d of %s: %w", persistence.ErrCorrupt, seq, id, err)
	}
	e.Session = id
	e.Seq = seq
	return e, nil
}

// Found is an event whose data is a T.
type Found[T session.Data] struct {
	Data T
	Seq  uint64
	Time session.Millis
}

// eventAt returns the event at seq, whose data must be a T.
func eventAt[T session.Data](s *Store, id string, seq uint64) (found Found[T], err error) {
	ok := false
	err = s.Replay(id, seq, func(e session.Event) bool {
		found.Data, ok = e.Data.(T)
		found.Seq = e.Seq
		found.Time = e.Time
		return false
	})
	if err == nil && !ok {
		err = fmt.Errorf("%w: event %d of %s is not %s", persistence.ErrCorrupt, seq, id, found.Data.EventType())
	}
	return found, err
}

// named returns the event with the given name, or nil.
func named[T session.Data](s *Store, id, name string) (*Found[T], error) {
	seq, ok, err := s.journal.Lookup(id, name)
	if !ok {
		return nil, readError(id, err)
	}
	found, err := eventAt[T](s, id, seq)
	if err != nil {
		return nil, err
	}
	return &found, nil
}

// Admission returns the event that admitted an item, or nil.
func (s *Store) Admission(id, item string) (*Found[session.Admitted], error) {
	return named[session.Admitted](s, id, itemName+item)
}

// CommandRun returns the start of a slash command, or nil, with its end if it has one.
func (s *Store) CommandRun(id, item string) (*session.CommandStarted, *session.CommandEnded, error) {
	started, err := named[session.CommandStarted](s, id, startName+item)
	if started == nil {
		return nil, nil, err
	}
	ended, err := named[session.CommandEnded](s, id, endName+item)
	if ended == nil {
		return &started.Data, nil, err
	}
	return &started.Data, &ended.Data, nil
}

// MessageSeq returns the sequence number of the event that began a message, or nil.
func (s *Store) MessageSeq(id, message string) (*uint64, error) {
	return s.seqOf(id, messageName+message)
}

// DeliverySeq returns the sequence number of the event that delivered an item, or nil.
func (s *Store) DeliverySeq(id, item string) (*uint64, error) {
	seq, err := s.seqOf(id, orderName+item)
	if seq != nil || err != nil {
		return seq, err
	}
	return s.MessageSeq(id, item)
}

func (s *Store) seqOf(id, name string) (*uint64, error) {
	seq, found, err := s.journal.Lookup(id, name)
	if !found {
		return nil, readError(id, err)
	}
	return &seq, nil
}

// Request returns an approval or a question, or nil, with its answer if it has one.
func (s *Store) Request(id, request string) (*session.Request, *session.Answer, error) {
	asked, err := named[session.Asked](s, id, askedName+request)
	if asked == nil {
		return nil, nil, err
	}
	answered, err := named[session.Answered](s, id, answerName+request)
	if answered == nil {
		return &asked.Data.Request, nil, err
	}
	return &asked.Data.Request, &answered.Data.Answer, nil
}
