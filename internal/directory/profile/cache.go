package profile

import (
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// A cacheEntry caches a value that is read from files.
type cacheEntry[T any] struct {
	latest atomic.Pointer[reading[T]]
	// expired is when the entry was last expired. A read that began before then is stale.
	expired atomic.Pointer[time.Time]

	mu       sync.Mutex // held while the files are read
	warnings []string   // sorted
}

// A reading is the result of one read of the files.
type reading[T any] struct {
	value T
	began time.Time
}

// within returns the latest value, and whether it is younger than age.
func (c *cacheEntry[T]) within(age time.Duration) (value T, ok bool) {
	latest := c.latest.Load()
	if latest == nil {
		return value, false
	}
	if expired := c.expired.Load(); expired != nil && !latest.began.After(*expired) {
		return latest.value, false
	}
	return latest.value, time.Since(latest.began) < age
}

// get returns the value, after reading it again if it is stale. If the new value equals the
// old, it returns the old, so that pointers stay the same. It logs only new warnings.
func (c *cacheEntry[T]) get(log *zap.Logger, read func() (T, []string, error)) (T, error) {
	asked := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	// Waiting for a slow read does not make its result too old.
	old, ok := c.within(rereadAfter + time.Since(asked))
	if ok {
		return old, nil
	}
	began := time.Now()
	value, warnings, err := read()
	if err != nil {
		return value, err
	}
	warnings = slices.Compact(slices.Sorted(slices.Values(warnings)))
	for _, warning := range warnings {
		if _, logged := slices.BinarySearch(c.warnings, warning); !logged {
			log.Warn("config file", zap.String("warning", warning))
		}
	}
	if reflect.DeepEqual(value, old) {
		value = old
	}
	c.latest.Store(&reading[T]{value: value, began: began})
	c.warnings = warnings
	return value, nil
}
