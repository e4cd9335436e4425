package store

import (
	"encoding/json"
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/persistence"
)

// stateCacheVersion must rise with every change to [lifecycle.State] or to Apply.
// A state cache of another version is ignored.
const stateCacheVersion = 15

// stateCache is a session's saved state. The journal calls it a snapshot.
type stateCache struct {
	Version int
	State   *lifecycle.State
}

// Load returns a session's state at head, and the number of events that it had
// to replay on top of the state cache.
func (s *Store) Load(id string, head persistence.Head) (*lifecycle.State, uint64, error) {
	if head.Next == 0 {
		return &lifecycle.State{}, 0, nil
	}
	if cached := s.cachedState(id); cached != nil {
		from := cached.Next
		if err := s.catchUp(id, cached, head); err == nil {
			return cached, head.Next - from, nil
		}
	}
	// The state cache is missing or damaged, so all events are replayed.
	state := &lifecycle.State{}
	return state, head.Next, s.catchUp(id, state, head)
}

// cachedState returns a session's saved state, or nil if it has none that can be used.
func (s *Store) cachedState(id string) *lifecycle.State {
	data, err := s.journal.Snapshot(id)
	if err != nil {
		return nil
	}
	var cache stateCache
	if err := json.Unmarshal(data, &cache); err != nil || cache.Version != stateCacheVersion {
		return nil
	}
	return cache.State
}

// catchUp applies the events between state and head. Apply panics on events that are out of order.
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

// SaveStateCache saves a state, whose events must all be synced.
func (s *Store) SaveStateCache(o Owner, state *lifecycle.State) error {
	data, err := codec.Marshal(stateCache{Version: stateCacheVersion, State: state})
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

// noteOf decodes an entry of the recovery index. A damaged one gives the zero note, which
// makes the sweep wake the session.
func noteOf(text []byte) (note lifecycle.Note) {
	_ = json.Unmarshal(text, &note)
	return note
}
