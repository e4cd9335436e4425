package store

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// get decodes the JSON value of a key.
func get[T any](s *Store, key string) (value T, found bool, err error) {
	text, closer, err := s.db.Get([]byte(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return value, false, nil
	}
	if err != nil {
		return value, false, err
	}
	defer closer.Close()
	if err := json.Unmarshal(text, &value); err != nil {
		return value, false, fmt.Errorf("read %q: %w", key, err)
	}
	return value, true, nil
}

// scan returns the values whose keys begin with prefix, by their keys.
func scan[T any](s *Store, prefix string) (map[string]T, error) {
	iter, err := s.db.NewIter(&pebble.IterOptions{LowerBound: []byte(prefix), UpperBound: []byte(prefix + "\xff")})
	if err != nil {
		return nil, err
	}
	values := map[string]T{}
	for iter.First(); iter.Valid(); iter.Next() {
		var value T
		if err := json.Unmarshal(iter.Value(), &value); err != nil {
			return nil, errors.Join(fmt.Errorf("read %q: %w", iter.Key(), err), iter.Close())
		}
		values[string(iter.Key())] = value
	}
	return values, iter.Close()
}

// write makes all of the changes or none. A nil value deletes its key.
func (s *Store) write(changes map[string]any) error {
	batch := s.db.NewBatch()
	defer batch.Close()
	for key, value := range changes {
		text, err := json.Marshal(value)
		if err != nil {
			return err
		}
		if value == nil {
			err = batch.Delete([]byte(key), nil)
		} else {
			err = batch.Set([]byte(key), text, nil)
		}
		if err != nil {
			return err
		}
	}
	return batch.Commit(pebble.Sync)
}
