package lore

import (
	"context"
	"time"

	"github.com/troupe/troupe/plugin"
)

const (
	// parentWait is how long a lookup may hold up requests, all of them together.
	// It is not lost after that: a later request gets its answer.
	parentWait    = 100 * time.Millisecond
	parentTimeout = 30 * time.Second
)

// A parentLookup asks the host once which session a session works for.
type parentLookup struct {
	late   time.Time
	done   chan struct{}
	parent string
}

// parentOf returns "" if the session has no parent, or that is not known in time.
func (l *lore) parentOf(ctx context.Context, h plugin.Host, id string) string {
	fresh := &parentLookup{late: time.Now().Add(parentWait), done: make(chan struct{})}
	lookup := l.parents.add(id, fresh)
	if lookup == fresh {
		go func() {
			defer close(fresh.done)
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), parentTimeout)
			defer cancel()
			if info, err := h.Session(ctx, id); err == nil {
				fresh.parent = info.Parent
			} else {
				l.parents.remove(id)
			}
		}()
	}
	select {
	case <-lookup.done:
	case <-time.After(time.Until(lookup.late)):
	}
	select { // Both were ready, if the answer is an old one.
	case <-lookup.done:
		return lookup.parent
	default:
		return ""
	}
}
