package pebbledb

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t testing.TB, fsys vfs.FS, dir string) *DB {
	t.Helper()
	must(t, Prepare(fsys, dir))
	o := quietOptions(fsys)
	o.MemTableSize = 256 << 10
	db, err := Open(dir, o)
	must(t, err)
	return db
}

func key(i int) []byte { return fmt.Appendf(nil, "key%04d", i) }

// value does not compress, and so can be found in any file.
func value(i int) []byte {
	data := make([]byte, 500)
	_, _ = rand.NewChaCha8([32]byte{byte(i), byte(i >> 8)}).Read(data)
	return data
}

const (
	flushed = 200 // the keys before this are in a table
	written = 400
)

// killed returns the folder that a killed process leaves. Keys 10 to 19 are deleted.
func killed(t *testing.T) string {
	live, dir := t.TempDir(), filepath.Join(t.TempDir(), "store")
	db := create(t, vfs.Default, live)
	for i := range written {
		if i == flushed {
			must(t, db.Flush())
			must(t, db.DeleteRange(key(10), key(19), pebble.NoSync))
			must(t, db.Delete(key(19), pebble.NoSync))
		}
		must(t, db.Set(key(i), value(i), &pebble.WriteOptions{Sync: i == written-1}))
	}
	must(t, os.CopyFS(dir, os.DirFS(live)))
	must(t, db.Close())
	return dir
}

func newest(t *testing.T, dir, pattern string) string {
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	must(t, err)
	return slices.Max(paths)
}

// A harm returns a file's new content, or nil to remove it.
type harm func([]byte) []byte

func (h harm) apply(t *testing.T, path string) {
	data, err := os.ReadFile(path)
	must(t, err)
	data = h(data)
	if data == nil {
		must(t, os.Remove(path))
	} else {
		must(t, os.WriteFile(path, data, 0o600))
	}
}

func flip(i int) harm {
	return func(data []byte) []byte {
		data[bytes.Index(data, value(i)[:8])] ^= 1
		return data
	}
}

func cutAfter(i int) harm {
	return func(data []byte) []byte { return data[:bytes.Index(data, value(i))+len(value(i))] }
}

func flipLast(data []byte) []byte {
	data[len(data)-1] ^= 1
	return data
}

func zero(data []byte) []byte { return make([]byte, len(data)) }
func remove([]byte) []byte    { return nil }

// missing returns the keys that a store lacks, apart from the deleted ones.
func missing(t *testing.T, dir string) (keys []int) {
	db, err := Open(dir, quietOptions(vfs.Default))
	must(t, err)
	defer db.Close()
	for i := range written {
		got, closer, err := db.Get(key(i))
		deleted := i >= 10 && i < 20
		switch {
		case err == nil && (deleted || !bytes.Equal(got, value(i))):
			t.Errorf("%s has a value that it should not", key(i))
		case err == nil:
			must(t, closer.Close())
		case !deleted:
			keys = append(keys, i)
		}
	}
	return keys
}

func repair(t *testing.T, dir string) (faults []Fault, kept string) {
	kept, err := Repair(t.Context(), dir, func(work string, found []Fault) (string, error) {
		faults = found
		return filepath.Join(work, filepath.Base(dir)), nil
	})
	must(t, err)
	return faults, kept
}

