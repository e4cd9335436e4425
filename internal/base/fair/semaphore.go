package fair

import (
	"context"
	"sync"
)

// Semaphore bounds the work that is under way in this process, and lets what waits go in the
// order of a [Queue]. It is safe for concurrent use.
type Semaphore struct {
	// Size is the number of places. Spare more are only for users who hold none, so that a
	// user's first piece of work need not wait for the end of another's.
	Size, Spare int
	// Each, unless it is zero, bounds the places of every user but the one with no name.
	Each int

	mu    sync.Mutex
	queue Queue[chan struct{}]
}

// Acquire waits for a place for a user's work. The caller must release it, and may do so twice.
// If ctx ends first,
// the error is its cause.
func (s *Semaphore) Acquire(ctx context.Context, user string) (release func(), err error) {
	granted := make(chan struct{})
	s.change(func() { s.queue.Add(granted, Claim{User: user}) })
	release = func() { s.change(func() { s.queue.Remove(granted) }) }
	select {
	case <-granted:
		return release, nil
	case <-ctx.Done():
		release()
		return nil, context.Cause(ctx)
	}
}

func (s *Semaphore) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	for s.queue.Waiting() > 0 && s.hasRoom() {
		close(s.queue.Next())
	}
}

func (s *Semaphore) hasRoom() bool {
	held := s.queue.Held()
	user, own := s.queue.NextUser()
	switch {
	case own == 0:
		return held < s.Size+s.Spare
	case user != "" && own == s.Each:
		return false
	}
	return held < s.Size
}
