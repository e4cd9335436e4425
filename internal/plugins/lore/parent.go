package lore

import (
	"context"
	"time"

	"github.com/troupe/troupe/plugin"
)

const (
	// parentWait is how long after its start a lookup may delay requests. A slower lookup
	// goes on, and later requests get its answer.
	parentWait    = 100 * time.Millisecond
	parentTimeout = 30 * time.Second
)

// A parentLookup asks the host once for a session's parent.
type parentLookup struct {
	deadline time.Time
	done     chan struct{}
	parent   string
}

// parentOf returns "" if the session has no parent, or that is not known in time.
func (l *lore) parentOf(ctx context.Context, h plugin.Host, id string) string {
	fresh := &parentLookup{deadline: time.Now().Add(parentWait), done: make(chan struct{})}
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
	case <-time.After(time.Until(lookup.deadline)):
	}
	select { // Check again: if both cases above were ready, select may have taken the timer.
	case <-lookup.done:
		return lookup.parent
	default:
		return ""
	}
}
