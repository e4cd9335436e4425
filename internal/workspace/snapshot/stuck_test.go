package snapshot

import (
	"bytes"
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	checkout "github.com/troupe/troupe/internal/workspace"
)

// stick makes the next scan stop, as in a system call that does not return, until
// the returned function is called. That waits for the store to come to rest.
func (f *fixture) stick() (release func()) {
	gate, reached := make(chan struct{}), make(chan struct{})
	reach := sync.OnceFunc(func() { close(reached) })
	f.store.now = func() time.Time { reach(); <-gate; return time.Now() }
	f.store.limits.scanTime, f.store.limits.closeTime = 20*time.Millisecond, 20*time.Millisecond
	release = sync.OnceFunc(func() {
		close(gate)
		f.store.users.Wait()
		f.store.limits = defaultLimits
	})
	f.Cleanup(release)
	f.write("new", "content")
	_, err := f.store.Take(f.Context(), f.root)
	f.wantHung(err)
	<-reached // The scan has read the limits, which the test may now change.
	return release
}

func (f *fixture) wantHung(err error) {
	f.Helper()
	if !errors.Is(err, checkout.ErrHung) {
		f.Fatalf("got %v", err)
	}
}

// await waits until the workspace is in some state.
func (f *fixture) await(holds func(*workspace) bool) {
	for {
		f.store.mu.Lock()
		done := holds(f.store.workspaces[f.root])
		f.store.mu.Unlock()
		if done {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

func TestAStuckScanHoldsUpNoCall(t *testing.T) {
	f := newFixture(t)
	f.write("a", "1")
	first := f.take()
	f.write("a", "22")
	second := f.take()
	release := f.stick()
	f.await(func(w *workspace) bool { return w.stuck })

	f.store.limits.scanTime = time.Hour
	_, err := f.store.Take(t.Context(), f.root)
	f.wantHung(err)
	f.store.limits.scanTime = 20 * time.Millisecond
	f.wantHung(f.restore(second, first, "a"))

	release()
	if content, _ := os.ReadFile(f.at("a")); string(content) != "22" {
		t.Error("a restore that had given up went on")
	}
	f.take()
}

func TestCloseLeavesAStuckScanBehind(t *testing.T) {
	f := newFixture(t)
	f.take()
	path := f.packPath()
	release := f.stick()
	f.store.Close()
	before, err := os.ReadFile(path)
	f.must(err)
	release()
	if after, _ := os.ReadFile(path); !bytes.Equal(after, before) {
		t.Error("the scan wrote after Close")
	}
}
