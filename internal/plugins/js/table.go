package js

import (
	"sync"
)

// A table numbers values, so that a script can refer to them.
type table[T any] struct {
	mu     sync.Mutex
	last   int64
	values map[int64]T
}

func (t *table[T]) add(value T) (id int64, size int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.values == nil {
		t.values = map[int64]T{}
	}
	t.last++
	t.values[t.last] = value
	return t.last, len(t.values)
}

func (t *table[T]) get(id int64) (value T, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	value, ok = t.values[id]
	return value, ok
}

func (t *table[T]) remove(id int64) (value T, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	value, ok = t.values[id]
	delete(t.values, id)
	return value, ok
}

func (t *table[T]) drain() (values map[int64]T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	values = t.values
	t.values = nil
	return values
}