func TestDamageIsRefusedAndTheRestSalvaged(t *testing.T) {
	sound := killed(t)
	for name, c := range map[string]struct {
		file      string
		harm      harm
		noWitness bool
		lost      int
	}{
		"a bit in the log's first record":   {file: "*.log", harm: flip(flushed), lost: 1},
		"a bit in the log's last block":     {file: "*.log", harm: flip(written - 3), lost: 1},
		"a bit in the log's last record":    {file: "*.log", harm: flipLast, lost: 1},
		"a log cut between records":         {file: "*.log", harm: cutAfter(written - 3), lost: 2},
		"a zeroed log":                      {file: "*.log", harm: zero, lost: written - flushed},
		"a missing log":                     {file: "*.log", harm: remove, lost: written - flushed},
		"a bit in the manifest":             {file: "MANIFEST-*", harm: flipLast},
		"a zeroed manifest":                 {file: "MANIFEST-*", harm: zero},
		"a missing manifest":                {file: "MANIFEST-*", harm: remove},
		"a missing marker":                  {file: "marker.manifest*", harm: remove},
		"garbled options":                   {file: "OPTIONS-*", harm: func([]byte) []byte { return []byte("noise\n") }},
		"a missing table":                   {file: "*.sst", harm: remove, lost: flushed - 10},
		"a table cut short":                 {file: "*.sst", harm: cutAfter(100), lost: flushed - 10},
		"no witness, a bit in the log":      {file: "*.log", harm: flip(written - 3), noWitness: true, lost: 1},
		"no witness, a bit at the end":      {file: "*.log", harm: flipLast, noWitness: true, lost: 1},
		"no witness, a bit in the manifest": {file: "MANIFEST-*", harm: flipLast, noWitness: true},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "store")
			must(t, os.CopyFS(dir, os.DirFS(sound)))
			if c.noWitness {
				must(t, os.Remove(filepath.Join(dir, witnessFile)))
			}
			c.harm.apply(t, newest(t, dir, c.file))
			for range 2 { // A refusal must not make the next start a success.
				_, err := Open(dir, quietOptions(vfs.Default))
				if _, ok := errors.AsType[*DamageError](err); !ok {
					t.Fatalf("Open returned %v", err)
				}
			}
			faults, kept := repair(t, dir)
			admitted := slices.ContainsFunc(faults, func(f Fault) bool { return f.Writes || f.Keys != nil })
			if len(faults) == 0 || admitted != (c.lost > 0) {
				t.Errorf("the faults are %+v", faults)
			}
			if _, err := Open(filepath.Join(kept, "store"), quietOptions(vfs.Default)); err == nil {
				t.Error("what was kept is not the damaged store")
			}
			if c.lost == written-flushed {
				return // The deletions went with the log.
			}
			if lost := missing(t, dir); len(lost) != c.lost {
				t.Errorf("%v are lost, want %d keys", lost, c.lost)
			}
		})
	}
}

func TestAnEmptiedFolderIsNoNewStore(t *testing.T) {
	for _, spared := range []string{"nothing", witnessFile, "MANIFEST", "marker"} {
		dir := killed(t)
		entries, err := os.ReadDir(dir)
		must(t, err)
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), spared) {
				must(t, os.Remove(filepath.Join(dir, entry.Name())))
			}
		}
		_, err = Open(dir, quietOptions(vfs.Default))
		if _, ok := errors.AsType[*DamageError](err); !ok {
			t.Fatalf("with %s left, Open returned %v", spared, err)
		}
		if faults, _ := repair(t, dir); len(faults) != 1 || !faults[0].Writes || faults[0].Keys == nil {
			t.Errorf("with %s left, the faults are %+v", spared, faults)
		}
		if lost := missing(t, dir); len(lost) != written-10 {
			t.Errorf("with %s left, %d keys are lost", spared, len(lost))
		}
	}
}

func TestADamagedBlockCostsOnlyItsKeys(t *testing.T) {
	dir := killed(t)
	flip(100).apply(t, newest(t, dir, "*.sst"))
	faults, _ := repair(t, dir)
	lost := missing(t, dir)
	if !slices.Contains(lost, 100) || len(lost) > 10 || len(faults) != 1 {
		t.Fatalf("%v are lost to %+v", lost, faults)
	}
	if keys := faults[0].Keys; !bytes.Equal(keys.First, key(lost[0]-1)) || !bytes.Equal(keys.Last, key(lost[len(lost)-1]+1)) {
		t.Errorf("%v are lost, and the fault names %q", lost, *keys)
	}
}

