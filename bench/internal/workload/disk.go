package workload

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"github.com/troupe/troupe/bench/internal/client"
	"github.com/troupe/troupe/bench/internal/provider"
	"github.com/troupe/troupe/bench/internal/report"
)

var disk = Workload{
	Name:       "disk",
	Short:      "Bytes on disk for each byte of content, before and after deletion",
	ownsServer: true,
	define: func(f Flags) round {
		sessions := f.Int("sessions", 100, 1, 100_000, "sessions")
		each := f.Int("turns", 10, 1, 1000, "turns in each session")
		size := f.Int("bytes", 64<<10, 1, 1<<20, "the size of each answer")
		settle := f.Duration("settle", 15*time.Second, 0, 10*time.Minute, "how long to wait for the server to free space")
		return func(ctx context.Context, t *Trial) error {
			content := float64(*sessions * *each * *size)
			t.tally.Add("content", "MiB", report.Neither, content/mebibyte)
			empty, err := t.dataSize(ctx)
			if err != nil {
				return err
			}
			all, err := t.storeRandomText(ctx, *sessions, *each, *size)
			if err != nil {
				return err
			}
			full, err := t.dataSize(ctx)
			if err != nil {
				return err
			}
			t.tally.Add("data folder", "MiB", report.Lower, float64(full)/mebibyte)
			t.tally.Add("disk per byte of content", "B", report.Lower, float64(full-empty)/content)
			if err := t.each(ctx, "deleting sessions", len(all), setupWorkers, func(ctx context.Context, i int) error {
				return t.client.Delete(ctx, all[i].ID)
			}); err != nil {
				return err
			}
			t.progress.begin("settling", 1)
			if err := pause(ctx, *settle); err != nil {
				return err
			}
			left, err := t.dataSize(ctx)
			t.tally.Add("data folder after deletion", "MiB", report.Lower, float64(left)/mebibyte)
			t.tally.Add("disk per deleted byte", "B", report.Lower, float64(max(left-empty, 0))/content)
			return err
		}
	},
}

func (t *Trial) storeRandomText(ctx context.Context, sessions, turns, size int) ([]*client.Session, error) {
	if err := t.client.Subscribe(ctx, 1); err != nil {
		return nil, err
	}
	all, err := t.sessions(ctx, sessions)
	if err != nil {
		return nil, err
	}
	return all, t.each(ctx, "filling sessions", sessions, setupWorkers, func(ctx context.Context, i int) (err error) {
		for n := 0; n < turns && err == nil; n++ {
			err = all[i].Run(ctx, &provider.Script{Deltas: []string{randomText(size)}})
		}
		return err
	})
}

// randomText returns text that no compressor shrinks below three quarters.
func randomText(size int) string {
	raw := make([]byte, size)
	rand.Read(raw)
	return base64.RawStdEncoding.EncodeToString(raw)[:size]
}

// dataSize stops the server to add up its data folder, and starts it again.
func (t *Trial) dataSize(ctx context.Context) (size int64, err error) {
	const blockSize = 512 // the unit of Stat_t.Blocks on every system
	if err := t.stop(ctx); err != nil {
		return 0, err
	}
	err = filepath.WalkDir(t.spec.Data(), func(path string, _ fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil {
			err = syscall.Lstat(path, &stat)
		}
		size += stat.Blocks * blockSize
		return err
	})
	if err != nil {
		return 0, err
	}
	return size, t.start(ctx)
}
