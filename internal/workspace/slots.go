package workspace

import (
	"context"
	"sync"
)

// slots holds a semaphore for each directory in use, and one for all of them together.
type slots struct {
	all chan struct{}

	mu    sync.Mutex
	byDir map[string]*directorySlots
}

type directorySlots struct {
	taken chan struct{}
	users int // the callers that hold a slot or wait for one
}

func newSlots() *slots {
	return &slots{all: make(chan struct{}, slotsInAll), byDir: map[string]*directorySlots{}}
}

// acquire waits for one of dir's slots, and then for one of the shared ones.
func (s *slots) acquire(ctx context.Context, dir string) (release func(), err error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	d := s.enter(dir)
	select {
	case d.taken <- struct{}{}:
	case <-ctx.Done():
		s.leave(dir, d)
		return nil, context.Cause(ctx)
	}
	select {
	case s.all <- struct{}{}:
	case <-ctx.Done():
		<-d.taken
		s.leave(dir, d)
		return nil, context.Cause(ctx)
	}
	return func() {
		<-s.all
		<-d.taken
		s.leave(dir, d)
	}, nil
}

func (s *slots) enter(dir string) *directorySlots {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.byDir[dir]
	if d == nil {
		d = &directorySlots{taken: make(chan struct{}, slotsPerDirectory)}
		s.byDir[dir] = d
	}
	d.users++
	return d
}

func (s *slots) leave(dir string, d *directorySlots) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d.users--
	if d.users == 0 {
		delete(s.byDir, dir)
	}
}