func TestHarmlessChangesAreNoDamage(t *testing.T) {
	for file, h := range map[string]harm{
		"*.log":      func(data []byte) []byte { return append(data, data[:100]...) }, // a torn write
		"MANIFEST-*": func(data []byte) []byte { return append(data, data[:10]...) },
		"000002.log": flipLast, // It is in the table.
		witnessFile:  flipLast,
	} {
		dir := killed(t)
		h.apply(t, newest(t, dir, file))
		if lost := missing(t, dir); lost != nil {
			t.Errorf("after a change to %s, %v are lost", file, lost)
		}
	}
}

func TestAnInterruptedRepairIsRepeated(t *testing.T) {
	dir := killed(t)
	work := filepath.Join(filepath.Dir(dir), workFolder)
	must(t, os.Mkdir(work, 0o700))
	must(t, os.Rename(dir, filepath.Join(work, "store")))
	if _, err := Open(dir, quietOptions(vfs.Default)); err == nil {
		t.Fatal("a missing store was opened")
	}
	repair(t, dir)
	if lost := missing(t, dir); lost != nil {
		t.Errorf("%v are lost", lost)
	}
}

// The cuts fall on writes to every kind of file, while logs are rotated and reused.
func TestAPowerCutIsNeverTakenForDamage(t *testing.T) {
	mem := vfs.NewCrashableMem()
	var acknowledged atomic.Int64
	var mu sync.Mutex
	rng, cuts := rand.New(rand.NewPCG(1, 1)), 0
	must(t, Prepare(mem, "/store"))
	db := create(t, errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		frequent := strings.HasSuffix(op.Path, ".sst") || acknowledged.Load() > 0 && !strings.Contains(op.Path, "MANIFEST")
		if op.Kind.ReadOrWrite() != errorfs.OpIsWrite || frequent && rng.IntN(12) > 0 {
			return nil
		}
		cuts++
		last := acknowledged.Load()
		after, err := Open("/store", quietOptions(mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * rng.IntN(3), RNG: rng})))
		if err != nil {
			t.Errorf("after a cut at %s: %v", op.Path, err)
			return nil
		}
		if _, closer, err := after.Get(key(int(last))); err == nil {
			_ = closer.Close()
		} else if last > 0 {
			t.Errorf("write %d is lost: %v", last, err)
		}
		return after.Close()
	})), "/store")
	for i := 1; i <= 120; i++ {
		must(t, db.Set(key(0), bytes.Repeat(value(i), 20), pebble.NoSync))
		must(t, db.Set(key(i), value(i), pebble.Sync))
		acknowledged.Store(int64(i))
	}
	must(t, db.Close())
	if cuts < 40 {
		t.Errorf("there were only %d cuts", cuts)
	}
}

func TestTheWitnessOutlastsAPowerCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := vfs.NewCrashableMem()
		w, err := openWitness(mem, "/", nil)
		must(t, err)
		synced := extent{fileID{logFile, 7}, 100, 1}
		must(t, w.record(synced))
		time.Sleep(witnessSyncDelay)
		synctest.Wait()
		extents, _, err := readWitness(mem.CrashClone(vfs.CrashCloneCfg{}), "/")
		if err != nil || !slices.Equal(extents, []extent{synced}) {
			t.Errorf("the witness has %v: %v", extents, err)
		}
		must(t, w.close())
	})
}

func TestAnOpenStoreIsChecked(t *testing.T) {
	dir := t.TempDir()
	db := create(t, vfs.Default, dir)
	defer db.Close()
	must(t, db.Set(key(1), value(1), pebble.Sync))
	for want := range 2 {
		if faults, err := db.Check(); err != nil || len(faults) != want {
			t.Fatalf("got %+v, %v", faults, err)
		}
		harm(flipLast).apply(t, newest(t, dir, "*.log"))
	}
}

func TestOpenGivesUpOnAFullDisk(t *testing.T) {
	dir := killed(t)
	full := errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileWrite && strings.HasSuffix(op.Path, ".sst") {
			return syscall.ENOSPC
		}
		return nil
	}))
	if _, err := Open(dir, quietOptions(full)); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("Open returned %v", err)
	}
	if lost := missing(t, dir); lost != nil {
		t.Errorf("%v are lost", lost)
	}
}
