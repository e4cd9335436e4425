package lore

import (
	"container/list"
	"sync"
	"time"
)

const (
	maxIdle = 24 * time.Hour
	// maxEntries bounds a cache. Past it, the entry that has been idle longest goes.
	maxEntries = 1 << 16
)

// A cache forgets what has not been used for maxIdle. Its zero value is empty.
type cache[K comparable, V any] struct {
	mu    sync.Mutex
	byKey map[K]*list.Element
	byUse list.List // of *entry, the idlest first
}

type entry[K, V any] struct {
	key   K
	value V
	used  time.Time
}

func (c *cache[K, V]) get(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.use(key)
}

// add stores a value unless the key has one, and returns the one that it then has.
func (c *cache[K, V]) add(key K, value V) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier, ok := c.use(key); ok {
		return earlier
	}
	if c.byKey == nil {
		c.byKey = map[K]*list.Element{}
	}
	if len(c.byKey) == maxEntries {
		c.drop(c.byUse.Front())
	}
	c.byKey[key] = c.byUse.PushBack(&entry[K, V]{key, value, time.Now()})
	return value
}

func (c *cache[K, V]) remove(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if element := c.byKey[key]; element != nil {
		c.drop(element)
	}
}

func (c *cache[K, V]) dropExpired() {
	for c.byUse.Len() > 0 {
		idlest := c.byUse.Front()
		if time.Since(idlest.Value.(*entry[K, V]).used) < maxIdle {
			return
		}
		c.drop(idlest)
	}
}

// use returns the value of key, and marks it as just used. The caller holds the lock.
func (c *cache[K, V]) use(key K) (value V, ok bool) {
	c.dropExpired()
	element := c.byKey[key]
	if element == nil {
		return value, false
	}
	c.byUse.MoveToBack(element)
	e := element.Value.(*entry[K, V])
	e.used = time.Now()
	return e.value, true
}

func (c *cache[K, V]) drop(element *list.Element) {
	delete(c.byKey, c.byUse.Remove(element).(*entry[K, V]).key)
}
