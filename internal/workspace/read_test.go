package workspace

import (
	"context"
	"errors"
	"sync"
	"testing"
)

func TestStuckReadsAreLeftBehindAndBounded(t *testing.T) {
	dir := t.TempDir()
	entered := make(chan struct{})
	unstick := make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for range 3 * slotsPerDirectory {
		callers.Go(func() {
			_, err := Read(ctx, dir, func() (any, error) {
				entered <- struct{}{}
				<-unstick
				return nil, nil
			})
			if !errors.Is(err, context.Canceled) {
				t.Errorf("a read that is stuck gave %v", err)
			}
		})
	}
	for range slotsPerDirectory {
		<-entered
	}
	// Lookups, and reads elsewhere, do not queue behind those.
	resolve(t, dir)
	_, err := Read(t.Context(), t.TempDir(), func() (any, error) { return nil, nil })
	must(t, err)

	cancel()
	callers.Wait()
	reads.mu.Lock()
	stuck := reads.byDir[dir].users
	reads.mu.Unlock()
	close(unstick)
	if stuck != slotsPerDirectory {
		t.Errorf("%d reads are stuck, and the limit is %d", stuck, slotsPerDirectory)
	}
}
