package store

import (
	"slices"
	"sync"
)

// groupCommit lets callers who come at the same time share their appends. Each waits for
// its own items, which bounds the queue. The zero value is ready.
type groupCommit[T any] struct {
	// The caller that holds writing appends the items of all who are in the queue.
	writing sync.Mutex
	mu      sync.Mutex
	queue   []*groupItem[T]
}

type groupItem[T any] struct {
	value T
	done  bool
	err   error
}

// commit returns once all of values have been written, by this caller or another, with the first
// of their errors. fits reports whether the next item may join a batch that is not empty.
func (g *groupCommit[T]) commit(values []T, fits func(batch []T, next T) bool, write func(batch []T) error) error {
	if len(values) == 0 {
		return nil
	}
	own := make([]*groupItem[T], len(values))
	for i, value := range values {
		own[i] = &groupItem[T]{value: value}
	}
	g.mu.Lock()
	g.queue = append(g.queue, own...)
	g.mu.Unlock()

	g.writing.Lock()
	defer g.writing.Unlock()
	var firstErr error
	for _, item := range own {
		for !item.done {
			taken, batch := g.takeOldest(fits)
			err := write(batch)
			for _, served := range taken {
				served.done = true
				served.err = err
			}
		}
		if firstErr == nil {
			firstErr = item.err
		}
	}
	return firstErr
}

// takeOldest takes the next batch out of the queue, and returns its items and their values.
func (g *groupCommit[T]) takeOldest(fits func(batch []T, next T) bool) (taken []*groupItem[T], batch []T) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, item := range g.queue {
		if len(batch) > 0 && !fits(batch, item.value) {
			break
		}
		taken = append(taken, item)
		batch = append(batch, item.value)
	}
	g.queue = slices.Delete(g.queue, 0, len(taken))
	return taken, batch
}
