package workspace

import (
	"context"
	"fmt"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/troupe/troupe/internal/base/lag"
	"github.com/troupe/troupe/internal/base/stack"
)

// These limit the reads in flight, and so the threads that a hung mount can tie up.
// Lookups have slots of their own, so that they never queue behind a search, and so
// that a read can do a lookup without a deadlock.
const (
	slotsPerDirectory = 16
	slotsInAll        = 1024
	// lookupTimeout ends a lookup that is stuck although its directory answers. That
	// happens when a mount below the directory hangs.
	lookupTimeout = 15 * time.Second
)

var (
	reads   = newSlots()
	lookups = newSlots()
)

// Read runs read, which may look at the files of dir and must change nothing. If ctx ends
// first, Read returns ctx's cause at once while read keeps running, so read must share
// no variable with the caller. If dir is hung, Read waits until it answers.
func Read[T any](ctx context.Context, dir string, read func() (T, error)) (T, error) {
	if Await(ctx, dir) != nil {
		var none T
		return none, context.Cause(ctx)
	}
	_, stop := UntilHung(ctx, dir) // Only to run probes, so that Hung can report why the caller waits.
	defer stop()
	return runInSlot(ctx, reads, dir, read)
}

// ReadOrFail is like [Read], but fails with [ErrHung] instead of waiting for a hung directory.
func ReadOrFail[T any](ctx context.Context, dir string, read func() (T, error)) (T, error) {
	ctx, stop := UntilHung(ctx, dir)
	defer stop()
	return runInSlot(ctx, reads, dir, read)
}

// Lookup is like [ReadOrFail], for a quick look at a few files. It fails with [ErrHung]
// within about a second of a hang's start, and at once while the hang lasts.
func Lookup[T any](dir string, look func() (T, error)) (T, error) {
	ctx, stopTimer := lag.WithTimeout(context.Background(), lookupTimeout, hungError(dir))
	defer stopTimer()
	ctx, stop := UntilHung(ctx, dir)
	defer stop()
	return runInSlot(ctx, lookups, dir, look)
}

// CanEnter returns why a process could not start in dir, or nil.
func CanEnter(dir string) error {
	_, err := Lookup(dir, func() (struct{}, error) {
		// Unlike a stat, this is never answered from a cache.
		return struct{}{}, syscall.Statfs(dir+"/.", new(syscall.Statfs_t))
	})
	return err
}

// runInSlot runs f on a goroutine of its own once a slot is free, and waits for it until ctx ends.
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
		stack.Grow()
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
			panic(out.crash) // On the caller's goroutine, it fails one session instead of the process.
		}
		return out.value, out.err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
