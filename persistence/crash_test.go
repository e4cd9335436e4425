package persistence

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// onLogSync runs f before each sync of Pebble's log, and fails it if f does.
func onLogSync(fsys vfs.FS, f func() error) vfs.FS {
	return errorfs.Wrap(fsys, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if strings.HasSuffix(op.Path, ".log") && (op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData) {
			return f()
		}
		return nil
	}))
}

func TestPowerCutKeepsAcknowledgedCommitsWhole(t *testing.T) {
	mem := vfs.NewCrashableMem()
	j := open(t, mem)
	for seq := uint64(0); seq < 20; seq += 2 {
		digest, err := j.PutBlob("s", 1, fmt.Append(nil, "blob", seq))
		must(t, err)
		c := commit("s", 1, seq, "a", "b")
		c.Recovery = fmt.Append(nil, seq)
		must(t, j.Append(c))

		after := open(t, mem.CrashClone(vfs.CrashCloneCfg{RNG: rand.New(rand.NewPCG(seq, 0))}))
		wantText(t, walk(t, after.Replay, "s", seq), fmt.Sprintf("%da %db", seq, seq+1))
		wantText(t, recoverable(t, after), fmt.Sprint("s=", seq))
		_, err = after.Blob("s", digest)
		must(t, err)
	}
}

// killAtEachWrite starts and stops a journal on mem. It returns what a kill before
// each of the writes would have left.
func killAtEachWrite(t *testing.T, mem *vfs.MemFS) (left []*vfs.MemFS) {
	var mu sync.Mutex
	j, err := Open("data", Options{FS: errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			left = append(left, mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(1, 1))}))
		}
		return nil
	}))})
	must(t, err)
	must(t, j.Close())
	return left
}

func TestAKilledStartUpgradeOrShutdownIsNoDamage(t *testing.T) {
	for _, fsys := range killAtEachWrite(t, vfs.NewCrashableMem()) {
		must(t, open(t, fsys).Close())
	}

	for _, version := range []int{1, FormatVersion} {
		mem := vfs.NewCrashableMem()
		must(t, open(t, mem).Append(commit("s", 1, 0, "a")))
		mem = mem.CrashClone(vfs.CrashCloneCfg{})
		if version == 1 {
			must(t, mem.Remove("data/journal/WITNESS"))
			must(t, writeFormat(mem, "data", version))
		}
		for _, fsys := range killAtEachWrite(t, mem) {
			j := open(t, fsys)
			wantText(t, walk(t, j.Replay, "s", 0), "0a")
			must(t, j.Close())
		}
	}
}

func TestFailedSyncIsNeverAcknowledgedOrShown(t *testing.T) {
	mem := vfs.NewCrashableMem()
	var full atomic.Bool
	var failures atomic.Int32
	j, err := Open("data", Options{
		FS: onLogSync(mem, func() error {
			if full.Load() {
				return syscall.ENOSPC
			}
			return nil
		}),
		OnFailure: func(error) { failures.Add(1) },
	})
	must(t, err)
	defer j.Close()
	must(t, j.Append(commit("s", 1, 0, "a")))

	full.Store(true)
	lost := commit("s", 1, 1, "lost")
	lost.Names, lost.Listing = []Name{{"lost", 1}}, &Listing{Scopes: []string{""}}
	err = j.Append(lost)
	wantErr(t, err, ErrFailed)
	if !strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
		t.Errorf("%q does not name the cause", err)
	}
	full.Store(false)
	wantErr(t, j.Append(commit("other", 1, 0, "x")), ErrFailed)
	wantErr(t, j.List(ListQuery{}, func(Position, []byte) bool { return true }), ErrFailed)
	wantText(t, walk(t, j.Replay, "s", 0), "0a")
	if _, found, _ := j.Lookup("s", "lost"); found {
		t.Error("an unsynced name is visible")
	}
	if n := failures.Load(); n != 1 {
		t.Errorf("OnFailure ran %d times", n)
	}
	wantText(t, walk(t, open(t, mem.CrashClone(vfs.CrashCloneCfg{})).Replay, "s", 0), "0a")
}

func TestAppendsShareSyncsAndStayHiddenUntilThen(t *testing.T) {
	const writers = 64
	var gate sync.RWMutex
	var syncs atomic.Int32
	j := open(t, onLogSync(vfs.NewMem(), func() error {
		gate.RLock()
		defer gate.RUnlock()
		syncs.Add(1)
		return nil
	}))
	gate.Lock()
	syncs.Store(0)
	var wg sync.WaitGroup
	for i := range writers {
		wg.Go(func() {
			c := commit(fmt.Sprint(i), 1, 0, "x")
			c.Listing = &Listing{Scopes: []string{""}}
			if err := j.Append(c); err != nil {
				t.Error(err)
			}
		})
	}
	for i := range writers {
		for found := false; !found; {
			_, found, _ = j.get(commitKey(fmt.Sprint(i), 0))
		}
		wantText(t, walk(t, j.Replay, fmt.Sprint(i), 0), "")
	}
	visiting := make(chan struct{})
	wg.Go(func() {
		err := j.List(ListQuery{}, func(Position, []byte) bool { close(visiting); return false })
		if err != nil || syncs.Load() == 0 {
			t.Errorf("List returned %v before any sync", err)
		}
	})
	<-visiting
	gate.Unlock()
	wg.Wait()
	if n := syncs.Load(); n > 3 {
		t.Errorf("%d waiting appends took %d syncs", writers, n)
	}
}

func BenchmarkAppend64Writers(b *testing.B) {
	j, err := Open(b.TempDir(), Options{})
	must(b, err)
	defer j.Close()
	record := strings.Repeat("x", 300)
	var wg sync.WaitGroup
	var left atomic.Int64
	left.Store(int64(b.N))
	b.ResetTimer()
	for i := range 64 {
		wg.Go(func() {
			for seq := uint64(0); left.Add(-1) >= 0; seq++ {
				if err := j.Append(commit(fmt.Sprint(i), 1, seq, record)); err != nil {
					b.Error(err)
				}
			}
		})
	}
	wg.Wait()
}
