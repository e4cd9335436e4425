package store

import (
	"encoding/json"
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/persistence"
)

// snapshotVersion must rise with every change to [lifecycle.State] or to Apply.
// A snapshot of another version is ignored.
const snapshotVersion = 6

type snapshot struct {
	Version int
	State   *lifecycle.State
}

// Load returns a session's state at head, and the number of events that it had
// to replay on top of a snapshot.
func (s *Store) Load(id string, head persistence.Head) (*lifecycle.State, uint64, error) {
	if head.Next == 0 {
		return &lifecycle.State{}, 0, nil
	}
	var cached snapshot
	data, err := s.journal.Snapshot(id)
	if err == nil && json.Unmarshal(data, &cached) == nil && cached.Version == snapshotVersion && cached.State != nil {
		from := cached.State.Next
		if s.catchUp(id, cached.State, head) == nil {
			return cached.State, head.Next - from, nil
		}
	}
	state := &lifecycle.State{}
	return state, head.Next, s.catchUp(id, state, head)
}

func (s *Store) catchUp(id string, state *lifecycle.State, head persistence.Head) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %s does not replay at event %d: %v", persistence.ErrCorrupt, id, state.Next, r)
		}
	}()
	err = s.Replay(id, state.Next, func(e session.Event) bool {
		state.Apply(e)
		return true
	})
	if err == nil && state.Next != head.Next {
		err = fmt.Errorf("%w: %s replays to %d, not %d", persistence.ErrCorrupt, id, state.Next, head.Next)
	}
	return err
}

// Snapshot saves a state whose events are all synced.
func (s *Store) Snapshot(o Owner, state *lifecycle.State) error {
	data, err := codec.Marshal(snapshot{snapshotVersion, state})
	if err != nil {
		return err
	}
	return s.journal.PutSnapshot(o.Session, o.Epoch, data)
}

// Notes returns the recovery index, by session.
func (s *Store) Notes() (map[string]lifecycle.Note, error) { return readNotes(s.journal.Recoverable) }

func readNotes(walk func(visit func(id string, text []byte)) error) (map[string]lifecycle.Note, error) {
	notes := map[string]lifecycle.Note{}
	err := walk(func(id string, text []byte) { notes[id] = noteOf(text) })
	return notes, readError("", err)
}

// noteOf returns the zero note for one that cannot be read, which asks for a look
// at the session.
func noteOf(text []byte) (note lifecycle.Note) {
	_ = json.Unmarshal(text, &note)
	return note
}
