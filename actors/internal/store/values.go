package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/plugin"
)

// The limits on a plugin's storage for one user.
const (
	maxKeyBytes    = 1 << 10
	maxValueBytes  = 256 << 10
	maxValuesBytes = 16 << 20
)

// valuesPrefix begins the name of each plugin's stream. It cannot clash with a session's id.
const valuesPrefix = "plugin_"

// Values are a plugin's storage: a rolling log of their own, which other nodes may
// write too. They implement [plugin.Storage], and are safe for concurrent use.
type Values struct {
	log    rolling
	values map[string]json.RawMessage
	size   int
}

// valueRecord sets a key, or without a value removes it.
type valueRecord struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value,omitempty"`
}

// valuesOf begins the names of the streams that plugins have for a user. For the built-in admin it
// begins those of all users.
func valuesOf(user string) string {
	if user == "" {
		return valuesPrefix
	}
	return fmt.Sprintf("%s%x_", valuesPrefix, user)
}

// EraseValues deletes what all plugins have stored for a user other than the built-in admin.
// It can be repeated.
func (s *Store) EraseValues(user string) error {
	if user == "" {
		return fmt.Errorf("%w: the built-in admin cannot be erased", session.ErrInvalid)
	}
	prefix := valuesOf(user)
	var streams []string
	err := s.journal.Streams(func(stream string, erased bool) bool {
		if !erased && strings.HasPrefix(stream, prefix) {
			streams = append(streams, stream)
		}
		return true
	})
	if err != nil {
		return err
	}
	for _, stream := range streams {
		head, err := s.journal.Head(stream)
		if err != nil {
			return err
		}
		if err := s.journal.Erase(stream, head.Epoch); err != nil {
			return err
		}
	}
	return nil
}

// Values returns the storage that a plugin has for a user. Keep it: it caches what it has read.
func (s *Store) Values(user, pluginID string) *Values {
	v := &Values{}
	v.log = rolling{journal: s.journal, name: fmt.Sprintf("%s%x", valuesOf(user), pluginID), state: v}
	return v
}

// Get returns a key's value, or nil.
func (v *Values) Get(key string) (value json.RawMessage, err error) {
	err = v.log.read(func(bool) { value = bytes.Clone(v.values[key]) })
	return value, err
}

// Scan returns entries in the order of their keys.
func (v *Values) Scan(prefix, after string, limit int) (entries []plugin.Entry, err error) {
	err = v.log.read(func(bool) {
		for _, key := range slices.Sorted(maps.Keys(v.values)) {
			if limit > 0 && len(entries) == limit {
				return
			}
			if strings.HasPrefix(key, prefix) && key > after {
				entries = append(entries, plugin.Entry{Key: key, Value: bytes.Clone(v.values[key])})
			}
		}
	})
	return entries, err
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

func (v *Values) write(r valueRecord) error {
	text, err := codec.Marshal(r)
	if err != nil {
		return err
	}
	return v.log.write(func() ([][]byte, error) {
		old := v.values[r.Key]
		if bytes.Equal(old, r.Value) {
			return nil, nil
		}
		if v.size+entryBytes(r.Key, r.Value)-entryBytes(r.Key, old) > maxValuesBytes {
			return nil, fmt.Errorf("%w: a plugin may store %d MiB", session.ErrLimit, maxValuesBytes>>20)
		}
		return [][]byte{text}, nil
	})
}

func entryBytes(key string, value json.RawMessage) int {
	if value == nil {
		return 0
	}
	return len(key) + len(value)
}

func (v *Values) reset() {
	v.values = map[string]json.RawMessage{}
	v.size = 0
}

func (v *Values) apply(record []byte) error {
	var r valueRecord
	if err := json.Unmarshal(record, &r); err != nil {
		return err
	}
	v.size += entryBytes(r.Key, r.Value) - entryBytes(r.Key, v.values[r.Key])
	if r.Value == nil {
		delete(v.values, r.Key)
	} else {
		v.values[r.Key] = r.Value
	}
	return nil
}

func (v *Values) records() ([][]byte, error) {
	records := make([]valueRecord, 0, len(v.values))
	for _, key := range slices.Sorted(maps.Keys(v.values)) {
		records = append(records, valueRecord{key, v.values[key]})
	}
	return marshalEach(records)
}
