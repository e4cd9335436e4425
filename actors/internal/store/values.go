package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/plugin"
)

// The limits on a plugin's storage.
const (
	maxKeyBytes    = 1 << 10
	maxValueBytes  = 256 << 10
	maxValuesBytes = 16 << 20
	// maxConflicts is how often a write is tried while other nodes get in first.
	maxConflicts = 32
	// valuesSnapshotEvery bounds the writes that a start has to replay.
	valuesSnapshotEvery = 256
)

// Values are a plugin's storage: a stream of their own, which other nodes may
// write too. They implement [plugin.Storage], and are safe for concurrent use.
type Values struct {
	journal Journal
	stream  string

	mu    sync.Mutex
	state valuesState
	size  int
}

type valuesState struct {
	Next   uint64
	Values map[string]json.RawMessage
}

// valueRecord sets a key, or without a value removes it.
type valueRecord struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value,omitempty"`
}

// Values returns the storage of a plugin. Keep it: it caches what it has read.
func (s *Store) Values(pluginID string) *Values {
	// No session's id begins like this.
	return &Values{journal: s.journal, stream: fmt.Sprintf("plugin_%x", pluginID)}
}

// Get returns a key's value, or nil.
func (v *Values) Get(key string) (json.RawMessage, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.catchUp(); err != nil {
		return nil, err
	}
	return bytes.Clone(v.state.Values[key]), nil
}

// Scan returns entries in the order of their keys.
func (v *Values) Scan(prefix, after string, limit int) (entries []plugin.Entry, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.catchUp(); err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(v.state.Values)) {
		if strings.HasPrefix(key, prefix) && key > after && (limit <= 0 || len(entries) < limit) {
			entries = append(entries, plugin.Entry{Key: key, Value: bytes.Clone(v.state.Values[key])})
		}
	}
	return entries, nil
}

// Set stores a value.
func (v *Values) Set(key string, value json.RawMessage) error {
	switch {
	case key == "" || len(key) > maxKeyBytes || !utf8.ValidString(key):
		return fmt.Errorf("%w: a key is text of 1 to %d bytes", session.ErrInvalid, maxKeyBytes)
	case len(value) > maxValueBytes || !json.Valid(value):
		return fmt.Errorf("%w: a value is JSON of at most %d bytes", session.ErrInvalid, maxValueBytes)
	}
	return v.write(valueRecord{key, value})
}

// Remove deletes a key, if it exists.
func (v *Values) Remove(key string) error { return v.write(valueRecord{Key: key}) }

// write leaves the cache to the next catchUp, which also resolves any doubt.
func (v *Values) write(r valueRecord) error {
	text, err := Marshal(r)
	if err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for range maxConflicts {
		if err := v.catchUp(); err != nil {
			return err
		}
		old := v.state.Values[r.Key]
		if bytes.Equal(old, r.Value) {
			return nil
		}
		if v.size+weigh(r.Key, r.Value)-weigh(r.Key, old) > maxValuesBytes {
			return fmt.Errorf("%w: a plugin may store %d MiB", session.ErrLimit, maxValuesBytes>>20)
		}
		if next := v.state.Next; next > 0 && next%valuesSnapshotEvery == 0 {
			snapshot, _ := Marshal(v.state)                  // It came from JSON.
			_ = v.journal.PutSnapshot(v.stream, 0, snapshot) // It is only a cache.
		}
		err = v.journal.Append(&persistence.Commit{Stream: v.stream, Seq: v.state.Next, Records: [][]byte{text}})
		if !errors.Is(err, persistence.ErrSequence) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("%w: cannot store a plugin's value: %w", session.ErrUnavailable, err)
	}
	return nil
}

func weigh(key string, value json.RawMessage) int {
	if value == nil {
		return 0
	}
	return len(key) + len(value)
}

func (v *Values) catchUp() error {
	head, err := v.journal.Head(v.stream)
	if err != nil || head.Next <= v.state.Next {
		return readError("", err)
	}
	if v.state.Values == nil {
		v.restore(head.Next)
	}
	var failed error
	err = v.journal.Replay(v.stream, v.state.Next, func(seq uint64, text []byte) bool {
		var r valueRecord
		if err := json.Unmarshal(text, &r); err != nil {
			failed = fmt.Errorf("%w: record %d of %s: %w", persistence.ErrCorrupt, seq, v.stream, err)
			return false
		}
		v.size += weigh(r.Key, r.Value) - weigh(r.Key, v.state.Values[r.Key])
		if v.state.Values[r.Key] = r.Value; r.Value == nil {
			delete(v.state.Values, r.Key)
		}
		v.state.Next = seq + 1
		return true
	})
	return readError("", cmp.Or(err, failed))
}

// restore begins with the snapshot, if there is a sound one.
func (v *Values) restore(end uint64) {
	text, _ := v.journal.Snapshot(v.stream)
	if json.Unmarshal(text, &v.state) != nil || v.state.Values == nil || v.state.Next > end {
		v.state = valuesState{Values: map[string]json.RawMessage{}}
	}
	for key, value := range v.state.Values {
		v.size += weigh(key, value)
	}
}
