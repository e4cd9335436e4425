package disk

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/persistence"
)

const mebibyte = 1 << 20

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// fill writes a file of a mebibyte, which no file system can compress.
func fill(path string) error {
	data := make([]byte, mebibyte)
	_, _ = rand.Read(data)
	return os.WriteFile(path, data, 0o600)
}

func TestAFileCountsOnceWhereverItHides(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	locked := filepath.Join(dir, "locked")
	must(t,
		fill(filepath.Join(dir, "file")), os.Link(filepath.Join(dir, "file"), filepath.Join(dir, "again")),
		fill(filepath.Join(outside, "not theirs")), os.Symlink(outside, filepath.Join(dir, "link")),
		syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600),
		os.Mkdir(locked, 0o700), fill(filepath.Join(locked, "hidden")), os.Chmod(locked, 0),
	)
	got := sizeOf(t.Context(), []string{dir, filepath.Join(dir, "missing")})
	info, err := os.Stat(locked)
	must(t, err, os.Chmod(locked, 0o700))
	if got/mebibyte != 2 || info.Mode().Perm() != 0 {
		t.Errorf("the size is %d, and the locked folder's mode %v; want 2 MiB, and none", got, info.Mode())
	}
}

func TestNodesAddUpTheirParts(t *testing.T) {
	journal, err := persistence.Open(t.TempDir(), persistence.Options{FS: vfs.NewMem()})
	must(t, err)
	records := record.NewStore(port.SingleJournal(journal))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		running.Wait()
		must(t, journal.Close())
	})
	node := func(address, other, dir string) *Quotas {
		qs := New(Options{
			Limit: func(string) int64 { return 3 * mebibyte / 2 },
			Holdings: func(string) (Holdings, error) {
				return Holdings{Checkouts: []string{dir}, SessionBytes: mebibyte / 3}, nil
			},
			Records: records, Address: address, Others: func() []string { return []string{other} },
			Changed: func() {}, Open: ctx, Log: zap.NewNop(),
		})
		running.Go(func() { qs.Run(ctx) })
		return qs
	}
	here, there := t.TempDir(), t.TempDir()
	a := node("a", "b", here)
	node("b", "a", there)

	must(t, fill(filepath.Join(here, "file")))
	must(t, a.CheckNow(ctx, "ann"))
	must(t, fill(filepath.Join(there, "file")))
	if err := a.CheckNow(ctx, "ann"); !errors.Is(err, session.ErrForbidden) {
		t.Fatalf("with a file on each node, new work gets %v", err)
	}
	must(t, os.Remove(filepath.Join(there, "file")))
	must(t, a.Check(ctx, "ann"))
}
