package mcp

import (
	"fmt"
	"sync"
	"time"
)

// A rateLimit bounds the messages that a server sends in a second.
type rateLimit struct {
	allowed int

	mu          sync.Mutex
	received    int // messages since windowStart
	windowStart time.Time
}

// count records messages, and fails if they exceed the limit.
func (l *rateLimit) count(messages int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); now.Sub(l.windowStart) > time.Second {
		l.windowStart = now
		l.received = 0
	}
	l.received += messages
	if l.received > l.allowed {
		return fmt.Errorf("it sent over %d messages in a second", l.allowed)
	}
	return nil
}
