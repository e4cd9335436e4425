package workspace

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/troupe/troupe/internal/base/lag"
)

// These bound the reads under way, and so the threads that a hung mount can hold.
// Lookups have slots of their own, so that they never queue behind a search, and so
// that a read may make one.
const (
	slotsPerDirectory = 16
	slotsInAll        = 1024
	// lookupTimeout ends a lookup that is stuck though its directory answers, as it is
	// when a mount further down hangs.
	lookupTimeout = 15 * time.Second
)

var (
	reads   = newSlots()
	lookups = newSlots()
)

// Read runs read, which may look at the files of dir and changes nothing. If ctx ends
// first, Read returns ctx's cause at once and leaves read behind, so read must share
// no variable with the caller. A hung directory makes Read wait.
func Read[T any](ctx context.Context, dir string, read func() (T, error)) (T, error) {
	if Await(ctx, dir) != nil {
		var none T
		return none, context.Cause(ctx)
	}
	_, stop := UntilHung(ctx, dir) // The probes let Hung tell why the caller waits.
	defer stop()
	return runInSlot(ctx, reads, dir, read)
}

// ReadOrFail is [Read] for a request, which fails with [ErrHung] and does not wait.
func ReadOrFail[T any](ctx context.Context, dir string, read func() (T, error)) (T, error) {
	ctx, stop := UntilHung(ctx, dir)
	defer stop()
	return runInSlot(ctx, reads, dir, read)
}

// Lookup is [ReadOrFail] for a look at a few files, for which nobody should wait long. It
// fails with [ErrHung]: within about a second, and at once while the hang lasts.
func Lookup[T any](dir string, look func() (T, error)) (T, error) {
	ctx, stopTimer := lag.WithTimeout(context.Background(), lookupTimeout, hungError(dir))
	defer stopTimer()
	ctx, stop := UntilHung(ctx, dir)
	defer stop()
	return runInSlot(ctx, lookups, dir, look)
}

// CanEnter returns why a process could not start in dir, or nil.
func CanEnter(dir string) error {
	_, err := Lookup(dir, func() (any, error) {
		// Unlike a stat, this is never answered from a cache.
		return nil, syscall.Statfs(dir+"/.", new(syscall.Statfs_t))
	})
	return err
}

func runInSlot[T any](ctx context.Context, s *slots, dir string, f func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
		crash string
	}
	var none T
	release, err := s.acquire(ctx, dir)
	if err != nil {
		return none, err
	}
	done := make(chan outcome, 1)
	go func() {
		out := outcome{crash: "a read's goroutine exited"}
		defer func() {
			if cause := recover(); cause != nil {
				out.crash = fmt.Sprintf("%v\n%s", cause, debug.Stack())
			}
			release()
			done <- out
		}()
		out.value, out.err = f()
		out.crash = ""
	}()
	select {
	case out := <-done:
		if out.crash != "" {
			panic(out.crash) // It fails the caller's session, and not the whole process.
		}
		return out.value, out.err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// slots is a semaphore for each directory in use, and one for them all.
type slots struct {
	all chan struct{}

	mu    sync.Mutex
	byDir map[string]*directorySlots
}

type directorySlots struct {
	taken chan struct{}
	users int // who hold a slot or wait for one
}

func newSlots() *slots {
	return &slots{all: make(chan struct{}, slotsInAll), byDir: map[string]*directorySlots{}}
}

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
